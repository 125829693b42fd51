"""The `paper` presets: what they hold, that a given value wins, and that the pages and commands run them."""

import json
import pickle
from dataclasses import asdict, replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch
import transformers
from conftest import STEPS

from procplan import InputError, LanguageFirst, LMPlanner, Query, SkipPlan, evaluate, load_corpus, load_planner
from procplan.core.data import Corpus, Procedure
from procplan.foundations.registry import METHODS, PARTS, method_class
from procplan.inputs.features.simulated import SimulatedFeatures
from procplan.inputs.pictures.frames import write_video
from procplan.learning.miniatures import miniature_bart, miniature_blip
from procplan.learning.training import train
from procplan.methods.diffusion.denoising import visited_levels
from procplan.methods.language_first.captioning import Captioner
from procplan.methods.language_first.language_first import CaptionPlanner
from procplan.methods.language_first.retrieval import DoubleRetrieval
from procplan.scoring.benchmark import benchmark

ROOT = Path(__file__).parent.parent


def holds(config, **expected):
    return {name: getattr(config, name) for name in expected} == expected


@pytest.fixture
def recipes(monkeypatch):
    """The settings that reach the training loop, run by run."""
    seen = []

    def recording(objective, recipe, *rest):
        seen.append(recipe)
        return train(objective, recipe, *rest)

    for module in (
        "learning.network_planners",
        "methods.language_first.lm_planner",
        "methods.language_first.retrieval",
    ):
        monkeypatch.setattr(f"procplan.{module}.train", recording)
    return seen


@pytest.fixture(scope="module")
def blip(tmp_path_factory):
    return miniature_blip(STEPS, tmp_path_factory.mktemp("blip"))


@pytest.fixture(scope="module")
def captioner(tmp_path_factory):
    return miniature_blip(["a kettle on the stove"], tmp_path_factory.mktemp("captioner"), captioning=True)


# What the presets hold


def test_every_preset_builds():
    built = set()
    for name in METHODS | PARTS:
        method = method_class(name)
        for owner in (method, *map(method_class, getattr(method, "parts", ()))):
            built |= {(method(preset).name, preset) for preset in owner.presets}
    assert {(name, "paper") for name in ("skip-plan", "lm", "language-first", "retrieval", "captioning")} <= built


def test_skip_plan_has_the_papers_section_3_5():
    config = SkipPlan("paper").config
    assert holds(config, memory=128, heads=16, width=1024, time_layer="mlp", decouple=True, state_supervision=False)
    assert holds(config, epochs=500, optimizer="sgd", lr=0.02, schedule="steps", gamma=1.5, coin_gamma=0)
    assert holds(
        config, blend=0, swap=0, noise=0, commitment=0, decoding="independent", probe_weight=0
    )  # none of our additions
    assert holds(config, layout="authors", dropout=0, weight_decay=1e-4, clip=5)  # where the paper is silent


@pytest.mark.parametrize("horizon, batch", [(4, 32), (5, 16)])
def test_skip_plan_has_the_authors_batch(horizon, batch, tea, recipes):
    SkipPlan("paper", width=16, epochs=1).fit(load_corpus(tea.table), horizon)
    assert recipes[0].batch_size == batch


def test_weight_decay_spares_the_embeddings_of_tokens_that_training_never_shows(tea, bart):
    """Added to Adam's gradient, it would move each by the whole rate at every step."""
    before = transformers.AutoModel.from_pretrained(bart).encoder.embed_positions.weight[-1].detach()
    planner = LMPlanner("paper", model=bart, epochs=4, lr=1e-3, validation=0.0).fit(load_corpus(tea.table), 3)
    after = planner.model.model.encoder.embed_positions.weight[-1].detach()
    assert (after / before).tolist() == pytest.approx([1] * len(before), abs=1e-3)


