"""From a folder of videos and a table of steps to a plan from two new pictures."""

import json

import numpy as np
import pytest
from conftest import STEPS
from PIL import Image

from procplan.learning.miniatures import miniature_blip, miniature_encoder


def plan(cli, folder, start="boil.JPG", goal="drink.JPG"):
    answer = cli(
        f"plan --model {folder}/m --start {folder}/{start} --goal {folder}/{goal} --task tea --horizon 4 --json"
    ).out
    return json.loads(answer)["plans"][0]["steps"]


@pytest.mark.parametrize("method", ["skip-plan --epochs 60", "retrieval --epochs 30", "task-graph"])
def test_through_features(cli, tea, videos, tmp_path, method):
    (videos / "broken.mov").write_bytes((videos / "v0.mp4").read_bytes()[:300])
    extract = f"features {videos} --out {tmp_path}/f --encoder {miniature_encoder(tmp_path / 'encoder')}"
    assert "12 written, 0 skipped, 1 broken" in cli(extract).out and "0 written, 12 skipped" in cli(extract).out
    cli(f"train {method} --data {tea.table} --features {tmp_path}/f --horizon 4 --out {tmp_path}/m")
    assert plan(cli, tmp_path)[::3] == plan(cli, tmp_path, "videos/v1.mp4", "videos/v1.mp4")[::3] == ["boil", "drink"]


@pytest.mark.parametrize("frames", ["", "--montage"])
def test_end_to_end_on_frames(cli, tea, videos, tmp_path, frames):
    settings = f"--set backbone={miniature_blip(STEPS, tmp_path / 'blip')} --set lr=2e-3 --set batch_size=4 --epochs 8"
    cli(f"train retrieval --data {tea.table} --videos {videos} {frames} --horizon 4 {settings} --out {tmp_path}/m")
    scores = json.loads(cli(f"evaluate --model {tmp_path}/m --json").out)
    assert scores["source"] == "videos" and scores["error_by_position"][0] == 0
    assert plan(cli, tmp_path)[::3] == ["boil", "drink"]


def test_zero_shot_from_two_photos(cli, tmp_path):
    steps = ["paint it red", "let it dry", "paint it blue"]
    (tmp_path / "own.jsonl").write_text(
        "\n".join(json.dumps({"task": "paint", "steps": s}) for s in (steps, steps[::-1]))
    )
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / f"{colour}.jpg")
    line = f"plan --data {tmp_path}/own.jsonl --start {tmp_path}/blue.jpg --goal {tmp_path}/red.jpg --task paint --json"
    assert json.loads(cli(f"{line} --set recognise=false").out)["plans"][0]["steps"] == steps[::-1]


def test_zero_shot_says_when_a_photo_is_of_another_task(cli, tmp_path):
    tasks = {"flags": ["the flag of japan", "the flag of france"], "chess": ["a chess board", "a wooden pawn"]}
    (tmp_path / "own.jsonl").write_text("\n".join(json.dumps({"task": t, "steps": s}) for t, s in tasks.items()))
    y, x = np.mgrid[:240, :360]
    pictures = {
        "japan": np.where((np.hypot(y - 120, x - 180) < 72)[..., None], (188, 0, 45), 255),
        "france": np.array([(0, 38, 84), (255, 255, 255), (237, 41, 57)])[x // 120],
        "board": 255 * ((y // 30 + x // 45) % 2),
    }
    for name, pixels in pictures.items():
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{name}.png")
    line = f"plan --data {tmp_path}/own.jsonl --task flags --start {tmp_path}/japan.png --goal {tmp_path}"
    assert "the flag of france" in cli(f"{line}/france.png").out
    assert cli(f"{line}/board.png").out.startswith("I don't recognise this goal")
    assert "unrecognised" not in json.loads(cli(f"{line}/board.png --set recognise=false --json").out)
    assert cli(f"{line}/japan.png").out == "You are already at the goal.\n"


def test_a_picture_past_the_limit(cli, tmp_path):
    path = tmp_path / "huge.png"
    path.write_bytes(b"P4 13000 12000\n")  # a PBM header alone: it must be refused before any pixel is read
    assert "the limit is 150" in cli(f"plan --start {path} --goal {path}", status=2).err
