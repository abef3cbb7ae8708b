"""A disk cache of compiled kernels that cannot go stale.

Numba's own cache watches only the file that defines a kernel, and its shared index can mix up two
processes that fill it at once. Ours keeps one file for each kernel, signature and processor,
replaces it in one step, and trusts it only if every source file of the package is unchanged.
"""

import hashlib
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache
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


class KernelCache(FunctionCache):
    def _file(self, signature: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()
        name = f"{self._py_func.__module__}.{self._py_func.__qualname__}-{variant[:16]}"
        return Path(self.cache_path, f"{name}.{sys.implementation.cache_tag}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            content = self._file(signature, context.codegen()).read_bytes()
            seal, payload = content[:32], content[32:]
            if seal == _seal(payload):
                return self._impl.rebuild(context, pickle.loads(payload))
        report(COMPILING, 0, 1)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        payload = dumps(self._impl.reduce(compiled))
        file = self._file(signature, compiled.codegen)
        draft = file.with_suffix(f".{uuid.uuid4().hex[:8]}")
        with suppress(OSError):  # A full disk costs a compilation next time, nothing more.
            try:
                draft.write_bytes(_seal(payload) + payload)
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)


def _seal(payload: bytes) -> bytes:
    """Matches only for an undamaged file made from today's sources."""
    return hashlib.sha256(_fingerprint() + payload).digest()
