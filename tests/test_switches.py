"""Each setting of the papers' methods has an effect of its own.

A case trains twice, with and without one setting, and compares what came out: never the settings themselves.
"""

from dataclasses import fields, replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers
from conftest import miniature_siglip
from PIL import Image

from procplan import DiffusionPlanner, Ensemble, LMPlanner, Query, SkipPlan, ViterbiPlanner
from procplan.core.data import Corpus, Observations, Procedure
from procplan.core.runs import Run
from procplan.foundations.embeddings import SENTENCE_MODEL
from procplan.inputs.features.simulated import SimulatedFeatures
from procplan.learning.miniatures import miniature_bart, miniature_blip
from procplan.learning.training import Objective, Recipe, train
from procplan.methods.language_first.captioning import Captioner
from procplan.methods.language_first.language_first import CaptionPlanner
from procplan.methods.language_first.retrieval import DoubleRetrieval
from procplan.methods.pipeline import PipelineConfig
from procplan.methods.zero_shot import ZeroShot

WAYS = [
    ("tea", "boil pour steep stir drink"),
    ("tea", "boil steep pour pour drink"),
    ("soup", "chop boil salt stir serve"),
]
PROCEDURES = tuple(Procedure(f"v{n}", task, tuple(way.split())) for n, (task, way) in enumerate(WAYS * 4))
TEXT = Corpus("kitchen", PROCEDURES)


class Swatches(Observations):
    """Pictures of one colour for each step."""

    source = "videos"
    origin = {}

    def pair(self, window):
        colours = [np.random.default_rng(TEXT.steps.index(step)).integers(256, size=3) for step in window.steps]
        return Image.new("RGB", (32, 32), tuple(colours[0])), Image.new("RGB", (32, 32), tuple(colours[-1]))


CORPORA = {
    "text": TEXT,
    "coin": replace(TEXT, origin={"source": "coin"}),
    "features": replace(TEXT, observations=SimulatedFeatures(PROCEDURES, 0)),
    "videos": replace(TEXT, procedures=PROCEDURES[:3], observations=Swatches()),
}

