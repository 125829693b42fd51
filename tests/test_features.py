"""Feature folders in the published layouts and at other rates, their faults, and the cache."""

import json
import math
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from procplan import InputError, SkipPlan, evaluate, load_corpus
from procplan.core.data import Corpus, Procedure
from procplan.foundations.places import cache_folder
from procplan.inputs.features.files import read_features
from procplan.inputs.features.folders import FeatureFolder


@pytest.mark.parametrize(
    "name, prefixed, pickled, width",
    [
        ("crosstask", True, True, 512),
        ("crosstask", False, False, 3200),
        ("coin", True, True, 24),
        ("niv", False, True, 512),
    ],
)
def test_training_on_a_published_layout(name, prefixed, pickled, width, public_data, tmp_path, caplog):
    full = load_corpus(name)
    present = [p for part in (full.train, full.test) for p in [p for p in part.procedures if len(p.steps) > 3][:6]]
    for at, p in enumerate(present):
        rows = np.random.default_rng(at).random((5 if at == 0 else int(np.max(p.spans)) + 1, width), np.float32)
        stem = p.video
        if prefixed:
            assert p.alias.endswith(f"_{p.video}") and p.alias.split("_")[name == "coin"].isdigit()
            stem = p.alias
        np.save(tmp_path / f"{stem}.npy", {"frames_features": rows, "steps_features": [rows[0]]} if pickled else rows)
    corpus = load_corpus(name, features=tmp_path)
    assert f"missing {len(full) - 12} of {len(full)} videos" in caplog.text and "1 short file" in caplog.text
    scores = evaluate(SkipPlan(epochs=1, width=16).fit(corpus.train, 3), corpus.test)
    assert scores.n == sum(len(p.steps) - 2 for p in present[6:])
    assert scores.details["corpus"] == f"{name}, 6 of {len(full.test)} videos"
    assert scores.n + scores.details["windows_without_video"] == len(full.test.windows(3))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_pickle_protocol(tmp_path, protocol):
    rows = np.arange(6.0).reshape(3, 2)
    with (path := tmp_path / "v.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": ()})
        pickle.dump(np.array({"frames_features": rows}), file, protocol)
    assert np.array_equal(read_features(path), rows)


