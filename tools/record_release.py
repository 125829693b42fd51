"""Record what a release promises: its interface, and a model of every method as it saves them.

Run it with that release's package first on the path, from a folder that holds no other:

    python tools/record_release.py interface tests/releases/0.1.0.json
    python tools/record_release.py models tests/formats/1
"""

import argparse
import importlib
import inspect
import io
import json
import os
import pkgutil
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import procplan
from procplan.cli import build_parser, main

PLAIN = (type(None), bool, int, float, str, tuple)


def parameters(function: object) -> list[str] | None:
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
            word += f"={parameter.default!r}" if isinstance(parameter.default, PLAIN) else "=..."
        words.append(word)
    return words


def names() -> dict[str, list[str] | None]:
    """Every public name and member of every module, with its parameters if it can be called."""
    found: dict[str, list[str] | None] = dict.fromkeys(f"procplan:{name}" for name in procplan.__all__)
    for info in pkgutil.walk_packages(procplan.__path__, "procplan."):
        if info.name.rpartition(".")[2].startswith("_"):
            continue
        module = importlib.import_module(info.name)
        for name in getattr(module, "__all__", ()):
            value = getattr(module, name)
            is_ours = getattr(value, "__module__", "").startswith("procplan")
            found[f"{info.name}:{name}"] = parameters(value) if is_ours else None
            for base in value.__mro__ if is_ours and inspect.isclass(value) else ():
                for member in vars(base) if base.__module__.startswith("procplan") else ():
                    if not member.startswith("_"):
                        own = getattr(value, member)
                        is_method = inspect.isfunction(own) or inspect.ismethod(own)
                        found[f"{info.name}:{name}.{member}"] = parameters(own) if is_method else None
    return found


def flags() -> dict[str, list[str]]:
    """Every command's flags and arguments, with their choices."""
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    return {
        f"{command} {name}": list(action.choices or ())
        for command, parser in commands.choices.items()
        for action in parser._actions
        for name in action.option_strings or [action.dest]
    }


def json_keys() -> dict[str, list[str]]:
    """The keys that each command prints."""
    lines = [
        "describe",
        "plan --start pour_milk --goal flip_pancake --explain --marginals --samples 1",
        "evaluate --method task-graph --horizon 3 --top 2",
        "benchmark --method task-graph --horizon 3 --against chain",
    ]
    keys = {}
    for line in lines:
        with redirect_stdout(io.StringIO()) as out:
            main([*line.split(), "--json"])
        printed = json.loads(out.getvalue())
        keys[line] = sorted(printed[0] if isinstance(printed, list) else printed)
    return keys


def record_interface(path: Path) -> None:
    sections = {"names": names(), "flags": flags(), "json": json_keys()}
    blocks = []
    for title, entries in sections.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(entries.items()))
        blocks.append(f' "{title}": {{\n{lines}\n }}')
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")


def tea(observed: bool) -> "procplan.Corpus":
    """A corpus made in memory, so that a model of it names no file."""
    from procplan.simulated import SimulatedFeatures

    ways = ["boil pour steep stir drink", "boil steep pour drink", "boil pour steep drink"]
    procedures = tuple(procplan.Procedure(f"v{n}", "tea", tuple(ways[n % 3].split()), split="train") for n in range(9))
    corpus = procplan.Corpus("tea", procedures)
    return replace(corpus, observations=SimulatedFeatures(procedures)) if observed else corpus


def answers(planner: "procplan.Planner") -> list[list]:
    """The three best plans for one window, in the observations that the planner was trained on."""
    corpus = tea(observed=planner.source != "text")
    plans = planner.plan(*corpus.observations.pair(corpus.windows(4)[0]), task="tea", horizon=4, top=3)
    return [[list(plan.steps), plan.probability] for plan in plans]


def record_models(folder: Path) -> None:
    from procplan.miniatures import miniature_bart
    from procplan.registry import METHODS, method_class

    with TemporaryDirectory() as scratch:
        os.chdir(scratch)  # so that the settings hold a relative path
        miniature_bart(tea(False).steps, "bart")
        language = {"model": "bart", "epochs": 2, "layers": 1}
        settings = dict.fromkeys(("lm", "captioning", "language-first"), language)
        settings |= {"skip-plan": {"epochs": 2, "width": 16}, "retrieval": {"epochs": 2}}
        methods = {name: method_class(name)(**settings.get(name, {})) for name in METHODS}
        methods["pipeline"] = procplan.Pipeline(procplan.LinearProbe(), procplan.CountTable())
        planners = {}
        for name, planner in methods.items():
            observed = name in ("task-graph", "nearest", "skip-plan", "retrieval", "language-first", "pipeline")
            label = f"{name}-on-features" if observed else name
            planners[label] = planner.fit(tea(observed), 4)
            planner.save(folder / label)
    expected = {name: answers(planner) for name, planner in planners.items()}
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(plans)}" for name, plans in expected.items())
    (folder / "answers.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    {"interface": record_interface, "models": record_models}[sys.argv[1]](Path(sys.argv[2]).resolve())
