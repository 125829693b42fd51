"""Steps in people's own words, from the command line."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from procplan import InputError, Prerequisites, TaskGraph, load_corpus, load_planner
from procplan.foundations import embeddings
from procplan.methods.free_text.wrapper import groups_of

STEPS = ["open the lid", "pour in the rice", "add some water", "close the lid", "press the button"]
ENDINGS = ["now", "next", "slowly", "gently", "carefully", "again", "quickly", "here", "too", "please", "first", "well"]
QUERY = "--start 'pour the rice in' --goal 'push the button' --horizon 4 --json"


@pytest.fixture
def rice(tmp_path):
    """Twelve videos, no two of which word a step alike. The last three are the test's."""
    rows = ["video,task,step,start,end,split"]
    for n, ending in enumerate(ENDINGS):
        split = "train" if n < 9 else "test"
        rows += [
            f"v{n},rice,{step} {ending},{4 * at + 1 + n / 100},{4 * at + 3},{split}" for at, step in enumerate(STEPS)
        ]
    (table := tmp_path / "rice.csv").write_text("\n".join(rows))
    return table


def stems(sentences):
    return [sentence.rpartition(" ")[0] for sentence in sentences]


def middle(output):
    return json.loads(output.out)["plans"][0]["steps"][1:-1]


def test_the_table_has_training_text_alone_and_keeps_opposites_apart(cli, rice):
    rows = list(csv.DictReader(cli(f"steps --data {rice}").out.splitlines()))
    assert stems(row["text"] for row in rows) == stems(row["step"] for row in rows) == np.repeat(STEPS, 9).tolist()
    assert not [row for row in rows if row["text"].split()[-1] in ENDINGS[9:]]
    assert {row["step"] for row in rows} <= {row["text"] for row in rows}


def test_a_table_comes_back_as_it_was_or_corrected(cli, rice, tmp_path):
    cli(f"steps --data {rice} --out {(table := tmp_path / 'steps.csv')}")
    by_itself = cli(f"plan --data {rice} {QUERY}")
    assert "hardly ever repeat" in by_itself.err and stems(middle(by_itself)) == STEPS[2:4]
    assert cli(f"plan --data {rice} --steps {table} {QUERY}").out == by_itself.out

    rows = [[task, text, "=SHUT" if "close" in text else step] for task, text, step in csv.reader(table.open())]
    table.write_text("\n".join(";".join(row) for row in rows if "slowly" not in row[1]))
    corrected = cli(f"plan --data {rice} --steps {table} {QUERY}")
    assert middle(corrected)[1] == "=SHUT" and "lacks 5 sentence" in corrected.err
    assert ", =SHUT" in cli(f"steps --data {rice} --steps {table}").out
    assert "--overwrite" in cli(f"steps --data {rice} --out {table}", status=2).err
    assert "Won't write over" in cli(f"steps --data {rice} --out {rice} --overwrite", status=2).err


@pytest.mark.parametrize(
    "method", ["chain", "count-table", "nearest", "viterbi --epochs 20", "lm --epochs 0 --set model={bart}"]
)
def test_every_kind_of_planner_saves_its_groups(cli, rice, bart, tmp_path, method):
    cli(f"train {method.format(bart=bart)} --data {rice} --horizon 4 --out {tmp_path}/m")
    rice.unlink()
    planned = middle(cli(f"plan --model {tmp_path}/m {QUERY}"))
    assert set(stems(planned)) <= set(STEPS) and (method.startswith("lm") or stems(planned) == STEPS[2:4])


