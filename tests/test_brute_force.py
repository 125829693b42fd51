"""The task graph against enumeration of every plan, with its weights written out from the formulas."""

from collections import Counter
from functools import cache
from itertools import combinations, permutations, product
from math import prod

import pytest
from hypothesis import HealthCheck, assume, event, given, settings
from hypothesis import strategies as st

from procplan import Constrained, Corpus, InputError, Prerequisites, Procedure, Query, StepGraph, TaskGraph
from procplan.core.rules import END
from procplan.methods.task_graph.next_step import Histories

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
    graph = TaskGraph(prerequisites=False).fit(
        Corpus("random", tuple(Procedure(str(n), t, tuple(w)) for n, (t, w) in enumerate(data)))
    )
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
GRAPH = TaskGraph(prerequisites=False).fit(
    Corpus("fixed", tuple(Procedure(str(n), t, tuple(w)) for n, (t, w) in enumerate(DATA)))
)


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


STEPS = "abcd"


@st.composite
def situations(draw):
    """Recordings, perhaps a graph, and a query with any mix of parts. What has happened so far keeps the graph."""
    ways = [draw(st.permutations(STEPS)), *draw(st.lists(st.lists(step, min_size=2, max_size=5), max_size=3))]
    order = draw(st.permutations(STEPS))
    edges = draw(st.none() | st.lists(st.sampled_from(list(combinations(order, 2))), max_size=3))
    before, has_start, done = draw(st.integers(0, 1)), draw(st.integers(0, 3)) > 0, draw(st.integers(0, 1))
    query = {
        "history": order[:before] if draw(st.booleans()) or not has_start else (),
        "start": order[before] if has_start else None,
        "done": order[before + has_start :][:done],
        "goal": draw(st.sampled_from([None, *order[2:], *order[2:], order[0]])),
        "include": draw(st.lists(step, max_size=1)),
        "avoid": draw(st.sampled_from([[], [], *STEPS])),
        "steps": draw(st.just([]) | st.lists(step, min_size=2, max_size=4, unique=True)),
    }
    has_both_ends = has_start and query["goal"]
    lengths = [{}, {"next": 1}, {"next": 2}, *[{"horizon": length} for length in (2, 3, 4)] * bool(has_both_ends)]
    return ways, edges, query | draw(st.sampled_from(lengths))


def needs(edges, step):
    """Every step that must come before this one."""
    direct = {before for before, after in edges if after == step}
    return direct.union(*(needs(edges, before) for before in direct))


def meets(query, plan):
    ends = [end for end in (query["start"], query["goal"]) if end]
    opening = [] if "next" in query else [*filter(None, [query["start"]]), *query["done"]]
    listed = {*query["steps"], *ends, *query["done"], *query["include"]} if query["steps"] else set(STEPS)
    return (
        list(plan[: len(opening)]) == opening
        and query["goal"] in (None, plan[-1])
        and set(query["include"]) <= set(plan) <= listed - set(query["avoid"])
    )


def keeps(edges, steps, behind):
    behind = set(behind)
    for own in steps:
        if own in behind or not needs(edges, own) <= behind:
            return False
        behind.add(own)
    return True


def chain_weights(planner, ways, edges, query):
    _, weight = plain_weight(ways, planner.config)
    orders = [order for order in permutations(STEPS) if keeps(edges or [], order, ())]

    def is_legal(plan):
        if "horizon" in query:
            return any(order[at : at + len(plan)] == plan for order in orders for at in range(4))
        return keeps(edges, plan, needs(edges, plan[0]))

    lengths = [query["horizon"]] if "horizon" in query else range(2, max(4, *map(len, ways)) + 1)
    by_length = [
        {p: weight(p) for p in product(STEPS, repeat=length) if meets(query, p) and (edges is None or is_legal(p))}
        for length in lengths
    ]
    return max(by_length, key=lambda weights: round(sum(weights.values()), 9))


def forecast_weights(planner, ways, edges, query):
    model = planner.anticipator.model("task")
    past = [*query["history"], *([*filter(None, [query["start"]]), *query["done"]] if "next" in query else [])]
    facts = 0 if "next" in query else 1 + len(query["done"])

    def weight(plan):
        path = [STEPS.index(own) for own in (*past, *plan)]
        return prod(model.probabilities(Histories.of(path[:at], 4))[0, path[at]] for at in range(len(past), len(path)))

    def is_legal(plan):
        first, *_ = happened = [*past, *plan[:facts]] or [None]
        assume(all(needs(edges, own) <= {*happened[:at], *needs(edges, first)} for at, own in enumerate(happened)))
        return keeps(edges, plan[facts:], {*happened, *needs(edges, first)})

    plans = product(STEPS, repeat=query.get("next") or query["horizon"])
    return {p: weight(p) for p in plans if meets(query, p) and (edges is None or is_legal(p))}


