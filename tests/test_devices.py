"""What differs on other machines: GPUs, Windows, the Hub, fonts and GitHub. Each is met through a stand-in."""

import json
import re
import shutil
import socket
import subprocess
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import transformers
from conftest import STEPS
from matplotlib import font_manager
from torch import nn

from procplan import LMPlanner, TaskGraph, evaluate, load_corpus, load_planner
from procplan.core.runs import Run
from procplan.foundations import embeddings
from procplan.foundations.embeddings import embed, pretrained
from procplan.foundations.errors import InputError
from procplan.foundations.registry import method_class
from procplan.front_ends import lettering
from procplan.front_ends.plots import draw_graph, draw_marginals
from procplan.learning import tensors
from procplan.learning.bundles import bundle, unbundle
from procplan.learning.miniatures import miniature_bart, miniature_blip, miniature_encoder
from procplan.learning.training import Objective, Recipe, train
from procplan.methods.language_first import lm_planner
from tools.notebooks import ROOT

# Pretrained models


@pytest.fixture
def kernels(monkeypatch):
    """Counts transformers' calls for kernels, in place of fetching any."""
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    fetch = Mock()
    monkeypatch.setattr("transformers.modeling_utils.kernelize", fetch)
    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", fetch)
    return fetch


@pytest.mark.parametrize("loader", ["AutoModelForSeq2SeqLM", "BartForConditionalGeneration"])
def test_no_model_asks_the_hub_for_kernels(bart, kernels, loader):
    model = pretrained(getattr(transformers, loader), bart)
    state = bundle(model, pretrained(transformers.AutoTokenizer, bart))
    copy, _ = unbundle(state, transformers.AutoModelForSeq2SeqLM.from_config, transformers.AutoTokenizer)
    for network in (model, copy):
        network.train().eval()
    assert not kernels.called
    assert b"use_kernels" not in state.arrays["files/tokenizer_config.json"].tobytes()
    transformers.AutoModel.from_pretrained(bart, use_kernels=True)
    assert kernels.called  # the stand-in is where transformers looks


def test_a_kernel_named_in_a_config_is_not_fetched(tmp_path, kernels):
    miniature_blip(STEPS, tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    for part in (config, config["text_config"], config["vision_config"]):
        part["attn_implementation"] = "kernels-community/flash-attn2"
    (tmp_path / "config.json").write_text(json.dumps(config))
    loaded = pretrained(transformers.BlipForImageTextRetrieval, str(tmp_path)).config
    assert not kernels.called
    assert {part._attn_implementation for part in (loaded, loaded.text_config)} <= {"eager", "sdpa"}


def test_making_and_loading_models_leaves_the_random_state(tmp_path):
    torch.manual_seed(5)
    before = torch.get_rng_state()
    miniature_blip(STEPS, tmp_path / "blip")
    miniature_encoder(tmp_path / "encoder")
    folder = miniature_bart(STEPS, tmp_path / "bart")
    with pytest.raises(InputError, match="lacks 16 of the weights"):  # which transformers has drawn by then
        pretrained(transformers.AutoModelForSeq2SeqLM, folder, encoder_layers=3)
    model = pretrained(transformers.AutoModelForSeq2SeqLM, folder)
    state = bundle(model, pretrained(transformers.AutoTokenizer, folder))
    unbundle(state, transformers.AutoModelForSeq2SeqLM.from_config, transformers.AutoTokenizer)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", ["mine/bart-smal", "./bart", "~/no-such-bart", "a/b/c", "notes.txt"])
def test_a_mistyped_folder_is_not_looked_for_on_the_hub(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine/bart-small").mkdir(parents=True)
    Path("notes.txt").touch()
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("reached for the network"))
    with pytest.raises(InputError, match="no such folder"):
        pretrained(Mock(), name)
    with pytest.raises(InputError, match="no such folder"):
        embed(["boil"], name)


def test_names_that_are_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("mine/bart-small").mkdir(parents=True)
    sources = {
        "facebook/bart-base": "facebook/bart-base",
        "hf://mine/bart-smal": "mine/bart-smal",
        "~/mine/bart-small": str(tmp_path / "mine/bart-small"),
    }
    for name, source in sources.items():
        loader = Mock(spec=["from_pretrained"])
        pretrained(loader, name)
        assert loader.from_pretrained.call_args.args == (source,)


# Training


class Overflowing(Objective):
    """Its gradient is infinite at the given steps, as fp16's is when the loss scale is too high."""

    size = 1

    def __init__(self, overflows):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([1.0, -2.0]))
        self.overflows = overflows
        self.steps = 0

    def forward(self, indices):
        self.steps += self.training
        return self.weight.square().sum()[None] * (torch.inf if self.training and self.steps in self.overflows else 1)


