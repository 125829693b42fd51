"""Record what a release promises: its documented interface, and a model of every method as it saves them.

Run it with that release's package first on the path. `NAMES` lists the Python names that its reference has,
as `module:name`; without it, those of the earlier releases are recorded again.

    python tools/record_release.py interface tests/releases/0.2.0.json [NAMES]
    python tools/record_release.py models tests/formats/0.2.0
"""

import argparse
import importlib
import inspect
import io
import json
import os
import re
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
from PIL import Image

import procplan
from procplan.front_ends.cli import build_parser, main

PLAIN = (type(None), bool, int, float, str, tuple)


def _recorded(default: object) -> str:
    return repr(default) if isinstance(default, PLAIN) else "..."


def parameters(function: object, spell: Callable[[object], str] = _recorded) -> list[str] | None:
    """Each parameter as `name`, `name=default`, `*name` or `**name`, with a `*` before those that must be named."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    words = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        word = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "") + parameter.name
        if parameter.default is not parameter.empty:
            word += f"={spell(parameter.default)}"
        words.append(word)
    return words


def look_up(place: str) -> object:
    """What `module:name` stands for. An attribute that only instances have gives None."""
    module, _, name = place.partition(":")
    *owners, last = name.split(".")
    owner = reduce(getattr, owners, importlib.import_module(module))
    if inspect.isclass(owner) and not hasattr(owner, last):
        is_declared = any(last in inspect.get_annotations(base) for base in owner.__mro__)
        if is_declared or re.search(rf"self\.{last}(:.*)? = ", inspect.getsource(owner)):
            return None
    return getattr(owner, last)


def command_parsers() -> dict[str, argparse.ArgumentParser]:
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    return commands.choices


def flags() -> dict[str, list[str]]:
    """Every command's flags and arguments, with their choices."""
    return {
        f"{command} {name}": list(action.choices or ())
        for command, parser in command_parsers().items()
        for action in parser._actions
        for name in action.option_strings or [action.dest]
    }


def json_keys() -> dict[str, list[str]]:
    """The keys that each command prints."""
    lines = [
        "describe",
        "plan --start pour_milk --goal flip_pancake --explain --marginals --samples 1",
        "plan --history crack_egg --next 2",
        "check pour_milk flip_pancake pour_batter",
        "graph --task make_pancakes",
        "evaluate --method task-graph --horizon 3 --top 2 --errors",
        "benchmark --method task-graph --horizon 3 --against chain",
    ]
    keys = {}
    for line in lines:
        with redirect_stdout(io.StringIO()) as out:
            main([*line.split(), "--json"])
        printed = json.loads(out.getvalue())
        keys[line] = sorted(printed[0] if isinstance(printed, list) else printed)
    return keys


