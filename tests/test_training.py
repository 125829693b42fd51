"""The training loop when it is interrupted, resumed, damaged or short of space, and planners built on it."""

import itertools
import json
import logging
import signal
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from procplan import check_planner, load_corpus, load_planner
from procplan.core.runs import Run
from procplan.foundations.errors import InputError
from procplan.foundations.registry import method_class
from procplan.learning import training
from procplan.learning.network_planners import WindowObjective
from procplan.learning.training import Objective, Recipe, train
from procplan.methods.diffusion.denoising import DenoisingObjective

RECIPE = Recipe(epochs=4, batch_size=8, lr=0.05)  # 12 steps


class Network(Objective):
    """Has dropout, BatchNorm and a moving average. `event` is called at each place where it could be stopped."""

    size = 24

    def __init__(self, event=lambda place: None, scores=(1, 2, 3, 4)):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.layers = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.Linear(4, 1))
            self.register_buffer("data", torch.randn(self.size, 3))
        self.register_buffer("average", torch.zeros(1, 4))
        self.event = event
        self.scores = scores

    def forward(self, indices):
        loss = (self.layers(self.data[indices])[:, 0] - self.data[indices, 0]) ** 2
        self.event("forward")
        return loss

    def after_step(self):
        self.event("update")
        self.average.lerp_(self.layers[3].weight, 0.5)

    def validate(self):
        self.event("validation")
        return self.scores[self.layers[1].num_batches_tracked.item() // 3 - 1]


def ctrl_c(place, count, presses=1):
    """An event that sends a real SIGINT the `count`-th time that `place` is reached."""
    calls = itertools.count(1)

    def event(reached):
        if reached == place and next(calls) == count:
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)

    return event


@pytest.fixture(autouse=True)
def keyboard():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def trained(run, recipe=RECIPE, identity=None, **options):
    network = Network(**options)
    network.report = train(network, recipe, run, identity or {})
    return network


def interrupted(run, event, recipe=RECIPE, **options):
    with pytest.raises(KeyboardInterrupt):
        trained(run, recipe, event=event, **options)


def assert_same(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def rewrite(path, change):
    with safe_open(path, "pt") as file:
        facts = json.loads(file.metadata()["run"])
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors, facts)
    save_file(tensors, path, {"run": json.dumps(facts)})


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.parametrize(
    "place, count, step",
    [("forward", 1, 1), ("forward", 6, 6), ("update", 5, 5), ("validation", 2, 6), ("validation", 4, 12)],
)
def test_ctrl_c_saves_and_the_run_ends_the_same(tmp_path, caplog, place, count, step, optimizer):
    recipe = replace(RECIPE, optimizer=optimizer)
    run = Run(tmp_path, resume=True)
    interrupted(run, ctrl_c(place, count), recipe)
    assert f"Step {step} of 12 is saved in {run.checkpoint}" in caplog.text and "--resume" in caplog.text
    resumed = trained(run, recipe)
    assert f"at step {step} of 12" in caplog.text
    whole = trained(Run(), recipe)
    assert_same(resumed, whole)
    for ours, theirs in zip(resumed.report["history"], whole.report["history"], strict=True):
        assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("place", ["forward", "update"])
def test_a_second_ctrl_c_saves_no_half_step(tmp_path, caplog, place):
    run = Run(tmp_path, resume=True)
    interrupted(run, ctrl_c(place, 5, presses=2), replace(RECIPE, checkpoint_seconds=0))
    assert "middle of a step" in caplog.text and "Step 4 of 12 is saved" in caplog.text
    assert_same(trained(run), trained(Run()))


def test_resuming_without_a_checkpoint_is_said_but_is_no_warning(tmp_path, caplog):
    caplog.set_level(logging.INFO, "procplan")
    trained(Run(tmp_path, resume=True))
    [record] = caplog.records
    assert record.levelno == logging.INFO and "from the beginning" in record.message


def test_the_best_epoch_keeps_its_buffers_and_data_is_not_saved(tmp_path):
    recipe = replace(RECIPE, schedule="constant")
    run = Run(tmp_path, resume=True)
    interrupted(run, ctrl_c("forward", 8), recipe, scores=(1, 9, 2, 3))
    saved = load_file(run.checkpoint)
    assert "best/average" in saved and not any(name.endswith("/data") for name in saved)
    assert_same(trained(run, recipe, scores=(1, 9, 2, 3)), trained(Run(), replace(recipe, epochs=2)))


