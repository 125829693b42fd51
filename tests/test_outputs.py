"""What a command writes harms nothing, and is whole whoever else is writing."""

import io
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from procplan import CountTable, InputError, TaskGraph, load_corpus, load_planner
from procplan.front_ends.cli import main
from procplan.scoring.benchmark import benchmark
from procplan.scoring.cases import Case


def test_two_saves_at_once_leave_one_whole_model(tea, tmp_path):
    corpus = load_corpus(tea.table, features=tea.features)
    models = [TaskGraph().fit(corpus), CountTable().fit(corpus.train)]
    with ThreadPoolExecutor(2) as threads:
        for _ in range(15):
            list(threads.map(lambda model: model.save(tmp_path / "m", overwrite=True), models))
            assert load_planner(tmp_path / "m").plan("boil", "drink", horizon=4)


def test_two_benchmarks_at_once_keep_both_rows(tmp_path, monkeypatch):
    both_have_started, score = Barrier(2, timeout=60), Case.score
    monkeypatch.setattr(Case, "score", lambda *arguments: (both_have_started.wait(), score(*arguments))[1])
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda method: benchmark([method], ["starter"], [3], out=tmp_path), ["chain", "count-table"]))
    for name in ("results.jsonl", "results.csv", "tables.md", "tables.tex"):
        text = (tmp_path / name).read_text()
        assert "chain" in text and "count-table" in text


