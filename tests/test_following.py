"""Histories, following and segmenting, as users run them."""

import json
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from procplan import (
    Constrained,
    Corpus,
    Follower,
    InputError,
    Prerequisites,
    Procedure,
    StepGraph,
    TaskGraph,
    evaluate,
    load_corpus,
    load_planner,
    segment,
)
from procplan.inputs.features.simulated_videos import simulated_videos
from procplan.learning.miniatures import miniature_encoder
from procplan.methods.task_graph.next_step import Histories

WAYS = ["abcde", "acbde", "abcdde", "bacde"]
TEXT = TaskGraph(prerequisites=False).fit(
    Corpus("toy", tuple(Procedure(str(n), "t", tuple(w)) for n, w in enumerate(WAYS)))
)
step = st.sampled_from("abcde")


@pytest.fixture(scope="module")
def followed():
    corpus = simulated_videos("make pancakes", "brew tea")
    return TaskGraph().fit(corpus.train), corpus.observations.timeline(corpus.test.procedures[0])[0]


@given(st.lists(step, min_size=1, max_size=4), step, step, st.lists(step, max_size=1))
def test_plans_to_a_goal_after_a_history_against_enumeration(history, start, goal, include):
    model = TEXT.anticipator.model("t")

    def weight(steps):
        path = ["abcde".index(name) for name in (*history, *steps)]
        chances = (
            model.probabilities(Histories.of(path[:at], 5))[0, path[at]] for at in range(len(history), len(path))
        )
        return np.prod(list(chances))

    plans = [(start, *middle, goal) for middle in product("abcde", repeat=2)]
    weights = sorted((weight(plan) for plan in plans if set(include) <= set(plan)), reverse=True)
    found = TEXT.plan(start, goal, horizon=4, history=history, include=include, top=3)
    assert [plan.probability for plan in found] == pytest.approx(np.array(weights[:3]) / sum(weights), rel=1e-3)


def test_the_next_steps_keep_a_given_graph():
    graphs = Prerequisites.of([StepGraph("t", "abcde", ["ac", "cb", "bd", "de"])])
    planner = Constrained(TEXT, graphs)
    assert planner.plan(history=["a"], next=2)[0].steps == ("c", "b")
    assert planner.plan(history=["a", "b"], next=2)[0].steps == ("c", "d")  # what was skipped comes first
    assert planner.plan(history=["a", "c"])[0].steps == ("b", "d", "e")
    assert planner.plan(next=2)[0].steps == ("a", "c")  # no history is the beginning
    [plan] = planner.plan(history=["a", "c", "b"], next=4)
    assert plan.steps == ("d", "e") and plan.ends
    with pytest.raises(InputError, match="keeps the graph"):
        planner.plan("c", "e", horizon=3, history=["a"])


def test_ten_recordings_are_enough_to_recover():
    ways = [("boil", "cup", "bag", "pour", "stir"), ("cup", "boil", "bag", "pour", "stir")] * 5
    planner = TaskGraph().fit(Corpus("tea", tuple(Procedure(str(n), "tea", way) for n, way in enumerate(ways))))
    assert planner.plan(history=["cup", "boil", "pour"], next=1)[0].steps == ("bag",)
    assert planner.plan("boil", "stir", horizon=4, done=["pour"])[0].steps == ("boil", "pour", "bag", "stir")


def test_a_long_break_invents_no_step(followed):
    planner, rows = followed
    for nobody_there in (np.zeros(rows.shape[1]), rows.mean(0)):
        with_a_break = np.concatenate([rows[:25], np.tile(nobody_there, (300, 1)), rows[25:]])
        reports = list(Follower(planner).follow(with_a_break))
        assert len(reports[324].done) <= len(reports[24].done) + 1
        shorter_break = np.delete(with_a_break, range(60, 325), axis=0)
        assert segment(planner, with_a_break).steps == segment(planner, shorter_break).steps


def test_a_file_of_histories(cli, tea, tmp_path):
    lines = [{"history": ["Boil", "steep"], "next": "2"}, {"history": ["boil", "steep", "pour", "drink"], "next": 1}]
    lines += [{"history": ["boil"], "next": 0}, {"task": "tea", "next": 1}]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, lines)))
    on, over, bad, first = map(
        json.loads, cli(f"plan --data {tea.table} --queries {tmp_path}/q.jsonl").out.splitlines()
    )
    assert on["plans"][0]["steps"] == ["pour", "drink"] and first["plans"][0]["steps"] == ["boil"]
    assert over["plans"][0]["steps"] == [] and over["plans"][0]["ends"] and "from 1" in bad["error"]
    assert "(the end)" in cli(f"plan --data {tea.table} --history boil steep pour --next 3").out


