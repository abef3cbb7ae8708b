"""Remake reference.md from the signatures, docstrings and command options in the code.

Annotations and Typer's own help are left out, since their text differs between versions.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from typer.main import get_command

from klastra.cli.commands import app

PROPERTIES = (property, cached_property)
PACKAGES = ("", ".cluster", ".selection", ".metrics", ".neighbors", ".plot", ".datasets")
PAGES = {  # by the start of the module in which a name is defined; the longest counts
    "api": "tables.md",
    "api.comparing": "comparing.md#compare",
    "api.predicting": "models.md",
    "api.scoring": "comparing.md#score",
    "cluster.birch": "birch.md",
    "cluster.density": "density.md",
    "cluster.hierarchy": "hierarchies.md",
    "cluster.kmeans": "kmeans.md",
    "cluster.mixture": "mixtures.md",
    "cluster.spectral": "spectral.md",
    "datasets": "kmeans.md#example-data",
    "metrics": "scores.md",
    "neighbors": "neighbors.md",
    "plot": "plots.md",
    "selection": "auto.md",
    "selection.elbows": "kmeans.md#the-elbow",
}
COMMAND_PAGES = {
    "run": "tables.md",
    "predict": "models.md#labelling-new-rows",
    "compare": "comparing.md#compare",
    "score": "comparing.md#score",
    "warmup": "tables.md#options",
}

OPENING = """\
# Reference

Every command and public name, each with a link to the page that explains it.
`python docs/make_reference.py` writes this page from the code.

## Commands

`klastra --version` prints the version. `-h` or `--help`, alone or after a command, prints the help.
`python -m klastra` is the same as `klastra`.

| exit code | meaning |
|---|---|
| 0 | success, whatever the verdict or the drift |
| 1 | a problem with the input, a value, the output or memory; one line on stderr names it |
| 2 | a malformed command line |
| 130 | Ctrl-C |
| 143 | SIGTERM |
"""
PYTHON = """\
## Python

`help(name)` describes the parameters and attributes. Estimators also have the methods that they
inherit from scikit-learn, such as `get_params`, `set_params` and a clusterer's `fit_predict`.
`**reading` stands for [the keywords that say how a table is read](reading.md#formats).
"""


def reference() -> str:
    return "\n".join([OPENING, *commands(), PYTHON, *packages()])


def commands() -> Iterator[str]:
    for name, command in get_command(app).commands.items():
        needed = [spelling(one) for one in command.params if one.required]
        usage = " ".join([f"klastra {name}", *needed])
        yield f"### `klastra {name}`\n"
        yield f"[`{usage}`]({COMMAND_PAGES[name]}): {first_paragraph(command.help)}\n"
        if command.params:
            rows = [f"| `{spelling(one)}` | {meaning(one)} |" for one in command.params]
            escaped = [re.sub(r"(?<=\S)\|(?=\S)", r"\\|", row) for row in rows]
            yield "\n".join(["| argument | meaning |", "|---|---|", *escaped, ""])


def spelling(parameter: Any) -> str:
    name, value = parameter.opts[0], parameter.metavar or parameter.name.upper()
    if not name.startswith("-"):
        return value
    if isinstance(parameter.default, Enum):
        value = "|".join(choice.value for choice in type(parameter.default))
    return name if parameter.is_flag else f"{name} {value}"


def meaning(parameter: Any) -> str:
    default = getattr(parameter.default, "value", parameter.default)
    if parameter.required or default is None or default is False:
        return parameter.help
    return f"{parameter.help} By default `{default}`."


def packages() -> Iterator[str]:
    """A name that several packages offer is described under the first."""
    described = []
    for package in (import_module(f"klastra{name}") for name in PACKAGES):
        public = {name: getattr(package, name) for name in sorted(package.__all__, key=str.lower)}
        again = [f"`{name}`" for name, one in public.items() if one in described]
        new = [one for one in public.values() if callable(one) and one not in described]
        described += new
        yield f"### `{package.__name__}`\n"
        if again:
            yield f"From above: {', '.join(again)}.\n"
        yield "".join(map(entry, new))


def entry(thing: Any) -> str:
    """Results are not made by users, so they are listed without a signature."""
    name, lines = f"[**`{thing.__name__}`**]({page_of(thing)})", [summary(thing)]
    if not inspect.isclass(thing):
        name += f"`{signature(thing)}`"
    elif issubclass(thing, BaseEstimator):
        name += f"`{signature(thing)}`"
        lines.append(listing("Methods", methods(thing())))
    else:
        lines.append(listing("Fields", fields(thing)))
        lines.append(listing("Methods", methods(thing)))
    return "\\\n  ".join(filter(None, [f"- {name}", *lines])) + "\n"


def fields(kind: type) -> list[str]:
    """With those of its bases, and properties too."""
    names = []
    for base in reversed(kind.__mro__):
        names += inspect.get_annotations(base)
        names += [key for key, one in vars(base).items() if isinstance(one, PROPERTIES)]
    return list(dict.fromkeys(names))


def methods(thing: Any) -> list[str]:
    """Those that klastra defines. Only an instance shows which of them an estimator turns off."""
    return [
        name + signature(one)
        for name in dir(thing)
        if inspect.isroutine(one := getattr(thing, name, None))
        and str(getattr(one, "__module__", "")).startswith("klastra")
    ]


def listing(label: str, members: list[str]) -> str:
    public = [f"`{member}`" for member in members if not member.startswith("_")]
    return f"{label}: {', '.join(public)}." if public else ""


def signature(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return re.sub(r"<function (\S+) at \w+>", r"\1", str(inspect.Signature(bare)))


def summary(thing: Any) -> str:
    """Python gives a dataclass without a docstring its signature for one."""
    if not thing.__doc__ or (
        is_dataclass(thing) and thing.__doc__.startswith(thing.__name__ + "(")
    ):
        raise ValueError(f"{thing.__module__}.{thing.__name__} is public, and needs a docstring")
    return first_paragraph(thing.__doc__)


def first_paragraph(text: str) -> str:
    return " ".join(inspect.cleandoc(text).split("\n\n")[0].split())


def page_of(thing: Any) -> str:
    homes = [home for home in PAGES if thing.__module__.startswith(f"klastra.{home}")]
    if not homes:
        raise ValueError(f"PAGES names no page for {thing.__module__}.{thing.__name__}")
    return PAGES[max(homes, key=len)]


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8", newline="\n")