def test_the_peers_have_their_authors_settings():
    diffusion, viterbi = (method_class(name)("paper").config for name in ("diffusion", "viterbi"))
    assert holds(diffusion, width=256, blocks=2, levels=200, end_weight=10, average=0.995, lr=5e-4, weight_decay=0)
    assert holds(viterbi, width=128, dropout=0.2, epochs=500, lr=9e-4, schedule="stairs", language_loss=True)
    for config in (diffusion, viterbi):
        assert holds(config, batch_size=256, loss="squared", use_task=False, blend=0, swap=0, noise=0, clip=0)
    assert viterbi.activation == "sigmoid"
    assert visited_levels(200, 10, diffusion.details).flatten().tolist() == list(range(180, -1, -20))


def test_language_first_has_the_papers_appendix():
    method = LanguageFirst("paper")
    both = {"optimizer": "adamw", "lr": 1e-5, "clip": 0, "validation": 0.2, "epochs": 20, "schedule": "cosine"}
    assert holds(method.planner.config, model="facebook/bart-large", beams=8)
    assert holds(method.planner.config, **both, batch_size=16, weight_decay=0.02, prompt="task", constraint="free")
    assert holds(method.perceiver.config.for_source("videos"), **both, batch_size=4, weight_decay=0.05, blend=0)
    assert method.planner.config.readings == 1 and method.perceiver.config.noise == 0  # none of our additions


@pytest.mark.parametrize(
    "observed, given, expected",
    [
        ("features", {}, {"lr": 1e-3, "batch_size": 64}),
        ("features", {"lr": 1e-5, "batch_size": 4}, {"lr": 1e-5, "batch_size": 4}),
        ("videos", {}, {"lr": 1e-5, "batch_size": 4}),
        ("videos", {"lr": 1e-3, "batch_size": 64}, {"lr": 1e-3, "batch_size": 64}),
    ],
)
def test_blips_rate_and_batch_are_for_blip(observed, given, expected, tea, videos, blip, recipes):
    corpus = load_corpus(tea.table, **{observed: tea.features if observed == "features" else videos})
    DoubleRetrieval("paper", epochs=1, backbone=blip, text_encoder="hashed", **given).fit(corpus.test, 5)
    assert holds(recipes[0], **expected)


def test_the_epoch_is_picked_with_the_decoding_of_the_test(tea, bart, monkeypatch):
    searches = []
    decode = LMPlanner.decode

    def recording(self, queries, search, constrained):
        searches.append((search.width, constrained))
        return decode(self, queries, search, constrained)

    monkeypatch.setattr(LMPlanner, "decode", recording)
    corpus = load_corpus(tea.table)
    planner = LMPlanner("paper", model=bart, epochs=6, lr=3e-3, batch_size=4, validation=0.4).fit(corpus, 3)
    best = max(epoch["validation"] for epoch in planner.report["history"])
    held = corpus.carve_validation(0.4)[1]
    renamed = tuple(replace(procedure, video=f"new {procedure.video}") for procedure in held.procedures)
    assert 0 < best == pytest.approx(evaluate(planner, replace(held, procedures=renamed)).sr)
    assert searches == [(8, False)] * 7  # eight free beams: after each epoch, and in the test


def test_the_captioning_baseline_learns_from_captions(tea, videos, bart, monkeypatch, caplog):
    prompts = []
    request = LMPlanner.request
    monkeypatch.setattr(LMPlanner, "request", lambda self, query: prompts.append(query) or request(self, query))
    monkeypatch.setattr(Captioner, "caption", lambda self, picture: "a kettle")
    (videos / "v0.mp4").unlink()
    method = CaptionPlanner("paper", model=bart, epochs=1).fit(load_corpus(tea.table, videos=videos).train, 3)
    assert {(query.start, query.goal) for query in prompts} == {("a kettle", "a kettle")}
    assert set(method.planner.allowed_steps(prompts[0])) == set(STEPS)

    with pytest.raises(InputError, match="no videos to caption"):
        method.fit(load_corpus(tea.table).train, 3)


