"""Videos as real programs mux them. Frame n has the grey level 3n, at ten frames a second."""

import io
import json
import math
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from procplan import InputError, load_corpus
from procplan.core.data import Procedure
from procplan.core.endpoints import Clip
from procplan.inputs.observing import observe
from procplan.inputs.pictures.frames import every_second, frames_at, load_picture
from procplan.inputs.pictures.videos import VideoFolder
from procplan.learning.miniatures import miniature_encoder

TEXTURE = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
FINE = {"qmin": "1", "qmax": "1", "g": "12"}
H264 = {"g": "12", "qp": "4", "bf": "3", "x264-params": "b-adapt=0:scenecut=0"}
ASCII, LATIN1 = b"The a la menthe", "Thé à la menthe".encode("latin-1")
VP8 = {"g": "12", "qmin": "0", "qmax": "2", "crf": "2", "b": "1M"}


def mux(path, codec="mpeg4", coding=FINE, muxing=None, numbers=range(80), first=0, audio=0, title=None):
    with av.open(str(path), "w", options=muxing or {}) as container:
        if title:
            container.metadata["title"] = title
        stream = container.add_stream(codec, rate=10, options=dict(coding), width=64, height=32)
        if audio:
            sound = container.add_stream("aac", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * audio), np.float32), format="fltp", layout="mono")
            silence.sample_rate = 8000
            silence.pts = 0
            container.mux(sound.encode(silence) + sound.encode())
        for n in numbers:
            # The texture keeps an encoder from making every frame a keyframe.
            pixels = np.hstack([np.full((32, 32, 3), 3 * n, np.uint8), TEXTURE])
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = n + 10 * first
            frame.time_base = Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def number(picture):
    return round(np.asarray(picture)[:, :16].mean() / 3)


def in_order(path):
    """What each frame looks like, from a decoder that never seeks or looks at a time."""
    with av.open(io.BytesIO(path.read_bytes().replace(LATIN1, ASCII))) as container:
        return [frame.to_image().tobytes() for frame in container.decode(video=0)]


def with_duration(path, seconds):
    data = path.read_bytes()
    at = data.index(b"\x44\x89\x88") + 3  # Matroska's Duration, a double of milliseconds
    path.write_bytes(data[:at] + struct.pack(">d", 1000 * seconds) + data[at + 8 :])
    return path


def with_a_latin1_title(path):
    written = mux(path, title=ASCII.decode()).read_bytes()
    assert ASCII in written
    path.write_bytes(written.replace(ASCII, LATIN1))
    return path


KINDS = {
    "live.webm": lambda path: mux(path, "libvpx", VP8, {"live": "1"}),
    "late.mkv": lambda path: mux(path, first=5),
    "late.mp4": lambda path: mux(path, "libx264", H264, first=5),
    "header_too_short.mkv": lambda path: with_duration(mux(path), 2),
    "header_too_long.mkv": lambda path: with_duration(mux(path), 60),
    "longer_audio.mkv": lambda path: mux(path, "libx264", H264, audio=12),
    "fragments.mp4": lambda path: mux(path, "libx264", H264, {"movflags": "frag_keyframe+empty_moov"}),
    "plain.avi": mux,
    "b_frames.avi": lambda path: mux(path, coding=FINE | {"bf": "2"}),
    "h264.avi": lambda path: mux(path, "libx264", H264),
    "b_frames.mp4": lambda path: mux(path, coding=FINE | {"bf": "2"}),
    "b_frames.mpg": lambda path: mux(path, "mpeg2video", FINE | {"bf": "2"}),
    "latin1.avi": with_a_latin1_title,
}


@pytest.mark.parametrize("name", KINDS)
def test_every_time_gives_its_own_frame(tmp_path, name, caplog):
    path = KINDS[name](tmp_path / name)
    frames = in_order(path)
    assert len(set(frames)) == 80

    def numbers(pictures):
        return [frames.index(picture.tobytes()) for picture in pictures]

    shuffled = np.random.default_rng(0).permutation(80).tolist()
    assert numbers(frames_at(path, [n / 10 for n in shuffled])) == shuffled
    assert numbers(every_second(path)) == list(range(0, 80, 10))
    assert numbers([observe(path, is_goal=False, trained_on={}), observe(path, is_goal=True, trained_on={})]) == [0, 79]
    assert numbers([load_picture(Clip(path, True, 2, 4)), load_picture(Clip(path, True, 4, math.inf))]) == [39, 79]
    assert not caplog.text


def test_an_avi_that_ends_on_a_keyframe(tmp_path):
    path = mux(tmp_path / "v.avi", coding=FINE | {"bf": "2"}, numbers=range(37))
    assert [picture.tobytes() for picture in frames_at(path, np.arange(37) / 10)] == in_order(path)


def test_an_mpg_that_stamps_few_frames(tmp_path):
    path = mux(tmp_path / "v.mpg", "libx264", H264 | {"bf": "0"})
    assert [number(picture) for picture in every_second(path)] == pytest.approx(range(0, 80, 10), abs=1)
    assert number(observe(path, is_goal=True, trained_on={})) == pytest.approx(79, abs=1)