def test_a_shared_folder_keeps_settings_and_data_apart(cli, tea, tmp_path):
    line = f"benchmark --data {tea.table} --method task-graph --horizon 3 --out {tmp_path}/b"
    cli(line)
    cli(f"{line} --set order=1")
    tea.table.write_text(tea.table.read_text().replace("stir", "shake"))
    cli(line)
    tables = (tmp_path / "b/tables.md").read_text()
    assert "task-graph (order=1)" in tables and "task-graph (defaults)" in tables and "On other data" in tables
    assert len((tmp_path / "b/results.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    "line, victim",
    [
        ("evaluate --method chain --horizon 3 --data {table} --predictions {victim}", "steps.csv"),
        ("evaluate --method chain --horizon 3 --data {table} --predictions {victim}", "link.csv"),
        ("evaluate --model {model} --horizon 3 --predictions {victim}", "steps.csv"),
        ("evaluate --model {model} --horizon 3 --predictions {victim}", "features/v3.npy"),
        ("evaluate --model {model} --horizon 3 --predictions {victim}", "m/model.json"),
        ("evaluate --model {model} --endpoints {victim} --predictions {victim}", "own.png"),
        ("evaluate --method chain --horizon 3 --data {table} --test-list {victim} --predictions {victim}", "own.png"),
        ("plan --model {model} --start {victim} --goal drink --draw {victim}", "own.png"),
    ],
)
def test_an_output_never_replaces_an_input(cli, tea, tmp_path, line, victim):
    cli(f"train task-graph {tea.flags} --out {tmp_path}/m")
    (tmp_path / "link.csv").hardlink_to(tea.table)
    (tmp_path / "own.png").write_text("v9")
    before = (tmp_path / victim).read_bytes()
    line = line.format(table=tea.table, model=tmp_path / "m", victim=tmp_path / victim)
    assert "Won't write over" in cli(f"{line} --overwrite", status=2).err
    assert (tmp_path / victim).read_bytes() == before


def test_a_benchmark_keeps_labels_that_have_a_report_s_name(cli, tea, tmp_path):
    cli(f"benchmark --method chain --horizon 3 --out {tmp_path}/b")
    shutil.copy(tea.table, tmp_path / "b/results.csv")
    assert "Won't write over" in cli(f"benchmark --data {tmp_path}/b/results.csv --out {tmp_path}/b", status=2).err


@pytest.mark.parametrize(
    "line",
    [
        "train task-graph --out {out}",
        "benchmark --out {out}",
        "evaluate --method task-graph --horizon 3 --predictions {out}/p.jsonl",
        "plan --start 'pour milk' --goal 'flip pancake' --draw {out}/plan.png",
        "study corpora --out {out}",
        "features . --out {out}",
    ],
)
def test_an_output_that_cannot_be_written_fails_before_the_work(cli, tmp_path, monkeypatch, line):
    monkeypatch.setattr(TaskGraph, "fit_within", lambda *_: pytest.fail("it trained first"))
    (tmp_path / "notes").write_text("a file")
    message = cli(line.format(out=tmp_path / "notes/run"), status=2).err
    assert "notes is a file" in message and "space" not in message


def test_a_saved_model_names_no_folder_of_its_owner(cli, tea, tmp_path, monkeypatch):
    (tmp_path / "held.txt").write_text("v9\nv10")
    cli(
        f"train task-graph {tea.flags} --features {tea.features}:0:2 --test-list {tmp_path}/held.txt --out {tmp_path}/m"
    )
    assert tmp_path.name not in (tmp_path / "m/model.json").read_text()
    assert json.loads(cli(f"evaluate --model {tmp_path}/m --horizon 3 --json").out)["n"] == 5

    monkeypatch.setenv("PROCPLAN_CACHE", str(tmp_path / "another machine"))
    assert "steps.csv, which isn't here" in cli(f"evaluate --model {tmp_path}/m --horizon 3", status=2).err


def test_redirected_output_is_utf8_on_windows_too(monkeypatch, tmp_path):
    (tmp_path / "tea.csv").write_text("video,step\nv,烧水\nv,倒茶", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["plan", "--data", str(tmp_path / "tea.csv")]) == 0
    assert "烧水 → 倒茶" in stream.buffer.getvalue().decode("utf-8")


@pytest.mark.parametrize(
    "line, name",
    [
        ("graph {flags} --out", "graph.json"),
        ("graph {flags} --draw", "graph.png"),
        ("evaluate --method chain --horizon 3 {flags} --predictions", "plans.csv"),
        ("steps {flags} --out", "groups.csv"),
        ("segment --model {folder}/m {folder}/features/v9.npy --out", "draft.csv"),
    ],
)
def test_a_command_replaces_only_its_own_unedited_file(cli, tea, tmp_path, line, name):
    cli(f"train task-graph {tea.flags} --out {tmp_path}/m")
    path = tmp_path / name
    line = f"{line.format(flags=tea.flags, folder=tmp_path)} {path}"
    cli(line)
    cli(line)
    other_run = f"{line} --task tea" if "evaluate" not in line else f"{line} --no-task"
    assert "--overwrite" in cli(other_run, status=2).err
    path.write_bytes(edited := path.read_bytes() + b"\n")
    assert "--overwrite" in cli(line, status=2).err and path.read_bytes() == edited
    cli(f"{line} --overwrite")
    assert path.read_bytes() != edited


def test_a_model_is_replaced_only_by_the_same_command(cli, tea, tmp_path, monkeypatch):
    line = f"train task-graph --data {tea.table} --out {tmp_path}/m"
    cli(line)
    monkeypatch.setenv("PROCPLAN_CACHE", str(tmp_path / "another machine"))
    tea.table.write_text(tea.table.read_text().replace("stir", "shake"))
    cli(line)
    for other in (f"{line} --set order=1", f"{line} --split all", f"{line} --resume --data starter"):
        assert "--overwrite" in cli(other, status=2).err
    with pytest.raises(InputError, match="overwrite=True"):
        CountTable().fit(load_corpus(tea.table).train).save(tmp_path / "m")
    load_planner(tmp_path / "m").adjust(noise=0.1).save(tmp_path / "m")
    assert "shake" in load_planner(tmp_path / "m").vocabulary.steps
    cli(f"train chain --out {tmp_path}/m --overwrite")
    assert load_planner(tmp_path / "m").name == "chain"


def test_a_run_that_was_cut_short_keeps_its_checkpoint(cli, tmp_path):
    run = shutil.copytree(Path(__file__).parent / "formats/1/skip-plan-interrupted", tmp_path / "run")
    before = (run / "checkpoint.safetensors").read_bytes()
    for method in ("skip-plan --epochs 1", "task-graph"):
        assert "--resume goes on from" in cli(f"train {method} --out {run}", status=2).err
    assert (run / "checkpoint.safetensors").read_bytes() == before


def test_a_benchmark_keeps_a_table_that_was_edited(cli, tmp_path):
    line = f"benchmark --method chain --horizon 3 --out {tmp_path}/b"
    cli(line)
    (tmp_path / "b/paper.tex").write_text("% mine")
    assert "--overwrite" in cli(line, status=2).err and (tmp_path / "b/paper.tex").read_text() == "% mine"
    cli(f"{line} --overwrite")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_any_corpus_s_name_compiles_in_latex(cli, tea, tmp_path):
    table = shutil.copy(tea.table, tmp_path / 'β≥2 é ñ "茶" °µ ±€ «x» ðþ.csv')
    cli(f"benchmark --data '{table}' --method chain --horizon 3 --out {tmp_path}/b")
    (tmp_path / "b/all.tex").write_text(
        r"\documentclass{article}\begin{document}\input{paper}\input{tables}\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path / "b", capture_output=True, timeout=60
    )
    assert done.returncode == 0, done.stdout[-600:]


def test_mermaid_sees_no_markdown_in_a_step(cli, tmp_path):
    steps = ["1. cut board", "2) sand edges", "- wipe dust", "see www.example.com"]
    (tmp_path / "shelf.json").write_text(json.dumps({"steps": steps, "edges": []}))
    labels = re.findall(r't0s\d\["(.*)"\]', cli(f"graph --graph {tmp_path}/shelf.json --mermaid").out)
    assert [re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label) for label in labels] == steps
    assert not any(re.search(r"^(\d+[.)]|-) |www\.", label) for label in labels)


