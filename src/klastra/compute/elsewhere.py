"""The error for a name that a package lacks, which says so if scikit-learn has it."""

import sys
from importlib import import_module


def missing_name(package: str, name: str, *homes: str) -> Exception:
    """For a package's `__getattr__` to raise. `homes` are the modules that it stands in for."""
    for home in () if name.startswith("_") else homes:
        if name in import_module(home).__all__:
            message = f"{package} has no {name}. Use scikit-learn's: from {home} import {name}"
            # `from ... import` would drop an AttributeError's message, while `hasattr` needs one.
            is_import = sys._getframe(2).f_code.co_name == "_handle_fromlist"
            return ImportError(message, name=package) if is_import else AttributeError(message)
    return AttributeError(f"module {package!r} has no attribute {name!r}")
