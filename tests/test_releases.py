"""Programs and models of every release keep working. `tools/record_release.py` made the records."""

import importlib
import json
from functools import reduce
from pathlib import Path

import pytest

from procplan import load_planner
from tools import record_release

HERE = Path(__file__).parent
RELEASES = [json.loads(path.read_bytes()) for path in sorted(HERE.glob("releases/*.json"))]
ANSWERS = {
    path.parent / name: plans
    for path in HERE.glob("formats/*/answers.json")
    for name, plans in json.loads(path.read_bytes()).items()
}


def positional(parameters):
    named_from = next((at for at, word in enumerate(parameters) if word.startswith("*")), len(parameters))
    return [word.partition("=")[0] for word in parameters[:named_from]]


def broken_calls(old, new):
    """What a caller of the `old` parameters would miss in the `new` ones."""
    defaults = dict(word.partition("=")[::2] for word in new if not word.startswith("*"))
    old_defaults = dict(word.partition("=")[::2] for word in old if not word.startswith("*"))
    problems = [f"lost {name}" for name in old_defaults if name not in defaults]
    problems += [
        f"new default of {n}" for n, value in old_defaults.items() if value and defaults.get(n, value) != value
    ]
    problems += [f"requires {name}" for name, value in defaults.items() if not value and name not in old_defaults]
    if positional(new)[: len(positional(old))] != positional(old):
        problems.append("another order")
    if any(word.startswith("**") for word in old) and not any(word.startswith("**") for word in new):
        problems.append("lost its keywords")
    return problems


def test_the_comparison_finds_each_kind_of_break():
    old = ["corpus", "horizon=3", "*", "top=1"]
    assert not broken_calls(old, ["corpus", "horizon=3", "seed=0", "*", "top=1", "task=None"])
    assert broken_calls(old, ["corpus", "horizon=3"]) == ["lost top"]
    assert broken_calls(old, ["corpus", "horizon=4", "*", "top=1"]) == ["new default of horizon"]
    assert broken_calls(old, ["corpus", "*", "horizon=3", "top=1"]) == ["another order"]
    assert broken_calls(old, [*old, "task"]) == ["requires task"]


@pytest.mark.parametrize("release", RELEASES)
def test_names_and_signatures(release):
    broken = {}
    for place, old in release["names"].items():
        module, _, name = place.partition(":")
        try:
            value = reduce(getattr, name.split("."), importlib.import_module(module))
        except (ImportError, AttributeError):
            broken[place] = ["gone"]
            continue
        if old is not None:
            broken[place] = broken_calls(old, record_release.parameters(value) or [])
    assert not {place: problems for place, problems in broken.items() if problems}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("section, record", [("flags", record_release.flags), ("json", record_release.json_keys)])
def test_flags_and_json_keys(release, section, record):
    now = record()
    assert not [key for key, old in release[section].items() if key not in now or not set(old) <= set(now[key])]


@pytest.mark.parametrize("folder", ANSWERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_saved_model_gives_the_answers_that_it_gave(folder):
    expected = ANSWERS[folder]
    found = record_release.answers(load_planner(folder))
    assert [steps for steps, _ in found] == [steps for steps, _ in expected]
    assert [chance or 0 for _, chance in found] == pytest.approx([chance or 0 for _, chance in expected], rel=1e-3)


@pytest.mark.parametrize("name", ["task-graph", "skip-plan"])
def test_a_saved_model_of_text_still_plans(name):
    planner = load_planner(HERE / "formats/1" / name)
    assert planner.plan("boil", "drink", horizon=4)[0].steps == ("boil", "pour", "steep", "drink")


def test_the_records_are_there():
    assert RELEASES and len(ANSWERS) >= 12