@pytest.fixture
def loss_scaling(monkeypatch):
    """Memory that is left unset holds NaN."""
    monkeypatch.setattr(torch, "empty_like", lambda tensor, **options: torch.full_like(tensor, torch.nan, **options))


@pytest.mark.parametrize("overflows", [{1}, {1, 2, 4}])
@pytest.mark.parametrize("name, kind", [("sgd", torch.optim.SGD), ("adamw", torch.optim.AdamW)])
def test_a_step_that_overflows_is_skipped(loss_scaling, name, kind, overflows):
    recipe = Recipe(epochs=6, optimizer=name, lr=0.1, clip=0, schedule="constant", precision="fp16")
    scaled = Overflowing(overflows)
    train(scaled, recipe, Run(), {})

    plain = Overflowing(())
    momentum = {"momentum": recipe.momentum} if name == "sgd" else {}
    optimizer = kind(plain.parameters(), lr=recipe.lr, weight_decay=recipe.weight_decay, **momentum)
    for _ in range(6 - len(overflows)):
        optimizer.zero_grad()
        plain(None).backward()
        optimizer.step()
    torch.testing.assert_close(scaled.weight, plain.weight)


def test_a_run_that_overflows_in_any_precision_says_so(loss_scaling):
    with pytest.raises(InputError, match="NaN or infinite"):
        train(Overflowing(range(100)), Recipe(epochs=40, clip=0, precision="fp16"), Run(), {})


class LargeActivations(Objective):
    """As Flan-T5's, they pass what fp16 can hold: from the first batch, or only in training."""

    size = 1

    def __init__(self, at_once):
        super().__init__()
        self.layer = nn.Linear(1, 1, bias=False)
        nn.init.ones_(self.layer.weight)
        self.at_once = at_once

    def forward(self, indices):
        size = 1e5 if self.at_once or self.training else 1.0
        return (self.layer(torch.full((1, 1), size)) / size)[0] ** 2


@pytest.mark.parametrize("at_once, skipped", [(True, 0), (False, 17)])
def test_half_precision_falls_back(at_once, skipped, caplog):
    objective = LargeActivations(at_once)
    recipe = Recipe(epochs=20, optimizer="sgd", momentum=0, weight_decay=0, lr=0.1, clip=0, schedule="constant")
    train(objective, replace(recipe, precision="fp16"), Run(), {})
    assert objective.layer.weight.item() == pytest.approx(0.8 ** (20 - skipped), rel=1e-4)
    assert caplog.text.count("trained in full precision") == 1
    train(objective, replace(recipe, precision="no"), Run(), {})  # the process isn't tied to a precision


def test_a_batch_that_is_too_large_says_so():
    objective = Overflowing(())
    objective.forward = Mock(side_effect=torch.OutOfMemoryError)
    with pytest.raises(InputError, match="Lower batch_size"):
        train(objective, Recipe(), Run(), {})


def test_a_language_model_in_half_the_memory(bart, tea, tmp_path, monkeypatch):
    corpus = load_corpus(tea.table)
    LMPlanner(model=bart, epochs=1, dtype="bfloat16", queries_at_once=2).fit(corpus.train, 3, out=tmp_path / "m")
    planner = load_planner(tmp_path / "m")
    decode = Mock(side_effect=lm_planner.decode_constrained)
    monkeypatch.setattr(lm_planner, "decode_constrained", decode)
    assert evaluate(planner, corpus.test).n == 8 and planner.model.dtype == torch.bfloat16
    assert max(len(call.args[2]) for call in decode.call_args_list) == 2


def test_the_sentence_encoder_uses_the_device(monkeypatch):
    monkeypatch.setattr(embeddings, "device", lambda: torch.device("meta"))
    model = embeddings._sentence_encoder.__wrapped__(embeddings.SENTENCE_MODEL)
    assert model.device.type == "meta"


def test_every_copy_blocks():
    """On Apple's GPUs, a copy that doesn't block can read its source after that is freed."""
    modules = list((ROOT / "procplan").rglob("*.py"))
    assert modules and not [path.name for path in modules if "non_blocking" in path.read_text(encoding="utf-8")]


class WindowsNumpy:
    """NumPy 1 on Windows, where an array of Python's integers has 32 bits."""

    def __getattr__(self, name):
        return getattr(np, name)

    def array(self, values):
        array = np.array(values)
        return array.astype(np.int32) if array.dtype == np.int64 else array


