"""A disk cache of compiled kernels that cannot go stale.

Numba's own cache watches only the file that defines a kernel, and its shared index can mix up two
processes that fill it at once. Ours keeps one file for each kernel, signature and processor,
replaces it in one step, and trusts it only if every source file of the package is unchanged.
Unlike Numba's, it also reads a folder that it cannot write, such as one filled for an image.
"""

import hashlib
import logging
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import (
    InTreeCacheLocator,
    NullCache,
    UserProvidedCacheLocator,
    UserWideCacheLocator,
)
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from klastra.compute.progress import COMPILING, report


@cache
def _fingerprint() -> bytes:
    """A digest of everything that compiled code depends on, the processor aside."""
    tools = (sys.version, numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK)
    digest = hashlib.sha256(repr(tools).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()


_fingerprint()  # Taken now, while the files on disk are those that were imported.


class KernelCache(NullCache):
    def __init__(self, function: Any) -> None:
        self._py_func = function

    def _folders(self) -> list[Path]:
        """Where Numba would keep this kernel, and where it would turn if it may not write there."""
        first = UserProvidedCacheLocator if numba.config.CACHE_DIR else InTreeCacheLocator
        place = self._py_func, self._py_func.__code__.co_filename
        return [Path(locator(*place).get_cache_path()) for locator in (first, UserWideCacheLocator)]

    def _file(self, signature: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()
        name = f"{self._py_func.__module__}.{self._py_func.__qualname__}-{variant[:16]}"
        return Path(f"{name}.{sys.implementation.cache_tag}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self._folders():
            with suppress(OSError):
                content = (folder / self._file(signature, context.codegen())).read_bytes()
                seal, payload = content[:32], content[32:]
                if seal == _seal(payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        report(COMPILING, 0, 1)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # Addresses hold in this process only.
            return
        payload = dumps(compiled._reduce())
        for folder in self._folders():
            with suppress(OSError):
                _replace(folder / self._file(signature, compiled.codegen), _seal(payload) + payload)
                return
        _say_unsaved()


def _replace(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{uuid.uuid4().hex[:8]}")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@cache
def _say_unsaved() -> None:
    logging.getLogger("klastra").warning(
        "klastra cannot save its compiled kernels, so every process compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that can be written."
    )


def _seal(payload: bytes) -> bytes:
    """Matches only for an undamaged file made from today's sources."""
    return hashlib.sha256(_fingerprint() + payload).digest()
