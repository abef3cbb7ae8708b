"""A package's names, loaded on first use. For one that it lacks, the error says who has it."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def loader(package: str, homes: Mapping[str, str], *theirs: str) -> Callable[[str], Any]:
    """The package's `__getattr__`. `theirs` are the scikit-learn modules that it stands in for."""

    def load(name: str) -> Any:
        if name not in homes:
            raise _missing(package, name, theirs)
        found = getattr(import_module(f"{package}.{homes[name]}"), name)
        setattr(sys.modules[package], name, found)
        return found

    return load


def _missing(package: str, name: str, theirs: tuple[str, ...]) -> Exception:
    for home in () if name.startswith("_") else theirs:
        if name in import_module(home).__all__:
            message = f"{package} has no {name}. Use scikit-learn's: from {home} import {name}"
            # `from ... import` would drop an AttributeError's message, while `hasattr` needs one.
            is_import = sys._getframe(2).f_code.co_name == "_handle_fromlist"
            return ImportError(message, name=package) if is_import else AttributeError(message)
    return AttributeError(f"module {package!r} has no attribute {name!r}")
