"""Prerequisites against generated graphs, and constrained plans against enumeration."""

import random
from itertools import pairwise, permutations

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from procplan import Constrained, Corpus, InputError, Prerequisites, Procedure, RandomPlanner, StepGraph, TaskGraph
from procplan.experiments.random_tasks import random_graph, recordings
from procplan.methods.prerequisites.demonstrations import Demonstration
from procplan.scoring.jobs.edges import edge_f1

STEPS = "abcde"
edge_sets = st.builds(
    lambda order, pairs: [(order[a], order[b]) for a, b in pairs],
    st.permutations(STEPS),
    st.sets(st.sampled_from([(a, b) for b in range(5) for a in range(b)]), max_size=6).map(sorted),
)
ways = st.lists(st.permutations(STEPS), min_size=1, max_size=3)
step = st.sampled_from(STEPS)


def corpus_of(ways):
    return Corpus("task", tuple(Procedure(f"v{n}", "task", tuple(way)) for n, way in enumerate(ways)))


def linear_extensions(edges):
    return [order for order in permutations(STEPS) if all(order.index(a) < order.index(b) for a, b in edges)]


def within(edges, planner, **options):
    return Constrained(planner, Prerequisites.of([StepGraph("task", STEPS, edges, **options)]))


@given(edge_sets)
def test_direct_and_implied_edges(edges):
    graph, reference = StepGraph("task", STEPS, edges), nx.DiGraph(edges)
    assert set(graph.edges) == set(nx.transitive_reduction(reference).edges)
    for node in reference:
        assert set(graph.named(graph.ancestors[graph.number[node]])) == nx.ancestors(reference, node)
        assert set(graph.named(graph.descendants[graph.number[node]])) == nx.descendants(reference, node)