# A value that is given wins


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize(
    "source, given, gamma",
    [
        ("coin", {}, 0),
        ("coin", {"gamma": 2}, 2),
        ("coin", {"gamma": 1.5}, 1.5),
        ("coin", {"coin_gamma": 1}, 1),
        ("coin", {"gamma": 2, "coin_gamma": 1}, 1),
        ("./coin", {}, 1.5),
        ("./coin", {"gamma": 2}, 2),
    ],
)
def test_gamma(preset, source, given, gamma, benchmarks, recipes):
    Path("coin").mkdir()
    for n in range(3) if source == "./coin" else ():  # a user's own frame-wise labels
        Path(f"coin/v{n}.txt").write_text("\n".join(np.repeat(STEPS, 20)))
    corpus = load_corpus(source)
    assert corpus.name == "coin"
    SkipPlan(preset, epochs=1, width=16, **given).fit(corpus)
    assert holds(recipes[0], gamma=gamma, epochs=1)


# Skip-Plan after some steps are done

BRANCHES = [("boil", "tea", "steep", "pour", "drink"), ("boil", "coffee", "press", "milk", "drink")]


def branching(observed):
    """The second step decides the next two, and one branch is five times as common."""
    procedures = tuple(Procedure(f"v{n}", "brew", BRANCHES[n % 6 == 0]) for n in range(12))
    corpus = Corpus("drinks", procedures)
    return replace(corpus, observations=SimulatedFeatures(procedures)) if observed else corpus


@pytest.mark.parametrize("observed", [False, True])
def test_later_steps_react_to_those_done(observed, tmp_path):
    corpus = branching(observed)
    SkipPlan(epochs=40, width=16, lr=0.01, blend=0, validation=0).fit(corpus, 5, out=tmp_path)
    planner = load_planner(tmp_path)
    ends = corpus.observations.pair(corpus.windows(5)[1])
    for branch in BRANCHES:
        for done in range(1, 5):
            plans = planner.plan(*ends, done=branch[1 : 1 + done], top=1000)
            assert plans[0].steps == branch and not plans.notes
            assert all(plan.steps[1 : 1 + done] == branch[1 : 1 + done] for plan in plans)
            query = Query(*ends, horizon=5, done=branch[1 : 1 + done])
            chances = planner.probabilities(query, [plan.steps for plan in plans[:20]])
            assert chances == pytest.approx([plan.probability for plan in plans[:20]])
            assert sum(plan.probability for plan in plans) == pytest.approx(1, abs=1e-4)
    query = Query(*ends, horizon=5, done=("tea",))
    assert planner.probabilities(query, [BRANCHES[1], ("boil", "tea", "fly", "pour", "drink")]) == [0, 0]
    assert all("press" not in plan.steps for plan in planner.plan(*ends, done="coffee", avoid="press", top=50))
    assert planner.plan(*ends, done="drink")[0].steps[-1] == "drink"  # an odd step doesn't move the goal


def test_a_model_without_counts_says_so(tmp_path):
    load_planner(ROOT / "tests/formats/1/skip-plan").save(tmp_path)
    planner = load_planner(tmp_path)
    plain = planner.plan("boil", "drink")
    replanned = planner.plan("boil", "drink", done="steep")
    assert replanned[0].steps == ("boil", "steep", plain[0].steps[2], "drink")
    assert not plain.notes and "don't react" in replanned.notes[0]


# The random state


@pytest.mark.parametrize(
    "name, observed",
    [("skip-plan", "features"), ("language-first", "features"), ("language-first", "videos"), ("captioning", "videos")],
)
def test_fitting_loading_and_planning_leave_the_random_state(
    name, observed, tea, videos, bart, blip, captioner, tmp_path
):
    corpus = load_corpus(tea.table, **{observed: tea.features if observed == "features" else videos})
    settings = {
        "skip-plan": {"state_supervision": True},
        "language-first": {"model": bart, "backbone": blip, "constraint": "free", "decoding": "sample"},
        "captioning": {"model": bart, "captioner": captioner},
    }[name]
    before = torch.get_rng_state()
    method_class(name)(epochs=1, **settings).fit(corpus.train, 3, out=tmp_path / "model")
    load_planner(tmp_path / "model").plan(*corpus.observations.pair(corpus.windows(3)[0]))
    assert torch.equal(torch.get_rng_state(), before)


# The pages' own cells, on files in the published form