def test_a_file_s_name_cannot_forge_a_line(cli, tmp_path):
    assert cli(f"describe --data '{tmp_path}/a\nprocplan: done'", status=2).err.count("\n") == 1


PLUGIN = """
import random
from procplan import Plan, Planner, register

@register
class Mine(Planner):
    name = "mine"

    def answer(self, query):
        return [Plan((query.start, {middle}, query.goal))]
"""


def test_a_plugin_is_seeded_and_its_old_results_are_not_reused(cli, tea, tmp_path):
    def success(middle, seeds="0", out="b"):
        (tmp_path / "mine.py").write_text(PLUGIN.format(middle=middle))
        flags = f"--plugin {tmp_path}/mine.py --method mine --horizon 3 --seed {seeds} --out {tmp_path}/{out}"
        return [row["sr"] for row in json.loads(cli(f"benchmark --data {tea.table} {flags} --json").out)]

    [good] = success("'steep'")
    assert good > 0 and success("'boil'") == [0]
    assert "| mine | 0.00 " in " ".join((tmp_path / "b/tables.md").read_text().split())
    assert success("'steep'") == [good] and f"| mine | {good:.2f} " in " ".join(
        (tmp_path / "b/tables.md").read_text().split()
    )
    guess = "random.choice(self.vocabulary.steps)"
    by_seed = success(guess, "0 1 2 3")
    assert len(set(by_seed)) > 1 and success(guess, "0 1 2 3", out="again") == by_seed


def test_a_plugin_imports_the_file_beside_it(cli, tea, tmp_path):
    (tmp_path / "my_middle_step.py").write_text("STEP = 'steep'")
    (tmp_path / "mine.py").write_text("import my_middle_step" + PLUGIN.format(middle="my_middle_step.STEP"))
    line = f"plan --plugin {tmp_path}/mine.py --method mine --data {tea.table} --start boil --goal drink --horizon 3"
    assert "boil → steep → drink" in cli(line).out
