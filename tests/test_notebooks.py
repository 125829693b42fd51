"""Every notebook runs from top to bottom."""

import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest

from tools.notebooks import NOTEBOOKS, SET_UP, address, execute, name_of, needs_a_gpu, runs, with_repository


def figures_in(outputs):
    return [
        "".join(o["data"][kind])
        for o in outputs
        for kind in ("text/markdown", "text/html")
        if kind in o.get("data", {})
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_runs_and_shows_the_stored_results(path):
    fresh = execute(path, tutorial_runs=2)  # on Colab, a notebook is run again from the top after each disconnect
    for cell, outputs in zip(json.loads(path.read_bytes())["cells"], fresh, strict=True):
        source = "".join(cell["source"])
        if re.search(r"^show\(|^#\| echo: false", source, re.M) and "#| exec_doc" not in source:
            assert figures_in(cell.get("outputs", [])) == figures_in(outputs), "run `make outputs`"


def notebook_of(code, folder):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), folder / "n.ipynb")
    return folder / "n.ipynb"


def test_a_notebook_that_dies_fails_and_does_not_hang(tmp_path):
    with pytest.raises(EOFError):
        execute(notebook_of("import os; os._exit(1)", tmp_path))


def is_undrawn_figure(data):
    return list(data) == ["text/plain"] and re.match(r"<\w*Figure", "".join(data["text/plain"]))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_stored_outputs_are_tidy(path):
    text = path.read_text(encoding="utf-8")
    outputs = [output for cell in json.loads(text)["cells"] for output in cell.get("outputs", [])]
    assert "jupyter.widget" not in text
    assert not [output for output in outputs if output.get("name") == "stderr" or output["output_type"] == "error"]
    assert not [output for output in outputs if is_undrawn_figure(output.get("data", {}))]
    words = [output.get("text") or output["data"].get("text/plain") for output in outputs]
    assert not re.search(r"/(tmp|home|root|Users)/", json.dumps(words))


def test_set_up_cells_follow_the_repository_setting():
    for path in filter(runs, NOTEBOOKS):
        notebook, name = json.loads(path.read_bytes()), name_of(path)
        assert with_repository(notebook, name, address()) == notebook, "run `make sync`"
        linked = with_repository(notebook, name, "https://github.com/owner/name")
        assert f"colab.research.google.com/github/owner/name/blob/main/nbs/{name}" in json.dumps(linked)
        assert json.dumps(linked).count("# Set-up.") == 1
        assert with_repository(linked, name, address()) == notebook


def test_the_gpu_tutorials_ask_colab_for_a_gpu():
    pages = [path for path in NOTEBOOKS if needs_a_gpu(path.name)]
    assert [json.loads(path.read_bytes())["metadata"]["accelerator"] for path in pages] == ["GPU"] * 2


def make_checkout(folder):
    for name in ("procplan/_modidx.py", "setup.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture
def colab(tmp_path, monkeypatch):
    """An empty Colab without procplan. `set_up` runs the cell, and gives the command line of pip."""
    (tmp_path / "content").mkdir()
    monkeypatch.chdir(tmp_path / "content")
    monkeypatch.setitem(sys.modules, "google.colab", colab := Mock())
    installed = metadata.distributions
    monkeypatch.setattr(metadata, "distributions", lambda **only: [] if only else installed())
    commands = []

    def run(command, **_):
        commands.append(command)
        if command[0] == "git":
            make_checkout(Path(command[-1]))
        return Mock(returncode=0)

    def set_up(repository=""):
        monkeypatch.setattr(subprocess, "run", run)
        exec(SET_UP.format(repository=repository), {})
        return commands[-1]

    colab.set_up = set_up
    return colab


def test_set_up_from_a_checkout_keeps_what_is_loaded(colab):
    checkout = make_checkout(Path("procplan")).resolve()  # which Python would take for an empty package
    *_, pins, source = colab.set_up()
    assert source == f"{checkout}[vision]" and not colab.files.upload.called
    assert {f"pillow=={metadata.version('pillow')}", f"torch=={metadata.version('torch')}"} <= set(
        Path(pins).read_text().split()
    )


def test_set_up_from_an_uploaded_wheel(colab):
    wheel = Path("procplan-0.3.0-py3-none-any.whl").resolve()
    colab.files.upload.side_effect = wheel.touch
    assert colab.set_up()[-1] == f"{wheel}[vision]"


@pytest.mark.parametrize("inner", ["", "procplan-main"])
def test_set_up_from_an_uploaded_zip(colab, tmp_path, inner):
    make_checkout(tmp_path / "packed" / inner)
    colab.files.upload.side_effect = lambda: shutil.make_archive("main", "zip", tmp_path / "packed")
    checkout = tmp_path / "content/procplan-source" / inner
    assert colab.set_up()[-1] == f"{checkout}[vision]"


def test_set_up_from_an_address_or_from_nothing(colab):
    with pytest.raises(AssertionError, match="beside this notebook, or set REPOSITORY"):
        colab.set_up()
    assert colab.set_up(repository="ADDRESS")[-1] == f"{Path('procplan-source').resolve()}[vision]"
