"""Feature folders in the published layouts, their faults, and the cache."""

import json
import os
import pickle

import numpy as np
import pytest

from procplan import InputError, SkipPlan, evaluate, load_corpus
from procplan.features import read_features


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
        cli(f"train {method} {tea.flags} --horizon 3 --out {tmp_path}/m")
        for rows, message in [(np.ones((3, 9)), "width 7"), (np.full((3, 7), np.nan), "NaN")]:
            np.save(end := tmp_path / "end.npy", rows)
            assert message in cli(f"plan --model {tmp_path}/m --start {end} --goal {end}", status=2).err
        good = tmp_path / "good.npy"
        np.save(good, np.ones(7))
        (tmp_path / "q.jsonl").write_text("\n".join(json.dumps({"start": str(e), "goal": str(e)}) for e in (end, good)))
        answers = cli(f"plan --model {tmp_path}/m --queries {tmp_path}/q.jsonl").out.splitlines()
        assert [len(json.loads(answer)["plans"]) for answer in answers] == [0, 1]


def test_the_cache_is_used_and_never_stale(tea, monkeypatch):
    def goal(horizon=3, **protocol):
        corpus = load_corpus(tea.table, features=tea.features, **protocol)
        return corpus.observations.pair(corpus.windows(horizon)[0])[1]

    path, first = tea.features / "v0.npy", goal()
    with monkeypatch.context() as patched:
        patched.setattr("procplan.features.read_features", None)
        assert np.array_equal(goal(), first)
    before = path.stat()
    np.save(path, rows := np.load(path) + 1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` leaves it
    assert np.allclose(goal(), rows[10:13])
    tea.table.write_text(tea.table.read_text().replace("v0,tea,steep,9,11", "v0,tea,steep,9,12"))
    assert np.allclose(goal(), rows[11:14])
    assert np.allclose(goal(6, short="pad"), rows[[18, 19, 19]])
    assert len(os.listdir(os.path.join(os.environ["PROCPLAN_CACHE"], "features"))) == 2