def route_weights(planner, ways, edges, query):
    facts = [*filter(None, [query["start"]]), *query["done"]]
    happened = [*query["history"], *facts]
    behind = {*happened, *(needs(edges, happened[0]) if query["history"] or query["start"] else ())}
    assume(all(needs(edges, own) <= behind for own in happened) and query["goal"] not in facts)
    everything = [own for own in query["steps"] or STEPS if own not in query["avoid"]]
    aims = [*([query["goal"]] if query["goal"] else everything), *set(query["include"]) - set(facts)]
    left = set(aims).union(*(needs(edges, aim) for aim in aims)) - behind
    assume(left)
    listed = StepGraph("task", STEPS, edges).steps

    def precedence(first, second):
        seen = sum(first in way and second in way and way.index(first) < way.index(second) for way in ways)
        return seen + (0.6 if listed.index(first) < listed.index(second) else 0.4)

    orders = [order for order in permutations(left) if keeps(edges, order, behind) and meets(query, (*facts, *order))]
    return {(*facts, *order): prod(precedence(*pair) for pair in combinations(order, 2)) for order in orders}


def check_agrees(plans, expected):
    """The answer, and all that is read from its distribution, against a probability for each possible plan."""
    distribution = plans.distribution
    assert distribution.is_exact
    assert [plan.probability for plan in plans] == pytest.approx(sorted(expected.values())[::-1][:3], rel=1e-4)
    assert [plan.probability for plan in plans] == pytest.approx([expected[plan.steps] for plan in plans], rel=1e-4)
    every_plan = list(product(STEPS, repeat=distribution.horizon))
    found = {plan: distribution.probability(plan) for plan in every_plan}
    assert found == pytest.approx(dict.fromkeys(every_plan, 0) | expected, rel=1e-4)
    drawn = [plan.steps for plan in distribution.sample(200)]
    assert set(drawn) <= set(expected)
    for position, marginal in enumerate(distribution.marginals()):
        shares = {own: sum(p for plan, p in expected.items() if plan[position] == own) for own in STEPS}
        assert {own: marginal.get(own, 0) for own in STEPS} == pytest.approx(shares, rel=1e-4)
        assert {own: [plan[position] for plan in drawn].count(own) / 200 for own in STEPS} == pytest.approx(
            shares, abs=0.16
        )


def fitted(ways, edges, **settings):
    planner = TaskGraph(**settings).fit(
        Corpus("random", tuple(Procedure(str(n), "task", tuple(w)) for n, w in enumerate(ways)))
    )
    return planner, planner if edges is None else Constrained(
        planner, Prerequisites.of([StepGraph("task", STEPS, edges)])
    )


@settings(max_examples=600, suppress_health_check=list(HealthCheck))
@given(situations())
def test_any_mix_of_a_query_and_a_graph(situation):
    ways, edges, query = situation
    has_both_ends = query["start"] and query["goal"]
    if "next" in query or (query["history"] and "horizon" in query):
        weights_of = forecast_weights
    else:
        weights_of = chain_weights if has_both_ends and not query["history"] else route_weights
    if weights_of is route_weights:  # which always has a graph, and counts each step's first time
        edges, ways = edges or [], [list(dict.fromkeys(way)) for way in ways]
    assume(query["start"] != query["goal"] or not has_both_ends)
    planner, asked = fitted(ways, edges, prerequisites=False)
    weights = weights_of(planner, ways, edges, query)
    event(f"{weights_of.__name__}, {'with' if edges is not None else 'no'} graph, {'some' if weights else 'no'} plans")
    try:
        plans = asked.plan(**query, top=3)
    except InputError:
        assert not weights
        return
    if not any(END in marginal for marginal in plans.distribution.marginals()):
        check_agrees(plans, {plan: weight / sum(weights.values()) for plan, weight in weights.items()})


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(situations())
def test_under_learned_prerequisites_every_figure_tells_the_same(situation):
    ways, _, query = situation
    assume(query["goal"] not in query["done"])  # or a plan would go past it, to make good what was skipped
    planner, _ = fitted(ways * 12, None)  # enough for firm rules
    [plans] = planner.plan_all([Query(**query, top=3)])
    assume(plans and not any(END in marginal for marginal in plans.distribution.marginals()))
    every_plan = product(STEPS, repeat=plans.distribution.horizon)
    chances = planner.probabilities(plans.query, every_plan := list(every_plan))
    possible = {plan: chance for plan, chance in zip(every_plan, chances, strict=True) if chance}
    assert sum(possible.values()) == pytest.approx(1) and all(meets(query, plan) for plan in possible)
    check_agrees(plans, possible)
