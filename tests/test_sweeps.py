"""From a plugged-in network to a paper's table."""

import json
import re
import shutil
import subprocess

import pytest

from procplan.scoring.result_files import read_rows
from tools.notebooks import ROOT


@pytest.fixture
def plugin(tmp_path):
    """The tutorial's network, in a file."""
    cells = [
        "".join(cell["source"]) for cell in json.loads((ROOT / "nbs/tutorials/own_network.ipynb").read_bytes())["cells"]
    ]
    [at] = [at for at, cell in enumerate(cells) if "class MLP" in cell]
    source = "\n".join(cells[at - 1 : at + 1])  # with its imports
    (path := tmp_path / "mlp.py").write_text(f"{source}\n")
    return path


@pytest.fixture
def swept(cli, tea, plugin, tmp_path):
    line = f"benchmark --plugin {plugin} {tea.flags} --method random mlp --horizon 3 --seed 0 1 2 --against random"
    line += " --no-task"
    return cli(f"{line} --set mlp.lr=0,0.05 --epochs 15 --out {tmp_path}/b")


def test_a_sweep_picks_on_validation_and_meets_the_test_once(swept, tmp_path):
    rows = [row for row in read_rows(tmp_path / "b/results.jsonl") if row["method"] == "mlp"]
    tested = [row for row in rows if row.get("part") != "validation"]
    assert [(row["seed"], row["settings"]) for row in tested] == [(n, "epochs=15 lr=0.05") for n in range(3)]
    assert len(rows) == 9 and "Chose epochs=15 lr=0.05" in swept.err and "epoch 15 of 15: loss" in swept.err

    def videos(row):
        return {json.loads(line)["video"] for line in (tmp_path / "b" / row["predictions"]).open()}

    assert all((videos(row) <= {"v9", "v10", "v11"}) == (row in tested) for row in rows)
    assert swept.out.strip() == (tmp_path / "b/paper.md").read_text().strip() and re.search(r"mlp +\| +\*\*", swept.out)
    mean_of = {
        name: sum(r["sr"] for r in read_rows(tmp_path / "b/results.jsonl") if r["method"] == name and "part" not in r)
        / 3
        for name in ("mlp", "random")
    }
    assert f"{mean_of['mlp'] - mean_of['random']:+.2f} |" in swept.out


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_compile(swept, cli, tea, tmp_path):
    awkward = shutil.copy(tea.table, tmp_path / "R&D_100%#[a]^~{.csv")
    cli(f"benchmark --data '{awkward}' --method chain count-table --against chain --horizon 3 4 --out {tmp_path}/b")
    document = r"\documentclass{article}\begin{document}\input{b/paper}\input{b/tables}\end{document}"
    (tmp_path / "main.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "main.tex"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert compiled.returncode == 0 and (tmp_path / "main.pdf").exists(), compiled.stdout


def test_a_plugins_network_is_saved_for_sharing(cli, tea, plugin, tmp_path):
    cli(
        f"train mlp --plugin {plugin} {tea.flags} --horizon 3 --epochs 9 --set lr=0,0.05 --split fit --out {tmp_path}/m"
    )
    files = list((tmp_path / "m").iterdir())
    assert len(files) == 3 and {path.stat().st_mode for path in files} == {plugin.stat().st_mode}
    card = (tmp_path / "m/README.md").read_text()
    assert "--plugin" in card and "lr = 0.05" in card and str(tmp_path) not in card
    result = cli(f"evaluate --model {tmp_path}/m --plugin {plugin} --split validation")
    assert "part:validation" in result.out and "leak" not in result.out and "too high" not in result.err


def test_scoring_validation_videos_that_were_trained_on_is_refused(cli, tea, tmp_path):
    cli(f"train task-graph --data {tea.table} --out {tmp_path}/m")
    result = cli(f"evaluate --model {tmp_path}/m --horizon 3 --split validation", status=2)
    assert "--split fit" in result.err

    def videos(split):
        lines = cli(f"windows --data {tea.table} --horizon 3 --split {split}").out.splitlines()
        return {json.loads(line)["video"] for line in lines}

    assert videos("validation") and videos("train") - videos("fit") == videos("validation")


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("def build_network", "def network", "MLP lacks 1 method(s).\n`build_network`"),
        ("    @dataclass(frozen=True)\n", "", "under @dataclass(frozen=True)"),
        ("class MLP(StepClassifier)", "class MLP", "must be a subclass of Planner"),
        ("nn.Unflatten(1, (horizon, steps)),", "", "Network must give (batch, horizon, steps)"),
        ('@register\nclass MLP(StepClassifier):\n    name = "mlp"', "class Other(StepClassifier):", "@register"),
    ],
)
def test_errors_name_what_a_plugin_lacks(cli, tea, plugin, monkeypatch, old, new, message):
    from procplan.foundations.registry import METHODS

    monkeypatch.setitem(METHODS, "mlp", None)
    plugin.write_text(plugin.read_text().replace(old, new))
    assert message in cli(f"evaluate --method mlp --plugin {plugin} {tea.flags} --horizon 3", status=2).err


def test_evaluate_pools_folds_as_benchmark_does(cli, tea, tmp_path):
    for number in (1, 2):
        shutil.copytree(tea.features, tmp_path / f"cv/fold{number}/features")
        table = tea.table.read_text()
        (tmp_path / f"cv/fold{number}/steps.csv").write_text(table if number == 1 else table.replace("stir", "pour"))
    flags = f"--method task-graph --data {tmp_path}/cv --horizon 3 --json"
    scores = json.loads(cli(f"evaluate {flags} --errors --predictions {tmp_path}/p.jsonl").out)
    [row] = json.loads(cli(f"benchmark {flags}").out)
    assert (scores["n"], scores["signature"]) == (16, row["signature"]) and scores["sr"] == pytest.approx(row["sr"])
    assert scores["errors"]["by_task"][0]["error"] == pytest.approx(100 - scores["sr"])
    assert json.loads(cli(f"score {tmp_path}/p.jsonl --errors --json").out)["errors"] == scores["errors"]
    assert json.loads(cli(f"evaluate {flags.replace('--horizon 3', '--segments')}").out)["videos"] == 6