def test_a_checkpoint_of_release_0_1_resumes_with_settings_added_since(tmp_path):
    def as_released(tensors, facts):
        for name in list(tensors):
            if name.startswith("buffers/") or name.replace("best/", "buffers/") in buffers:
                del tensors[name]
        del facts["tensors"], facts["earlier_bytes"], facts["progress"]["final"], facts["progress"]["best_has_buffers"]

    run = Run(tmp_path, resume=True)
    interrupted(run, ctrl_c("forward", 6), identity={"lr": 1, "protocol": {"split": "video"}})
    buffers = {name for name in load_file(run.checkpoint) if name.startswith("buffers/")}
    rewrite(run.checkpoint, as_released)
    with pytest.raises(InputError, match="another protocol"):
        trained(run, identity={"lr": 1, "protocol": {"split": "window"}})
    resumed = trained(run, identity={"lr": 1, "new": 2, "protocol": {"split": "video", "new": 3}}, scores=(5, 6))
    torch.testing.assert_close(list(resumed.parameters()), list(trained(Run()).parameters()), rtol=0, atol=0)


DAMAGE = {
    "no weight": lambda tensors, facts: tensors.pop("weights/layers.0.bias"),
    "no buffer": lambda tensors, facts: tensors.pop("buffers/average"),
    "no moment": lambda tensors, facts: (tensors.pop("0/exp_avg"), facts.pop("tensors")),
    "no best weight": lambda tensors, facts: (tensors.pop("best/layers.0.bias"), facts.pop("tensors")),
    "weight that broadcasts": lambda tensors, facts: tensors.update({"weights/layers.0.bias": torch.zeros(1)}),
    "short moment": lambda tensors, facts: tensors.update({"0/exp_avg": torch.zeros(2)}),
    "short best weight": lambda tensors, facts: tensors.update({"best/layers.0.bias": torch.zeros(2)}),
    "no format": lambda tensors, facts: facts.pop("format"),
    "identity as a list": lambda tensors, facts: facts.update(identity=[]),
    "step as text": lambda tensors, facts: facts["progress"].update(step="4"),
    "negative step": lambda tensors, facts: facts["progress"].update(step=-1),
    "history of numbers": lambda tensors, facts: facts["progress"].update(history=[1]),
    "no step": lambda tensors, facts: facts["progress"].pop("step"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_gives_one_message(tmp_path, damage):
    run = Run(tmp_path, resume=True)
    interrupted(run, ctrl_c("forward", 4))
    rewrite(run.checkpoint, DAMAGE[damage])
    with pytest.raises(InputError, match="is damaged. To start again"):
        trained(run)


class Wide(Objective):
    """Stands for BART-base at a ten-thousandth of its size: a checkpoint takes 220 kB. A step takes 30 seconds."""

    size = 40
    SCALE = 1e-4

    def __init__(self, clock, event=lambda place: None, width=13_750):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.clock = clock
        self.event = event

    def forward(self, indices):
        self.clock.now += 30
        self.event("forward")
        return self.weight.square().mean().expand(len(indices))

    def validate(self):
        return -abs(self.weight[0].item() - 0.95)  # an epoch in the middle is best


LONG = Recipe(epochs=10, batch_size=1, lr=3e-4)  # 400 steps, or 200 minutes


@pytest.fixture
def drive(monkeypatch):
    """A clock, and the step and size of every checkpoint written, with sizes scaled down as `Wide`'s is."""
    drive = SimpleNamespace(now=0.0, steps=[], sizes=[], recipe=replace(LONG, checkpoint_gb=10 * Wide.SCALE))
    write = training.write_checkpoint

    def counted(path, identity, weights, optimizer, scaler, progress, *rest):
        write(path, identity, weights, optimizer, scaler, progress, *rest)
        drive.steps.append(progress.step)
        drive.sizes.append(path.stat().st_size / Wide.SCALE)

    monkeypatch.setattr(training, "write_checkpoint", counted)
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=lambda: drive.now))
    monkeypatch.setattr(training, "SMALL_CHECKPOINT", training.SMALL_CHECKPOINT * Wide.SCALE)
    return drive


@pytest.mark.parametrize("seconds", [0, 60])
def test_large_checkpoints_are_spread_over_the_run(tmp_path, drive, seconds):
    train(Wide(drive), replace(drive.recipe, checkpoint_seconds=seconds), Run(tmp_path), {})
    assert drive.steps == [100, 200, 300] and 6e9 < sum(drive.sizes) < 7.5e9


