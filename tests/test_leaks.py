"""A score is honest, or says that it isn't."""

import json
import random

import pytest

from procplan import InputError, TaskGraph, evaluate, load_corpus


@pytest.fixture
def cameras(tmp_path):
    """Twenty people, each with their own order of steps, each filmed by four cameras."""
    rng, rows = random.Random(0), ["video,task,person,step,start,end"]
    for person in range(20):
        steps = rng.sample([f"step {n}" for n in range(15)], 7)
        for camera in range(4):
            video = f"P{person:02}_cam{camera}"
            rows += [f"{video},breakfast,P{person},{step},{at * 5},{at * 5 + 4}" for at, step in enumerate(steps)]
    (table := tmp_path / "breakfast.csv").write_text("\n".join(rows))
    return table


def scores_of(cli, line):
    result = cli(f"evaluate {line} --json")
    return json.loads(result.out), result.err


@pytest.mark.parametrize("grouping", ["--group person", r"--group-pattern 'P\d+'"])
def test_camera_views_leak_until_they_are_grouped(cli, cameras, grouping):
    line = f"--method count-table --horizon 4 --data {cameras}"
    leaky, warning = scores_of(cli, line)
    honest, remarks = scores_of(cli, f"{line} {grouping}")
    assert "same steps at the same times" in warning and leaky["videos_duplicated_in_training"] > 15
    assert leaky["sr"] > 60 > 15 > honest["sr"]
    assert "too high" not in remarks and not [key for key in honest if key.endswith("in_training")]


def test_validation_keeps_groups_whole(cameras):
    corpus = load_corpus(cameras, group="person")
    parts = [*corpus.train.carve_validation(), corpus.test]
    people = [{procedure.video[:3] for procedure in part.procedures} for part in parts]
    assert all(people) and sum(map(len, people)) == len(set.union(*people)) == 20


def test_a_group_cannot_be_promised_and_divided(cli, cameras, tmp_path):
    (tmp_path / "held").write_text("P03_cam1")
    line = f"describe --data {cameras} --group person"
    assert "'P3' is divided" in cli(f"{line} --test-list {tmp_path}/held", status=2).err
    assert "by-window" in cli(f"{line} --split-by window", status=2).err
    assert "--group-pattern" in cli("describe --group person", status=2).err


def test_a_model_remembers_its_lists_and_an_unused_list_is_mentioned(cli, cameras, tmp_path):
    (tmp_path / "splits").mkdir()
    bundle = tmp_path / "splits/test.split1.bundle"
    bundle.write_text("".join(f"./data/groundTruth/P00_cam{camera}.txt\n" for camera in range(4)))
    assert "test.split1.bundle looks like a list" in cli(f"describe --data {cameras}").err

    assert "76 procedures" in cli(f"train task-graph --data {cameras} --test-list {bundle} --out {tmp_path}/m").out
    scores, warning = scores_of(cli, f"--model {tmp_path}/m --horizon 7")
    assert scores["n"] == 4 and "too high" not in warning

    scores, warning = scores_of(cli, f"--model {tmp_path}/m --horizon 7 --train-list {bundle}")
    assert scores["n"] == scores["windows_seen_in_training"] == 76 and "too high" in warning


@pytest.mark.parametrize("change", ["--horizon 3", "--horizon 5", "--split-seed 1", "--split-by video"])
def test_a_by_window_model_is_honest_only_on_its_own_test_windows(cli, tmp_path, change):
    cli(f"train task-graph --split-by window --horizon 4 --out {tmp_path}/m")
    honest, silence = scores_of(cli, f"--model {tmp_path}/m")
    leaky, warning = scores_of(cli, f"--model {tmp_path}/m {change}")
    assert "leak" not in honest["signature"] and not silence
    assert "leak" in leaky["signature"] and leaky["windows_seen_in_training"] > 0 and "too high" in warning


def test_a_renamed_copy_in_another_file_is_noticed(cameras, tmp_path, caplog):
    planner = TaskGraph().fit(load_corpus(cameras, group="person"))
    (copy := tmp_path / "later.csv").write_text(cameras.read_text().replace("_cam", "_view"))
    later = load_corpus(copy, group="person").test
    details = evaluate(planner, later, 3).details
    assert (details["videos_duplicated_in_training"], details["groups_seen_in_training"]) == (len(later), 6)
    assert "same steps at the same times" in caplog.text


def test_endpoints_of_training_videos_are_noticed(cli, tea, tmp_path):
    lines = [
        {"video": video, "start": "boil", "goal": "steep", "true": ["boil", "pour", "steep"]} for video in ("v0", "v9")
    ]
    (tmp_path / "ends.jsonl").write_text("\n".join(map(json.dumps, lines)))
    scores, warning = scores_of(cli, f"--method task-graph --data {tea.table} --endpoints {tmp_path}/ends.jsonl")
    assert scores["windows_seen_in_training"] == 1 and "too high" in warning


def test_one_video_cannot_be_in_both_lists(cameras, tmp_path):
    (tmp_path / "list").write_text("P00_cam0\n")
    with pytest.raises(InputError, match="in both"):
        load_corpus(cameras, train_list=tmp_path / "list", test_list=tmp_path / "list")
