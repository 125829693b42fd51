"""Each table of the two papers has a command that scores it."""

import json
import re

import pytest
import transformers
from conftest import STEPS, miniature_siglip

from procplan import SkipPlan, evaluate, load_corpus
from procplan.learning.miniatures import miniature_blip
from procplan.scoring.exchange import read_predictions
from tools.notebooks import ROOT


def test_retrieval_is_scored_on_both_ends(cli, tea, tmp_path):
    line = f"evaluate --method double-retrieval {tea.flags} --horizon 4 --epochs 5 --predictions {tmp_path}/p.jsonl"
    scores = json.loads(cli(f"{line} --json").out)
    assert (scores["n"], scores["sr"]) == (5, 100) and "scored:steps 1,4" in scores["signature"]
    first = read_predictions(tmp_path / "p.jsonl")[0]
    assert (first.true, first.first, first.times) == (("boil", "stir"), 0, (1.09, 15))
    assert "double-retrieval" in cli(f"benchmark --method double-retrieval {tea.flags} --horizon 3 --epochs 1").out
    cli(f"train double-retrieval {tea.flags} --epochs 1 --out {tmp_path}/m")
    assert "use retrieval" in cli(f"plan --model {tmp_path}/m --start boil --goal drink", status=2).err


@pytest.mark.parametrize("layout", ["ours", "authors"])
@pytest.mark.parametrize("within_the_chain", [False, True])
def test_a_sub_chain_is_scored_on_its_three_positions(layout, within_the_chain, tea):
    corpus = load_corpus(tea.table, features=tea.features)
    settings = {"layout": layout, "width": 16, "epochs": 40, "lr": 0.01, "probe_weight": 0.0, "decoding": "independent"}
    planner = SkipPlan(sub_chain=3, decouple=not within_the_chain, **settings).fit(corpus.train, 5)
    assert planner.network.mask.tolist() == [[1] * 5 if within_the_chain else [1, 0, 1, 0, 1]]
    scores = evaluate(planner, corpus.test)
    assert {tuple(p.true) for p in scores.predictions} == {("boil", "steep", "drink")} and scores.sr == 100


def documented_commands(paper):
    """The line that the page gives for a paper, with each row's first flags."""
    cells = json.loads((ROOT / "nbs/6_experiments/coverage.ipynb").read_bytes())["cells"]
    page = "\n".join("".join(cell["source"]) for cell in cells)
    section = page.split(f"## {paper}\n")[1].split("\n## ")[0]
    line = re.search(r"procplan (benchmark .*?)( \\| --data)", section)[1]
    return [f"{line} {flags}" for flags in re.findall(r"^\| [^|]+ \| `(--[^`]+)`", section, re.MULTILINE)]


@pytest.mark.parametrize("line", documented_commands("Skip-Plan"))
def test_skip_plans_commands(line, cli, tea):
    line = line.replace(" 6", "")  # no video of tea is that long
    rows = json.loads(cli(f"{line} {tea.flags} --epochs 1 --set width=16 --json").out)
    assert rows and all("miou:bitwise" in row["signature"] for row in rows)


@pytest.mark.parametrize("line", documented_commands("Language-First"))
def test_language_firsts_commands(line, cli, tea, videos, bart, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = {"lm": f"--epochs 1 --set model={bart} --set beams=1"}
    small["double-retrieval"] = f"--epochs 1 --set backbone={miniature_blip(STEPS, tmp_path / 'blip')}"
    small["language-first"] = f"{small['lm']} {small['double-retrieval']}"
    small["captioning"] = f"{small['lm']} --set captioner={miniature_blip(STEPS, tmp_path / 'c', captioning=True)}"
    small["siglip"] = (
        f"--encoder {miniature_siglip(tmp_path / 's', transformers.AutoTokenizer.from_pretrained(bart), 8)}"
    )
    method = re.search(r"--method (\S+)", line)[1]
    line = line.replace("--preset paper", "") if method == "siglip" else line
    [row] = json.loads(cli(f"{line} {small[method]} --data {tea.table} --horizon 5 --json").out)
    assert row["n"] == 2 and "miou:hits" in row["signature"]


def test_language_firsts_miou(cli, tmp_path):
    (tmp_path / "p.jsonl").write_text(json.dumps({"predicted": list("abbx"), "true": list("abcd")}))
    scores = [
        json.loads(cli(f"score {tmp_path}/p.jsonl --miou {kind} --json").out)["miou"] for kind in ("hits", "plan")
    ]
    assert scores == [75, 40]


def test_a_network_that_is_told_the_task_keeps_to_it():
    corpus = load_corpus("starter", simulated=True)
    planner = SkipPlan(epochs=1, width=8, use_task=True).fit(corpus.train, 3)
    told = evaluate(planner, corpus.test)
    assert told.told == "task" and all(set(p.predicted) <= set(corpus.tasks[p.task]) for p in told.predictions)
    untold = evaluate(planner.adjust(use_task=False), corpus.test)
    assert untold.told == "no-task" and untold.sr < told.sr


def test_one_failed_experiment_does_not_end_a_study(cli, tmp_path, monkeypatch):
    def broken(lab):
        raise AssertionError("the two forms disagree")

    def sound(lab):
        lab.once("only", lambda: [{"ratio": 2}])

    monkeypatch.setattr("procplan.experiments.study_corpora.EXPERIMENTS", (broken, sound))
    assert "broken: the two forms disagree" in cli(f"study corpora --out {tmp_path}", status=2).err
    assert json.loads((tmp_path / "corpora.jsonl").read_text())["ratio"] == 2