@pytest.mark.parametrize("method", ["skip-plan", "retrieval"])
def test_training_with_32_bit_integers(method, tea, monkeypatch):
    corpus = load_corpus(tea.table, features=tea.features).train
    usual = method_class(method)(epochs=1).fit(corpus, horizon=3)
    monkeypatch.setattr(tensors, "np", WindowsNumpy())
    narrow = method_class(method)(epochs=1).fit(corpus, horizon=3)
    np.testing.assert_equal(narrow.state().arrays, usual.state().arrays)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="lists mapped files through /proc")
def test_a_resumed_run_maps_no_checkpoint(tmp_path):
    """Windows can't replace or remove a file that is mapped."""

    class Watching(Overflowing):
        def validate(self):
            assert str(tmp_path) not in Path("/proc/self/maps").read_text()
            return 0.0

    train(Watching(()), Recipe(epochs=1), Run(tmp_path), {})
    resumed = Watching(())
    train(resumed, Recipe(epochs=2), Run(tmp_path, resume=True), {})
    assert resumed.steps == 1


@pytest.mark.parametrize("keep", [False, True])
def test_a_finished_run_removes_its_checkpoint(tea, tmp_path, keep):
    planner = method_class("skip-plan")(epochs=1)
    planner.fit(load_corpus(tea.table).train, horizon=3, out=tmp_path / "run", keep_checkpoint=keep)
    assert (tmp_path / "run/model.json").exists()
    assert Run(tmp_path / "run").checkpoint.exists() == keep


# Names in plots

CHINESE = ["倒入牛奶", "搅拌面糊", "把面糊慢慢倒入平底锅" * 4]


def figures(steps, folder):
    rows = [f"v{video},{steps[-1]},{step}" for video in range(4) for step in steps]
    (folder / "steps.csv").write_text("\n".join(["video,task,step", *rows]), encoding="utf-8")
    graph = TaskGraph().fit(load_corpus(folder / "steps.csv").train)
    posterior = graph.posterior(steps[0], steps[-1], horizon=len(steps))
    drawn = [draw_graph(graph, posterior.best(1)[0]), draw_marginals(posterior.marginals())]
    for figure in drawn:
        figure.draw_without_rendering()
    return drawn


@pytest.fixture
def fonts():
    """Makes an error of any warning, such as matplotlib's for a missing glyph."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield


def test_long_words_keep_their_ends_and_leave_room(tmp_path, fonts):
    steps = ["W" * 200, *(f"remove_{'the_upper_left_' * 9}{thing}" for thing in ("screw", "panel"))]
    for figure in figures(steps, tmp_path):
        [axes] = figure.axes
        names = axes.get_yticklabels()
        assert re.match(r"remove_the.*….*screw", names[1].get_text())
        assert axes.get_window_extent().width > 3 * figure.dpi
        for text in (*names, axes.title):
            assert text.get_window_extent().x0 >= 0 and text.get_window_extent().x1 <= figure.bbox.width


def test_chinese_is_drawn_in_an_installed_font(tmp_path, fonts, caplog):
    if not any("NotoSansCJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("needs the font Noto Sans CJK")
    figures(CHINESE, tmp_path)
    assert "Install" not in caplog.text


def test_without_the_font_one_is_named(tmp_path, fonts, monkeypatch, caplog, cli):
    from procplan.front_ends.explorer import Explorer

    monkeypatch.setattr(lettering, "_installed_families", lambda: ["DejaVu Sans"])
    figures(CHINESE, tmp_path)
    assert caplog.text.count("Install Noto Sans") == 2  # once for each figure
    graph = TaskGraph().fit(load_corpus(tmp_path / "steps.csv").train)
    assert "fonts-noto-cjk" in Explorer(graph).answer.value
    graph.save(tmp_path / "m")
    plan = f"plan --model {tmp_path}/m --start {CHINESE[0]} --goal {CHINESE[2]} --horizon 3"
    assert "fonts-noto-cjk" in cli(f"{plan} --draw {tmp_path}/plan.png").err


# The site


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_one_quarto_renders_the_site():
    def make(*arguments):
        command = ["make", "--silent", "--no-print-directory", *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout

    workflow = (ROOT / ".github/workflows/test-and-publish.yml").read_text()
    assert "make -s quarto-version" in workflow and "version: ${{ steps.quarto.outputs.version }}" in workflow
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", make("quarto-version"))
    assert "nbdev-docs --n-workers 1" in make("--dry-run", "docs")