def showing_steps(corpus, procedure, width):  # (seconds, width)
    """Made-up features: noise, and during each step a pattern of its own."""
    patterns = np.random.default_rng(width).standard_normal((len(corpus.steps), width))
    seconds = int(np.max(procedure.spans)) + 2
    rows = np.random.default_rng(list(procedure.video.encode())).standard_normal((seconds, width))
    for step, (start, end) in zip(procedure.steps, procedure.spans, strict=True):
        rows[int(start) : int(end) + 1] += patterns[corpus.steps.index(step)]
    return rows.astype(np.float32)


def write_s3d(corpus, folder):
    """Bare pickles named .npy, as the S3D archives hold."""
    folder.mkdir(parents=True)
    for procedure in corpus.procedures:
        content = {"steps_starts": np.zeros(3), "frames_features": showing_steps(corpus, procedure, 512), "cls": [1]}
        (folder / f"{procedure.alias or procedure.video}.npy").write_bytes(pickle.dumps(content))


def write_plain(corpus, folder, width):
    folder.mkdir(parents=True)
    for procedure in corpus.procedures:
        np.save(folder / f"{procedure.alias or procedure.video}.npy", showing_steps(corpus, procedure, width))


@pytest.fixture
def benchmarks(tmp_path, monkeypatch):
    """An empty working folder, and a made-up CrossTask and COIN of eight videos, laid out as published."""
    order = [0, 1, 2, 3, 1, 2, 4]
    times = [(3 * at + 1, 3 * at + 3) for at in range(len(order))]
    release = tmp_path / "data/crosstask/crosstask_release"
    (release / "annotations").mkdir(parents=True)
    (release / "tasks_primary.txt").write_text(f"7\nMake Tea\nnone\n5\n{','.join(STEPS)}\n")
    (tmp_path / "data/coin").mkdir()
    for numbers, listed, coin in [
        (range(6), "train_list", "coin_train_70"),
        (range(6, 8), "test_list", "coin_test_30"),
    ]:
        (release.parent / f"{listed}.json").write_text(json.dumps([{"vid": f"v{n}", "task": "7"} for n in numbers]))
        lines = [f"{step + 1},{start},{end}" for step, (start, end) in zip(order, times, strict=True)]
        for n in numbers:
            (release / f"annotations/7_v{n}.csv").write_text("\n".join(lines))
        steps = [{"label": STEPS[step], "segment": span} for step, span in zip(order, times, strict=True)]
        records = [{f"v{n}": {"class": "MakeTea", "recipe_type": 7, "annotation": steps}} for n in numbers]
        (tmp_path / f"data/coin/{coin}.json").write_text(json.dumps(records))
    monkeypatch.setenv("PROCPLAN_DATA", str(tmp_path / "data"))
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")


@pytest.fixture
def archives(benchmarks):
    """The features, where the pages say that they unpack."""
    write_s3d(load_corpus("crosstask"), Path("features/crosstask/processed_data"))
    write_s3d(load_corpus("coin"), Path("features/coin/full_npy"))
    write_plain(load_corpus("crosstask"), Path("features/crosstask_features"), 3200)


def shrink(monkeypatch, method, **settings):
    monkeypatch.setitem(method.presets, "paper", method.presets["paper"] | settings)


def run_page(name, only=None):
    """Run a page's code as if there were a GPU. With `only`: its definitions, and the cells that hold that text."""
    matplotlib.use("agg")
    cells = json.loads((ROOT / "nbs" / name).read_bytes())["cells"]
    names = {"__name__": __name__, "home": Path(".")}
    for source in ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"):
        if only and "# Set-up." in source:  # it would look for the checkout
            continue
        is_on_own_videos = (
            "filmed" in source or "drawn-videos" in source or "is_for_show" in source
        )  # test_notebooks.py runs those
        if (only is None and not is_on_own_videos) or (
            only and (only in source or source.startswith(("#| export", "#| hide")))
        ):
            exec(source.replace("torch.cuda.is_available()", "True"), names)
            names["ready"] = lambda *folders: all(folder.is_dir() for folder in folders)
    return names


