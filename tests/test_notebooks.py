"""Every notebook runs from top to bottom."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest

from tools.notebooks import IMPORTS, NOTEBOOKS, STUDY_SET_UP, execute, has_set_up, name_of, with_repository


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_runs(path):
    execute(path)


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
    for path in filter(has_set_up, NOTEBOOKS):
        notebook = json.loads(path.read_bytes())
        name = name_of(path)
        assert with_repository(notebook, name) == notebook, "run `make sync`"
        linked = json.dumps(with_repository(notebook, name, "https://github.com/owner/name"))
        assert f"colab.research.google.com/github/owner/name/blob/main/nbs/{name}" in linked
        assert "colab.research" not in json.dumps(with_repository(json.loads(linked), name, ""))


def test_set_up_on_a_mock_colab(tmp_path, monkeypatch):
    (tmp_path / "repository/nbs/6_experiments").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "google.colab", colab := Mock())
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setattr(subprocess, "run", run := Mock())
    cell = partial(STUDY_SET_UP.format, imports="import os\n" + IMPORTS)
    with pytest.raises(AssertionError, match="Set REPOSITORY"):
        exec(cell(repository=""), {})

    exec(cell(repository="ADDRESS").replace("USE_DRIVE = False", "USE_DRIVE = True"), names := {})
    install, clone = (call.args[0] for call in run.call_args_list)
    assert install[-2:] == ["install", "procplan[vision] @ git+ADDRESS"] and "ADDRESS" in clone
    assert names["home"].is_relative_to(colab.drive.mount.call_args.args[0]) and Path.cwd().name == "6_experiments"
