"""The task graph against enumeration of every plan, with its weights written out from the formulas."""

from collections import Counter
from functools import cache
from itertools import product
from math import prod

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from procplan import Corpus, InputError, Procedure, TaskGraph

step = st.sampled_from("abcd")
procedures = st.lists(st.tuples(st.sampled_from("xy"), st.lists(step, min_size=2, max_size=7)), min_size=1, max_size=5)
endpoint = step | st.dictionaries(step, st.floats(0.05, 1), min_size=1)
few = st.lists(step, max_size=2)


def plain_weight(ways, config):
    names = {s for way in ways for s in way}

    @cache
    def n(run):
        times = (sum(tuple(way[at : at + len(run)]) == run for at in range(len(way))) for way in ways)
        return sum(count**config.damping for count in times if count)

    def chance(step, context):
        if not context:
            return (n((step,)) + 1) / sum(n((name,)) + 1 for name in names)
        k = (config.k1, config.k2, config.k3)[len(context) - 1]
        return (n((*context, step)) + k * chance(step, context[1:])) / (n(context) + k)

    def weight(plan):
        chain = (n(plan[:1]) + 1) * prod(chance(plan[t], plan[max(0, t - 3) : t]) for t in range(1, len(plan)))
        return chain + config.window_weight * n(plan)

    return names, weight


def enumerate_plans(data, config, start, goal, task, horizon, done, include, avoid):
    """The weight of every plan that meets the query, in the tasks that misread the fewest endpoints."""
    readings = {at: {end: 1} if isinstance(end, str) else end for at, end in ((0, start), (-1, goal))}
    by_ends_that_fit = {}
    for name in {task} if task else {name for name, _ in data}:
        steps, weight = plain_weight([way for own, way in data if own == name], config)
        if not steps >= {*done, *include}:
            continue
        fitting = {at: reading for at, reading in readings.items() if steps & set(reading)}
        weights = by_ends_that_fit.setdefault(len(fitting), Counter())
        for plan in product(sorted(steps - set(avoid)), repeat=horizon):
            if list(plan[1 : 1 + len(done)]) == done and set(include) <= set(plan):
                evidence = prod(reading.get(plan[at], 0) for at, reading in fitting.items())
                weights[plan] += weight(plan) * evidence
    if not by_ends_that_fit:
        return {}
    return {plan: weight for plan, weight in by_ends_that_fit[max(by_ends_that_fit)].items() if weight}


@settings(max_examples=400)
@given(procedures, endpoint, endpoint, st.booleans(), st.integers(2, 5), few, few, st.lists(step, max_size=1))
def test_plans_probabilities_and_marginals(data, start, goal, told, horizon, done, include, avoid):
    data = [*data, ("z", list("abcd"))]  # so that every step is a known one
    graph = TaskGraph().fit(Corpus("random", tuple(Procedure(str(n), t, tuple(w)) for n, (t, w) in enumerate(data))))
    query = {"task": data[0][0] if told else None, "horizon": horizon, "done": done, "include": include, "avoid": avoid}
    weights = enumerate_plans(data, graph.config, start, goal, **query)
    try:
        posterior = graph.posterior(start, goal, **query)
    except InputError:
        # An endpoint that the task lacks can be read around, but a request that contradicts it is still refused.
        foreign = told and any(
            isinstance(end, str) and end not in graph.tasks[data[0][0]].index for end in (start, goal)
        )
        assert not weights or foreign
        return
    expected = {plan: weight / sum(weights.values()) for plan, weight in weights.items()}
    assert {plan.steps: plan.probability for plan in posterior.best(1000)} == pytest.approx(expected)
    for top in (1, 3):
        assert [plan.probability for plan in posterior.best(top)] == pytest.approx(
            sorted(expected.values())[::-1][:top]
        )
    for position, marginal in enumerate(posterior.marginals()):
        assert marginal == pytest.approx(
            {s: sum(p for plan, p in expected.items() if plan[position] == s) for s in marginal}
        )
        assert sum(marginal.values()) == pytest.approx(1)


DATA = [("x", "abcd"), ("x", "abbcd"), ("x", "acbd"), ("y", "abd"), ("y", "abbd")]
GRAPH = TaskGraph().fit(Corpus("fixed", tuple(Procedure(str(n), t, tuple(w)) for n, (t, w) in enumerate(DATA))))


def test_samples_follow_the_probabilities():
    posterior = GRAPH.posterior("a", "d", horizon=4)
    drawn = Counter(plan.steps for plan in posterior.sample(3000))
    assert all(abs(drawn[plan.steps] / 3000 - plan.probability) < 0.03 for plan in posterior.best(100))


@pytest.mark.parametrize("done", [[], ["c"], ["b", "b"]])
def test_the_chosen_horizon_is_the_heaviest(done):
    totals = {t: sum(enumerate_plans(DATA, GRAPH.config, "a", "d", "x", t, done, [], []).values()) for t in range(2, 6)}
    assert GRAPH.posterior("a", "d", task="x", done=done).horizon == max(totals, key=totals.get)


def test_a_wide_task_keeps_only_the_contexts_that_fit(monkeypatch):
    monkeypatch.setattr("procplan.methods.task_graph.chains.MAX_CELLS", 28)
    graph = TaskGraph().fit(Corpus("wide", tuple(Procedure(str(n), "x", tuple(w)) for n, (_, w) in enumerate(DATA))))
    assert len(graph.tasks["x"].chain.next) == 8
    assert sum(plan.probability for plan in graph.plan("a", "d", horizon=5, top=100)) == pytest.approx(1)
