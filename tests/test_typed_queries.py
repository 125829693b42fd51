"""A typed step is the step that was meant, and a plan is a real one."""

import json

import numpy as np
import pytest


@pytest.mark.parametrize(
    "query, message",
    [
        ("--start 'freeze butter' --goal 'flip pancake'", "The nearest are 'melt butter'"),
        ("--start 'pour milk' --goal 'flip pancake' --avoid 'do not melt butter'", "The nearest are 'melt butter'"),
        ("--task 'make waffles'", "The nearest are 'make pancakes'"),
        ("--start 'pour milk' --goal 'lower car'", "No one task has both"),
        ("--start 'drill hole' --goal 'flip pancake' --task pancakes", "no step of 'make pancakes'"),
    ],
)
def test_another_step_is_refused_with_suggestions(cli, query, message):
    assert message in cli(f"plan {query}", status=2).err


def test_a_rewording_gets_the_plan_of_its_step(cli):
    def plans(start, goal):
        return json.loads(cli(f"plan --start '{start}' --goal '{goal}' --json").out)["plans"]

    assert plans("Pour in some milk", "turn the pancake over") == plans("pour milk", "flip pancake") != []


@pytest.mark.parametrize(
    "query, reason",
    [
        ("--start 'flip pancake' --goal 'pour milk' --horizon 3", "must come before"),
        ("--start 'flip pancake' --goal 'pour milk'", "must come before"),
        ("--start 'flip pancake' --goal 'flip pancake'", "already at the goal"),
    ],
)
def test_where_there_is_no_real_plan_there_is_none(cli, query, reason):
    answer = json.loads(cli(f"plan {query} --samples 3 --marginals --json").out)
    assert answer["plans"] == [] and reason in answer["notes"][0] and not answer.keys() & {"samples", "marginals"}


def test_the_prerequisites_can_be_done_without(cli):
    line = "plan --start 'flip pancake' --goal 'pour milk' --horizon 3 --set prerequisites=false --json"
    assert json.loads(cli(line).out)["plans"][0]["steps"][::2] == ["flip pancake", "pour milk"]


def test_an_unrecognised_observation_has_no_plan(cli, tea, tmp_path):
    np.save(tmp_path / "cat.npy", np.arange(-30.0, 40, 10))
    answer = json.loads(cli(f"plan {tea.flags} --start {tmp_path}/cat.npy --goal drink --samples 2 --json").out)
    assert (answer["plans"], answer["unrecognised"], "samples" in answer) == ([], ["start"], False)


def test_an_unknown_key_is_refused(cli, tmp_path):
    query = {"start": "pour milk", "Goal": "flip pancake", "horizon": 5}
    (tmp_path / "queries.jsonl").write_text(f"{json.dumps(query | {'exclude': ['melt butter']})}\n{json.dumps(query)}")
    refused, answered = map(json.loads, cli(f"plan --queries {tmp_path}/queries.jsonl").out.splitlines())
    assert refused["plans"] == [] and '"exclude"' in refused["error"] and answered["plans"]

    (tmp_path / "done.jsonl").write_text('{"steps": ["pour milk"], "tsak": "brew tea"}')
    assert 'Did you mean "task"' in json.loads(cli(f"check --queries {tmp_path}/done.jsonl").out)["error"]
    (tmp_path / "graph.json").write_text('{"edges": [["boil", "pour"]], "optionals": ["pour"]}')
    assert 'Did you mean "optional"' in cli(f"plan --graph {tmp_path}/graph.json", status=2).err
