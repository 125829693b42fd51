"""The commands, as a user runs them."""

import json
import subprocess
import sys

import numpy as np
import pytest

PANCAKES = "plan --start 'pour milk' --goal 'flip pancake'"


def test_plan_with_constraints_and_insights(cli, tmp_path):
    flags = "--horizon 6 --top 3 --done Add_Sugar --include 'add flour' --avoid 'melt butter' --explain --marginals"
    answer = json.loads(cli(f"{PANCAKES} {flags} --samples 4 --draw {tmp_path}/plan.png --json").out)
    for steps in [plan["steps"] for plan in answer["plans"]] + answer["samples"]:
        assert steps[:2] == ["pour milk", "add sugar"] and "add flour" in steps and "melt butter" not in steps
    assert set(answer["plans"][0]) == {"steps", "probability", "task"} and len(answer["transitions"]) == 5
    assert answer["marginals"][1] == {"add sugar": pytest.approx(1)} and (tmp_path / "plan.png").stat().st_size > 5000


def test_a_paraphrase_is_matched_and_shown(cli):
    assert (
        "'whisk the batter' as the step 'whisk mixture'"
        in cli("plan --start 'whisk the batter' --goal 'flip pancake'").out
    )


def test_queries_go_on_past_a_bad_one(cli, tmp_path):
    good = {"start": "pour milk", "goal": "flip pancake", "horizon": 4, "video": "ignored"}
    lines = [
        json.dumps(good),
        "{broken",
        json.dumps(good | {"goal": "flip pancak"}),
        json.dumps(good | {"horizon": 1e9}),
    ]
    (tmp_path / "q.jsonl").write_text("\n".join([*lines, lines[0]]))
    answers = [json.loads(line) for line in cli(f"plan --queries {tmp_path}/q.jsonl").out.splitlines()]
    assert [len(answer["plans"]) for answer in answers] == [1, 0, 0, 0, 1] and all(a["error"] for a in answers[1:4])


@pytest.mark.parametrize(
    "line, message",
    [
        ("plan --start 'pour milk'", "--goal"),
        (f"{PANCAKES} --horizon 1", "from 2"),
        (f"{PANCAKES} --horizon 100000", "the limit is 100"),
        (f"{PANCAKES} --top 100000", "the limit is 1000"),
        (f"{PANCAKES} --include 'add sugar' --avoid 'add sugar'", "'add sugar' must be included"),
        (f"{PANCAKES} --task 'make pancaks'", "Did you mean 'make pancakes'"),
        (f"{PANCAKES} --model /no/such/model", "no model folder"),
        ("plan --start 'file my taxes' --goal 'flip pancake'", "like no known step"),
        ("plan --start missing.npy --goal missing.npy", "no file missing.npy"),
        ("evaluate --method oracle --horizon 3", "no method 'oracle'"),
        ("evaluate --method task-graph", "--horizon"),
        ("evaluate --method task-graph --horizon 3 --set depth=2", "no setting 'depth'"),
        ("evaluate --method lm --horizon 3 --simulated", "learns from text"),
        ("describe --features /", "start and end"),
        ("windows --horizon three", "invalid int"),
        ("score nothing.jsonl", "no file"),
        ("download youcook", "no benchmark"),
    ],
)
def test_bad_input_gives_one_message(cli, line, message):
    result = cli(line, status=2)
    assert message in result.err and result.err.count("\n") == 1 and not result.out


def test_train_evaluate_score_and_plan_in_a_new_process(cli, tea, tmp_path):
    cli(f"train skip-plan {tea.flags} --horizon 3 --out {tmp_path}/sp")
    scores = json.loads(cli(f"evaluate --model {tmp_path}/sp --predictions {tmp_path}/p.jsonl --json").out)
    assert (scores["n"], scores["source"], len(scores["protocol"])) == (8, "features", 5) and scores["sr"] >= 75
    again = json.loads(cli(f"score {tmp_path}/p.jsonl --against {tmp_path}/p.jsonl --json").out)
    for key in ("sr", "macc", "miou"):
        assert (again[key], again["intervals"][key]) == (scores[key], scores["intervals"][key])
    assert again["paired"]["sr"] == {"difference": 0, "interval": [0, 0]}

    rows = np.load(tea.features / "v9.npy")
    np.save(tmp_path / "start.npy", rows[0:3])
    np.save(tmp_path / "goal.npy", rows[10:13])
    command = [
        sys.executable,
        "-m",
        "procplan",
        *["plan", "--model", "sp", "--start", "start.npy", "--goal", "goal.npy", "--json"],
    ]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(printed)["plans"][0]["steps"] == ["boil", "pour", "steep"]


def test_a_file_without_a_split_is_learned_whole_and_the_leak_is_reported(cli, tmp_path):
    (data := tmp_path / "own.jsonl").write_text("\n".join([json.dumps({"task": "tea", "steps": ["a", "b", "c"]})] * 10))
    assert "10 procedures" in cli(f"train task-graph --data {data} --out {tmp_path}/m").out
    assert "trained on 3 of these videos" in cli(f"evaluate --model {tmp_path}/m --horizon 3").err
    assert "7 procedures" in cli(f"train task-graph --data {data} --split train --out {tmp_path}/m").out
    assert not cli(f"evaluate --model {tmp_path}/m --horizon 3").err


def test_windows_and_describe_agree(cli, tea):
    summary = json.loads(cli(f"describe --data {tea.table} --json").out)
    lines = cli(f"windows --data {tea.table} --horizon 5 --split test").out.splitlines()
    assert summary["windows"]["T=5"]["test"] == len(lines) == 2
    assert json.loads(lines[0]) == {"video": "v9", "task": "tea", "steps": ["boil", "pour", "steep", "stir", "drink"]}
    assert len(cli(f"windows --data {tea.table} --horizon 5 --split test --short pad").out.splitlines()) == 3


def test_a_planner_in_a_file_joins_the_benchmark(cli, tmp_path):
    (tmp_path / "mine.py").write_text("""
from procplan import Plan, Planner, register

@register
class Hasty(Planner):
    name = "hasty"

    def answer(self, query):
        return [Plan((query.start, *[query.goal] * (query.horizon - 1)))]
""")
    out = cli(f"benchmark --plugin {tmp_path}/mine.py --method hasty count-table --horizon 3 --out {tmp_path}/b").out
    assert "| hasty |" in out and "| count-table |" in out
    assert {path.name for path in (tmp_path / "b").iterdir()} == {
        "results.jsonl",
        "results.csv",
        "tables.md",
        "tables.tex",
    }
    assert "and no results" in cli(f"benchmark --out {tmp_path}", status=2).err
