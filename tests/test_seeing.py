"""One way from pixels to rows: for every method, in every front end, and made once."""

import base64
import json
import os
import threading

import numpy as np
import pytest
import scipy.io
import torch
import transformers
from conftest import COLOURS, STEPS, WAYS, miniature_siglip
from PIL import Image

from procplan import DoubleRetrieval, Encoder, InputError, TaskGraph, evaluate, load_corpus, load_planner
from procplan.front_ends.service import Service
from procplan.inputs.pictures import encoders
from procplan.inputs.pictures.frames import write_video
from procplan.inputs.pictures.videos import extract_features
from procplan.learning.miniatures import miniature_clip_encoder, miniature_encoder

BOIL_TO_DRINK = "--task tea --horizon 4 --json"


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return miniature_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def pictures(tmp_path, videos):
    """A picture of each step, but for the second of each video."""
    for n in range(12):
        (folder := tmp_path / f"pictures/v{n}").mkdir(parents=True)
        for index, step in enumerate(WAYS[n % 3].split()):
            if index != 1 or n == 0:
                Image.new("RGB", (48, 32), tuple(c + n for c in COLOURS[step])).save(folder / f"{index}.png")
    return folder.parent


@pytest.fixture
def rows_made(monkeypatch):
    """The size of each batch that reaches an encoder."""
    sizes, usual = [], encoders._rows
    monkeypatch.setattr(encoders, "_rows", lambda encoder, batch: sizes.append(len(batch)) or usual(encoder, batch))
    return sizes


def ends_of(answer):
    return answer["plans"][0]["steps"][::3]


METHODS = {
    "task-graph": "",
    "chain": "",
    "count-table": "",
    "nearest": "",
    "skip-plan": "--epochs 10",
    "viterbi": "--epochs 60",
    "diffusion": "--epochs 60",
    "retrieval": "--epochs 5",
    "language-first": "--epochs 2 --set model={bart}",
    "ensemble": "--set members=task-graph+chain",
}


