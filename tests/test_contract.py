"""What every planner promises."""

import json
import pickle
import subprocess
import sys

import pytest
from conftest import STEPS, miniature_siglip
from transformers import AutoTokenizer

import procplan
from procplan import check_planner, load_corpus, load_planner
from procplan.foundations.registry import METHODS, PAPERS_METHODS, method_class
from procplan.learning.miniatures import miniature_blip

BUILT_IN = [name for name, entry in METHODS.items() if isinstance(entry, str)]


@pytest.fixture
def new_planner(bart, tmp_path):
    """A method at a size that trains in a second."""

    def build(name):
        small = {"epochs": 2} if name in (*PAPERS_METHODS, "ensemble") else {}
        if name in ("lm", "language-first"):
            small["model"] = bart
        if name == "captioning":
            small |= {"model": bart, "captioner": miniature_blip(STEPS, captioning=True)}
        if name == "zero-shot":
            small["encoder"] = miniature_siglip(tmp_path / "siglip", AutoTokenizer.from_pretrained(bart), width=8)
        return method_class(name)(**small)

    return build


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_method_keeps_the_contract(name, new_planner, tea, request):
    corpus = None
    if name in ("captioning", "zero-shot"):
        corpus = load_corpus(tea.table, videos=request.getfixturevalue("videos"))
    check_planner(new_planner(name), corpus)


@pytest.mark.parametrize("name", ["task-graph", "chain", "count-table", "nearest", "random", "skip-plan", "ensemble"])
def test_methods_for_text_keep_it_on_features_too(name, new_planner, tea, tmp_path):
    planner = new_planner(name)
    check_planner(planner, load_corpus(tea.table, features=tea.features))
    planner.save(folder := tmp_path / "model")
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors", ".md"}
    assert json.loads((folder / "model.json").read_bytes())["format"] == 2


@pytest.mark.parametrize("name", ["task-graph", "chain", "count-table"])
def test_a_planner_can_be_sent_to_another_process(name):
    planner = method_class(name)().fit(load_corpus().train)
    plans = planner.plan("pour milk", "flip pancake", horizon=4, top=3)
    assert pickle.loads(pickle.dumps(planner)).plan("pour milk", "flip pancake", horizon=4, top=3) == plans


def test_any_sequence_to_sequence_model(tea, tmp_path):
    corpus = load_corpus(tea.table)
    method_class("lm")(model="google-t5/t5-small", epochs=1).fit(corpus.train, 4).save(tmp_path / "t5")
    planner = load_planner(tmp_path / "t5")
    assert set(planner.plan("boil", "drink", task="tea")[0].steps) <= set(corpus.steps)
    assert len(planner.adjust(constraint="free").plan("boil", "drink", task="tea")[0].steps) == 4


def test_a_model_loads_from_a_repository_id(tea, tmp_path, monkeypatch):
    procplan.TaskGraph().fit(load_corpus(tea.table), out=tmp_path / "snapshot")
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, **_: asked.append(name) or tmp_path / "snapshot"
    )
    with pytest.raises(procplan.InputError, match="write hf://owner/name"):
        load_planner("client/secret")
    assert load_planner("hf://someone/tea").plan("boil", "drink") and asked == ["someone/tea"]


def test_planning_loads_no_heavy_library():
    program = """
import sys, procplan
procplan.TaskGraph().fit(procplan.load_corpus().train).plan("Pour_Milk", "flip pancake")
import procplan.front_ends.cli
assert not {"torch", "transformers", "sklearn", "pandas", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