# For each setting: another value, and what else both runs need for it to matter.
RECIPE = {
    "epochs": (3, {}),
    "batch_size": (4, {}),
    "optimizer": ("adam", {}),
    "lr": (0.1, {}),
    "weight_decay": (0.5, {}),
    "momentum": (0.1, {"optimizer": "sgd"}),
    "schedule": ("constant", {}),
    "clip": (0.0, {}),
    "validation": (0.5, {}),
    "seed": (1, {}),
}
RECIPE_TESTED_BELOW = {"precision", "compile", "checkpoint_seconds", "checkpoint_gb"}
ON_WINDOWS = {
    "text_encoder": (SENTENCE_MODEL, {"corpus": "text"}),
    "blend": (0.5, {}),
    "swap": (0.0, {}),
    "noise": (0.0, {}),
}
SWITCHES = {
    DiffusionPlanner: RECIPE
    | ON_WINDOWS
    | {
        "width": (16, {}),
        "blocks": (2, {}),
        "levels": (50, {}),
        "signal": (1.0, {}),
        "loss": ("squared", {}),
        "end_weight": (10.0, {}),
        "use_task": (False, {"lr": 0.0}),
        "task_steps": (False, {}),
        "average": (0.9, {}),
        "sampling_steps": (1, {}),
        "samples": (3, {}),
        "temperature": (1.0, {}),
        "details": ("authors", {}),
    },
    ViterbiPlanner: RECIPE
    | ON_WINDOWS
    | {
        "width": (12, {}),
        "dropout": (0.5, {}),
        "loss": ("squared", {}),
        "use_task": (False, {}),
        "language_loss": (True, {}),
        "smoothing": (0.1, {}),
        "activation": ("sigmoid", {}),
    },
    Ensemble: {
        "members": ("task-graph+count-table", {}),
        "validation": (0.5, {}),
        "blur": (0.8, {}),
        "candidates": (1, {}),
        "seed": (1, {"blur": 0.8}),
    },
    SkipPlan: RECIPE
    | ON_WINDOWS
    | {
        "width": (12, {}),
        "heads": (2, {}),
        "memory": (3, {}),
        "dropout": (0.5, {}),
        "gamma": (0.5, {}),
        "coin_gamma": (0.5, {"corpus": "coin"}),
        "commitment": (50.0, {}),
        "decoding": ("independent", {}),
        "time_layer": ("mean", {}),
        "decouple": (False, {}),
        "sub_chain": (2, {}),
        "layout": ("authors", {}),
        "probe_weight": (0.0, {}),
        "use_task": (True, {}),
        "state_supervision": (True, {}),
    },
    LMPlanner: {
        "readings": (1, {"unsure": True}),
        "history": (2, {}),
        "fewest_updates": (5, {}),
        "shots": (1, {}),
        "template": ("{start} to {goal}", {}),
        "model": ("other bart", {}),
        "layers": (1, {}),
        "prompt": ("task", {}),
        "lead_in": (False, {}),
        "tokens": ("all", {}),
        "spelling_weight": (1.0, {}),
        "max_windows": (1, {}),
        "dropout": (True, {}),
        "freeze_embeddings": (False, {}),
        "epochs": (2, {}),
        "batch_size": (2, {}),
        "lr": (1e-3, {}),
        "validation": (0.5, {}),
        "validate_as_tested": (True, {"constraint": "free", "validation": 0.5, "horizon": 3}),
        "decoding": ("sample", {}),
        "constraint": ("free", {}),
        "candidates": ("all", {}),
        "sentence_model": ("hashed", {"constraint": "project", "tokens": "all", "epochs": 0}),
    },
    DoubleRetrieval: {
        "backbone": ("other blip", {"corpus": "videos"}),
        "text_encoder": (SENTENCE_MODEL, {}),
        "joint": (False, {}),
        "language_loss": (False, {}),
        "similarity": ("dot", {}),
        "head_layers": (2, {}),
        "probe_weight": (0.0, {}),
        "use_task": (False, {}),
        "blend": (0.5, {}),
        "noise": (0.0, {}),
        "epochs": (3, {}),
        "batch_size": (4, {}),
        "lr": (0.1, {}),
        "validation": (0.5, {}),
    },
    Captioner: {"captioner": ("other captioner", {}), "sentence_model": (SENTENCE_MODEL, {})},
    ZeroShot: {"encoder": ("other siglip", {}), "temperature": (3.0, {})},
    CaptionPlanner: {"raw_captions": (False, {}), "train_on_captions": (True, {})},
}
# In the notebook `tracking`, in test_pictures.py and test_devices.py, and below.
TESTED_ELSEWHERE = {"track", "track_dir", "recognise", "dtype", "queries_at_once", "beams"}
SMALL = {
    DiffusionPlanner: {"corpus": "features", "epochs": 2, "width": 8, "samples": 8, "sampling_steps": 4},
    ViterbiPlanner: {"corpus": "features", "epochs": 2, "width": 8},
    Ensemble: {"corpus": "features", "members": "task-graph+chain"},
    SkipPlan: {"corpus": "features", "epochs": 2, "width": 8, "memory": 2},
    LMPlanner: {"corpus": "text", "model": "bart", "epochs": 1},
    DoubleRetrieval: {"corpus": "features", "backbone": "blip", "epochs": 2},
    Captioner: {"corpus": "videos", "horizon": 5, "captioner": "captioner", "sentence_model": "hashed"},
    ZeroShot: {"corpus": "videos", "horizon": 5, "encoder": "siglip"},
    CaptionPlanner: {
        "corpus": "videos",
        "horizon": 5,
        "captioner": "captioner",
        "sentence_model": "hashed",
        "model": "bart",
        "epochs": 1,
    },
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """Train a method; give its weights, its validation scores and its answers."""
    folder = tmp_path_factory.mktemp("miniatures")
    models = {}
    for prefix, words, width in [("", TEXT.steps, 8), ("other ", ["a kettle on the stove", *TEXT.steps], 12)]:
        models[f"{prefix}bart"] = miniature_bart(words, folder / f"{prefix}bart")
        models[f"{prefix}blip"] = miniature_blip(words, folder / f"{prefix}blip")
        models[f"{prefix}captioner"] = miniature_blip(words, folder / f"{prefix}captioner", captioning=True)
        tokenizer = transformers.AutoTokenizer.from_pretrained(models["bart"])
        models[f"{prefix}siglip"] = miniature_siglip(folder / f"{prefix}siglip", tokenizer, width)

    @cache
    def run(method, corpus, horizon=4, unsure=False, **settings):
        corpus = CORPORA[corpus]
        model = method(**{name: models.get(value, value) for name, value in settings.items()}).fit(corpus, horizon)
        windows = corpus.windows(horizon)[:6]
        queries = [Query(*corpus.observations.pair(window), window.task, horizon) for window in windows]
        if unsure:
            queries = [replace(query, start={"drink": 0.6, query.start: 0.4}) for query in queries]
        answers = model.plan_all(queries) if hasattr(model, "plan_all") else model.perceive(queries)
        weights = [array.tobytes() for name, array in model.state().arrays.items() if "files/" not in name]
        return weights, model.report.get("history"), answers

    with patch("procplan.methods.ensemble._is_clearly_better", return_value=True):  # so few windows show no gain
        yield run


@pytest.mark.parametrize("method", SWITCHES, ids=lambda method: method.name)
def test_the_same_settings_give_the_same_outcome(method, outcome):
    """Otherwise every case below would pass by chance."""
    assert outcome(method, **SMALL[method]) == outcome.__wrapped__(method, **SMALL[method])


@pytest.mark.parametrize(
    "method, name", [pytest.param(m, name, id=f"{m.name}-{name}") for m, own in SWITCHES.items() for name in own]
)
def test_a_switch_changes_the_outcome(method, name, outcome):
    value, needed = SWITCHES[method][name]
    plain = SMALL[method] | needed
    assert outcome(method, **plain) != outcome(method, **plain | {name: value})


@pytest.mark.parametrize("method", SWITCHES, ids=lambda method: method.name)
def test_no_setting_lacks_a_case(method):
    inherited = RECIPE.keys() | RECIPE_TESTED_BELOW if issubclass(method.Config, Recipe) else set()
    if issubclass(method.Config, PipelineConfig):  # the pipeline's own page tests these
        inherited = {spec.name for spec in fields(PipelineConfig)}
    assert {spec.name for spec in fields(method.Config)} - TESTED_ELSEWHERE == SWITCHES[method].keys() | inherited
    declared = method.Config.__annotations__.keys() - {"_"} - TESTED_ELSEWHERE
    assert declared <= SWITCHES[method].keys()  # a redeclared one has its own case


def test_more_beams_find_the_plan_that_one_misses(bart):
    """The likelier second step, 60% of videos, leads to three plans of 20% each. The other leads to one of 40%."""
    middles = [("pour", "steep"), ("pour", "stir"), ("pour", "pour"), ("steep", "stir"), ("steep", "stir")]
    procedures = tuple(Procedure(f"v{n}", "tea", ("boil", *middle, "drink")) for n, middle in enumerate(middles))
    planner = LMPlanner(model=bart, epochs=80, lr=3e-3, validation=0.0).fit(Corpus("tea", procedures), 4)
    assert planner.adjust(beams=1).plan("boil", "drink")[0].steps[1] == "pour"
    [best] = planner.adjust(beams=4).plan("boil", "drink")
    assert best.steps[1:3] == ("steep", "stir") and best.probability == pytest.approx(0.4, abs=0.03)


class Watcher(Objective):
    """Notes the precision of each step, and whether there was a checkpoint before it."""

    size = 3

    def __init__(self, run):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.run = run
        self.precisions = set()
        self.saw_a_checkpoint = False

    def forward(self, indices):
        output = self.layer(indices[:, None].to(self.layer.weight))
        self.precisions.add(output.dtype)
        self.saw_a_checkpoint |= self.run.checkpoint.exists()
        return output[:, 0] ** 2


def watched(folder, **settings):
    watcher = Watcher(Run(folder))
    train(watcher, Recipe(epochs=2, batch_size=1, **settings), watcher.run, {})
    return watcher


@pytest.mark.parametrize("precision, dtype", [("no", torch.float32), ("bf16", torch.bfloat16)])
def test_precision(precision, dtype, tmp_path):
    assert watched(tmp_path, precision=precision).precisions == {dtype}


@pytest.mark.parametrize("wanted", [False, True])
def test_compile(wanted, tmp_path, monkeypatch):
    compiled = []
    monkeypatch.setattr(torch, "compile", lambda model: compiled.append(model) or model)
    watched(tmp_path, compile=wanted)
    assert bool(compiled) == wanted


@pytest.mark.parametrize("seconds, expected", [(0.0, True), (1e6, False)])
def test_checkpoint_seconds(seconds, expected, tmp_path):
    assert watched(tmp_path, checkpoint_seconds=seconds).saw_a_checkpoint == expected


@pytest.mark.parametrize("gigabytes, expected", [(1.0, True), (1e-12, False)])
def test_checkpoint_gb(gigabytes, expected, tmp_path):
    assert watched(tmp_path, checkpoint_seconds=1e-9, checkpoint_gb=gigabytes).saw_a_checkpoint == expected
