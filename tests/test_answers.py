"""Every figure for a query comes from one distribution, which keeps every constraint."""

import json
from itertools import permutations
from unittest.mock import patch

import numpy as np
import pytest

from procplan import (
    Constrained,
    Corpus,
    CountTable,
    FreeText,
    InputError,
    LinearProbe,
    Pipeline,
    Prerequisites,
    Procedure,
    StepGraph,
    TaskGraph,
    check_planner,
    load_corpus,
    load_planner,
)
from procplan.core.queries import ResolvedQuery


def test_marginals_and_samples_are_of_the_plan_above_them(cli):
    answer = json.loads(cli("plan --start 'pour milk' --goal 'flip pancake' --marginals --samples 5 --json").out)
    [plan] = answer["plans"]
    assert {len(steps) for steps in answer["samples"]} == {len(answer["marginals"])} == {len(plan["steps"])}


def test_with_no_horizon_the_printed_probability_is_the_distributions():
    corpus = load_corpus()
    planner = TaskGraph().fit(corpus.train)
    for window in corpus.test.windows(5)[:30]:
        [plans] = planner.plan_all([ResolvedQuery(window.steps[0], window.steps[-1], window.task)])
        assert planner.probabilities(plans.query, [plans[0].steps]) == pytest.approx([plans[0].probability])


@pytest.fixture
def one_way(tea):
    """A planner under a graph that allows only one plan of four steps from boil to drink."""
    corpus = load_corpus(tea.table)
    steps = ["boil", "steep", "pour", "drink"]
    optional = [step for step in corpus.steps if step not in steps]
    edges = [*zip(steps, steps[1:], strict=False), *(("drink", step) for step in optional)]
    return Constrained(TaskGraph(), Prerequisites.of([StepGraph("tea", steps + optional, edges, optional)])).fit(corpus)


def test_the_only_legal_plan_is_certain(one_way):
    plans = one_way.plan("boil", "drink", horizon=4, top=5)
    legal, usual = ("boil", "steep", "pour", "drink"), ("boil", "pour", "steep", "drink")
    assert [plan.steps for plan in plans] == [legal]
    assert one_way.probabilities(plans.query, [legal, usual]) == pytest.approx([1, 0])


def test_a_step_list_is_kept_beside_a_graph(tea):
    corpus = load_corpus(tea.table)
    planner = Constrained(TaskGraph(), Prerequisites.of([StepGraph("tea", corpus.steps)])).fit(corpus)
    listed = ["boil", "stir", "steep", "drink"]
    plans = planner.plan("boil", "drink", horizon=4, steps=listed, top=50)
    assert {step for plan in plans for step in plan.steps} == set(listed)
    assert sum(plan.probability for plan in plans) == pytest.approx(1)


STEPS = ["boil", "pour", "steep", "grind", "brew", "drink"]
GRAPH = StepGraph("hot drink", STEPS, [("boil", "drink")], optional=STEPS[1:-1], repeats=STEPS)
WRAPPERS = {
    "pipeline": lambda planner: Pipeline(LinearProbe(), planner),
    "constrained": lambda planner: Constrained(planner, Prerequisites.of([GRAPH])),
    "free text": FreeText,
}


@pytest.mark.parametrize("method", [TaskGraph, CountTable])
@pytest.mark.parametrize("order", [*permutations(WRAPPERS, 1), *permutations(WRAPPERS, 2)], ids=" in ".join)
def test_wrappers_nest_in_any_order_and_keep_the_contract(method, order):
    planner = method()
    for name in order:
        planner = WRAPPERS[name](planner)
    check_planner(planner)


def test_a_saved_model_fits_nothing_again(tea, tmp_path):
    TaskGraph().fit(load_corpus().train, out=tmp_path / "m")
    fitters = ["task_graph.next_step.fit_next_step", "prerequisites.prerequisites.learn_edges"]
    with patch(f"procplan.methods.{fitters[0]}") as next_step, patch(f"procplan.methods.{fitters[1]}") as edges:
        planner = load_planner(tmp_path / "m")
        assert planner.plan(history=["crack egg", "add flour"], next=2) and planner.plan(task="make pancakes")
    assert not next_step.called and not edges.called


def test_a_long_history_of_recurring_steps():
    rounds = tuple(Procedure(f"v{n}", "coffee", ("take", "take", "open", "pour", "close", "put") * 9) for n in range(9))
    planner = TaskGraph().fit(Corpus("rounds", rounds))
    assert planner.plan(history=rounds[0].steps[:33], next=2)[0].steps == ("pour", "close")


def test_what_is_past_a_limit_is_refused(cli, tea, tmp_path):
    cli(f"train task-graph {tea.flags} --out {tmp_path}/m")
    np.save(tmp_path / "day.npy", np.zeros((25 * 3600, 7), np.float16))
    assert "the limit is 24" in cli(f"segment --model {tmp_path}/m {tmp_path}/day.npy", status=2).err
    long = Corpus("long", (Procedure("v", "task", tuple(f"step {n}" for n in range(4000))),))
    with pytest.raises(InputError, match="the limit is 500"):
        TaskGraph().fit(long).plan(task="task")
