"""Run notebooks, store their outputs, and keep their set-up cells in step with settings.ini.

python -m tools.notebooks outputs [NOTEBOOK...]
python -m tools.notebooks sync
"""

import copy
import gc
import json
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from configparser import ConfigParser
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
NOT_CHAPTERS = ("index.ipynb", "main.ipynb", "package.ipynb")
Notebook = dict[str, Any]

SET_UP = """\
#| code-fold: true
#| code-summary: Set-up
# Set-up. If procplan isn't installed, this installs it: from a checkout beside this notebook, from its wheel or a zip
# of its repository, or from REPOSITORY. On Colab it asks you to upload one of those if it finds none.
import sys
from importlib import invalidate_caches, metadata
from pathlib import Path
from subprocess import run as run_process
from zipfile import ZipFile

REPOSITORY = "{repository}"  # a git address, if there is one
USE_DRIVE = False  # keep runs and features on Google Drive, so that training resumes after a disconnect

home = Path(".")
colab = sys.modules.get("google.colab")
if colab and USE_DRIVE:
    colab.drive.mount("/content/drive")
    home = Path("/content/drive/MyDrive/procplan")


def run_program(*command):
    done = run_process(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def find_procplan():
    "A checkout, unpacked or cloned first if need be; else a wheel; else None."
    mark = "procplan/_modidx.py"
    for archive in (*Path().glob("*.zip"), *home.glob("procplan*.zip")):
        if not Path("procplan-source").exists() and any(name.endswith(mark) for name in ZipFile(archive).namelist()):
            ZipFile(archive).extractall("procplan-source")
    near = [Path.cwd(), *Path.cwd().parents, *Path().glob("*"), *Path().glob("procplan-source/*"), *home.glob("*")]
    checkouts = [folder for folder in near if (folder / mark).exists() and (folder / "setup.py").exists()]
    wheels = sorted([*Path().glob("procplan-*-any.whl"), *home.glob("procplan-*-any.whl")], reverse=True)
    if REPOSITORY and not checkouts and not wheels:
        run_program("git", "clone", "--depth=1", REPOSITORY, "procplan-source")
        checkouts = [Path("procplan-source")]
    return next((path.resolve() for path in checkouts + wheels), None)


if not list(metadata.distributions(name="procplan")):
    if colab and not find_procplan():
        print("Upload procplan's wheel, or a zip of its repository.")
        colab.files.upload()
    assert find_procplan(), "Put procplan's checkout, wheel or zip beside this notebook, or set REPOSITORY."
    # Replacing a package that is already imported would break this kernel, so those keep their versions.
    providers = metadata.packages_distributions()
    loaded = {{name for module in [*sys.modules, "torch"] for name in providers.get(module, ())}}
    Path("procplan-pins.txt").write_text("\\n".join(f"{{name}}=={{metadata.version(name)}}" for name in loaded))
    run_program(sys.executable, "-m", "pip", "install", "-c", "procplan-pins.txt", f"{{find_procplan()}}[vision]")
    invalidate_caches()"""


def name_of(path: Path) -> str:
    """A notebook's path within nbs/."""
    return path.relative_to(ROOT / "nbs").as_posix()


def needs_a_gpu(name: str) -> bool:
    return name.endswith("_gpu.ipynb")


def runs(path: Path) -> bool:
    """Whether a reader can run this page. The others have no code, or only code that writes the page."""
    cells = json.loads(path.read_bytes())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return bool(code) and not any("#| exec_doc" in source for source in code) and name_of(path) not in NOT_CHAPTERS


def is_tutorial(path: Path) -> bool:
    return path.parent.name == "tutorials" and runs(path)


def address() -> str:
    (settings := ConfigParser()).read(ROOT / "settings.ini", encoding="utf-8")
    return settings["DEFAULT"]["repository"]


def to_run_anywhere(notebook: Notebook, repository: str) -> Notebook:
    """The notebook with the set-up cell. One that uses the cell's `home` has it already; any other gains it."""
    cells = copy.deepcopy(notebook["cells"])
    source = SET_UP.format(repository=repository).splitlines(keepends=True)
    if own := [cell for cell in cells if "# Set-up." in "".join(cell["source"])]:
        own[0]["source"] = source
    else:
        empty = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
        cells.insert(1, empty | {"id": "set-up", "source": source})
    return notebook | {"cells": cells}