@settings(max_examples=10)
@given(st.integers(1, 50), st.integers(0, 99))
def test_what_comes_later_changes_no_report(followed, cut, seed):
    planner, rows = followed
    other_ending = np.concatenate([rows[:cut], np.random.default_rng(seed).permutation(rows)[:5]])
    whole, short, other = (list(Follower(planner).follow(own)) for own in (rows[:55], rows[:cut], other_ending))
    assert whole[:cut] == short == other[:cut]


def test_a_long_video_leaves_the_follower_no_larger(followed):
    planner, rows = followed
    follower = Follower(planner, "make pancakes")
    for row in np.tile(rows[::2], (50, 1)):
        follower.see(row)
    belief = follower.watcher.track.belief
    assert len(belief.paths) <= 256 and 100 <= max(map(len, belief.paths)) <= 100 + belief.model.size + 1


def test_following_and_segmenting_features(cli, tea, tmp_path):
    cli(f"train task-graph {tea.flags} --out {tmp_path}/m")
    follow = f"follow --model {tmp_path}/m --json --next 2"
    reports = list(map(json.loads, cli(f"{follow} {tea.features}/v9.npy").out.splitlines()))
    assert [report["time"] for report in reports] == list(range(20))
    assert (reports[10]["step"], reports[10]["done"]) == ("steep", ["boil", "pour"])
    assert reports[14]["plans"][0]["steps"] == ["drink"] and not reports[-1]["mistakes"]

    rows = np.load(tea.features / "v9.npy")
    np.save(tmp_path / "turned.npy", rows.repeat(3, 0).T)
    denser = map(json.loads, cli(f"{follow} {tmp_path}/turned.npy --feature-rate 3").out.splitlines())
    assert [(own["time"], own["step"]) for own in denser][2::4] == [(own["time"], own["step"]) for own in reports[2::4]]
    np.save(tmp_path / "narrow.npy", rows[:, :3])
    assert "width 7" in cli(f"{follow} {tmp_path}/narrow.npy", status=2).err

    line = f"segment --model {tmp_path}/m {tea.features}/v9.npy {tmp_path}/narrow.npy --out {tmp_path}/draft.csv"
    assert "Left out" in cli(line).err
    assert load_corpus(tmp_path / "draft.csv").procedures[0].steps == ("boil", "pour", "steep", "stir", "drink")
    scores = json.loads(cli(f"evaluate --model {tmp_path}/m --next 1 --json").out)
    assert scores["n"] == 11 and "history:video|next:1" in scores["signature"]
    assert json.loads(cli(f"evaluate --model {tmp_path}/m --segments --json").out)["edit"] > 80


def test_a_stream_is_answered_row_by_row(cli, tea, tmp_path):
    cli(f"train task-graph {tea.flags} --out {tmp_path}/m")
    command = [sys.executable, "-m", "procplan", "follow", "--model", f"{tmp_path}/m", "--json", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for time, row in enumerate(np.load(tea.features / "v9.npy")[:3]):
            print(row.tolist(), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["time"] == time


def test_from_video_files(cli, tea, videos, tmp_path):
    encoder = miniature_encoder(tmp_path / "encoder")
    cli(f"train task-graph --data {tea.table} --videos {videos} --set encoder={encoder} --out {tmp_path}/m")
    *_, last = map(json.loads, cli(f"follow --model {tmp_path}/m {videos}/v10.mp4 --json").out.splitlines())
    assert last["done"][:3] == ["boil", "steep", "pour"]
    assert json.loads(cli(f"evaluate --model {tmp_path}/m --horizon 3 --json").out)["sr"] > 50
    assert "boil → " in cli(f"plan --model {tmp_path}/m --start {tmp_path}/boil.JPG --goal {tmp_path}/drink.JPG").out
    follower = Follower(load_planner(tmp_path / "m"))
    assert "boil" in [follower.update(np.full((32, 48, 3), (220, 30, 30), np.uint8)).step for _ in range(3)]


def test_a_model_of_text_cannot_follow(cli, tea, tmp_path):
    cli(f"train task-graph --data {tea.table} --out {tmp_path}/m")
    assert "--features or --videos" in cli(f"follow --model {tmp_path}/m {tea.features}/v9.npy", status=2).err


def test_the_published_count_of_cases(public_data):
    corpus = load_corpus("crosstask")
    scores = evaluate(TaskGraph().fit(corpus.train), corpus.test, next=1)
    assert scores.n == 5358 and scores.sr > 54
