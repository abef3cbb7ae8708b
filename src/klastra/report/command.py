"""The command that makes a result again. It names files, but never their folders."""

import csv
import io
import os
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from inspect import signature
from itertools import takewhile
from numbers import Number
from pathlib import Path
from typing import Any

from klastra.report.wording import listing

_LONGEST = 50_000
_PAIRS = {"parameters": "--set", "roles": "--role"}
_LISTS = {"columns": "--columns", "exclude": "--exclude", "estimators": "--algorithms"}
_FILES = ("align",)
_UNTOLD = ("scheduler",)  # which changes no result, and is no reader's business


@dataclass(frozen=True)
class Request:
    """What was asked for, as far as that differs from the defaults."""

    function: str
    files: tuple[str, ...]
    """There is none for a frame or an array."""
    options: dict[str, Any]
    """Anything that cannot be written down, such as an array, is `...`."""

    @classmethod
    def of(cls, function: Any, arguments: Mapping[str, Any]) -> "Request":
        """`arguments` are those of the call, by name. No iterator among them is used up."""
        first, *keywords = signature(function).parameters.values()
        defaults = {keyword.name: keyword.default for keyword in keywords}
        given: dict[str, Any] = {}
        for one in keywords:
            is_rest = one.kind is one.VAR_KEYWORD
            given |= arguments[one.name] if is_rest else {one.name: arguments[one.name]}
        plain = {
            name: _written(name, value) for name, value in given.items() if name not in _UNTOLD
        }
        options = {
            name: value
            for name, value in plain.items()
            if value not in (defaults.get(name), [], {})
        }
        source = arguments[first.name]
        sources = source if isinstance(source, list | tuple) else [source]
        return cls(function.__name__, tuple(takewhile(bool, map(_file_name, sources))), options)

    @property
    def file(self) -> str | None:
        """As a title."""
        return listing(list(self.files), 1) or None

    @property
    def is_for_shell(self) -> bool:
        return self.file is not None and all(map(_suits_shell, self.options.items()))

    @property
    def command(self) -> str:
        text = shlex.join(self._words()) if self.is_for_shell else self._call()
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n(cut short)"

    def _words(self) -> Iterator[str]:
        yield from ("klastra", "run" if self.function == "analyze" else self.function)
        yield from (f"./{file}" if file.startswith("-") else file for file in self.files)
        for name, value in self.options.items():
            for option, text in _spelled(name, value):
                yield from [f"{option}={text}"] if text.startswith("-") else [option, text]

    def _call(self) -> str:
        keywords = [f"{name}={_source(value)}" for name, value in self.options.items()]
        table = repr([*self.files] if self.files[1:] else self.file) if self.files else "table"
        return f"klastra.{self.function}({', '.join([table, *keywords])})"


def listed(names: Any) -> Any:
    """An iterator as a list, so that it can be both recorded and used."""
    return list(names) if isinstance(names, Iterator) else names


def _file_name(value: Any) -> str:
    return Path(value).absolute().name if isinstance(value, str | os.PathLike) else ""


def _written(name: str, value: Any) -> Any:
    if name in _FILES:
        return _file_name(value) or _plain(value)
    if name in _LISTS and isinstance(value, Collection) and not isinstance(value, str | Mapping):
        if name == "estimators":
            return list(value) if all(isinstance(one, str) for one in value) else ...
        # A set's order changes from run to run.
        return sorted(map(str, value)) if isinstance(value, Set) else list(map(str, value))
    return _plain(value)


def _plain(value: Any, is_inner: bool = False) -> Any:
    if isinstance(value, Number) or getattr(value, "ndim", None) == 0:
        return value.item() if hasattr(value, "item") else value
    if value is None or isinstance(value, str | range):
        return value
    if isinstance(value, Mapping) and not is_inner:
        return {str(name): _plain(item, True) for name, item in value.items()}
    return ...


def _suits_shell(option: tuple[str, Any]) -> bool:
    name, value = option
    if isinstance(value, dict):
        return name in _PAIRS and ... not in value.values()
    return value is not ... and not (isinstance(value, range) and value.step != 1)


def _spelled(name: str, value: Any) -> Iterable[tuple[str, str]]:
    if name in _PAIRS:
        return [(_PAIRS[name], f"{key}={item}") for key, item in value.items()]
    if name in _LISTS:
        line = io.StringIO()
        csv.writer(line).writerow([value] if isinstance(value, str) else value)
        return [(_LISTS[name], line.getvalue().removesuffix("\r\n"))]
    if isinstance(value, range):
        value = value[0] if len(value) == 1 else f"{value[0]}..{value[-1]}"
    elif name == "time_limit" and value is None:
        value = "inf"
    elif value == "\t":
        value = "tab"
    return [(f"--{name.replace('_', '-')}", str(value))]


def _source(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name!r}: {_source(item)}' for name, item in value.items())}}}"
    return "..." if value is ... else repr(value)
