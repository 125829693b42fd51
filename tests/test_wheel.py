"""The wheel, built from the sdist, runs the demo away from the checkout."""

import os
import shutil
import subprocess
import sys

from tools.notebooks import ROOT


def test_the_wheel_runs_the_demo(tmp_path):
    source, installed, empty = (tmp_path / name for name in ("source", "installed", "empty"))
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "_docs", "_proc", "runs", "nbs", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    [wheel] = source.glob("dist/*.whl")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--target", installed, wheel],
        check=True,
    )
    assert (installed / "procplan/py.typed").exists()

    empty.mkdir()
    offline = os.environ | {"PYTHONPATH": str(installed), "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    where, study, demo = (
        subprocess.run(command, cwd=empty, env=offline, check=True, capture_output=True, text=True)
        for command in (
            [sys.executable, "-c", "import procplan; print(procplan.__file__)"],
            [sys.executable, "-c", "from procplan.experiments.studies import stored; print(len(stored('results')))"],
            [installed / "bin/procplan", "demo"],
        )
    )
    assert where.stdout.startswith(str(installed)) and int(study.stdout) > 100
    assert demo.stdout.count("→") == 12 and "Try next" in demo.stdout
    assert not demo.stderr and len(demo.stdout.splitlines()) < 25
