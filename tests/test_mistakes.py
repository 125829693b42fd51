"""Alarms against enumeration, against their budget, and on the files that once fooled them."""

import json
import random
from itertools import combinations, permutations, product

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from procplan import (
    Constrained,
    Corpus,
    InputError,
    Prerequisites,
    Procedure,
    StepGraph,
    TaskGraph,
    load_corpus,
    load_folds,
    load_planner,
)
from procplan.experiments.random_tasks import random_graph, recordings

STEPS = "abcde"
edge_sets = st.builds(
    lambda order, pairs: [(order[a], order[b]) for a, b in pairs],
    st.permutations(STEPS),
    st.sets(st.sampled_from(list(combinations(range(5), 2))), max_size=6).map(sorted),
)


def corpus_of(ways, **fields):
    return Corpus("task", tuple(Procedure(f"v{n}", "task", tuple(way), **fields) for n, way in enumerate(ways)))


def given_graph(edges, steps=STEPS, **options):
    return Prerequisites.of([StepGraph("task", steps, edges, **options)])


def with_undoers(edges):
    """Each step is taken back by its capital."""
    undoers = STEPS.upper()
    return given_graph(edges, STEPS + undoers, optional=undoers, undone_by=dict(zip(STEPS, undoers, strict=True)))


def found(mistakes):
    return [(mistake.kind, mistake.step, mistake.index) for mistake in mistakes]


@given(edge_sets, st.permutations(STEPS + "z"), st.integers(0, 6))
def test_a_given_graph_is_enforced_in_full(edges, order, length):
    steps = order[:length]
    closure = set(nx.transitive_closure(nx.DiGraph(edges)).edges)
    mistakes = given_graph(edges).check(steps, "task", false_alarms=0.001)
    swapped = {at for i, j in combinations(range(length), 2) if (steps[j], steps[i]) in closure for at in (i, j)}
    assert {at for m in mistakes if m.kind == "order" for at in (m.index, *m.others)} == swapped
    assert [m.step for m in mistakes if m.kind == "unknown"] == ["z"] * ("z" in steps)
    assert {m.step for m in mistakes if m.kind == "skipped"} == set(STEPS) - set(steps)
    assert all(m.confidence == 1 for m in mistakes)

    is_sound = "z" not in steps and all(a in steps[: steps.index(b)] for a, b in closure if b in steps)
    for view in ("online", "unfinished"):
        assert is_sound == (not given_graph(edges).check(steps, "task", **{view: True}))


@given(edge_sets, st.lists(st.sampled_from("abcdezABC"), max_size=9))
def test_an_online_verdict_is_final(edges, steps):
    graphs = with_undoers(edges)
    online = graphs.check(steps, "task", online=True)
    for cut in range(len(steps)):
        assert graphs.check(steps[:cut], "task", online=True) == [m for m in online if m.index < cut]


@pytest.mark.parametrize("view", [{}, {"online": True}, {"unfinished": True}])
def test_one_step_out_of_place_gives_one_alarm(view):
    chain = given_graph(zip(STEPS, STEPS[1:], strict=False))
    for taken, put in permutations(range(5), 2):
        steps = list(STEPS)
        steps.insert(put, steps.pop(taken))
        assert len(chain.check(steps, **view)) == 1, steps


@given(edge_sets, st.permutations(STEPS), st.integers(0, 4), st.sampled_from(STEPS))
def test_after_a_correction_it_is_as_if_nothing_had_happened(edges, steps, at, slip):
    graphs = with_undoers(edges)
    with_slip = graphs.check([*steps[:at], slip, slip.upper(), *steps[at:]], online=True)
    later = [(m.kind, m.step, m.index - 2) for m in with_slip if m.index >= at + 2]
    assert later == [own for own in found(graphs.check(steps, online=True)) if own[2] >= at]
    blamed = [m.index for m in with_slip if m.index in (at, at + 1)]
    assert len(blamed) == 1  # the step, or else the undoing of it
    assert (at + 1 in [correction.index for correction in with_slip.corrections]) == (blamed == [at])


