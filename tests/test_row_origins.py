"""Rows are those of this video, this encoder and this rate, or they are refused."""

import json
import os
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from procplan import InputError, TaskGraph, evaluate, load_corpus, load_planner
from procplan.foundations import contents
from procplan.inputs.pictures.encoders import Encoder
from procplan.inputs.pictures.frames import every_second, write_video
from procplan.learning.miniatures import miniature_encoder


@pytest.fixture
def encoder(tmp_path):
    return shutil.copytree(miniature_encoder(), tmp_path / "encoder")


def retrain(encoder):
    """Other weights in the same files, with the same size and date."""
    path = encoder / "model.safetensors"
    status = path.stat()
    save_file({name: np.flip(array).copy() for name, array in load_file(path).items()}, path, {"format": "pt"})
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def grey(path, level):
    path.parent.mkdir(exist_ok=True, parents=True)
    return write_video(path, [(n, np.full((32, 32, 3), level + 9 * n, np.uint8)) for n in range(4)])


def holds_rows_of(file, video, encoder):
    return np.allclose(np.load(file), Encoder(str(encoder)).encode_pictures(every_second(video)), atol=1e-4)


def test_features_are_those_of_the_video_that_was_given(cli, tmp_path, encoder):
    first, second = grey(tmp_path / "a/clip.mp4", 10), grey(tmp_path / "b/clip.mp4", 200)
    flags, rows = f"--out {tmp_path}/f --encoder {encoder}", tmp_path / "f/clip.npy"
    cli(f"features {first.parent} {flags}")
    assert "--overwrite" in cli(f"features {second.parent} {flags}", status=2).err
    assert holds_rows_of(rows, first, encoder)

    cli(f"features {second.parent} {flags} --overwrite")
    assert holds_rows_of(rows, second, encoder)
    os.utime(grey(second, 90), (0, 0))  # replaced by an older file
    cli(f"features {second.parent} {flags}")
    assert holds_rows_of(rows, second, encoder)


def test_a_folder_of_release_0_2_is_checked_and_kept(cli, tmp_path, encoder):
    for name, level in {"kept": 10, "changed": 100}.items():
        grey(tmp_path / f"videos/{name}.mp4", level)
    line = f"features {tmp_path}/videos --out {tmp_path}/f --encoder {encoder} --json"
    cli(line)
    (tmp_path / "f/encoder.json").write_text(json.dumps({"encoder": str(encoder)}))
    grey(tmp_path / "videos/changed.mp4", 200)
    assert "changed.npy holds other rows" in cli(line, status=2).err
    report = json.loads(cli(f"{line} --overwrite").out)
    assert (report["written"], report["skipped"]) == (["changed.mp4"], ["kept.mp4"])


def test_a_video_at_the_top_hides_no_subfolder(cli, tmp_path, encoder):
    for name in ("top", "monday/one", "2024/may/two"):
        grey(tmp_path / f"videos/{name}.mp4", len(name))
    cli(f"features {tmp_path}/videos --out {tmp_path}/f --encoder {encoder}")
    assert sorted(path.stem for path in tmp_path.glob("f/*.npy")) == ["one", "top", "two"]


def test_an_encoder_is_known_by_its_weights(cli, tea, videos, tmp_path, encoder):
    cli(f"features {videos} --out {tmp_path}/f --encoder {encoder}")
    cli(f"train task-graph --data {tea.table} --features {tmp_path}/f --horizon 3 --out {tmp_path}/m")
    moved = shutil.copytree(encoder, tmp_path / "moved")
    cli(f"features {videos} --out {tmp_path}/same --encoder {moved}")
    cli(f"evaluate --model {tmp_path}/m --features {tmp_path}/same")
    cli(f"evaluate --model {tmp_path}/m --videos {videos} --encoder {moved}")

    retrain(encoder)
    assert "another encoder" in cli(f"features {videos} --out {tmp_path}/f --encoder {encoder}", status=2).err
    cli(f"features {videos} --out {tmp_path}/new --encoder {encoder}")
    assert holds_rows_of(tmp_path / "new/v0.npy", videos / "v0.mp4", encoder)
    assert not np.allclose(np.load(tmp_path / "new/v0.npy"), np.load(tmp_path / "f/v0.npy"), atol=1e-3)
    for line in (
        f"evaluate --features {tmp_path}/new",
        f"evaluate --videos {videos}",
        f"follow {tmp_path}/new/v9.npy",
        f"plan --start {tmp_path}/boil.JPG --goal {tmp_path}/drink.JPG",
    ):
        assert "other weights" in cli(f"{line} --model {tmp_path}/m", status=2).err


