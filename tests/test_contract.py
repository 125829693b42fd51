"""What every planner promises."""

import ast
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import procplan
from procplan import InputError, Query, evaluate, load_corpus, load_planner
from procplan.registry import method_class

ON_TEXT = ["task-graph", "chain", "count-table", "nearest", "random", "skip-plan", "lm"]
ON_FEATURES = ["task-graph", "count-table", "nearest", "skip-plan", "retrieval", "language-first"]


@pytest.mark.parametrize("name, observed", [(n, False) for n in ON_TEXT] + [(n, True) for n in ON_FEATURES])
def test_contract(name, observed, tea, bart, tmp_path):
    settings = {"epochs": 2} if name in ("skip-plan", "lm", "retrieval", "language-first") else {}
    planner = method_class(name)(**settings, **({"model": bart} if name in ("lm", "language-first") else {}))
    corpus = load_corpus(tea.table, features=tea.features if observed else None)
    queries = [Query(*corpus.observations.pair(w), "tea", 3, top=3) for w in corpus.test.windows(3)]
    with pytest.raises(InputError, match="isn't fitted"):
        planner.plan("boil", "drink", horizon=3)
    with pytest.raises(InputError, match="no procedure"):
        planner.fit(replace(corpus, procedures=()), 3)
    assert planner.fit(corpus.train, 3) is planner

    answers = planner.plan_all(queries)
    for plans in answers:
        chances = [plan.probability or 0 for plan in plans]
        assert 1 <= len(plans) == len({plan.steps for plan in plans}) <= 3
        assert chances == sorted(chances, reverse=True) and sum(chances) <= 1 + 1e-6
        assert all(len(plan.steps) == 3 and set(plan.steps) <= set(corpus.steps) for plan in plans)

    planner.save(folder := tmp_path / "model")
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors"}
    assert json.loads((folder / "model.json").read_bytes())["format"] == 1
    loaded = load_planner(folder)
    for plans, alone in zip(answers, (loaded.plan_all([query])[0] for query in queries), strict=True):
        assert [plan.steps for plan in alone] == [plan.steps for plan in plans]
        assert [p.probability or 0 for p in alone] == pytest.approx([p.probability or 0 for p in plans], abs=1e-5)
    assert evaluate(loaded, corpus.test).sr == evaluate(planner, corpus.test).sr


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
    assert load_planner("someone/tea").plan("boil", "drink") and asked == ["someone/tea"]


@pytest.mark.parametrize("name", ["task-graph", "skip-plan"])
def test_models_of_format_1_still_open(name):
    planner = load_planner(Path(__file__).parent / "formats" / "1" / name)
    assert planner.plan("boil", "drink", horizon=4)[0].steps == ("boil", "pour", "steep", "drink")


def test_planning_loads_no_heavy_library():
    program = """
import sys, procplan
procplan.TaskGraph().fit(procplan.load_corpus().train).plan("Pour_Milk", "flip pancake")
import procplan.cli
assert not {"torch", "transformers", "sklearn", "pandas", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_imports_point_down():
    """A notebook's tens digit is its layer, and a module imports none from a later one."""
    sources = {path.stem: path.read_text(encoding="utf-8") for path in Path(procplan.__file__).parent.glob("[!_]*.py")}
    layer = {name: source.partition("File to edit: ../nbs/")[2][0] for name, source in sources.items()}
    for name, source in sources.items():
        imports = [node.module for node in ast.parse(source).body if isinstance(node, ast.ImportFrom) and node.level]
        assert not [module for module in imports if module and layer[module] > layer[name]], name