def test_an_avi_with_dropped_frames(tmp_path):
    path = mux(tmp_path / "v.avi", numbers=[*range(15), *range(45, 80)])
    assert [number(picture) for picture in every_second(path)] == pytest.approx([0, 10, 14, 14, 14, 50, 60, 70], abs=1)


def test_time_starts_with_the_audio_when_the_picture_is_late(tmp_path):
    path = mux(tmp_path / "v.mkv", first=5, audio=13)
    assert [number(picture) for picture in frames_at(path, [0, 4, 7])] == pytest.approx([0, 0, 20], abs=2)


@pytest.mark.parametrize("name, muxing", [("v.mkv", {}), ("v.avi", {}), ("v.mp4", {"movflags": "faststart"})])
def test_a_file_that_lost_its_end(tmp_path, name, muxing):
    path = mux(tmp_path / name, muxing=muxing)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(InputError, match="cut short: it has [345] of its 8"):
        list(every_second(path))
    assert 25 < number(observe(path, is_goal=True, trained_on={})) < 55


def test_a_broken_clock_is_refused(tmp_path):
    path = mux(tmp_path / "v.mkv", numbers=[0, 1], first=10**6, audio=1)
    with pytest.raises(InputError, match="limit is 24"):
        next(every_second(path))


def test_a_damaged_frame_is_passed_over(tmp_path, caplog):
    path = mux(tmp_path / "v.mp4", "libx264", H264)
    with av.open(str(path)) as container:
        packet = list(container.demux())[30]
    data = bytearray(path.read_bytes())
    data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(data)
    assert [number(picture) for picture in every_second(path)][4:] == pytest.approx([40, 50, 60, 70], abs=1)
    assert "damaged in 1 place" in caplog.text
    assert len(list(frames_at(path, np.arange(2.4, 3.6, 0.1)))) == 13


def labelled(folder, end, names=("a", "b", "c", "d")):
    folder.mkdir(exist_ok=True)
    for name in names:
        mux(folder / f"{name}.mp4")
    return [Procedure(name, "tea", ("boil", "pour"), ((0, end / 2), (end / 2, end))) for name in names]


def test_one_bad_video_never_stops_a_folder(cli, tmp_path, caplog):
    procedures = labelled(tmp_path / "videos", 8)
    (tmp_path / "videos" / "a.mp4").write_text("not a video")
    (tmp_path / "videos" / "b.mp4").unlink()
    KINDS["latin1.avi"](tmp_path / "videos" / "B.AVI")
    folder = VideoFolder(procedures, tmp_path / "videos")
    assert [folder.covers(procedure) for procedure in procedures] == [False, True, True, True]
    assert "1 unreadable" in caplog.text and "a.mp4" in caplog.text

    encoder = miniature_encoder(tmp_path / "encoder")
    report = json.loads(cli(f"features {tmp_path}/videos --out {tmp_path}/f --encoder {encoder} --json").out)
    assert report["written"] == ["B.AVI", "c.mp4", "d.mp4"]
    assert list(report["broken"]) == ["a.mp4"]
    assert len(np.load(tmp_path / "f" / "B.npy")) == 8


def test_times_that_are_frame_numbers(tmp_path, caplog):
    procedures = labelled(tmp_path / "videos", 80)
    rows = [f"{p.video},tea,boil,0,40\n{p.video},tea,pour,40,80\n" for p in procedures]
    (tmp_path / "steps.csv").write_text("video,task,step,start,end\n" + "".join(rows))
    with pytest.raises(InputError, match="lasts 8 s, and its steps reach 80.*frame numbers.*--fps: about 10"):
        load_corpus(tmp_path / "steps.csv", videos=tmp_path / "videos")
    corpus = load_corpus(tmp_path / "steps.csv", videos=tmp_path / "videos", fps=10)
    _, goal = corpus.observations.pair(corpus.observed_steps()[0])
    assert number(load_picture(goal)) == pytest.approx(39, abs=1)
    assert "end before" not in caplog.text


def test_labels_with_start_times_only(tmp_path, caplog):
    labelled(tmp_path / "videos", 8)
    rows = [f"{video},tea,boil,1\n{video},tea,pour,4\n" for video in "abcd"]
    (tmp_path / "steps.csv").write_text("video,task,step,start\n" + "".join(rows))
    corpus = load_corpus(tmp_path / "steps.csv", videos=tmp_path / "videos")
    clips = corpus.observations.pair(corpus.windows(2)[0])
    frames = in_order(tmp_path / "videos" / "a.mp4")
    assert [frames.index(load_picture(clip).tobytes()) for clip in clips] == [10, 79]
    assert "end before" not in caplog.text


def test_a_few_short_videos_are_a_warning(tmp_path, caplog):
    procedures = labelled(tmp_path, 8)
    mux(tmp_path / "b.mp4", numbers=range(20))
    assert [procedure.video for procedure in VideoFolder(procedures, tmp_path).cut_short] == ["b"]
    assert "1 of 4 videos end before" in caplog.text and "--fps" not in caplog.text