@given(edge_sets, st.permutations(STEPS), st.booleans())
def test_a_remedy_puts_it_right(edges, steps, can_undo):
    graphs = with_undoers(edges) if can_undo else given_graph(edges)
    for first in graphs.check(steps, online=True)[:1]:
        done = steps[: first.index + 1]
        mended = graphs.check([*done, *first.remedy], online=True)
        assert mended == [first] and [correction.mends for correction in mended.corrections] == [first.index]
        lacking = nx.ancestors(nx.DiGraph(edges), first.step) - set(done)
        assert len(first.remedy) == len(lacking) + 1 + can_undo


SHELF = {
    "steps": ["cut", "sand", "inspect", "paint", "oil", "wipe"],
    "edges": [("cut", "sand"), ("sand", "inspect"), ("inspect", "paint"), ("inspect", "oil"), ("oil", "wipe")],
    "loops": [["sand", "inspect"]],
    "either": [[["paint"], ["oil", "wipe"]]],
}
SHELVES = [["cut", *["sand", "inspect"] * n, *end] for n in (1, 2, 3) for end in (["paint"], ["oil", "wipe"])]


def test_just_the_ways_through_a_loop_and_a_choice_pass():
    graphs = given_graph(**SHELF)
    for middle in (own for length in range(6) for own in product(SHELF["steps"][1:], repeat=length)):
        steps = ["cut", *middle]
        assert (not graphs.check(steps, "task")) == (steps in SHELVES), steps


def test_loops_and_choices_are_learned_saved_and_planned(tmp_path):
    learned = Prerequisites().fit(corpus_of(SHELVES * 4))
    learned.save(tmp_path / "graph.json")
    for graphs in (learned, Prerequisites.load(tmp_path / "graph.json")):
        assert (graphs["task"].loops, sorted(graphs["task"].either[0])) == (SHELF["loops"], sorted(SHELF["either"][0]))
        assert not any(map(graphs.check, SHELVES))
        assert found(graphs.check(["cut", "sand", "inspect", "sand", "paint"])) == [("skipped", "inspect", None)]
        assert found(graphs.check([*SHELVES[1], "paint"])) == [("branch", "paint", 5)]
        [neither] = graphs.check(["cut", "sand", "inspect"])[:1]
        assert "'paint'" in neither.reason and "'oil'" in neither.reason
    planner = Constrained(None, given_graph(**SHELF))
    assert list(planner.plan(avoid=["paint"])[0].steps) == SHELVES[1]
    assert list(planner.plan(done=["cut", "sand", "inspect", "sand"], include=["paint"])[0].steps) == SHELVES[2]
    assert [list(plan.steps) for plan in planner.plan("cut", "paint", horizon=6, top=3)] == [SHELVES[2]]


def test_what_is_taken_back_is_planned_again():
    planner = Constrained(None, with_undoers([("a", "b")]))
    assert planner.plan(done=["a", "A"])[0].steps.count("a") == 2


def test_steps_at_the_same_time_have_no_order(tmp_path):
    spans = ((0, 5), (10, 20), (10, 20), (30, 35))
    planner = TaskGraph().fit(corpus_of([["brew", "milk", "sugar", "drink"]] * 12, spans=spans), out=tmp_path / "m")
    for graphs in (planner.prerequisites, load_planner(tmp_path / "m").prerequisites):
        assert [set(group) for group in graphs["task"].together] == [{"milk", "sugar"}]
        assert not graphs.check(["brew", "sugar", "milk", "drink"]) and graphs.check(["sugar", "brew", "milk", "drink"])


@pytest.mark.parametrize("budget", [0.01, 0.05, 0.1])
def test_the_budget_holds_where_people_have_only_habits(budget):
    """Nothing is a mistake, and a learned edge is broken whenever somebody goes against the habit."""
    rng = random.Random(0)

    def way():
        return sorted("abcdefghij", key=lambda step: ord(step) + rng.gauss(0, 0.6))

    shares = []
    for _ in range(8):
        graphs = Prerequisites().fit(corpus_of([way() for _ in range(30)]))
        alarms = [m for _ in range(60) for m in graphs.check(way(), false_alarms=budget)]
        shares.append(sum(1 + len(m.others) for m in alarms) / 600)
    assert sum(shares) / len(shares) <= budget + 0.01


