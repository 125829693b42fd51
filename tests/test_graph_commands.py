"""`graph`, `check` and `--graph`, as users run them."""

import json
import subprocess
import sys

import pytest

from procplan import load_corpus

EDGES = [["boil", "steep"], ["steep", "pour"], ["pour", "drink"]]
GRAPH = {"task": "tea", "steps": ["boil", "steep", "pour", "stir", "drink"], "edges": EDGES, "optional": ["stir"]}


@pytest.fixture
def graph(tmp_path):
    def write(content=GRAPH, name="graph.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write


def steps_of(result):
    return json.loads(result.out)["plans"][0]["steps"]


def test_an_edited_graph_takes_the_place_of_the_learned_one(cli, tea, tmp_path):
    cli(f"graph --data {tea.table} --out {tmp_path}/g.json --draw {tmp_path}/g.svg")
    written = json.loads((tmp_path / "g.json").read_text())
    assert written == json.loads(cli(f"graph --data {tea.table} --json").out)
    written["graphs"][0]["edges"] = [["drink", "boil"]]
    (tmp_path / "g.json").write_text(json.dumps(written))
    planned = steps_of(cli(f"plan --data {tea.table} --graph {tmp_path}/g.json --task tea --json"))
    assert planned.index("drink") < planned.index("boil")
    cli(f"graph --graph {tmp_path}/g.json --out {tmp_path}/g.json", status=2)  # an input is never written over


@pytest.mark.parametrize("method", ["task-graph", "count-table", "nearest", "skip-plan --epochs 3"])
def test_no_planner_breaks_a_given_graph(cli, tea, graph, tmp_path, method):
    cli(f"train {method} {tea.flags} --horizon 4 --graph {graph()} --out {tmp_path}/m")
    cli(f"evaluate --model {tmp_path}/m --predictions {tmp_path}/p.jsonl")
    plans = [json.loads(line)["predicted"] for line in (tmp_path / "p.jsonl").read_text().splitlines()]
    assert all(len(set(plan)) == 4 for plan in plans if plan) and any(plans)
    assert all(plan.index(a) < plan.index(b) for plan in plans for a, b in EDGES if a in plan and b in plan)
    assert steps_of(cli(f"plan --model {tmp_path}/m --task tea --json")) == ["boil", "steep", "pour", "drink"]


def test_reasons(cli, tea, graph):
    assert "drink: after 'pour', because the graph says so" in cli(f"plan --graph {graph()} --explain").out
    assert "because it came first in" in cli(f"plan --data {tea.table} --start boil --goal drink --explain").out


@pytest.mark.parametrize(
    "change, message",
    [
        ({"edges": [*EDGES, ["pour", "boil"]]}, "'boil' before 'steep' before 'pour' before 'boil'"),
        ({"edges": [["boil", "boil"]]}, "'boil' before 'boil'"),
        ({"edges": [["boil", "stepe"]]}, "'stepe'"),
        ({"edges": [["boil", "steep", "pour"]]}, "edge 1"),
        ({"edges": "boil"}, "must be a list"),
        ({"steps": [*GRAPH["steps"], "levitate"]}, "'levitate', which no recording of 'tea' has"),
        ({"steps": [*GRAPH["steps"], "Boil"]}, "twice"),
        ({"optional": ["sugar"]}, "'sugar'"),
        ({"undone_by": ["boil"]}, "must be an object"),
        ({"undone_by": {"boil": "Boil"}}, "undo itself"),
        ({"loops": [["boil"]]}, "two steps or more"),
        ({"loops": [["boil", "stepe"]]}, "'stepe'"),
        ({"either": [["boil", ["stir", "boil"]]]}, "'boil' twice"),
        ({"together": [["boil", "steep"]]}, "both before 'steep' and together"),
        ({"task": "soup", "steps": ["chop"], "edges": [], "optional": []}, "The graph is of soup"),
        ({"steps": {"1": "boil", "2": "pour"}, "edges": [[1, 3]]}, "'3'"),
    ],
)
def test_a_bad_graph_is_named(cli, tea, graph, change, message):
    for command in ("graph", "plan --task tea", "check boil"):
        assert message in cli(f"{command} --data {tea.table} --graph {graph(GRAPH | change)}", status=2).err


def test_a_graph_as_people_type_it(cli, graph):
    typed = '\ufeff{"Graphs": [{"Task": " Tea", "Edges": [["Boil ", "steep"], {"before": "STEEP", "after": "pour"}]}]}'
    assert steps_of(cli(f"plan --graph {graph(typed)} --json")) == ["Boil", "steep", "pour"]


def test_a_file_of_performances(cli, graph):
    lines = [{"task": "tea", "steps": ["Steep", "boil", "drink"]}, {"steps": "boil"}, {"steps": GRAPH["steps"]}]
    queries = graph("\n".join(map(json.dumps, lines)) + "\n{broken", "queries.jsonl")
    swapped, bad, good, broken = map(json.loads, cli(f"check --graph {graph()} --queries {queries}").out.splitlines())
    found = [(mistake["kind"], mistake["step"], mistake["index"]) for mistake in swapped["mistakes"]]
    assert found == [("order", "steep", 0), ("skipped", "pour", None)] and swapped["mistakes"][0]["others"] == [1]
    assert "line 2" in bad["error"] and good["mistakes"] == [] and "line 4" in broken["error"]
    online = json.loads(cli(f"check --graph {graph()} --queries {queries} --online").out.splitlines()[0])
    assert [mistake["index"] for mistake in online["mistakes"]] == [0, 2]


def test_marks_in_a_table_reach_a_saved_model(cli, graph, tmp_path):
    rows = ["video;task;step;Mistake"]
    for n in range(9):
        rows += [f"v{n};t;{step}" for step in (["slice;x", "peel;yes"] if n < 6 else ["peel;no", "slice;"])]
        rows += [f"v{n};t;fry;{'Skipped' if n < 5 else 0}"]
    table = graph("\n".join(rows), "steps.csv")
    first = load_corpus(table).procedures[0]
    assert (first.steps, first.misplaced, first.skipped) == (("slice", "peel"), (0, 1), ("fry",))
    cli(f"train task-graph --data {table} --out {tmp_path}/m")
    assert steps_of(cli(f"plan --model {tmp_path}/m --json")) == ["peel", "slice", "fry"]


def test_captaincook4d(cli, public_data):
    folder = public_data / "captaincook4d/task_graphs"
    for path in folder.iterdir():
        true = json.loads(path.read_bytes())
        names = [" ".join(name.split()) for name in true["steps"].values() if name not in ("START", "END")]
        assert sorted(steps_of(cli(f"plan --graph {path} --json"))) == sorted(names)
    assert len(json.loads(cli(f"graph --data captaincook4d --graph {folder} --json").out)["graphs"]) == 24


def test_learning_and_checking_load_no_torch():
    program = "import sys; from procplan.front_ends.cli import main; main(['check', 'pour milk'])"
    program += "; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