@pytest.mark.parametrize(
    "content, message",
    [
        (np.ones((20, 9)), "v3.npy has shape .*width 7"),
        (np.full((20, 7), np.nan), "v3.npy holds NaN"),
        ({"x": 1}, "frames_features"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_cached(tea, content, message):
    np.save(tea.features / "v3.npy", content)
    with pytest.raises(InputError, match=message):
        load_corpus(tea.table, features=tea.features)
    assert not os.listdir(os.path.join(os.environ["PROCPLAN_CACHE"], "features"))


def test_a_model_refuses_other_features(cli, tea, tmp_path):
    for method in ("task-graph", "skip-plan --epochs 1", "retrieval --epochs 1"):
        cli(f"train {method} {tea.flags} --horizon 3 --out {tmp_path}/m --overwrite")
        for rows, message in [(np.ones((3, 9)), "width 7"), (np.full((3, 7), np.nan), "NaN")]:
            np.save(end := tmp_path / "end.npy", rows)
            assert message in cli(f"plan --model {tmp_path}/m --start {end} --goal {end}", status=2).err
        for name, row in {"start": 1, "goal": 10}.items():
            np.save(tmp_path / f"{name}.npy", np.load(tea.features / "v9.npy")[row - 1 : row + 2])
        goods = {name: f"{tmp_path}/{name}.npy" for name in ("start", "goal")}
        (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, [goods | {"goal": str(end)}, goods])))
        answers = cli(f"plan --model {tmp_path}/m --queries {tmp_path}/q.jsonl").out.splitlines()
        assert [len(json.loads(answer)["plans"]) for answer in answers] == [0, 1]


def test_the_cache_is_used_and_never_stale(tea, monkeypatch):
    def goal(horizon=3, **protocol):
        corpus = load_corpus(tea.table, features=tea.features, **protocol)
        return corpus.observations.pair(corpus.windows(horizon)[0])[1]

    path, first = tea.features / "v0.npy", goal()
    with monkeypatch.context() as patched:
        patched.setattr("procplan.inputs.features.folders.read_features", None)
        assert np.array_equal(goal(), first)
    before = path.stat()
    np.save(path, rows := np.load(path) + 1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` leaves it
    assert np.allclose(goal(), rows[10:13])
    tea.table.write_text(tea.table.read_text().replace(",11,", ",12,", 1))  # the end of v0's third step
    assert np.allclose(goal(), rows[11:14])
    assert np.allclose(goal(6, short="pad"), rows[[18, 19, 19]])
    assert len(os.listdir(os.path.join(os.environ["PROCPLAN_CACHE"], "features"))) == 2


def published(path, rows):
    content = {"frames_features": rows, "steps_features": rows[:3], "subs_starts": [0.5, 2], "cls": "tea"}
    path.with_suffix(".npy").write_bytes(pickle.dumps(content))


def matlab_73(path, rows):
    with h5py.File(path.with_suffix(".mat"), "w", userblock_size=512) as file:
        file["X"] = rows.T
        file["fps"] = [[1.0]]
    with path.with_suffix(".mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


FORMS = {
    "published": published,
    "npz": lambda path, rows: np.savez_compressed(path, features=rows, times=np.arange(len(rows))),
    "mat": lambda path, rows: savemat(path.with_suffix(".mat"), {"X": rows, "fps": 1, "name": "tea"}),
    "mat 7.3": matlab_73,
    "transposed": lambda path, rows: np.save(path, rows.T),
}


def rewritten(tea, folder, write):
    folder.mkdir(parents=True)
    for path in tea.features.iterdir():
        write(folder / path.stem, np.load(path))
    return folder


def table(tea, *folders, rate=None):
    return FeatureFolder(load_corpus(tea.table).procedures, folders, rate).table


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_one_folder_down(tea, tmp_path, form, caplog):
    rewritten(tea, tmp_path / "archive" / "processed_data", FORMS[form])
    assert np.array_equal(table(tea, tmp_path / "archive"), table(tea, tea.features))
    assert not caplog.text


def test_the_published_form_gives_the_same_score(cli, tea, tmp_path):
    rewritten(tea, tmp_path / "archive" / "full_npy", published)
    scores = []
    for folder in (tea.features, tmp_path / "archive"):
        cli(f"train task-graph --data {tea.table} --features {folder} --horizon 4 --out {tmp_path}/{folder.name}.m")
        scores.append(json.loads(cli(f"evaluate --model {tmp_path}/{folder.name}.m --json").out))
    assert scores[0]["error_by_position"] == scores[1]["error_by_position"]
    assert scores[1]["error_by_position"][0] == 0


def test_a_pickle_runs_nothing(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    content = {"frames_features": np.ones((3, 2)), "other": MakesAFolder()}
    (tmp_path / "bare.npy").write_bytes(pickle.dumps(content))
    np.save(tmp_path / "saved.npy", content)
    np.savez(tmp_path / "zipped.npz", content)
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match=path.name):
            read_features(path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_lost_its_end_is_named(tmp_path, form):
    FORMS[form](tmp_path / "v", np.random.default_rng(0).random((200, 7)))
    [path] = tmp_path.iterdir()
    whole = path.read_bytes()
    for length in (0, 20, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            read_features(path)


def test_matlab_73_without_its_library(tmp_path, monkeypatch):
    matlab_73(tmp_path / "v", np.ones((3, 2)))
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match="pip install h5py"):
        read_features(tmp_path / "v.mat")


def test_folders_are_joined_by_columns(tea, tmp_path, caplog):
    wide = rewritten(tea, tmp_path / "wide", lambda path, rows: np.savez(path, rgb=rows, audio=np.tile(-rows, 2)))
    plain = table(tea, tea.features)
    expected = np.concatenate([plain, -plain[..., 4:]], axis=-1)
    for columns in ("11:14", "-3:"):
        assert np.array_equal(table(tea, tea.features, f"{wide}:audio:{columns}"), expected)
    (wide / "v0.npz").unlink()
    assert np.array_equal(table(tea, tea.features, f"{wide}:audio:-3:"), expected[5:])
    assert "missing 1 of 12" in caplog.text
    for name, message in [(wide, "several arrays"), (f"{wide}:flow", "no array"), (f"{wide}:rgb:5:9", "7 columns")]:
        with pytest.raises(InputError, match=message):
            table(tea, name)


def numbered(folder, name, rows):
    """A feature file in which each row holds its own number."""
    np.save(folder / f"{name}.npy", np.arange(rows)[:, None] * [1, 1])


def ends(procedure, folder, rate=None):
    """The numbers of the rows that show a procedure's start and goal."""
    [window] = Corpus("tea", (procedure,)).windows(len(procedure.steps))
    return [rows[:, 0].tolist() for rows in FeatureFolder([procedure], folder, rate).pair(window)]


def two_steps(video, end):
    return Procedure(video, "tea", ("boil", "pour"), ((2, 4), (4, end)))


def test_features_at_another_rate(tmp_path, caplog):
    numbered(tmp_path, "v", 300)
    assert ends(two_steps("v", 40), tmp_path, rate=7.5) == [[8, 15, 23], [293, 299, 299]]
    assert not caplog.text
    with pytest.raises(InputError, match="about 7.5 rows for each labelled second.*--feature-rate"):
        ends(two_steps("v", 40), tmp_path)


def test_fifteen_rows_a_second_show_what_one_does(tea, tmp_path):
    dense = rewritten(tea, tmp_path / "dense", lambda path, rows: np.save(path, rows.repeat(15, 0)))
    with pytest.raises(InputError, match="--feature-rate"):
        table(tea, dense)
    assert np.array_equal(table(tea, dense, rate=15), table(tea, tea.features))


def videos_that_run_on(folder, rate):
    """Thirty videos, which last from 1 to 2 times as long as their steps."""
    procedures = [two_steps(f"v{n}", 40 + 7 * n % 50) for n in range(30)]
    for procedure, run_on in zip(procedures, np.geomspace(1, 2, 30), strict=True):
        numbered(folder, procedure.video, math.ceil(procedure.spans[-1][1] * run_on * rate))
    return procedures


@pytest.mark.parametrize("rate", [0.5, 0.8, 1, 1.25, 25 / 16, 30 / 16, 3, 15])
def test_any_other_rate_is_refused_though_the_videos_run_on(tmp_path, rate):
    procedures = videos_that_run_on(tmp_path, rate)
    with pytest.raises(InputError, match="--feature-rate") if rate != 1 else nullcontext():
        FeatureFolder(procedures, tmp_path)
    assert not FeatureFolder(procedures, tmp_path, rate=rate).cut_short


def test_times_that_are_frame_numbers(tmp_path):
    procedures = [two_steps(f"v{n}", 80) for n in range(5)]
    for procedure in procedures:
        numbered(tmp_path, procedure.video, 8)
    with pytest.raises(InputError, match="frame numbers.*--fps: about 10"):
        FeatureFolder(procedures, tmp_path)


@pytest.mark.parametrize("header", ["start,end", "start_frame,end_frame"])
@pytest.mark.parametrize("rate, goal", [(None, [7, 8, 9]), (10, [70, 80, 90])])
def test_fps_converts_frame_numbers(tmp_path, header, rate, goal, caplog):
    (tmp_path / "steps.csv").write_text(f"video,task,step,{header}\nv,tea,boil,20,40\nv,tea,pour,40,80\n")
    numbered(tmp_path, "v", 10 * (rate or 1))
    corpus = load_corpus(tmp_path / "steps.csv", features=tmp_path, fps=10, feature_rate=rate)
    assert corpus.observations.pair(corpus.windows(2)[0])[1][:, 0].tolist() == goal
    assert str(tmp_path) not in caplog.text


@pytest.mark.parametrize("rate", [1, 0.5, 15])
def test_a_step_with_no_end_lasts_to_the_last_row(tmp_path, rate, caplog):
    numbered(tmp_path, "v", int(10 * rate))
    _, goal = ends(two_steps("v", math.inf), tmp_path, rate)
    assert goal == ends(two_steps("v", 10), tmp_path, rate)[1]
    assert goal[-1] == 10 * rate - 1
    assert not caplog.text


@pytest.mark.parametrize("fps, rows", [(None, [199, 200, 201]), (10, [190, 200, 210])])
def test_width_by_time_beside_framewise_labels(tmp_path, fps, rows, caplog):
    labels = tmp_path / "groundTruth"
    labels.mkdir()
    frames = np.arange(600, dtype="f2")[:, None].repeat(2048, 1)
    for name in "abc":
        (labels / f"{name}.txt").write_text("boil\n" * 200 + "pour\n" * 250 + "drink\n" * 150)
    tables = []
    for stored in (frames, frames.T):
        folder = tmp_path / str(len(stored))
        folder.mkdir()
        for name in "abc":
            np.save(folder / f"{name}.npy", stored)
        tables.append(load_corpus(labels, features=folder, fps=fps).observations.table)
    assert np.array_equal(*tables)
    assert tables[1].shape[-1] == 2048
    assert tables[1][1, 0, :, 0].tolist() == rows  # the start of "pour"
    assert "--feature-rate" not in caplog.text


DAMAGE = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "altered": lambda data: data.replace(b"0", b"1"),
}


@pytest.mark.parametrize("suffix", ["f32", "json"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_built_again(tea, suffix, damage):
    expected = table(tea, tea.features).copy()
    [path] = cache_folder().glob(f"features/*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert np.array_equal(table(tea, tea.features), expected)
    assert len(list(cache_folder().glob("features/*"))) == 2


def test_writers_of_one_cache_share_the_work(tea, monkeypatch):
    reads = []
    monkeypatch.setattr(
        "procplan.inputs.features.folders.read_features", lambda path, key: reads.append(path) or read_features(path)
    )
    with ThreadPoolExecutor(6) as pool:
        tables = list(pool.map(lambda _: table(tea, tea.features), range(6)))
    assert all(np.array_equal(rows[0, 0], np.load(tea.features / "v0.npy")[:3].astype("f4")) for rows in tables)
    assert len(reads) == 2 * 12  # each file is measured once and gathered once


def test_a_mapped_cache_is_left_alone_as_windows_demands(tea, monkeypatch):
    in_use = table(tea, tea.features)
    [mapped] = cache_folder().glob("features/*.f32")

    def refusing(operation):
        def run(*paths, **options):
            if Path(paths[-1]) == mapped:
                raise PermissionError(13, "The file is being used by another process")
            return operation(*paths, **options)

        return run

    monkeypatch.setattr(os, "replace", refusing(os.replace))
    monkeypatch.setattr(Path, "unlink", refusing(Path.unlink))
    next(cache_folder().glob("features/*.json")).write_text("")
    assert np.array_equal(table(tea, tea.features), in_use)
    np.save(tea.features / "v0.npy", np.zeros((20, 7)))
    assert not table(tea, tea.features)[:5].any()
    assert mapped.exists() and in_use[:5].any()