def as_lines(entries: dict, indent: str) -> str:
    return ",\n".join(f"{indent}{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(entries.items()))


def record_interface(path: Path, listed: Path | None = None) -> None:
    places = {place for earlier in path.parent.glob("*.json") for place in json.loads(earlier.read_bytes())["names"]}
    places |= set(listed.read_text(encoding="utf-8").split()) if listed else set()
    sections = {"names": {place: parameters(look_up(place)) for place in places}, "flags": flags(), "json": json_keys()}
    blocks = [f' "{title}": {{\n{as_lines(entries, "  ")}\n }}' for title, entries in sections.items()]
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")


WAYS = ["boil pour steep stir drink", "boil steep pour drink", "boil pour steep drink"]
COLOURS = {"boil": "red", "pour": "green", "steep": "blue", "stir": "yellow", "drink": "black"}


def tea(observed: bool) -> "procplan.Corpus":
    """A corpus made in memory, so that a model of it names no file."""
    from procplan.inputs.features.simulated import SimulatedFeatures

    procedures = tuple(procplan.Procedure(f"v{n}", "tea", tuple(WAYS[n % 3].split()), split="train") for n in range(9))
    corpus = procplan.Corpus("tea", procedures)
    return replace(corpus, observations=SimulatedFeatures(procedures)) if observed else corpus


def picture(step: str) -> Image.Image:
    return Image.new("RGB", (32, 32), COLOURS[step])


def filmed_tea() -> "procplan.Corpus":
    """Three videos in the working folder, in which each step has its colour for two seconds."""
    from procplan.inputs.pictures.frames import write_video

    Path("videos").mkdir()
    rows = ["video,task,step,start,end,split"]
    for n, way in enumerate(WAYS):
        frames = [np.asarray(picture(step)) for step in way.split() for _ in range(2)]
        write_video(Path(f"videos/v{n}.mp4"), enumerate(frames))
        rows += [f"v{n},tea,{step},{2 * at},{2 * at + 2},train" for at, step in enumerate(way.split())]
    Path("videos/steps.csv").write_text("\n".join(rows))
    return procplan.load_corpus("videos/steps.csv", videos="videos")


def worded_tea() -> "procplan.Corpus":
    """Three steps, which no two videos word alike."""
    steps = ("boil the water", "pour it on the leaves", "drink the tea")
    endings = ("now", "slowly", "gently", "next", "quickly", "carefully", "here", "today")
    videos = [procplan.Procedure(end, "tea", tuple(f"{step} {end}" for step in steps)) for end in endings]
    return procplan.Corpus("tea", tuple(videos), grouping="find")


def answers(planner: "procplan.Planner", label: str) -> list[list]:
    """The three best plans for one window, in the observations that the planner was trained on."""
    corpus = tea(observed=planner.source != "text")
    ends = corpus.observations.pair(corpus.windows(4)[0])
    if label.endswith("-on-videos"):
        ends = picture("boil"), picture("stir")
    return [[list(plan.steps), plan.probability] for plan in planner.plan(*ends, task="tea", horizon=4, top=3)]


def small_models() -> dict[str, "procplan.Planner"]:
    """Each method, unfitted, under a label that ends in what it learns from."""
    from procplan.foundations.registry import METHODS, method_class

    language = {"model": "./bart", "epochs": 2, "layers": 1}
    network = {"epochs": 2, "width": 16}
    settings = dict.fromkeys(("lm", "captioning", "language-first"), language) | {"retrieval": {"epochs": 2}}
    settings |= {"skip-plan": network, "diffusion": network | {"width": 8}, "viterbi": network}
    settings["ensemble"] = {"members": "task-graph+viterbi", **network}
    on_text = ("lm", "captioning", "zero-shot", "chain", "count-table", "random")
    models = {
        name if name in on_text else f"{name}-on-features": method_class(name)(**settings.get(name, {}))
        for name in METHODS
    }
    for name in ("skip-plan", "diffusion", "viterbi"):
        models[f"{name}-paper-on-features"] = method_class(name)("paper", **settings[name])
    graph = procplan.Prerequisites().fit(tea(False))
    return models | {
        "pipeline-on-features": procplan.Pipeline(procplan.LinearProbe(), procplan.CountTable()),
        "constrained": procplan.Constrained(procplan.TaskGraph(), graph),
        "task-graph-on-videos": procplan.TaskGraph(encoder="./encoder"),
        "retrieval-on-videos": method_class("retrieval")(backbone="./blip", epochs=2),
    }


def record_models(folder: Path) -> None:
    from procplan.learning.miniatures import miniature_bart, miniature_blip, miniature_encoder

    folder.mkdir()
    os.chdir(folder)  # so that the settings hold relative paths
    miniature_bart(tea(False).steps, "bart")
    miniature_blip(tea(False).steps, "blip")
    miniature_encoder("encoder")  # a model names its encoder and holds no copy, so this one stays
    corpora = {"videos": filmed_tea(), "features": tea(True)}
    expected = {}
    for label, planner in small_models().items():
        planner.fit(corpora.get(label.rpartition("-on-")[2], tea(False)), 4).save(label)
        Path(label, "README.md").unlink()
        expected[label] = answers(planner, label)
    procplan.TaskGraph().fit(worded_tea()).save("free-text")
    Path("free-text/README.md").unlink()
    for scratch in ("bart", "blip", "videos"):
        shutil.rmtree(scratch)
    Path("answers.json").write_text(f"{{\n{as_lines(expected, ' ')}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    {"interface": record_interface, "models": record_models}[sys.argv[1]](*(Path(p).resolve() for p in sys.argv[2:]))
