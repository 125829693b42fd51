"""Every job goes through `evaluate`, `benchmark` and `score`, for our methods and for a plugin."""

import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

from procplan import Prerequisites, StepGraph, load_corpus, load_planner
from procplan.core.job_scores import JobScores, Outcome
from procplan.foundations import registry
from procplan.scoring.jobs.edges import direct_edges
from procplan.scoring.jobs.job import JOBS, job_named
from procplan.scoring.jobs.mistakes import MISTAKE_METRICS


@pytest.fixture
def data(tea, tmp_path):
    """Three folds by lists, with features, a marked mistake in every other video, and a true graph."""
    lines = tea.table.read_text().splitlines()[1:]
    rows = [f"{line.rpartition(',')[0]},{'order' if at % 10 == 1 else ''}" for at, line in enumerate(lines)]
    tea.table.write_text("\n".join(["video,task,step,start,end,mistake", *rows]))
    for fold in range(3):
        (tmp_path / f"fold{fold + 1}.txt").write_text("\n".join(f"v{n}" for n in range(4 * fold, 4 * fold + 4)))
    (tmp_path / "task_graphs").mkdir()
    graph = StepGraph("tea", load_corpus(tea.table).steps, [("boil", "pour"), ("pour", "drink")])
    Prerequisites.of([graph]).save(tmp_path / "task_graphs/tea.json")
    return tmp_path


@pytest.mark.parametrize("name", JOBS)
def test_the_three_commands_agree(cli, data, name):
    job = job_named(name)
    size = {"plan": "--horizon 3", "next": "--next 1"}.get(name, "")
    reference = job.references[-1]
    result = cli(f"benchmark --job {name} --data {data} {size} --against {reference} --out {data}/b --json")
    *_, theirs, ours = json.loads(result.out)
    metric = job.headline(ours)
    assert ours[f"{metric}_low"] <= ours[metric] if name != "edges" else ours["videos"] == 1
    assert ours["gain"] == pytest.approx(ours[metric] - theirs[metric], abs=1e-3)
    assert "task-graph on" in result.err and f"seed 0, fold 1 of {1 if name == 'edges' else 3}" in result.err
    assert "task-graph" in (data / "b/paper.tex").read_text()

    line = f"evaluate --job {name} --method task-graph --data {data} {size} --predictions {data}/own.jsonl --json"
    evaluated = json.loads(cli(line).out)
    assert (evaluated[metric], evaluated["signature"]) == (pytest.approx(ours[metric], abs=1e-3), ours["signature"])
    scored = json.loads(
        cli(f"score --job {name} {data}/own.jsonl --against {data}/b/{theirs['predictions']} --json").out
    )
    assert (scored[metric], scored["paired"][metric]["difference"]) == pytest.approx(
        (ours[metric], ours["gain"]), abs=1e-3
    )


def test_a_plugin_is_trained_saved_and_scored(cli, data, monkeypatch):
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    (data / "mine.py").write_text("""
from procplan import Segmenter, register

@register
class Brightest(Segmenter):
    name = "brightest"

    def learn(self, corpus):
        self.names = list(corpus.steps)

    def segment(self, rows, task):
        return [self.names[0]] * len(rows)
""")
    flags = f"--plugin {data}/mine.py --data {data}/steps.csv --features {data}/features --test-list {data}/fold1.txt"
    cli(f"train brightest {flags} --out {data}/m")
    scores = json.loads(cli(f"evaluate --job segments --model {data}/m --plugin {data}/mine.py --json").out)
    assert scores["videos"] == 4 and 0 < scores["step_accuracy"] < 30
    assert "can't do the job" in cli(f"evaluate --job mistakes --method brightest {flags}", status=2).err
    assert "doesn't plan" in cli(f"plan --model {data}/m --plugin {data}/mine.py --task tea", status=2).err


def test_a_reference_is_saved_whole(cli, data):
    cli(
        f"train gaussian --data {data}/steps.csv --features {data}/features --test-list {data}/fold1.txt --out {data}/m"
    )
    assert load_planner(data / "m").segment(np.load(data / "features/v0.npy"), "tea")[2] == "boil"


@pytest.mark.parametrize(
    "line, message",
    [
        ("evaluate --job edges --next 1 --method task-graph", "--next is for the job next"),
        ("benchmark --job segments --horizon 3", "Leave out --horizon"),
        ("evaluate --job mistakes --method task-graph", "is marked as a mistake"),
        ("evaluate --job edges --method task-graph", "task_graphs/"),
        ("evaluate --job segments --method task-graph", "needs whole videos"),
        ("benchmark --method task-graph --set order=1 --vary order=2,3", "both set and varied"),
        ("benchmark --method task-graph --vary ordre=2,3", "ordre"),
    ],
)
def test_what_cannot_be_scored_is_refused(cli, line, message):
    assert message in cli(line, status=2).err


@pytest.mark.parametrize(
    "job, record, message",
    [
        ("segments", {"predicted": ["a"], "true": ["a", None]}, "2 seconds has 1"),
        ("mistakes", {"predicted": {"wrong": [7]}, "true": {"steps": 3}}, "no step 7"),
        ("mistakes", {"predicted": {"wrng": [1]}, "true": {"steps": 3}}, "wrng"),
        ("mistakes", {"predicted": [1], "true": {"steps": 3}}, "line 2"),
        ("edges", {"predicted": {"edges": []}, "true": {"edges": []}}, "steps"),
    ],
)
def test_a_bad_prediction_is_named(cli, tmp_path, job, record, message):
    (tmp_path / "p.jsonl").write_text(f"\n{json.dumps(record)}\n{json.dumps(record)}")
    assert message in cli(f"score --job {job} {tmp_path}/p.jsonl", status=2).err


def test_an_ablation_has_a_row_for_each_value(cli):
    result = cli("benchmark --method chain task-graph --horizon 3 --vary task-graph.order=3,1")
    assert "task-graph (order=1) on starter, horizon 3, seed 0, fold 1 of 1" in result.err
    assert "| task-graph (order=3) " in result.out and "difference in SR from task-graph (order=3)" in result.out


def test_the_mistakes_f1_is_scikit_learns():
    alarms, wrong = np.random.default_rng(0).random((2, 20, 15)) < 0.3
    outcomes = [
        Outcome({"wrong": np.flatnonzero(own).tolist()}, {"steps": 15, "wrong": np.flatnonzero(true).tolist()}, f"v{n}")
        for n, (own, true) in enumerate(zip(alarms, wrong, strict=True))
    ]
    figures = JobScores(MISTAKE_METRICS, outcomes).figures
    expected = [100 * f1_score(wrong.ravel(), alarms.ravel(), average=way) for way in ("binary", "macro")]
    assert [figures["f1"], figures["mean_f1"]] == pytest.approx(expected) and "skipped_f1" not in figures


def test_direct_edges_are_the_transitive_reduction():
    import networkx as nx

    for seed in range(20):
        graph = nx.DiGraph((f"s{a}", f"s{b}") for a, b in nx.gnp_random_graph(9, 0.4, seed).edges)
        inner = {edge for edge in direct_edges(graph.nodes, graph.edges) if None not in edge}
        assert inner == set(nx.transitive_reduction(graph).edges)
