"""The reference's entries, as Markdown. They are read from the package's source and from the command line's parser.

An argument or a field is described by the comment at the end of its line. One with no comment is an error.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args, get_origin

from IPython.display import Markdown

import procplan
from procplan.core.endpoints import OPEN
from procplan.core.models import Model
from procplan.foundations.errors import LIMITS
from procplan.foundations.registry import METHODS
from tools.record_release import command_parsers, parameters

LONGEST_LINE = 90
SHARED = ("data", "protocol")  # groups of flags, which are listed once


class Described(NamedTuple):
    """An argument, a field or a setting."""

    name: str
    type: str
    default: str | None
    about: str


def _sentence(text: str) -> str:
    text = re.sub(r"`[^`]*`|(--[a-z][\w-]*)", lambda found: f"`{found[1]}`" if found[1] else found[0], text)
    return text if text.endswith(".") else f"{text}."


def _bullets(owner: str, items: list[Described]) -> str:
    if missing := [item.name for item in items if not item.about]:
        raise ValueError(f"{owner} has no description of {', '.join(missing)}.")
    lines = []
    for name, kind, default, about in items:
        shown = name + (f" = {default}" if default else "")
        lines.append(f"- **`{shown}`**" + (f" [`{kind}`]{{.type}}" if kind else "") + f": {_sentence(about)}")
    return "\n".join(lines)


def _parsed(thing: Any) -> tuple[Any, list[str]]:
    source = textwrap.dedent(inspect.getsource(thing))
    return ast.parse(source).body[0], source.splitlines()


def _comment(lines: list[str], node: ast.AST) -> str:
    return lines[node.end_lineno - 1].partition("  # ")[2].partition("  # ")[0]


def _spelled(node: ast.expr | None) -> str:
    return ast.unparse(node).strip("'").replace("'", '"') if node else ""


def _value(value: object) -> str:
    if value is OPEN or repr(value) == "<factory>":
        return "..."  # left out, which is no value that a caller would type
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _default(parameter: inspect.Parameter) -> str | None:
    return None if parameter.default is parameter.empty else _value(parameter.default)


def _arguments(function: Any) -> list[Described]:
    node, lines = _parsed(function)
    nodes = {argument.arg: argument for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
    arguments = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "self":
            continue
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = _default(parameter)
        if own := nodes.get(parameter.name):
            about = _comment(lines, own) if own.lineno > node.lineno else ""
            arguments.append(Described(stars + parameter.name, _spelled(own.annotation), default, about))
        else:  # a planner lists the constraints of a query as its own arguments
            arguments.append(_attribute(procplan.Query, parameter.name)._replace(default=default))
    return arguments


def _attribute(cls: type, name: str) -> Described:
    """From the nearest class that describes it."""
    value = inspect.getattr_static(cls, name, None)
    if isinstance(value, property | cached_property):
        return Described(name, "", None, value.__doc__ or "")
    for owner in (base for base in cls.__mro__ if base.__module__.startswith("procplan")):
        tree, lines = _parsed(owner)
        for node in ast.walk(tree):
            targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
            names = {f"self.{name}", name} if node in tree.body else {f"self.{name}"}
            if names & set(map(ast.unparse, targets)) and (about := _comment(lines, node)):
                return Described(name, _spelled(getattr(node, "annotation", None)), None, about)
    return Described(name, "", None, "")


def _fields(cls: type) -> list[Described]:
    fields = []
    for name, parameter in inspect.signature(cls).parameters.items():
        field = _attribute(cls, name)
        if get_origin(parameter.annotation) is Literal:
            field = field._replace(type=" | ".join(map(_value, get_args(parameter.annotation))))
        fields.append(field._replace(default=_default(parameter)))
    return fields


def _signature(name: str, function: Any) -> str:
    words = [word for word in parameters(function, spell=_value) if word != "self"]
    returns = _spelled(_parsed(function)[0].returns) if not inspect.isclass(function) else ""
    is_type_variable = returns.startswith("_")
    call = f"{name}({', '.join(words)})" + (
        f" -> {returns}" if returns not in ("", "None") and not is_type_variable else ""
    )
    return textwrap.fill(call, LONGEST_LINE, subsequent_indent="    ", break_on_hyphens=False)


def _heading(name: str, thing: Any, *code: str) -> Iterator[str]:
    if not thing.__doc__ or thing.__doc__.startswith(f"{name}("):  # which a dataclass makes up
        raise ValueError(f"{name} has no docstring.")
    title = name.replace("__", r"\_\_")
    yield f"## {title} {{#{name}}}"
    yield inspect.cleandoc(thing.__doc__)
    if any(code):
        yield "```python\n" + "\n".join(filter(None, code)) + "\n```"


def _function(name: str, function: Any, imported: str = "") -> Iterator[str]:
    yield from _heading(name, function, imported, _signature(name, function))
    yield _bullets(name, _arguments(function))


def _settings(cls: type[Model]) -> Iterator[str]:
    if cls.name in METHODS:
        yield f"From a shell it is `{cls.name}`."
    if settings := _fields(cls.Config):
        yield "Its settings, which are keywords in Python and `--set NAME=VALUE` in a shell:"
        yield _bullets(f"{cls.__name__}.Config", settings)
    if cls.presets:
        yield "Presets: " + ", ".join(f'`"{preset}"`' for preset in cls.presets) + "."
    if cls.adjustable:
        yield "These can change after training: " + ", ".join(f"`{name}`" for name in cls.adjustable) + "."


def _class(name: str, cls: type, members: list[str], imported: str) -> Iterator[str]:
    is_record = dataclasses.is_dataclass(cls) or issubclass(cls, tuple)
    is_called = bool(imported) and (is_record or inspect.isfunction(cls.__init__))
    yield from _heading(name, cls, imported, _signature(name, cls) if is_called else "")
    methods = {member: getattr(cls, member) for member in members if inspect.isroutine(getattr(cls, member, None))}
    methods = {member: method for member, method in methods.items() if not isinstance(method, cached_property)}
    yield _bullets(name, _fields(cls) if is_record else _arguments(cls.__init__) if is_called else [])
    if base := next((base for base in cls.__mro__[1:] if base.__name__ in procplan.__all__), None):
        yield f"It has all that a `{base.__name__}` has."
    if issubclass(cls, Model):
        yield from _settings(cls)
    if attributes := [_attribute(cls, member) for member in members if member not in methods]:
        yield "Attributes:"
        yield _bullets(name, attributes)
    for member, method in methods.items():
        yield from _function(f"{name}.{member}", method)


def entry(place: str, members: str = "", is_imported: bool = True) -> str:
    """`place` is a name of the package, or `module:name` within it. What is only ever returned isn't imported."""
    module, _, name = place.rpartition(":")
    module = f"procplan.{module}" if module else "procplan"
    thing = getattr(importlib.import_module(module), name)
    imported = f"from {module} import {name}" if is_imported else ""
    parts = (
        _class(name, thing, members.split(), imported) if inspect.isclass(thing) else _function(name, thing, imported)
    )
    return "\n\n".join(filter(None, parts))


