"""Fail if the package is not what the notebooks export."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.notebooks import ROOT


def modules(root: Path) -> dict[str, bytes]:
    return {str(path.relative_to(root)): path.read_bytes() for path in (root / "procplan").rglob("*.py")}


with TemporaryDirectory() as folder:
    shutil.copytree(ROOT / "nbs", Path(folder) / "nbs")
    shutil.copy(ROOT / "pyproject.toml", folder)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=folder, check=True)
    exported, present = modules(Path(folder)), modules(ROOT)

if stale := sorted(name for name in exported | present if exported.get(name) != present.get(name)):
    sys.exit(f"These differ from their notebooks; run `make export`: {', '.join(stale)}")