def test_the_skip_plan_tutorial(archives, monkeypatch, recipes):
    shrink(monkeypatch, SkipPlan, epochs=5, validation=0.3)  # a tenth of six videos is none
    shrink(monkeypatch, method_class("diffusion"), epochs=1, width=8)
    shrink(monkeypatch, method_class("viterbi"), epochs=1)
    page = run_page("tutorials/skip_plan_gpu.ipynb")
    assert [recipe.schedule for recipe in recipes[:3]] == ["steps", "halving", "stairs"]
    assert asdict(recipes[0]) == asdict(SkipPlan("paper", batch_size=32).config) and recipes[0].width == 1024
    start, _ = page["corpus"].observations.pair(page["window"])
    s3d, wide = (showing_steps(page["corpus"], page["window"].procedure, width) for width in (512, 3200))
    assert np.array_equal(start, np.hstack([s3d, wide[:, -128:]])[:3])


def test_the_language_first_tutorial(archives, bart, monkeypatch, recipes):
    shrink(monkeypatch, LMPlanner, model=bart, epochs=4, lr=3e-3, batch_size=4)  # a miniature starts from nothing
    shrink(monkeypatch, DoubleRetrieval, epochs=3)
    page = run_page("tutorials/language_first_gpu.ipynb")
    assert [(recipe.optimizer, recipe.clip) for recipe in recipes] == [("adamw", 0)] * 3
    assert holds(recipes[1], lr=1e-3, batch_size=64) and page["method"].perceiver.shape[0] == 640


def test_the_skip_plan_study_at_the_papers_setting(archives, monkeypatch, recipes):
    shrink(monkeypatch, SkipPlan, epochs=1, width=16)
    run_page("6_experiments/study_skip_plan.ipynb", only="if ready(")
    assert [recipe.gamma for recipe in recipes[:8]] == [1.5] * 4 + [0] * 4 and len(recipes) == 8 + 15
    assert {recipe.optimizer for recipe in recipes} == {"sgd"}


def first_source_and_horizon(methods, sources, horizons, **options):
    return benchmark(methods, sources[:1], horizons[:1], **options)


def test_the_language_study_at_the_papers_setting(benchmarks, bart, blip, captioner, monkeypatch, recipes):
    Path("videos/crosstask").mkdir(parents=True)
    frames = [np.full((32, 32, 3), 10 * second, np.uint8) for second in range(23)]
    for video in ("v0", "v7"):  # one to train on, and one to test
        write_video(Path(f"videos/crosstask/{video}.mp4"), enumerate(frames))
    Path("runs").mkdir()
    shrink(monkeypatch, LMPlanner, model=bart, epochs=1, beams=1)
    shrink(monkeypatch, DoubleRetrieval, backbone=blip, epochs=1)
    monkeypatch.setattr(Captioner, "presets", {"paper": {"captioner": captioner}})
    monkeypatch.setattr("procplan.scoring.benchmark.benchmark", first_source_and_horizon)
    run_page("6_experiments/study_language_first.ipynb", only="if ready(")
    assert {recipe.optimizer for recipe in recipes} == {"adamw"}
    rows = {path.parent.name: path.read_text().count("\n") for path in Path("runs").glob("*/results.jsonl")}
    assert rows == {"lm": 1, "single-frame": 2, "multi-frame": 1}


# The commands, on NIV


@pytest.fixture(scope="module")
def niv(public_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("niv")
    corpus = load_corpus("niv")
    write_s3d(corpus, folder / "published/processed_data")
    write_plain(corpus, folder / "plain", 512)
    miniature_bart(corpus.steps, folder / "bart")
    return folder


@pytest.mark.parametrize("preset", ["", "--preset paper"])
@pytest.mark.parametrize("method", ["skip-plan", "language-first"])
def test_train_and_evaluate_on_niv(method, preset, niv, cli, tmp_path):
    miniature = f"--set model={niv / 'bart'} --set planner__batch_size=64 --set beams=1"
    small = "--set width=64" if method == "skip-plan" else miniature
    scores = []
    for form in ("published", "plain"):
        out = tmp_path / form
        cli(f"train {method} {preset} {small} --epochs 1 --data niv --features {niv / form} --horizon 3 --out {out}")
        scores.append(json.loads(cli(f"evaluate --model {out} --data niv --features {niv / form} --json").out))
    assert scores[0] == scores[1]
    assert scores[0]["n"] == 270 and scores[0]["macc"] > 0