def test_features_that_name_another_encoder_are_refused(tea, tmp_path):
    (tea.features / "encoder.json").write_text('{"encoder": "someone/first"}')
    TaskGraph().fit(load_corpus(tea.table, features=tea.features).train, 3, out=tmp_path / "m")
    (tea.features / "encoder.json").write_text('{"encoder": "someone/second"}')
    with pytest.raises(InputError, match="another encoder, someone/second"):
        evaluate(load_planner(tmp_path / "m"), load_corpus(tea.table, features=tea.features).test)


@pytest.mark.parametrize("change", ["videos", "weights"])
def test_a_benchmark_measures_again_after_a_change(cli, tea, videos, tmp_path, encoder, change):
    def stored_rows():
        flags = f"--data {tea.table} --videos {videos} --encoder {encoder} --method nearest --horizon 3"
        cli(f"benchmark {flags} --out {tmp_path}/b")
        return len((tmp_path / "b/results.jsonl").read_text().splitlines())

    assert stored_rows() == stored_rows() == 1
    if change == "weights":
        retrain(encoder)
    else:  # a byte that no decoder reads, so the size stays
        (videos / "v9.mp4").write_bytes((videos / "v9.mp4").read_bytes().replace(b"Lavf", b"lavf"))
    assert stored_rows() == 2
    assert all(tmp_path.name not in path.read_text() for path in tmp_path.glob("b/*.*"))


@pytest.fixture
def long_videos(tmp_path):
    """Twelve videos of two to six minutes, and a way to write their features at any rate. A row holds its step."""
    rng = np.random.default_rng(0)
    ends = rng.integers(20, 100, (12, 5)).cumsum(1)
    rows = ["video,step,start,end,split"]
    for n, own in enumerate(ends):
        split = "train" if n < 6 else "test"
        rows += [f"v{n},step {at},{start},{own[at]},{split}" for at, start in enumerate([0, *own[:-1]])]
    (tmp_path / "steps.csv").write_text("\n".join(rows))

    def flags(rate):
        (folder := tmp_path / f"at {rate}").mkdir()
        for n, own in enumerate(ends):
            steps = np.searchsorted(own, np.arange(0, own[-1], 1 / rate), "right").clip(0, 4)
            np.save(folder / f"v{n}.npy", np.eye(8)[steps] + 0.05 * rng.standard_normal((len(steps), 8)))
        return f"--data {tmp_path}/steps.csv --features '{folder}'"

    return flags


@pytest.mark.parametrize("rate", [2, 0.5, 1.2])
def test_another_rate_is_refused_until_it_is_given_and_then_kept(cli, long_videos, tmp_path, rate):
    flags = long_videos(rate)
    message = cli(f"train nearest {flags} --horizon 3 --out {tmp_path}/m", status=2).err
    assert f"about {rate:g} rows" in message and "--feature-rate" in message
    cli(f"train nearest {flags} --feature-rate {rate} --horizon 3 --out {tmp_path}/m")
    shutil.copy(tmp_path / "steps.csv", tmp_path / "copy.csv")
    scores = json.loads(cli(f"evaluate --model {tmp_path}/m {flags.replace('steps.csv', 'copy.csv')} --json").out)
    assert (scores["n"], scores["sr"]) == (18, 100)


def test_windows_past_the_end_of_a_file_are_left_out(cli, long_videos, tmp_path):
    line = f"evaluate --method nearest {long_videos(1)} --horizon 3 --json"

    def cut(name):
        path = tmp_path / f"at 1/{name}.npy"
        np.save(path, np.load(path)[:-10])  # within the last step, which one window ends with

    cut("v6")
    scores = json.loads(cli(line).out)
    assert (scores["n"], scores["windows_without_video"], scores["sr"]) == (17, 1, 100)
    cut("v7")
    (tmp_path / "at 1/v8.npy").unlink()
    assert "3 of the 6 videos" in cli(line, status=2).err


def test_one_video_that_was_cut_off_does_not_end_training(cli, tea, videos, tmp_path, encoder):
    whole = (videos / "v0.mp4").read_bytes()
    (videos / "v0.mp4").write_bytes(whole[: whole.index(b"mdat") + (len(whole) - whole.index(b"mdat")) // 2])
    result = cli(f"train task-graph --data {tea.table} --videos {videos} --encoder {encoder} --out {tmp_path}/m")
    assert "1 of 12 videos end before their steps do" in result.err
    assert load_planner(tmp_path / "m").reader


def test_large_files_are_read_once(tea, monkeypatch):
    for path in tea.features.iterdir():
        np.save(path, np.tile(np.load(path), 200))
    load_corpus(tea.table, features=tea.features)
    monkeypatch.setattr(contents, "file_digest", lambda path: pytest.fail(f"{path} was read again"))
    load_corpus(tea.table, features=tea.features)