@given(edge_sets)
def test_a_graph_is_recovered_from_all_its_orders(edges):
    orders = linear_extensions(edges)
    learned = Prerequisites().fit(corpus_of(orders * (1 + 40 // len(orders))))["task"]
    assert set(learned.edges) == set(StepGraph("task", STEPS, edges).edges)
    assert not learned.optional and not learned.repeats


@pytest.mark.parametrize("size, count, least_f1", [(8, 30, 85), (8, 300, 95), (100, 250, 75)])
def test_graphs_are_recovered_in_spite_of_unmarked_mistakes(size, count, least_f1):
    """Not always exactly: a strong habit looks like an edge, and the exceptions to it like mistakes."""
    rng, scores = random.Random(0), []
    for _ in range(100 // size):
        true = random_graph(size, rng, reach=3)
        learned = Prerequisites().fit(recordings(true, count, rng, careless=0.2))[true.task]
        scores.append(edge_f1(learned, true))
        assert not learned.optional and not learned.repeats
    assert sum(scores) / len(scores) > least_f1


def test_marks_outweigh_a_majority():
    marked = [Demonstration(("slice", "peel", "fry"), misplaced=(0, 1))] * 6
    marked += [Demonstration(("peel", "slice"), skipped=("fry",))] * 12
    graph = Prerequisites().fit({"task": marked})["task"]
    assert ("peel", "slice") in graph.edges and not graph.optional
    unmarked = Prerequisites().fit({"task": [Demonstration(own.steps) for own in marked]})["task"]
    assert ("peel", "slice") not in unmarked.edges and unmarked.optional == ["fry"]


@given(edge_sets, ways)
def test_whole_procedures_are_the_linear_extensions(edges, ways):
    planner = within(edges, TaskGraph()).fit(corpus_of(ways))
    plans = planner.plan(top=200)
    assert sorted(plan.steps for plan in plans) == sorted(linear_extensions(edges))
    assert sum(plan.probability for plan in plans) == pytest.approx(1)
    assert planner.plan()[0].probability == pytest.approx(max(plan.probability for plan in plans))


@settings(max_examples=300)
@given(edge_sets, ways, step, step, st.integers(2, 5), st.lists(step, max_size=1), st.lists(step, max_size=1))
def test_windows_are_the_best_parts_of_linear_extensions(edges, ways, start, goal, horizon, include, avoid):
    if {start, goal, *include} & set(avoid):
        return
    parts = {order[at : at + horizon] for order in linear_extensions(edges) for at in range(6 - horizon)}
    possible = [
        p for p in parts if (p[0], p[-1]) == (start, goal) and set(include) <= set(p) and not set(avoid) & set(p)
    ]
    query = {"horizon": horizon, "include": include, "avoid": avoid}
    chain = TaskGraph(prerequisites=False).fit(corpus_of(ways))
    if not possible:
        with pytest.raises(InputError):
            within(edges, chain).plan(start, goal, **query)
        return
    posterior = chain.posterior(start, goal, **query)
    unconstrained = sorted(map(posterior.probability, possible), reverse=True)
    expected = [chance / sum(unconstrained) for chance in unconstrained]
    for top in (1, 3):
        plans = within(edges, chain).plan(start, goal, top=top, **query)
        assert [plan.probability for plan in plans] == pytest.approx(expected[:top])
        assert {plan.steps for plan in plans} <= set(possible)
    if not include and not avoid:
        guesses = within(edges, RandomPlanner()).fit(corpus_of(ways)).plan(start, goal, horizon=horizon, top=3)
        assert guesses and {plan.steps for plan in guesses} <= set(possible)


@given(edge_sets, st.permutations(STEPS), st.integers(1, 4))
def test_what_was_skipped_comes_first(edges, order, count):
    reference = nx.DiGraph(edges)
    reference.add_nodes_from(STEPS)
    done = tuple(order[:count])
    skipped = set().union(*(nx.ancestors(reference, node) for node in done)) - set(done)
    for plan in within(edges, None).plan(done=done, top=5):
        assert plan.steps[:count] == done and sorted(plan.steps) == list(STEPS)
        assert set(plan.steps[count : count + len(skipped)]) == skipped
        for at in range(count, 5):
            assert nx.ancestors(reference, plan.steps[at]) <= set(plan.steps[:at])


@given(edge_sets, ways, step, step)
def test_with_no_horizon_the_plan_has_all_that_the_goal_needs(edges, ways, start, goal):
    reference = nx.DiGraph(edges)
    reference.add_nodes_from(STEPS)
    assumed = nx.ancestors(reference, start)
    planner = within(edges, TaskGraph()).fit(corpus_of(ways))
    if goal in assumed | {start}:
        with pytest.raises(InputError, match="has to be done before"):
            planner.plan(start, goal)
        return
    for plan in planner.plan(start, goal, top=3):
        assert (plan.steps[0], plan.steps[-1]) == (start, goal)
        for at, node in enumerate(plan.steps):
            before = assumed | set(plan.steps[:at])
            assert node not in before and nx.ancestors(reference, node) <= before


def test_a_hundred_steps_with_many_unordered():
    steps = [f"step {number}" for number in range(100)]
    edges = [(steps[0], node) for node in steps[1:]] + [(node, steps[-1]) for node in steps[:-1]]
    edges += pairwise(steps[60:1:-3])
    graphs = Prerequisites.of([StepGraph("task", steps, edges)])
    planner = Constrained(None, graphs)
    for plans in (planner.plan(), planner.plan(steps[0], steps[-1], horizon=100)):
        assert len(plans[0].steps) == 100 and not graphs.check(plans[0].steps)
    assert planner.plan().to_dict()["approximate"]


def test_a_step_that_is_done_twice():
    planner = TaskGraph().fit(corpus_of([["heat", "stir", "heat", "serve"]] * 9 + [["heat", "stir", "serve"]]))
    assert planner.plan()[0].steps == ("heat", "stir", "heat", "serve")
    assert planner.plan("heat", "serve", horizon=2).notes == []  # it may be the second heating
    [mistake] = planner.prerequisites.check(["heat", "stir", "serve"])
    assert (mistake.kind, mistake.step) == ("skipped", "heat")


def test_what_was_undone_is_done_again():
    graph = StepGraph(
        "stew", ["open", "stir", "close"], [("open", "stir"), ("open", "close")], undone_by={"open": "close"}
    )
    graphs = Prerequisites.of([graph])
    assert Constrained(None, graphs).plan(done=["open", "close"])[0].steps == ("open", "close", "open", "stir")
    [mistake] = graphs.check(["open", "close", "stir"])
    assert mistake.index == 2 and "'close' has undone" in mistake.reason
    assert not graphs.check(["open", "close", "open", "stir"])


def test_a_learned_graph_is_kept_where_its_evidence_is_strong():
    ways = [["peel", "slice", "heat", "fry"], ["heat", "peel", "slice", "fry"]]
    odd_one = [["heat", "slice", "peel", "fry"]] * 2
    query = {"start": "heat", "goal": "fry", "horizon": 4, "top": 20}
    weak = TaskGraph().fit(corpus_of(ways * 2 + odd_one)).plan(**query)
    strong = TaskGraph().fit(corpus_of(ways * 30 + odd_one)).plan(**query)
    assert tuple(odd_one[0]) in [plan.steps for plan in weak]
    assert [plan.steps for plan in strong] == [tuple(ways[1])]
