"""Every notebook runs from top to bottom."""

import json
import re

import pytest

from tools.notebooks import NOTEBOOKS, execute, is_tutorial, with_repository


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_runs(path):
    execute(path)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_outputs_are_tidy(path):
    text = path.read_text(encoding="utf-8")
    outputs = [output for cell in json.loads(text)["cells"] for output in cell.get("outputs", [])]
    assert "jupyter.widget" not in text
    assert not [output for output in outputs if output.get("name") == "stderr" or output["output_type"] == "error"]
    words = [output.get("text") or output["data"].get("text/plain") for output in outputs]
    assert not re.search(r"/(tmp|home|root|Users)/", json.dumps(words))


def test_tutorials_follow_the_repository_setting():
    for path in filter(is_tutorial, NOTEBOOKS):
        notebook = json.loads(path.read_bytes())
        assert with_repository(notebook, path.name) == notebook, "run `make sync`"
        linked = json.dumps(with_repository(notebook, path.name, "https://github.com/owner/name"))
        assert f"colab.research.google.com/github/owner/name/blob/main/nbs/{path.name}" in linked
        assert "colab.research" not in json.dumps(with_repository(json.loads(linked), path.name, ""))
