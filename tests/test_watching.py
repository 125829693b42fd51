"""Following real work: other scenes and rates, gaps, events, written lists, cameras and pipes."""

import json
import signal
import subprocess
import sys
import threading
from itertools import pairwise

import numpy as np
import pytest
from conftest import STEPS

from procplan import (
    Constrained,
    Corpus,
    Follower,
    InputError,
    Prerequisites,
    Procedure,
    StepGraph,
    TaskGraph,
    load_planner,
    segment,
    written_list,
)
from procplan.inputs import live
from procplan.inputs.features.folders import FeatureFolder
from procplan.inputs.pictures.frames import write_video
from procplan.learning.miniatures import miniature_clip_encoder, miniature_encoder

ROOM, WIDTH = 3.0, 24
LENGTHS = {"wet": 8, "soap": 0.6, "rub": 10, "rinse": 8, "dry": 9}
LONG_STEPS = ("wet", "rub", "rinse", "dry")


def rows_of(steps, rate=5, seed=0, lengths=LENGTHS):
    """Every row has the room in it, and a mark for its step."""
    marks = [list(LENGTHS).index(step) for step in steps for _ in range(round(5 * lengths[step]))]
    rows = ROOM + 2 * np.eye(WIDTH)[marks] + 0.3 * np.random.default_rng(seed).standard_normal((len(marks), WIDTH))
    return rows[:: 5 // rate].astype(np.float32)


@pytest.fixture(scope="module")
def washing(tmp_path_factory):
    folder, procedures = tmp_path_factory.mktemp("washing"), []
    for n in range(12):
        lengths = LENGTHS | {"dry": 9 + n / 5}
        np.save(folder / f"v{n}.npy", rows_of(LENGTHS, seed=n + 1, lengths=lengths))
        spans = tuple(pairwise([0, *np.cumsum(list(lengths.values())).tolist()]))
        procedures.append(Procedure(f"v{n}", "wash", tuple(LENGTHS), spans))
    return TaskGraph().fit(Corpus("washing", tuple(procedures), observations=FeatureFolder(procedures, folder, 5)))


def events_of(follower, rows, **options):
    reports = [*follower.follow(rows, **options), follower.finish()]
    return [event for report in reports for event in report.events]


def told(events, kind):
    return tuple(event.step for event in events if event.kind == kind)


def test_a_higher_rate_finds_the_short_step_too(washing):
    rows = rows_of(LENGTHS)
    assert segment(washing, rows, feature_rate=5).steps == tuple(LENGTHS)
    assert segment(washing, rows, feature_rate=5).spans[1] == pytest.approx((8, 8.6), abs=0.21)
    slower = segment(washing, rows[4::5])  # whose rows all miss the soap
    assert tuple(step for step in slower.steps if step != "soap") == LONG_STEPS


def test_each_event_comes_once_and_in_order(washing):
    events = events_of(Follower(washing), rows_of(LENGTHS), feature_rate=5)
    expected = [(kind, step) for step in LENGTHS for kind in ("began", "finished")]
    assert [(event.kind, event.step) for event in events] == [*expected, ("complete", None)]


def test_another_scene_is_adapted_to(washing):
    rows = rows_of(LENGTHS) + 2.5 * np.eye(WIDTH)[4]  # a room that looks like drying
    assert segment(washing, rows, feature_rate=5).steps == tuple(LENGTHS)
    reports = list(Follower(washing).follow(rows, feature_rate=5))
    assert [reports[second].step for second in (6, 16, 25, 34)] == list(LONG_STEPS)


def test_a_covered_lens_is_no_step_no_progress_and_no_alarm(washing):
    rows = rows_of(LENGTHS, rate=1)
    rows[12:28] = np.eye(WIDTH)[-1]  # all of the rinsing is hidden
    follower = Follower(washing)
    reports = list(follower.follow(rows))
    assert {(own.step, own.recognised, own.done) for own in reports[12:28]} == {(None, False, reports[11].done)}
    events = [event for report in (*reports, follower.finish()) for event in report.events]
    assert [event.time for event in events if event.kind == "unfamiliar"] == [14] and not told(events, "mistake")
    assert not any(start < 28 and end > 12 for start, end in segment(washing, rows).spans)
    assert segment(washing, rows[12:28]).steps == ()
    assert [event.kind for event in events_of(Follower(washing), rows[12:28])] == ["unfamiliar"]


def test_a_gap_is_no_skipped_step_and_a_cut_is(washing, cli, tmp_path):
    rows = rows_of(LENGTHS)
    times = np.arange(len(rows)) / 5
    kept = (times < 18) | (times > 27)
    assert told(events_of(Follower(washing), rows[kept], feature_rate=5), "mistake")

    washing.save(tmp_path / "m")
    np.savez(tmp_path / "gap.npz", features=rows[kept], times=times[kept])
    lines = (json.dumps({"time": time, "row": row.tolist()}) for time, row in zip(times[kept], rows[kept], strict=True))
    (tmp_path / "gap.jsonl").write_text("\n".join(lines))
    one, other = (cli(f"follow --model {tmp_path}/m --events {tmp_path}/gap.{end}").out for end in ("npz", "jsonl"))
    assert one == other and "complete" in one and "mistake" not in one
    assert segment(washing, rows[kept], times=times[kept]).spans[-1] == pytest.approx((27.2, 35.6), abs=0.5)
    with pytest.raises(InputError, match="not in a finer unit"):
        segment(washing, rows, times=1000 * times)


def test_a_step_that_is_too_short(washing, cli, tmp_path):
    hasty = rows_of(LENGTHS, lengths=LENGTHS | {"rub": 2})
    [learned] = [event.mistake for event in events_of(Follower(washing), hasty, feature_rate=5) if event.mistake]
    assert (learned.kind, learned.step) == ("short", "rub") and "at least 5 s" in learned.reason

    washing.save(tmp_path / "m")
    np.save(tmp_path / "usual.npy", rows_of(LENGTHS))
    follow = f"follow --model {tmp_path}/m {tmp_path}/usual.npy"
    assert "mistake" not in cli(follow).out and "at least 20 s" in cli(f"{follow} --least Rub=20").out
    assert "rub palms=5" in cli(f"{follow} --least rub", status=2).err


def test_an_alert_is_withdrawn_when_the_user_corrects_the_step(washing):
    graph = StepGraph("wash", list(LENGTHS), pairwise(LENGTHS))
    follower = Follower(Constrained(washing, Prerequisites.of([graph])))
    reports = list(follower.follow(rows_of(["wet", "soap", "rub", "dry"])[:-20], feature_rate=5))
    [raised] = [event for report in reports for event in report.events if event.kind == "mistake"]
    corrected = follower.correct("rinse")
    assert [event.id for event in corrected.events if event.kind == "withdrawn"] == [raised.id]
    assert (corrected.step, corrected.done, corrected.mistakes) == ("rinse", ("wet", "soap", "rub"), ())
    assert follower.update(rows_of(["dry"])[0]).step == "rinse"


def test_a_video_that_is_hard_to_read_is_judged_when_it_is_finished(washing, monkeypatch):
    monkeypatch.setattr(washing.reader, "clarity", np.ones(1))
    graph = StepGraph("wash", list(LENGTHS), pairwise(LENGTHS))
    follower = Follower(Constrained(washing, Prerequisites.of([graph])))
    reports = list(follower.follow(rows_of(["wet", "soap", "rinse", "rub", "dry"]), feature_rate=5))
    assert not any(report.mistakes for report in reports)
    assert [(own.kind, own.step) for own in follower.finish().mistakes] == [("order", "rinse")]


def test_finish_and_reset(washing):
    follower = Follower(washing)
    rows = rows_of(["wet", "soap", "rub", "rinse"], rate=1)
    first = events_of(follower, rows)
    assert told(first, "mistake") == ("dry",) and "complete" not in {event.kind for event in first}
    with pytest.raises(InputError, match="is finished"):
        follower.update(rows[0])
    follower.reset()
    assert events_of(follower, rows) == first


@pytest.fixture
def seeing(cli, tea, videos, tmp_path):
    encoder = miniature_encoder(tmp_path / "encoder")
    cli(f"train task-graph --data {tea.table} --videos {videos} --encoder {encoder} --out {tmp_path}/m")
    return f"--model {tmp_path}/m"


def test_a_piped_video_and_an_interrupt(cli, seeing, videos, tmp_path):
    frames = ((n / 25, np.full((32, 48, 3), (220, 30, 30), np.uint8)) for n in range(25 * 30))
    film = write_video(tmp_path / "film.mkv", frames)
    command = [sys.executable, "-m", "procplan", "follow", *seeing.split(), "--video", "-", "--events", "--json"]
    piped = subprocess.run(command, input=film.read_bytes(), capture_output=True, check=True).stdout.decode()
    assert piped == cli(f"follow {seeing} {film} --events --json").out

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.daemon = True
        watchdog.start()
        process.stdin.write(film.read_bytes())
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["kind"] == "began"  # before the pipe has closed
        process.send_signal(signal.SIGINT)
        assert b'"finished"' in process.stdout.read()


def test_a_camera(cli, seeing, monkeypatch):
    assert "Can't read camera 99" in cli(f"follow {seeing} --camera 99", status=2).err
    assert "Give one thing" in cli(f"follow {seeing} a.mp4 --camera 0", status=2).err
    pattern = "color=0xDC1E1E:size=48x32:rate=10:duration=4,setpts=PTS+5000/TB"
    monkeypatch.setattr(live, "camera_device", lambda _: (pattern, "lavfi", {}))
    reports = list(map(json.loads, cli(f"follow {seeing} --camera 0 --json").out.splitlines()))
    assert [own["time"] for own in reports] == [0, 1, 2, 3] and reports[2]["step"] == "boil"


def test_a_written_list_with_a_step_twice(cli, videos, tmp_path):
    encoder = miniature_clip_encoder(tmp_path / "clips")
    steps = [*STEPS[:2], STEPS[0]]
    flags = " ".join(f"--step {step}" for step in steps) + f" --encoder {encoder}"
    assert "embeds no text" in cli(f"segment --step a --step b --encoder {miniature_encoder()} {videos}", status=2).err
    assert json.loads(cli(f"follow {flags} {videos}/v0.mp4 --json").out.splitlines()[0])["task"] == "task"

    written_list(steps, encoder=encoder).save(tmp_path / "m")
    planner = load_planner(tmp_path / "m")
    words = planner.reader.landmarks[[planner.vocabulary.index[step] for step in steps]]
    rows = words.repeat([6, 3, 5], axis=0)  # frames that are just what their words say
    planner.reader.least_cosine[:] = 0
    draft = segment(planner, rows)
    assert draft.steps == tuple(steps) and np.allclose(draft.spans, ((0, 6), (6, 9), (9, 14)), atol=1)
    assert planner.plan(history=steps[:2], next=1)[0].steps == (steps[2],)
