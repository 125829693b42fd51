"""Kills, full disks and damaged models."""

import json
import os
import shlex
import signal
from itertools import count

import numpy as np
import pytest

from procplan.foundations.saved_format import read_model
from procplan.front_ends.cli import main
from tools.notebooks import fresh_process

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and file size limits")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run_until_killed(line, function, fatal_call):
    """Die without warning on the given call of `os.<function>`."""
    real, calls = getattr(os, function), count(1)

    def deadly(*arguments):
        if next(calls) == fatal_call:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*arguments)

    setattr(os, function, deadly)
    assert main(shlex.split(line)) == 0


def run_apart(line, function="replace", fatal_call=0):
    process = fresh_process().Process(target=run_until_killed, args=(line, function, fatal_call), daemon=True)
    process.start()
    process.join()
    return process.exitcode


@posix
@pytest.mark.parametrize(
    "method", ["skip-plan --set dropout=0.1", "language-first --set dropout=true --set model={bart}"]
)
def test_a_run_that_is_killed_again_and_again_ends_the_same(tea, bart, tmp_path, method):
    settings = "--horizon 3 --epochs 2 --set batch_size=6 --set validation=0.2 --set checkpoint_seconds=0"
    line = f"train {method.format(bart=bart)} {tea.flags} {settings} --resume --out {tmp_path}/"
    assert run_apart(line + "whole") == 0
    # One of the first few writes of each run is cut off, so the kills fall in checkpoints and then in the final save.
    statuses = []
    while 0 not in statuses and len(statuses) < 20:
        function, fatal_call = [("fsync", 3), ("replace", 3), ("replace", 4), ("replace", 5)][len(statuses) % 4]
        statuses.append(run_apart(line + "broken", function, fatal_call))
    assert statuses.count(-signal.SIGKILL) >= 3 and statuses[-1] == 0
    whole, broken = (read_model(tmp_path / name).arrays for name in ("whole", "broken"))
    assert whole.keys() == broken.keys() and all(np.array_equal(whole[key], broken[key]) for key in whole)
    assert not list((tmp_path / "broken").glob(".*"))


@posix
@pytest.mark.parametrize("fatal_call", [1, 2])
def test_a_kill_during_a_save_keeps_the_old_model(cli, tea, tmp_path, fatal_call):
    cli(f"train task-graph --data {tea.table} --out {tmp_path}/m")
    assert run_apart(f"train task-graph --out {tmp_path}/m --overwrite", "replace", fatal_call) == -signal.SIGKILL
    assert "[tea]" in cli(f"plan --model {tmp_path}/m --start boil --goal drink").out


@posix
@pytest.mark.parametrize("method", ["task-graph", "skip-plan --epochs 1"])
def test_a_full_disk_damages_nothing(cli, tea, tmp_path, method):
    import resource

    cli(f"train {method} --data {tea.table} --out {tmp_path}/m")
    before, limits = contents(tmp_path / "m"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        message = cli(f"train {method} --out {tmp_path}/m --overwrite", status=2).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Free some space" in message and contents(tmp_path / "m") == before


def test_a_nan_loss_damages_nothing(cli, tea, tmp_path):
    line = f"train skip-plan {tea.flags} --epochs 5 --out {tmp_path}/m"
    cli(line)
    before = contents(tmp_path / "m")
    assert "NaN" in cli(f"{line} --set lr=1e30 --set optimizer=sgd --set clip=0 --overwrite", status=2).err
    assert "another lr" in cli(f"{line} --set lr=0.5 --resume", status=2).err
    assert contents(tmp_path / "m") == before


@pytest.mark.parametrize(
    "pattern, damage, message",
    [
        ("weights-*", lambda data: data[:-9], "cut short"),
        ("model.json", lambda data: data[:50], "damaged"),
        ("model.json", lambda data: data.replace(b'"format": 2', b'"format": 3'), "Upgrade procplan"),
        ("model.json", lambda data: data.replace(b'"sequences"', b'"lost"'), "damaged"),
        ("model.json", lambda data: data.replace(b'"weights-', b'"../weights-'), "damaged"),
    ],
)
def test_a_damaged_model(cli, tea, tmp_path, pattern, damage, message):
    cli(f"train task-graph {tea.flags} --out {tmp_path}/m")
    [path] = (tmp_path / "m").glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert message in cli(f"plan --model {tmp_path}/m --start boil --goal drink", status=2).err


@pytest.mark.parametrize(
    "name, text", [("thesis.tex", "mine"), ("model.json", "{}"), ("model.json", json.dumps({"format": 9}))]
)
def test_an_out_folder_that_holds_something_else(cli, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    for out in (tmp_path, tmp_path / name):
        assert str(out) in cli(f"train skip-plan --out {out}", status=2).err
    assert contents(tmp_path) == {name: text.encode()}
