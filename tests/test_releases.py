"""Programs and models of every release keep working. `tools/record_release.py` made the records."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from procplan import Follower, SkipPlan, load_corpus, load_planner, segment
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
        try:
            value = record_release.look_up(place)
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
def test_a_saved_model_gives_the_answers_that_it_gave(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)  # where its encoder is
    expected = ANSWERS[folder]
    found = record_release.answers(load_planner(folder), folder.name)
    assert [steps for steps, _ in found] == [steps for steps, _ in expected]
    # 0.2.0 left a share of the probability with the plans that a graph forbids.
    scale = found[0][1] / expected[0][1] if folder.match("0.2.0/constrained") else 1
    assert [chance or 0 for _, chance in found] == pytest.approx(
        [scale * (chance or 0) for _, chance in expected], rel=1e-3
    )


def test_a_saved_reader_scores_rows_as_it_did(monkeypatch, tmp_path):
    monkeypatch.chdir(HERE / "formats/0.2.0")
    saved = load_file(next(Path("task-graph-on-videos").glob("*.safetensors")))
    load_planner("task-graph-on-videos").save(tmp_path / "again")
    planner = load_planner(tmp_path / "again")
    reader, [task] = planner.reader, planner.tasks.values()
    rows = np.random.default_rng(0).standard_normal((30, reader.width)).astype(np.float32)
    scores = reader.scores(reader.points(rows) - reader.centres[0], np.arange(len(task.steps)))
    assert scores[..., 0] == pytest.approx(rows @ saved["reader/weights"].T + saved["reader/bias"], rel=1e-4, abs=1e-4)

    shown = 100 * saved["reader/weights"][task.numbers[list(task.sequences[0])]].repeat(4, axis=0)
    assert list(Follower(planner).follow(shown))[-1].step and segment(planner, shown).steps


@pytest.mark.parametrize("name", ["task-graph", "skip-plan"])
def test_a_saved_model_of_text_still_plans(name):
    planner = load_planner(HERE / "formats/1" / name)
    assert planner.plan("boil", "drink", horizon=4)[0].steps == ("boil", "pour", "steep", "drink")


@pytest.mark.parametrize("folder", sorted(HERE.glob("formats/*/free-text")), ids=lambda folder: folder.parent.name)
def test_a_saved_model_of_free_text_still_groups_a_query(folder):
    planner = load_planner(folder)
    [plan] = planner.plan("boil a little water", "drink the tea", horizon=3)
    assert "pour" in plan.steps[1] and len(planner.vocabulary.steps) == 3


def test_a_run_that_the_release_began_ends_as_it_would_have(tmp_path, caplog):
    """Release 0.1.0 was stopped in the first epoch of this run. Left alone, it gave these losses."""
    run = shutil.copytree(HERE / "formats/1/skip-plan-interrupted", tmp_path / "run")
    planner = SkipPlan(width=4, heads=1, memory=1, epochs=2)
    planner.fit(load_corpus("starter", simulated=True).train, 3, out=run, resume=True)
    assert "Resuming" in caplog.text
    assert [epoch["loss"] for epoch in planner.report["history"]] == pytest.approx([82.239604, 82.081748], rel=1e-5)
    assert load_planner(run).config == SkipPlan("0.1", width=4, heads=1, memory=1, epochs=2).config


def test_the_records_are_there():
    assert len(RELEASES) >= 2 and len(ANSWERS) >= 12 + 21 + 21