def test_the_budget_holds_over_a_pipeline_and_its_resumes(tmp_path, drive, caplog):
    def pipeline(event):
        first = Wide(drive)
        train(first, drive.recipe, Run(tmp_path, True, "perceiver"), {})
        firsts.append(first)
        train(Wide(drive, event), drive.recipe, Run(tmp_path, True, "planner"), {})

    firsts = []
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            pipeline(ctrl_c("forward", 20))
    assert drive.now == 30 * (400 + 5 * 20)  # the first network was trained once
    pipeline(lambda place: None)
    assert 7.5e9 < sum(drive.sizes) <= 10e9 and "checkpoint_gb=0" in caplog.text
    assert drive.sizes[drive.steps.index(400)] < 0.6e9
    assert firsts[0].weight[0].item() == pytest.approx(0.95, abs=0.005)
    assert_same(firsts[0], firsts[-1])
    with pytest.raises(InputError, match="finished network. Resume with 10 epochs"):
        train(Wide(drive), replace(drive.recipe, epochs=11), Run(tmp_path, True, "perceiver"), {})


@pytest.mark.parametrize(
    "width, settings, steps",
    [
        (2, {}, range(2, 41, 2)),
        (2, {"checkpoint_seconds": 0, "checkpoint_gb": 1e-9}, range(1, 41)),
        (13_750, {"checkpoint_gb": 0}, range(2, 40, 2)),
    ],
)
def test_small_networks_and_local_disks_save_by_the_clock(tmp_path, drive, width, settings, steps):
    train(Wide(drive, width=width), replace(drive.recipe, epochs=1, **settings), Run(tmp_path), {})
    assert drive.steps == list(steps)


# Planners on `NetworkPlanner` that need more than a loss


@pytest.fixture(params=["diffusion", "diffusion, paper", "viterbi", "viterbi, paper"])
def method(request):
    name, _, preset = request.param.partition(", ")
    return partial(method_class(name), preset or None, width=8)


def test_such_a_planner_keeps_the_contract(method, tea):
    before = torch.get_rng_state()
    check_planner(method(epochs=2))
    check_planner(method(epochs=2), load_corpus(tea.table, features=tea.features))
    assert torch.equal(torch.get_rng_state(), before)


def test_such_a_planner_resumes_to_the_same_floats(method, tea, tmp_path, monkeypatch, caplog):
    corpus = load_corpus(tea.table, features=tea.features)
    settings = {"epochs": 8, "batch_size": 4, "swap": 0.5, "noise": 0.1, "validation": 0.3}
    whole = method(**settings).fit(corpus, 4)

    event = ctrl_c("forward", 15)  # between two updates of the averaged weights
    forward = WindowObjective.forward
    monkeypatch.setattr(WindowObjective, "forward", lambda self, indices: event("forward") or forward(self, indices))
    with pytest.raises(KeyboardInterrupt):
        method(**settings).fit(corpus, 4, out=tmp_path / "run")
    method(**settings).fit(corpus, 4, out=tmp_path / "run", resume=True)
    assert "at step 15 of" in caplog.text
    assert_same(load_planner(tmp_path / "run").network, whole.network)


def test_diffusion_plans_with_the_mean_of_its_weights(tea, monkeypatch):
    after_each_step = []
    after_step = DenoisingObjective.after_step

    def recording(self):
        after_each_step.append(self.network.unet.output.bias.clone())
        after_step(self)

    monkeypatch.setattr(DenoisingObjective, "after_step", recording)
    settings = {"width": 8, "average": 0.995, "epochs": 30, "validation": 0.0}
    planner = method_class("diffusion")(**settings).fit(load_corpus(tea.table), 4)
    torch.testing.assert_close(planner.network.unet.output.bias, torch.stack(after_each_step[9::10]).mean(0))


def test_an_ensemble_resumes_within_a_member(tea, tmp_path, monkeypatch, caplog):
    corpus = load_corpus(tea.table, features=tea.features)
    new = partial(method_class("ensemble"), members="task-graph+viterbi", epochs=4, viterbi__width=8, blur=0.5)
    whole = new().fit(corpus, 4)

    steps = []
    event = ctrl_c("forward", 6)  # each network takes four steps, so this is the second one's second
    forward = WindowObjective.forward
    monkeypatch.setattr(WindowObjective, "forward", lambda *given: steps.append(event("forward")) or forward(*given))
    with pytest.raises(KeyboardInterrupt):
        new().fit(corpus, 4, out=tmp_path / "run")
    for _ in range(2):  # the second time, the run is finished
        new().fit(corpus, 4, out=tmp_path / "run", resume=True)
    resumed = load_planner(tmp_path / "run")
    assert len(steps) == 8 and resumed.weights == whole.weights and not list((tmp_path / "run").glob(".*"))
    assert_same(resumed.members[1].network, whole.members[1].network)