def test_real_mistakes_are_caught_within_the_budget():
    rng = random.Random(0)
    true = random_graph(12, rng)
    truth, learned = Prerequisites.of([true]), Prerequisites().fit(recordings(true, 60, rng))
    faulty = [p.steps for p in recordings(true, 50, rng, careless=1.0).procedures if truth.check(p.steps)]
    assert sum(bool(learned.check(steps)) for steps in faulty) > 0.8 * len(faulty) > 0


def test_too_few_recordings_give_no_alarm_and_say_so():
    few = Prerequisites().fit(corpus_of([STEPS] * 4)).check(["e", "d", "z"])
    assert not few and not few.is_judged and "5 recordings" in repr(few) and "No mistakes" not in repr(few)
    more = Prerequisites().fit(corpus_of([STEPS] * 8))
    assert more.check(["e", "d"]) and "99 correct steps" in repr(more.check(["e", "d"], false_alarms=0.01))
    for share in (0, 5, -0.1, "0.05", True, float("nan")):
        with pytest.raises(InputError, match="such as 0.05"):
            more.check(["a"], false_alarms=share)


def test_a_saved_model_gives_the_same_alarms_and_learns_nothing_again(tmp_path, monkeypatch):
    rng = random.Random(1)
    true = random_graph(8, rng)
    planner = TaskGraph().fit(recordings(true, 30, rng, careless=0.3), out=tmp_path / "m")
    expected = planner.prerequisites.check(true.steps[::-1])
    monkeypatch.delattr("procplan.methods.prerequisites.prerequisites.learn_edges")
    assert load_planner(tmp_path / "m").prerequisites.check(true.steps[::-1]) == expected != []


def test_the_flags(cli, tea):
    def check(flags):
        return json.loads(cli(f"check --data {tea.table} {flags} --json").out)

    assert {mistake["kind"] for mistake in check("boil steep")["mistakes"]} == {"skipped"}
    assert check("boil steep --unfinished")["mistakes"] == []
    [early] = check("steep boil --unfinished")["mistakes"]
    assert early["reason"].startswith("'steep' should come after 'boil', as it did in ") and early["remedy"] == [
        "steep"
    ]
    assert not check("steep boil --false-alarms 0.0001")["judged"]
    assert "such as 0.05" in cli(f"check --data {tea.table} boil --false-alarms 5", status=2).err


@pytest.mark.parametrize(
    "flags, expected",
    [
        (
            "--graph undo.json --online 'attach body' 'detach body' 'attach cabin' 'attach body'",
            [("order", "attach body")],
        ),
        ("--data loop.csv cut sand inspect sand paint", [("skipped", "inspect")]),
        (
            "--data en.csv --steps find 'wash rice' 'boil water' 'cut pork' 'do not add salt' 'serve in a bowl'",
            [("unknown", "do not add salt"), ("skipped", "add salt")],
        ),
    ],
)
def test_awkward_performances(cli, public_data, flags, expected):
    flag, rest = flags.split(" ", 1)
    mistakes = json.loads(cli(f"check {flag} {public_data}/awkward/{rest} --json").out)["mistakes"]
    assert [(mistake["kind"], mistake["step"]) for mistake in mistakes] == expected


def test_thai_is_grouped_into_its_five_steps(public_data, tmp_path):
    corpus = load_corpus(public_data / "awkward/th_free.csv")
    [graph] = graphs = Prerequisites().fit(corpus)
    assert len(graph.steps) == 5 and len(graph.edges) == 4 and not graph.optional
    assert not graphs.check(corpus.procedures[0].steps)


def test_assembly101_as_published(public_data):
    procedures = load_folds("assembly101")[0].procedures
    counts = [sum(len(getattr(p, name)) for p in procedures) for name in ("steps", "misplaced", "corrections")]
    assert (len(procedures), counts) == (328, [3964, 707, 330])
    assert {p.steps for p in load_corpus(public_data / "assembly101/annots").procedures} <= {
        p.steps for p in procedures
    }