def page(*entries: str) -> Markdown:
    return Markdown("\n\n".join(entries))


def _flag(action: argparse.Action, parser: argparse.ArgumentParser) -> Described:
    formatter = parser._get_formatter()
    about = formatter._expand_help(action) if action.help else ""
    if action.required and action.option_strings:
        about += "; required"
    return Described(formatter._format_action_invocation(action), "", None, about)


def commands() -> Markdown:
    """Each command's own flags, then the groups of flags that several share."""
    parts, shared = [], {}
    for name, parser in command_parsers().items():
        places = [action.metavar or action.dest.upper() for action in parser._positionals._group_actions]
        parts += [
            f"## procplan {name}",
            parser.description,
            f"```sh\n{' '.join(['procplan', name, *places])} [flags]\n```",
        ]
        flags, links = [], []
        for group in parser._action_groups:
            own = [_flag(action, parser) for action in group._group_actions if action.dest != "help"]
            if group.title in SHARED and shared.setdefault(group.title, own) == own:
                links.append(f"[{group.title}](#flags-for-{group.title.replace(' ', '-')})")
            else:
                flags += own
        flags.sort(key=lambda flag: flag.name in ("--json", "--overwrite"))  # what is particular to it comes first
        parts += [_bullets(name, flags), f"It also takes the flags for {', '.join(links)}." if links else ""]
    for title, flags in shared.items():
        parts += [f"## Flags for {title}", _bullets(title, flags)]
    return page(*filter(None, parts))


def limits() -> Markdown:
    lines = [f"| {what} | {most:,} |" for what, most in LIMITS.items()]
    return Markdown("\n".join(["| the | is at most |", "|---|---:|", *lines]))
