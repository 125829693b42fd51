"""The readers and baselines against the published counts and reference figures."""

from functools import cache

import pytest

from procplan import CountTable, FirstOrderChain, ResolvedQuery, TaskGraph, evaluate, load_corpus
from procplan.inputs.downloads import SOURCES, content_digest
from procplan.inputs.labels.readers import read_procedures
from procplan.inputs.labels.records import json_values
from procplan.inputs.real_sets import load_folds
from procplan.scoring.cases import Case

pytestmark = pytest.mark.usefixtures("public_data")
corpus_named = cache(load_corpus)

WINDOWS = {
    "crosstask": [(10892, 4567), (9081, 3814), (7393, 3124), (5897, 2511)],
    "coin": [(13698, 5571), (8537, 3391), (5252, 2029), (3395, 1309)],
    "niv": [(697, 270), (598, 228)],
}


@pytest.mark.parametrize(
    "name, sizes", [("crosstask", (1943, 805, 18, 105)), ("coin", (7064, 3006, 178, 739)), ("niv", (100, 42, 5, 48))]
)
def test_counts(name, sizes, public_data):
    corpus = corpus_named(name)
    assert (len(corpus.train), len(corpus.test), len(corpus.tasks), len(corpus.steps)) == sizes
    for horizon, expected in enumerate(WINDOWS[name], 3):
        assert (len(corpus.train.windows(horizon)), len(corpus.test.windows(horizon))) == expected
    assert content_digest(name, public_data / name) == SOURCES[name].digest


def test_captaincook4d(public_data):
    corpus = corpus_named("captaincook4d")
    assert (len(corpus.train), len(corpus.test), len(corpus.tasks)) == (288, 96, 24)
    trained, tested = ({p.group for p in part.procedures} for part in (corpus.train, corpus.test))
    assert None not in trained | tested and not trained & tested
    assert content_digest("captaincook4d", public_data / "captaincook4d") == SOURCES["captaincook4d"].digest


def test_captaincook4d_as_a_table(public_data):
    path = public_data / "captaincook4d/annotation_csv/step_annotations.csv"
    table = read_procedures(path, columns={"video": "recording_id", "step": "description"})
    assert {p.video: p.spans for p in table} == {p.video: p.spans for p in corpus_named("captaincook4d").procedures}


def test_youcook2(public_data):
    corpus = corpus_named("youcook2")
    assert (len(corpus), len(corpus.tasks)) == (1790, 89)
    assert [len(corpus.test.windows(horizon)) for horizon in (3, 4)] == [2578, 2121]
    assert content_digest("youcook2", public_data / "youcook2") == SOURCES["youcook2"].digest


def test_steps_per_task():
    assert [len(corpus_named(name).under(identity="task").steps) for name in ("crosstask", "coin")] == [133, 765]


def test_padded_windows_are_those_that_kepp_released(public_data):
    released = [
        (r["video"], tuple(r["true"])) for _, r in json_values(public_data / "crosstask/perceived_endpoints_T4.jsonl")
    ]
    videos = {video for video, _ in released}  # all but eight of the test videos
    ours = [(w.video, w.steps) for w in corpus_named("crosstask").under(short="pad").test.windows(4)]
    assert len(released) == 3901 and sorted(released) == sorted(window for window in ours if window[0] in videos)


@pytest.mark.parametrize(
    "name, chain, table, ceiling", [("crosstask", 37.91, 38.12, 53.33), ("coin", 49.19, 50.25, 75.85)]
)
def test_reference_figures(name, chain, table, ceiling):
    corpus = corpus_named(name)

    def success(method, part):
        return evaluate(method().fit(part), corpus.test, 4).sr

    # Ties between equally frequent windows may be broken otherwise than in the reference.
    assert success(FirstOrderChain, corpus.train) == pytest.approx(chain, abs=0.7)
    assert success(CountTable, corpus.train) == pytest.approx(table, abs=0.7)
    oracle, windows = CountTable().fit(corpus.test), corpus.test.windows(4)
    answers = oracle.answer_all([ResolvedQuery(w.steps[0], w.steps[-1], w.task, 4) for w in windows])
    hits = sum(plans[0].steps == window.steps for plans, window in zip(answers, windows, strict=True))
    assert 100 * hits / len(windows) == pytest.approx(ceiling, abs=0.01)
    scores = evaluate(TaskGraph().fit(corpus.train), corpus.test, 4)
    assert scores.sr > table - 0.3 and scores.details["ece"] < 0.05


def test_planning_from_real_video_features():
    scores = Case("task-graph", 3).score(load_folds("50salads"))
    assert (scores.n, scores.source) == (798, "features") and scores.sr > 30
