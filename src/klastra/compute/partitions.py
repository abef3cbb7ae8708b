"""Block, then combine, where the blocks are the partitions of a Dask array or frame.

A pass is a function of one `Part`. Its results come back in the partitions' order, so their
combination does not depend on which worker held what. What a pass keeps in a part's `memo` is a
cache: it is lost when the part is moved, spilled to disk or computed again, and freed with it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from klastra.compute.inputs import check_rows, is_dask
from klastra.compute.lazy import dask_rows
from klastra.compute.rows import Rows, as_matrix, as_rows, take
from klastra.compute.scheduling import Own, schedule
from klastra.compute.threads import current_limit, thread_limit

Result = TypeVar("Result")


class Memo:
    """A pass takes its state out while it works, since Dask may run a task twice at once."""

    def __init__(self) -> None:
        self._kept: dict[Any, Any] = {}

    def take(self, key: Any) -> Any:
        return self._kept.pop(key, None)

    def keep(self, key: Any, state: Any) -> None:
        """This replaces all else. The state must not hold the rows, which may have to go."""
        self._kept = {key: state}

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


class Part:
    """One partition: its rows, and its share of each companion, such as weights or labels."""

    def __init__(self, memo: Memo, matrix: Any, *companions: np.ndarray | None) -> None:
        self.size = matrix.shape[0]
        for companion in companions:
            if companion is not None and len(companion) != self.size:
                raise ValueError(
                    f"A partition of X has {self.size} rows, but {len(companion)} labels or "
                    "weights. Give them the partitions of X."
                )
        self.memo, self.companions = memo, companions
        self.matrix = as_matrix(check_rows(matrix)) if self.size else matrix

    @property
    def rows(self) -> Rows:
        return as_rows(self.matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.memo, self.matrix, *self.companions)

    def __sizeof__(self) -> int:
        """Dask decides by this what to move, and what to spill."""
        from dask.sizeof import sizeof

        return sizeof(self.matrix) + sizeof(self.companions)


Preparation = Callable[..., tuple[Any, ...]]
"""From a chunk and its companions to the matrix and companions of its part."""


class Partitions:
    """The rows of a Dask array or frame, for passes to run over. Empty partitions are skipped."""

    source: Any
    """The caller's rows as a Dask array of known size. Unlike the parts, it holds no memory."""

    def __init__(self, parts: Sequence[Any], columns: int, dtype: np.dtype) -> None:
        """`parts` are `dask.delayed` objects that give a `Part` each. A first pass counts rows."""
        self.runner, self.dtype = schedule(parts), dtype
        counted = self.runner.run(_measure, dict.fromkeys(range(len(parts)), ()), {})
        self.all_sizes = tuple(size for size, _ in counted)
        self._bytes = {index: held for index, (size, held) in enumerate(counted) if size}
        self._indices = list(self._bytes)
        self.sizes = np.array([self.all_sizes[index] for index in self._indices], np.intp)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.shape = int(self.sizes.sum()), columns

    @classmethod
    def of(cls, X: Any, *companions: Any, prepare: Preparation | None = None) -> Self:
        """Each companion has a value for each row, in Dask or in memory, or is None."""
        import dask

        X = dask_rows(X)
        shares = [_cut_like(X, companion) for companion in companions]
        make = dask.delayed(partial(_make_part, prepare), name="part", pure=False)
        chunks = zip(X.to_delayed().ravel(), *shares, strict=True)
        made = cls([make(Memo(), *chunk) for chunk in chunks], X.shape[1], X.dtype)
        made.source = with_sizes(X, made.all_sizes)
        return made

    def derive(self, prepare: Preparation) -> Self:
        """Other partitions, each made from one of these."""
        import dask

        make = dask.delayed(partial(_remake_part, prepare), name="part", pure=False)
        parts = [make(Memo(), self.runner.partitions[index]) for index in self._indices]
        made = type(self)(parts, self.shape[1], self.dtype)
        made.source = self.source
        return made

    def require_rows(self) -> Self:
        if not self.shape[0]:
            raise ValueError("X has no rows.")
        return self

    def map(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """`function(part, *arguments)` for each part, in order."""
        return self.map_some(function, dict.fromkeys(range(len(self.sizes)), ()), *arguments)

    def map_some(self, function: Callable[..., Result], own: Own, *arguments: Any) -> list[Result]:
        """`function(part, *own[place], *arguments)` for the parts at those places of `sizes`."""
        visit = partial(_visit, function, arguments, current_limit())
        indices = {self._indices[at]: (self._indices[at], *given) for at, given in own.items()}
        return self.runner.run(visit, indices, self._bytes)

    def delayed(self) -> list[Any]:
        """The parts at the places of `sizes`, as `dask.delayed` objects."""
        import dask

        return [dask.delayed(self.runner.partitions[index]) for index in self._indices]

    def take(self, chosen: np.ndarray) -> Rows:
        """The chosen rows, brought here."""
        return as_rows(self.fetch(_take, *self.locate(chosen)))

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place of each row's part, and its number there."""
        places = self.starts.searchsorted(rows, "right") - 1
        return places, rows - self.starts[places]

    def fetch(
        self, function: Callable[..., Any], places: np.ndarray, keys: np.ndarray, *arguments: Any
    ) -> Any:
        """A row or value for each key, from `function(part, keys, *arguments)` at its place."""
        order = places.argsort(kind="stable")
        used, firsts = np.unique(places[order], return_index=True)
        own = dict(zip(used, zip(np.split(keys[order], firsts[1:])), strict=True))
        found = self.map_some(function, own, *arguments)
        joined = sparse.vstack(found, "csr") if sparse.issparse(found[0]) else np.concatenate(found)
        return joined[order.argsort()]


def with_sizes(X: Any, sizes: Sequence[int]) -> Any:
    """A Dask array of rows whose chunks are now known to have these sizes."""
    import dask.array

    return dask.array.Array(X.dask, X.name, (tuple(sizes), *X.chunks[1:]), meta=X._meta)


def _cut_like(X: Any, companion: Any) -> Sequence[Any]:
    """The companion's values for each chunk of `X`."""
    import dask.array

    if companion is None:
        return [None] * X.numblocks[0]
    if not is_dask(companion):
        companion = dask.array.from_array(np.asarray(companion), -1, name=False)
    elif hasattr(companion, "to_dask_array"):
        companion = companion.to_dask_array()
    if companion.ndim != 1:
        raise ValueError(f"Labels and weights need one dimension, but have {companion.ndim}.")
    is_unknown = np.isnan(X.shape[0] + companion.shape[0])
    if not (is_unknown and companion.numblocks[0] == X.numblocks[0] > 1):
        X, companion = (
            one.copy().compute_chunk_sizes() if np.isnan(one.shape[0]) else one
            for one in (X, companion)
        )
        if len(companion) != len(X):
            raise ValueError(f"X has {len(X)} rows, but {len(companion)} labels or weights.")
        companion = companion.rechunk(X.chunks[:1])
    return list(companion.to_delayed())


def _make_part(prepare: Preparation | None, memo: Memo, chunk: Any, *companions: Any) -> Part:
    part = Part(memo, chunk, *(one if one is None else np.asarray(one) for one in companions))
    return Part(memo, *prepare(part.rows, *part.companions)) if prepare and part.size else part


def _remake_part(prepare: Preparation, memo: Memo, part: Part) -> Part:
    return Part(memo, *prepare(part.rows, *part.companions))


def _measure(part: Part) -> tuple[int, int]:
    return part.size, part.__sizeof__()


def _visit(
    function: Callable[..., Result],
    arguments: tuple[Any, ...],
    n_jobs: int | None,
    part: Part,
    index: int,
    *own: Any,
) -> Result:
    try:
        with thread_limit(n_jobs):
            return function(part, *own, *arguments)
    except ValueError as error:  # Its row numbers count from the start of the partition.
        error.args = (f"In partition {index}: {error}",)
        raise


def _take(part: Part, chosen: np.ndarray) -> Any:
    return as_matrix(take(part.rows, chosen))
