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
        json.dumps(good | {"goal": "flip pnacake"}),
        json.dumps(good | {"horizon": 1e9}),
    ]
    (tmp_path / "q.jsonl").write_text("\n".join([*lines, lines[0]]))
    answers = [json.loads(line) for line in cli(f"plan --queries {tmp_path}/q.jsonl").out.splitlines()]
    assert [len(answer["plans"]) for answer in answers] == [1, 0, 0, 0, 1] and all(a["error"] for a in answers[1:4])


@pytest.mark.parametrize(
    "line, message",
    [
        ("plan --start 'pour milk'", "Name the task"),
        (f"{PANCAKES} --horizon 1", "from 2"),
        (f"{PANCAKES} --horizon 100000", "the limit is 100"),
        (f"{PANCAKES} --top 100000", "the limit is 1000"),
        (f"{PANCAKES} --top {'9' * 401}", "the limit is 1000"),
        (f"{PANCAKES} --samples {'9' * 5000}", "past every limit"),
        ("describe --feature-rate 15", "--features"),
        (f"{PANCAKES} --include 'add sugar' --avoid 'add sugar'", "'add sugar' must be included"),
        (f"{PANCAKES} --task 'make pnacakes'", "Did you mean 'make pancakes'"),
        (f"{PANCAKES} --model /no/such/model", "no model folder"),
        ("plan --start 'file my taxes' --goal 'flip pancake'", "no known step"),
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
        assert again[key] == scores[key]
    assert again["paired"]["sr"] == {"difference": 0, "interval": None}  # from three videos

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


def test_a_file_without_a_split_is_learned_whole_and_then_not_scored(cli, tmp_path):
    (data := tmp_path / "own.jsonl").write_text("\n".join([json.dumps({"task": "tea", "steps": ["a", "b", "c"]})] * 10))
    assert "10 procedures" in cli(f"train task-graph --data {data} --out {tmp_path}/m").out
    assert "--split train" in cli(f"evaluate --model {tmp_path}/m --horizon 3", status=2).err
    (other := tmp_path / "other.jsonl").write_text(data.read_text().replace('"b"', '"c"'))
    cli(f"evaluate --model {tmp_path}/m --horizon 3 --data {other}")  # its videos have no names either
    assert "the training split" in cli(f"train task-graph --data {data} --split train --out {tmp_path}/n").out
    assert not cli(f"evaluate --model {tmp_path}/n --horizon 3").err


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
    assert "| hasty " in out and "| count-table " in out
    assert {path.name for path in (tmp_path / "b").iterdir()} == {
        "results.jsonl",
        "results.csv",
        "tables.md",
        "tables.tex",
        "paper.md",
        "paper.tex",
        "predictions",
    }
    assert "and no results" in cli(f"benchmark --out {tmp_path}", status=2).err


PLUGIN = """
from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from procplan import Plan, Planner, register
from procplan.foundations.settings import Settings

Pace = Literal["slow", "fast"]

@dataclass(frozen=True)
class Habits(Settings):
    seed: int = 0
    pace: Pace = "slow"
    never: tuple[str, ...] = ()

@register
class Favourite(Planner):
    name, Config = "favourite", Habits

    def learn(self, corpus):
        self.counts = Counter(s for _, steps in corpus.sequences() for s in steps if s not in self.config.never)
        {extra}

    def answer(self, query):
        return [Plan((query.start, self.counts.most_common(1)[0][0], query.goal))]
"""


def test_a_plugin_with_no_store_is_saved_whole(cli, tea, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN.format(extra=""))
    settings = """--set pace=fast --set 'never=["steep", "boil", "drink"]'"""
    cli(f"train favourite --plugin {plugin} --data {tea.table} {settings} --horizon 3 --out {tmp_path}/m")
    assert "boil → pour → drink" in cli(f"plan --plugin {plugin} --model {tmp_path}/m --start boil --goal drink").out


def test_a_plugin_that_cannot_be_saved_says_so_and_is_still_scored(cli, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN.format(extra="self.rule = lambda step: step"))
    assert "`rule`" in cli(f"train favourite --plugin {plugin} --out {tmp_path}/m", status=2).err
    assert "| favourite |" in cli(f"benchmark --plugin {plugin} --method favourite --horizon 3 --out {tmp_path}/b").out


def test_a_query_s_own_steps_and_top_are_used(cli, tmp_path):
    query = {"start": "pour milk", "goal": "flip pancake", "horizon": 4}
    lines = [query | {"top": 3}, query | {"steps": ["pour milk", "flip pancake"]}]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, lines)))
    result = cli(f"plan --queries {tmp_path}/q.jsonl")
    ranked, listed = map(json.loads, result.out.splitlines())
    assert len(ranked["plans"]) == 3 and set(listed["plans"][0]["steps"]) == {"pour milk", "flip pancake"}
    assert "Leave out --explain" in cli(f"plan --queries {tmp_path}/q.jsonl --explain", status=2).err


def test_endpoints_take_top_predictions_and_positions(cli, tea, tmp_path):
    truths = [["boil", "pour", "steep", "drink"], ["boil", "steep", "pour", "drink"]]
    (tmp_path / "ends.json").write_text(json.dumps([{"start": "boil", "goal": "drink", "true": t} for t in truths]))
    flags = f"--endpoints {tmp_path}/ends.json --top 9 --positions middle --predictions {tmp_path}/p.jsonl"
    scores = json.loads(cli(f"evaluate --method task-graph --data {tea.table} {flags} --json").out)
    assert (scores["sr"], scores["macc"], scores["top_k_sr"]) == (50, 50, 100)
    assert [json.loads(line)["true"] for line in (tmp_path / "p.jsonl").read_text().splitlines()] == truths


def test_joined_folders_and_their_rates_are_remembered(cli, tea, tmp_path):
    (tmp_path / "dense").mkdir()
    for file in tea.features.iterdir():
        np.save(tmp_path / "dense" / file.name, np.load(file).repeat(4, 0))
    halves = f"--features {tea.features}:0:3 --features {tmp_path}/dense:3: --feature-rate 1 --feature-rate 4"
    cli(f"train task-graph --data {tea.table} {halves} --out {tmp_path}/m")
    joined = json.loads(cli(f"evaluate --model {tmp_path}/m --horizon 3 --json").out)
    whole = json.loads(cli(f"evaluate --method task-graph {tea.flags} --horizon 3 --json").out)
    assert (joined["sr"], joined["ece"]) == pytest.approx((whole["sr"], whole["ece"]))


def test_diffusion_draws_samples_and_reports_its_loss(cli, tmp_path):
    trained = cli(f"train diffusion --horizon 4 --epochs 1 --set width=8 --set validation=0.1 --out {tmp_path}/m")
    assert "had a loss of" in trained.out
    line = f"plan --model {tmp_path}/m --start 'pour milk' --goal 'flip pancake' --samples 20 --json"
    samples, others = (json.loads(cli(f"{line} --seed {seed}").out)["samples"] for seed in (0, 1))
    assert len(samples) == 20 and samples != others
    assert {(steps[0], steps[-1]) for steps in samples} == {("pour milk", "flip pancake")}