@pytest.mark.parametrize("source", ["videos", "pictures"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_from_pixels(method, source, cli, tea, pictures, encoder, bart, tmp_path):
    seeing = f"--{source} {tmp_path / source} --encoder {encoder}" + (" --rate 2" if source == "videos" else "")
    cli(
        f"train {method} {METHODS[method].format(bart=bart)} --data {tea.table} {seeing} --horizon 4 --out {tmp_path}/m"
    )
    photos = f"--start {tmp_path}/boil.JPG --goal {tmp_path}/drink.JPG"
    assert ends_of(json.loads(cli(f"plan --model {tmp_path}/m {photos} {BOIL_TO_DRINK}").out)) == ["boil", "drink"]
    scores = json.loads(cli(f"evaluate --model {tmp_path}/m --json").out)
    assert (scores["source"], scores["n"]) == (source, 5 if source == "videos" else 3)


def test_a_photo_of_a_step_is_that_step_and_not_its_neighbour(tea, videos, encoder):
    """With hard cuts at the labels' times, a row on the far side of a step's end shows the next step."""
    rows = [f"v{n},{step},{4 * at},{4 * at + 4}" for n in range(3) for at, step in enumerate(WAYS[n].split())]
    tea.table.write_text("\n".join(["video,step,start,end", *rows]))
    planner = TaskGraph().fit(load_corpus(tea.table, videos=videos, encoder=encoder))
    photos = [Image.new("RGB", (40, 40), COLOURS[step]) for step in ("pour", "stir")]
    assert planner.plan(*photos, horizon=3)[0].steps == ("pour", "steep", "stir")


def data_url(path, kind):
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


@pytest.mark.parametrize("make", [miniature_encoder, miniature_clip_encoder])
def test_pictures_frames_and_clips_in_every_front_end(make, cli, tea, videos, tmp_path):
    cli(f"train task-graph --data {tea.table} --videos {videos} --encoder {make(tmp_path / 'e')} --out {tmp_path}/m")
    boil, drink, clip = tmp_path / "boil.JPG", tmp_path / "drink.JPG", videos / "v1.mp4"
    planner = load_planner(tmp_path / "m")
    frames = np.array([Image.open(boil)] * 4)
    for start, goal in [
        (boil, drink),
        (clip, clip),
        (frames, [Image.open(drink)] * 2),
        (frames[0], drink.read_bytes()),
    ]:
        assert planner.plan(start, goal, horizon=4)[0].steps[::3] == ("boil", "drink")

    queries = [(boil, drink), (clip, clip), ([boil, boil], [drink])]
    lines = [json.dumps({"start": start, "goal": goal}, default=str) for start, goal in queries]
    (tmp_path / "queries.jsonl").write_text("\n".join(lines))
    printed = cli(f"plan --model {tmp_path}/m --queries {tmp_path}/queries.jsonl --horizon 4").out
    assert [ends_of(json.loads(line)) for line in printed.splitlines()] == [["boil", "drink"]] * 3

    service = Service(planner)
    photo, film = data_url(boil, "image/jpeg"), data_url(clip, "video/mp4")
    for start in (photo, [photo, photo], film):
        assert ends_of(service.plan({"start": start, "goal": film, "horizon": 4})) == ["boil", "drink"]
    assert service.plan({"start": "data:video/mp4;base64,AAAA", "goal": film})["error"].startswith(
        "Can't read the start"
    )
    with pytest.raises(InputError, match="Can't read an observation"):
        service.plan({"start": [str(boil)], "goal": film})


def test_pictures_in_queries_need_no_model(cli, tmp_path):
    steps = ["paint it red", "let it dry", "paint it blue"]
    (tmp_path / "own.jsonl").write_text("\n".join(json.dumps({"steps": own}) for own in (steps, steps[::-1])))
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / f"{colour}.jpg")
    queries = [{"start": f"{tmp_path}/blue.jpg", "goal": f"{tmp_path}/red.jpg"}, {"start": steps[0], "goal": steps[2]}]
    (tmp_path / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    printed = cli(f"plan --data {tmp_path}/own.jsonl --queries {tmp_path}/queries.jsonl --horizon 3").out
    of_pictures, of_text = map(json.loads, printed.splitlines())
    assert of_pictures["unrecognised"] and of_text["plans"][0]["steps"] == steps  # a plain colour shows no painting


# Rows are made once


@pytest.fixture
def long_steps(tmp_path):
    """One video of three steps of twenty seconds."""
    (folder := tmp_path / "long").mkdir()
    write_video(folder / "v.mp4", enumerate(np.full((32, 32, 3), 4 * second, np.uint8) for second in range(60)))
    (folder / "steps.csv").write_text("video,step,start,end\nv,boil,0,20\nv,pour,20,40\nv,drink,40,60")
    return folder


def test_training_encodes_only_the_ends_and_nothing_twice(cli, long_steps, encoder, rows_made, tmp_path):
    seeing = f"--data {long_steps}/steps.csv --videos {long_steps} --encoder {encoder} --horizon 3"
    cli(f"train skip-plan {seeing} --epochs 1 --out {tmp_path}/first")
    assert sum(rows_made) == 3 * 6
    cli(f"train nearest {seeing} --out {tmp_path}/second")
    assert sum(rows_made) == 3 * 6
    cli(f"train task-graph {seeing} --out {tmp_path}/whole")  # which learns to follow
    cli(f"segment --model {tmp_path}/whole {long_steps}/v.mp4")
    assert sum(rows_made) == 60 + 2  # and the blank pictures that say what is unfamiliar
    cli(f"features {long_steps} --encoder {encoder} --out {tmp_path}/features")
    assert sum(rows_made) == 60 + 3  # and one more, to try the encoder


def test_a_stopped_run_resumes_within_a_video(long_steps, encoder, rows_made, monkeypatch, tmp_path):
    counting = encoders._rows

    def stopping(*arguments):
        if len(rows_made) == 3:
            raise KeyboardInterrupt
        return counting(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(encoders, "_rows", stopping)
        extract_features(long_steps, tmp_path / "resumed", encoder)
    assert rows_made == [1, 16, 16]
    extract_features(long_steps, tmp_path / "resumed", encoder)
    assert sum(rows_made) == 60 + 2

    monkeypatch.setenv("PROCPLAN_CACHE", str(tmp_path / "another cache"))
    extract_features(long_steps, tmp_path / "unbroken", encoder)
    assert np.load(tmp_path / "resumed/v.npy") == pytest.approx(np.load(tmp_path / "unbroken/v.npy"), abs=1e-5)


def test_a_log_gets_a_line_now_and_then(cli, long_steps, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("procplan.foundations.progress.SECONDS_BETWEEN_LINES", 0)
    line = f"train nearest --data {long_steps}/steps.csv --videos {long_steps} --encoder {encoder} --horizon 3"
    said = cli(f"{line} --out {tmp_path}/m").err
    assert "Rows of v.mp4: 18 of 18" in said and "Encoding videos: 1 of 1" in said


# The encoder and the rate stay with the rows


@pytest.mark.parametrize("rate, count", [(0.5, 8), (3, 48)])
def test_features_record_their_rate(rate, count, cli, tea, videos, encoder, tmp_path):
    cli(f"features {videos} --encoder {encoder} --rate {rate} --out {tmp_path}/f")
    assert len(np.load(tmp_path / "f/v1.npy")) in (count, count - 2)  # the last frame is on screen for a moment
    cli(f"train task-graph --data {tea.table} --features {tmp_path}/f --out {tmp_path}/m")
    drafts = [cli(f"segment --model {tmp_path}/m {file}").out for file in (videos / "v1.mp4", tmp_path / "f/v1.npy")]
    assert drafts[0] == drafts[1] and [row.split(",")[2] for row in drafts[0].split()[1:]] == WAYS[1].split()
    assert "weights or rate" in cli(f"features {videos} --encoder {encoder} --out {tmp_path}/f", status=2).err
    wrong_rate = f"describe --data {tea.table} --features {tmp_path}/f --feature-rate 1"
    assert "Leave out --feature-rate" in cli(wrong_rate, status=2).err


def test_a_model_is_not_scored_through_other_eyes(cli, tea, videos, encoder, tmp_path):
    cli(f"train chain --data {tea.table} --videos {videos} --encoder {encoder} --horizon 3 --out {tmp_path}/m")
    for other in ("--rate 2", f"--encoder {encoder}@16"):
        assert "The model sees through" in cli(f"evaluate --model {tmp_path}/m {other}", status=2).err
    cli(f"train chain {tea.flags} --horizon 3 --out {tmp_path}/foreign")
    assert "from elsewhere" in cli(f"evaluate --model {tmp_path}/foreign --videos {videos}", status=2).err
    assert "Give one of them too" in cli(f"describe --data {tea.table} --encoder {encoder}", status=2).err


def test_a_weight_that_the_checkpoint_lacks_is_never_used(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    classifier = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **sizes)).eval()
    processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    for part in (classifier, processor):
        part.save_pretrained(tmp_path)  # with no pooler, as google/vit-base-patch16-224
    picture = Image.new("RGB", (40, 40), "teal")
    with torch.no_grad():
        first_token = classifier.vit(**processor(picture, return_tensors="pt")).last_hidden_state[:, 0]
    assert Encoder(str(tmp_path)).encode_pictures([picture]) == pytest.approx(first_token.numpy(), abs=1e-5)


def test_retrieval_takes_another_image_text_model_as_its_backbone(tea, videos, bart, tmp_path):
    siglip = miniature_siglip(tmp_path / "siglip", transformers.AutoTokenizer.from_pretrained(bart), 32)
    corpus = load_corpus(tea.table, videos=videos)
    DoubleRetrieval(backbone=siglip, epochs=5).fit(corpus.train, 3, out=tmp_path / "m")
    perceiver = load_planner(tmp_path / "m")
    assert perceiver.trained_on["encoder"] == siglip and evaluate(perceiver, corpus.test).sr == 100


# Files as they come


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_video_from_a_named_pipe(cli, tea, videos, encoder, tmp_path):
    cli(f"train task-graph --data {tea.table} --videos {videos} --encoder {encoder} --out {tmp_path}/m")
    colours = np.repeat([COLOURS[step] for step in WAYS[0].split()], 4, 0)
    film = write_video(tmp_path / "film.mkv", enumerate(np.full((32, 48, 3), colour, np.uint8) for colour in colours))
    os.mkfifo(pipe := tmp_path / "pipe.mkv")
    threading.Thread(target=pipe.write_bytes, args=[film.read_bytes()], daemon=True).start()
    piped, saved = (cli(f"follow --model {tmp_path}/m {path}").out for path in (pipe, film))
    assert piped == saved and "drink" in piped


@pytest.mark.parametrize("choice", [":A", ":A:1:6"])
def test_a_model_reads_a_feature_file_as_training_did(choice, cli, tea, tmp_path):
    (folder := tmp_path / "mat").mkdir()
    for path in tea.features.iterdir():
        scipy.io.savemat(folder / f"{path.stem}.mat", {"A": np.load(path), "B": np.load(path)[::-1]})
    cli(f"train task-graph --data {tea.table} --features {folder}{choice} --out {tmp_path}/m")
    draft = cli(f"segment --model {tmp_path}/m {folder}/v9.mat").out
    assert [row.split(",")[2] for row in draft.split()[1:]] == WAYS[0].split()


def test_captaincooks_published_feature_names(tmp_path):
    (tmp_path / "steps.csv").write_text(
        "video,step,start,end\n1_25,boil,0,2\n1_25,pour,2,4\n1_2,boil,0,1\n1_2,pour,1,4"
    )
    np.savez(tmp_path / "1_25_360p_224.mp4_1s_1s.npz", np.eye(4, len(STEPS)))
    corpus = load_corpus(tmp_path / "steps.csv", features=tmp_path)
    assert [window.video for window in corpus.observed_windows(2)] == ["1_25"]