def test_a_saved_model_embeds_a_query_without_torch(rice, tmp_path):
    planner = TaskGraph().fit(load_corpus(rice).train, out=tmp_path / "m")
    program = f"""
import sys, procplan
print(procplan.load_planner({str(tmp_path / "m")!r}).plan("pour the rice in", "push the button")[0].steps)
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert printed.strip() == str(planner.plan("pour the rice in", "push the button")[0].steps)


def test_every_kind_of_query(rice):
    planner = TaskGraph().fit(load_corpus(rice).train)
    assert stems(planner.plan(task="Rice")[0].steps) == STEPS
    assert stems(planner.plan(history=["open up the lid", "pour the rice in"], next=1)[0].steps) == STEPS[2:3]
    [plan] = planner.plan("open up the lid", "push the button", done="tip the rice in", avoid="add water", horizon=4)
    assert plan.steps[1] == "tip the rice in" and stems(plan.groups) == [STEPS[at] for at in (0, 1, 3, 4)]
    with pytest.raises(InputError, match="no known task"):
        planner.plan("open up the lid", "add water", task="repair a bicycle")
    with pytest.raises(InputError, match="like no step"):
        planner.plan("sing an aria", "push the button")


@pytest.mark.parametrize("constraint", ["include", "avoid"])
def test_a_constraint_that_counts_as_an_end_is_refused(rice, constraint):
    planner = TaskGraph().fit(load_corpus(rice).train)
    with pytest.raises(InputError, match="one step"):
        planner.plan("open up the lid", "push the button", horizon=4, **{constraint: "press the button now"})


def test_a_strange_sentence_removes_no_real_step(rice):
    planner = TaskGraph().fit(load_corpus(rice).train)
    plans = planner.plan(task="rice", avoid="sing an aria")
    assert stems(plans[0].steps) == STEPS and "none to avoid" in plans.notes[0]
    with pytest.raises(InputError, match="no plan can include"):
        planner.plan(task="rice", include="sing an aria")
    assert planner.plan("open the lid \ud83d", "add water")


def test_the_wording_does_not_plan_for_a_method(cli, rice):
    rows = json.loads(cli(f"benchmark --method random chain --data {rice} --horizon 4 --json").out)
    assert rows[0]["word_f1"] < rows[1]["word_f1"] - 20


def test_prerequisites_take_sentences(cli, rice):
    mistakes = (
        Prerequisites()
        .fit(load_corpus(rice).train)
        .check(["open up the lid", "sing an aria", "add water"], online=True)
    )
    assert [mistake.step for mistake in mistakes if mistake.kind == "unknown"] == ["sing an aria"]
    assert any("rice" in mistake.reason for mistake in mistakes if mistake.kind != "unknown")
    [graph] = json.loads(cli(f"graph --data {rice} --json").out)["graphs"]
    assert stems(graph["steps"]) == STEPS and len(graph["edges"]) == 4


def test_features_and_free_text_together(cli, rice, tmp_path):
    (features := tmp_path / "features").mkdir()
    for n in range(12):
        np.save(features / f"v{n}.npy", np.eye(5).repeat(4, 0) + np.random.default_rng(n).normal(0, 0.05, (20, 5)))
    cli(f"train task-graph --data {rice} --features {features} --out {tmp_path}/m")
    assert json.loads(cli(f"evaluate --model {tmp_path}/m --horizon 3 --json").out)["word_f1"] > 60
    last = json.loads(cli(f"follow --model {tmp_path}/m {features}/v11.npy --json").out.splitlines()[-1])
    assert stems(last["done"]) == STEPS[: len(last["done"])] and len(last["done"]) >= 4


def test_scores_say_which_measure_to_go_by(cli, rice, tmp_path):
    result = cli(f"evaluate --method task-graph --data {rice} --horizon 3 --json --predictions {tmp_path}/p.jsonl")
    scores = json.loads(result.out)
    assert "wrong measure" in result.err and "words:f1|similarity:all-MiniLM-L12-v2" in scores["signature"]
    assert scores["sr"] == 0 and scores["word_f1"] == pytest.approx(100 * 2 / 3)  # two of three words, each time
    again = json.loads(cli(f"score {tmp_path}/p.jsonl --words --json").out)
    assert (again["word_f1"], again["similarity"]) == pytest.approx((scores["word_f1"], scores["similarity"]))
    assert "word F1" in cli(f"benchmark --method chain --data {rice} --horizon 3").out


def test_a_closed_vocabulary_is_left_alone_but_for_the_names_that_a_table_merges(cli, tea, tmp_path):
    assert groups_of(TaskGraph().fit(load_corpus(tea.table))) is None
    (table := tmp_path / "steps.csv.txt").write_text("text,step\nstir,pour")
    cli(f"train task-graph --data {tea.table} --steps {table} --out {tmp_path}/m")
    planner = load_planner(tmp_path / "m")
    assert planner.vocabulary.steps == ["boil", "drink", "pour", "steep"]
    [plan] = planner.plan("boil", "stir", horizon=3)
    assert plan.steps[-1] == "pour" and plan.probability
    assert "|steps:" in json.loads(cli(f"evaluate --model {tmp_path}/m --horizon 3 --json").out)["signature"]


def test_without_the_sentence_model_free_text_must_be_left_as_it_is(rice, monkeypatch):
    def offline(texts, encoder):
        raise InputError("Can't load the model.")

    monkeypatch.setattr(embeddings, "_remembered", {})
    monkeypatch.setattr(embeddings, "_in_batches", offline)
    with pytest.raises(InputError, match="(?s)Can't load.*--steps none"):
        TaskGraph().fit(load_corpus(rice).train)
    assert groups_of(TaskGraph().fit(load_corpus(rice, steps="none").train)) is None


def test_a_causal_model_is_saved_with_its_examples(cli, tea, tmp_path):
    from procplan.learning.miniatures import miniature_gpt

    settings = (
        f"--preset few-shot --set model={miniature_gpt(['boil pour steep stir drink'])} --set sentence_model=hashed"
    )
    cli(f"train lm {settings} --data {tea.table} --out {tmp_path}/m")
    for constraint in ("trie", "free"):
        line = f"plan --model {tmp_path}/m --start boil --goal drink --horizon 4 --set constraint={constraint}"
        answer = json.loads(cli(f"{line} --set shots=1 --inside --json").out)
        assert len(answer["plans"][0]["steps"]) == 4 and all(answer["plans"][0]["steps"])
        assert "Steps: boil. steep. pour.\n" in answer["inside"]["prompts"][0]
