"""Two processes under `accelerate launch` against one."""

import json
import os
import socket
import subprocess
import sys

import numpy as np

from procplan.foundations.saved_format import read_model
from procplan.learning.miniatures import miniature_encoder

PROGRAM = """
import shlex, sys
from accelerate import PartialState
from procplan.front_ends.cli import main

for line in sys.argv[1:]:
    assert main(shlex.split(line)) == 0
    assert PartialState().num_processes == 2
    PartialState().wait_for_everyone()
PartialState().destroy_process_group()  # left to the interpreter's exit, its threads can deadlock
"""


def in_two_processes(lines, folder, program=PROGRAM):
    (folder / "program.py").write_text(program)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port}"
    command = [sys.executable, *launch.split(), "--main_process_ip=127.0.0.1", folder / "program.py", *lines]
    done = subprocess.run(command, env=os.environ | {"ACCELERATE_USE_CPU": "true"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def test_two_processes_share_the_videos(cli, videos, tmp_path):
    telling = """
import os
from procplan.inputs.pictures import extraction
save = extraction.save_rows
extraction.save_rows = lambda path, rows: (path.with_suffix("." + os.environ["RANK"]).touch(), save(path, rows))
"""
    line = f"features {videos} --encoder {miniature_encoder(tmp_path / 'encoder')} --out {tmp_path}/"
    assert in_two_processes([line + "two"], tmp_path, telling + PROGRAM).stdout.count("12 written") == 1
    assert [len(list(tmp_path.glob(f"two/*.{rank}"))) for rank in (0, 1)] == [6, 6]
    assert "12 skipped" in cli(line + "two").out


def test_two_processes_train_and_score_as_one(cli, tea, bart, tmp_path):
    # Nothing random, so that the runs can be compared. Batches of five split unevenly, and some hold one example.
    shared = "--horizon 3 --epochs 3 --set batch_size=5 --set optimizer=sgd --set lr=0.02 --set validation=0.2"
    methods = {
        "skip-plan": f"{tea.flags} --set noise=0 --set swap=0",
        "viterbi": f"{tea.flags} --set noise=0 --set swap=0 --set use_task=false",
        "lm": f"--data {tea.table} --set model={bart}",
        "retrieval": f"{tea.flags} --set noise=0",
        "language-first": f"{tea.flags} --set noise=0 --set model={bart}",
    }

    def lines(folder):
        for method, flags in methods.items():
            yield f"train {method} {flags} {shared} --out {tmp_path}/{folder}/{method}"
            yield f"evaluate --model {tmp_path}/{folder}/{method} --json"

    done = in_two_processes(lines("two"), tmp_path)
    one, two = (
        [json.loads(line) for line in text.splitlines() if line.startswith("{")]
        for text in ("".join(cli(line).out for line in lines("one")), done.stdout)
    )
    assert len(one) == len(two) == len(methods)
    for method, alone, together in zip(methods, one, two, strict=True):
        assert all(alone[key] == together[key] for key in ("n", "sr", "macc", "miou", "signature")), method
        first, second = (read_model(tmp_path / folder / method).arrays for folder in ("one", "two"))
        assert all(np.allclose(first[key], second[key], atol=1e-4) for key in first), method
