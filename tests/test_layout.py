"""The notebooks and the package are one tree, and imports point up it."""

import ast
import json
import os
import re
import sys
from configparser import ConfigParser
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx

from tools.notebooks import NOTEBOOKS, ROOT, name_of

MODULES = [path for path in (ROOT / "procplan").rglob("*.py") if path.stat().st_size and path.stem != "_modidx"]
LAYERS = {folder.name[2:]: int(folder.name[0]) for folder in (ROOT / "nbs").glob("[0-9]_*")}


def dotted(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


def imports_of(path):
    """The absolute name of everything that a module imports, in its functions too."""
    package = dotted(path).rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_the_runner_finds_every_notebook():
    walked = [Path(folder, name) for folder, _, names in os.walk(ROOT / "nbs") for name in names]
    assert set(NOTEBOOKS) == {p for p in walked if p.suffix == ".ipynb" and not p.stem.endswith("-checkpoint")}
    assert len(NOTEBOOKS) > len(MODULES) > 70


def test_a_notebook_exports_the_module_of_its_own_path():
    exported = {}
    for path in NOTEBOOKS:
        if found := re.search(r"#\| default_exp ([\w.]+)", path.read_text(encoding="utf-8")):
            exported[re.sub(r"^\d_", "", name_of(path)).removesuffix(".ipynb").replace("/", ".")] = found[1]
    assert (exported.pop("package"), exported.pop("main")) == ("__init__", "__main__")
    assert list(exported) == list(exported.values()) and len(exported) == len(MODULES) - 2


def exported_cells(paths):
    cells = ("".join(cell["source"]) for path in paths for cell in json.loads(path.read_bytes())["cells"])
    return [source for source in cells if re.search(r"^#\| export[si]?$", source, re.M)]


def test_the_methods_show_their_code_in_short_cells():
    methods = exported_cells(path for path in NOTEBOOKS if "4_methods" in path.parts)
    hidden = [source for source in methods if "#| exports" not in source or "#| hide" in source]
    assert methods and sum(source.count("\n") for source in hidden) <= 200
    assert sum(source.count("\n") + 1 >= 100 for source in exported_cells(NOTEBOOKS)) <= 2


def test_links_between_notebooks_lead_somewhere():
    broken = []
    for path in NOTEBOOKS:
        prose = "".join(
            "".join(c["source"]) for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] != "code"
        )
        for link in re.findall(r"\]\(([\w./]+\.ipynb)", prose):
            folder = ROOT if link.startswith("nbs/") else path.parent  # the home page is the README too
            broken += [] if (folder / link).is_file() else [(name_of(path), link)]
    assert not broken


def test_imports_point_to_earlier_layers():
    assert len(LAYERS) == 9
    for path in MODULES:
        own = LAYERS.get(dotted(path).split(".")[1], len(LAYERS))
        used = {name.split(".")[1] for name in imports_of(path) if name.startswith("procplan.")}
        assert not {layer for layer in used if LAYERS.get(layer, len(LAYERS)) > own}, dotted(path)


def cycles_among(imports):
    """In each folder, the files and sub-folders that import each other. A sub-folder stands for all that it holds."""
    graph = nx.DiGraph()
    for module, used in imports:
        own, other = module.split("."), used.split(".")
        depth = len(os.path.commonprefix([own, other]))
        if 0 < depth < min(len(own), len(other)):
            graph.add_edge(".".join(own[: depth + 1]), ".".join(other[: depth + 1]))
    return [sorted(cycle) for cycle in nx.strongly_connected_components(graph) if len(cycle) > 1]


def test_no_folder_has_a_cycle():
    assert cycles_among([("p.a.x.one", "p.a.y.two.name"), ("p.a.y.three", "p.a.x.four")]) == [["p.a.x", "p.a.y"]]
    modules = [path for path in MODULES if path.stem != "__init__"]
    assert not cycles_among((dotted(path), name) for path in modules for name in imports_of(path))


def test_the_core_knows_no_method():
    for path in (ROOT / "procplan/core").glob("*.py"):
        assert not [name for name in imports_of(path) if ".registry." in name], path.name


def test_every_package_that_is_imported_is_declared():
    def normal(requirement):
        return re.sub(r"[-_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())

    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    lists = [settings["DEFAULT"][key] for key in ("requirements", "vision_requirements", "serve_requirements")]
    declared = set(map(normal, " ".join(lists).split())) | {"h5py"}  # asked for by name, on meeting a MATLAB 7.3 file
    imported = {name.partition(".")[0] for path in MODULES for name in imports_of(path)}
    providers = packages_distributions()
    for package in imported - sys.stdlib_module_names - {"procplan"}:
        assert declared & set(map(normal, providers[package])), package