def with_repository(notebook: Notebook, name: str, repository: str) -> Notebook:
    """A page that runs, as the repository holds it. On GitHub it has a link to Colab, and so needs the set-up."""
    cells = [cell for cell in notebook["cells"] if cell["id"] not in ("colab-link", "set-up")]
    runtime = {"accelerator": "GPU"} if needs_a_gpu(name) else {}  # Colab opens it on one
    notebook = notebook | {"cells": cells, "metadata": notebook["metadata"] | runtime}
    project = repository.removesuffix(".git").partition("github.com/")[2]
    if project or "# Set-up." in json.dumps(cells):
        notebook = to_run_anywhere(notebook, repository)
    if project:
        link = f"[Open in Colab](https://colab.research.google.com/github/{project}/blob/main/nbs/{name})"
        notebook["cells"].insert(1, {"cell_type": "markdown", "id": "colab-link", "metadata": {}, "source": [link]})
    return notebook


def fresh_process() -> Any:
    """A context whose processes start with the slow imports done and nothing else."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    slow = ["transformers.models.bart.modeling_bart", "transformers.models.auto.processing_auto", "accelerate"]
    context.set_forkserver_preload([*slow, "seaborn", "sklearn.linear_model", "execnb.shell", "pytest"])
    return context


def _run_here(path: Path) -> list[list[dict]]:
    from execnb.shell import CaptureShell
    from fastcore.nbio import read_nb

    gc.freeze()  # Accelerate collects garbage after each fit, which is slow unless the libraries' objects are skipped
    os.chdir(path.parent)
    notebook, shell = read_nb(path), CaptureShell()
    try:
        shell.run_all(notebook, exc_stop=True, preproc=lambda cell: "#| eval: false" in cell.source)
    except BaseException:
        raise RuntimeError(shell.prettytb(fname=path)) from None
    return json.loads(json.dumps([cell.get("outputs", []) for cell in notebook.cells]))


def _run_and_send(path: Path, sender: Connection) -> None:
    try:
        sender.send(_run_here(path))
    except RuntimeError as error:
        sender.send(error)


def _run_in_kernel(path: Path, times: int) -> list[list[dict]]:
    import nbclient
    import nbformat

    with TemporaryDirectory() as folder:
        for _ in range(times):
            client = nbclient.NotebookClient(nbformat.read(path, 4), timeout=600)
            # With a GPU in sight, a tutorial would train at the paper's size.
            notebook = client.execute(cwd=folder, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    return [cell.get("outputs", []) for cell in notebook.cells]


def execute(path: Path, tutorial_runs: int = 1) -> list[list[dict]]:
    """Each cell's outputs. A tutorial gets a new kernel in an empty folder, as it would on Colab."""
    if is_tutorial(path):
        return _run_in_kernel(path, tutorial_runs)
    # A `multiprocessing.Pool` would wait for ever for a process that died, or that a leftover thread keeps alive.
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = fresh_process().Process(target=_run_and_send, args=(path, sender))
    process.start()
    sender.close()  # so that the child's death ends `recv`
    try:
        outcome = receiver.recv()
        process.join(10)  # time to tidy up
    finally:
        process.kill()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def write(path: Path, notebook: Notebook) -> None:
    path.write_text(json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n", encoding="utf-8")


def store_outputs(path: Path) -> None:
    """Run a notebook and keep what a reader should see: no warnings, progress bars or widget state."""
    notebook = json.loads(path.read_bytes())
    for cell, outputs in zip(notebook["cells"], execute(path), strict=True):
        if cell["cell_type"] == "code":
            made_with_the_site = "#| exec_doc" in "".join(cell["source"])
            kept = [o for o in outputs if o.get("name") != "stderr" and "jupyter.widget" not in json.dumps(o)]
            for output in kept:
                output.update({"execution_count": None} if "execution_count" in output else {})
            cell["outputs"] = [] if made_with_the_site else kept
    write(path, notebook)


if __name__ == "__main__":
    if sys.argv[1] == "sync":
        for path in filter(runs, NOTEBOOKS):
            write(path, with_repository(json.loads(path.read_bytes()), name_of(path), address()))
    else:
        from tools.notebooks import store_outputs as importable  # child processes can't import `__main__`'s

        with ThreadPoolExecutor(2) as workers:
            runs = {path: workers.submit(importable, Path(path).resolve()) for path in sys.argv[2:] or NOTEBOOKS}
        failures = [f"{path}: {run.exception()}" for path, run in runs.items() if run.exception()]
        sys.exit("\n".join(failures) or None)
