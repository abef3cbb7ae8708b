"""Block, then combine, where the blocks are the partitions of a Dask array or frame.

A pass is a function of one `Part`. Its results come back in the partitions' order, so their
combination does not depend on which worker held what. What a pass keeps in a part's `memo` is a
cache: it is lost when the part is moved, spilled to disk or computed again, and freed with it.
Without a cluster it outlasts the part, so each pass checks that the rows have come back the same.
"""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from klastra.compute.exchange import Graph
from klastra.compute.inputs import check_rows, is_dask
from klastra.compute.lazy import as_dask_array, check_dask, is_frame
from klastra.compute.rows import Rows, as_matrix, as_rows, take, values_of
from klastra.compute.scheduling import Own, schedule
from klastra.compute.threads import current_limit, thread_limit

Result = TypeVar("Result")

_MARKED_VALUES = 1024


class _CutsDiffer(ValueError):
    """A partition has not as many rows as its companion has values."""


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
                raise _CutsDiffer(
                    f"A partition of X has {self.size} rows, but {len(companion)} labels or "
                    "weights. Give them the partitions of X."
                )
        self.memo, self.companions = memo, companions
        self.matrix = as_matrix(check_rows(matrix)) if self.size else matrix
        self.mark = self.size, _checksum(values_of(self.rows)) if self.size else 0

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
    """The caller's frame, or array with known sizes. Unlike the parts, it holds no memory."""

    def __init__(self, objects: Any, columns: int, dtype: np.dtype) -> None:
        """`objects` are `Graph.objects` with a `Part` each. A first pass counts the rows."""
        self._runner, self.dtype = schedule(objects), dtype
        self.objects = self._runner.objects
        """Those of the empty partitions too, for work that a pass cannot do."""
        counted = self._runner.run(_measure, dict.fromkeys(range(len(objects)), ()), {})
        self._marks, held = zip(*counted, strict=True)
        self.all_sizes = tuple(size for size, _ in self._marks)
        self._bytes = {index: held[index] for index, size in enumerate(self.all_sizes) if size}
        self.indices = list(self._bytes)
        """Among all partitions, those at the places of `sizes`."""
        self.sizes = np.array([self.all_sizes[index] for index in self.indices], np.intp)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.shape = int(self.sizes.sum()), columns

    @classmethod
    def of(cls, X: Any, *companions: Any, prepare: Preparation | None = None) -> Self:
        """Each companion has a value for each row, in Dask or in memory, or is None."""
        X = as_dask_array(given := check_dask(X))

        def cut(may_guess: bool) -> Any:
            shares = (_cut_like(X, companion, may_guess) for companion in companions)
            return _each_part(_make_part, prepare, X, *shares)

        try:
            made = cls(cut(may_guess=True), X.shape[1], X.dtype)
        except _CutsDiffer:
            made = cls(cut(may_guess=False), X.shape[1], X.dtype)
        made.source = given if is_frame(given) else with_sizes(X, made.all_sizes)
        return made

    def derive(self, prepare: Preparation) -> Self:
        """Other partitions, each made from one of these."""
        made = type(self)(_each_part(_prepared, prepare, self.objects), self.shape[1], self.dtype)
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
        pairs = ((self.indices[place], given) for place, given in own.items())
        known = {index: (index, self._marks[index], *given) for index, given in pairs}
        return self._runner.run(visit, known, self._bytes)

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
        return stack(self.map_some(function, own, *arguments))[order.argsort()]


def stack(chunks: Sequence[Any]) -> Any:
    return sparse.vstack(chunks, "csr") if sparse.issparse(chunks[0]) else np.concatenate(chunks)


def with_sizes(X: Any, sizes: Sequence[int]) -> Any:
    """A Dask array of rows whose chunks are now known to have these sizes."""
    import dask.array

    return dask.array.Array(X.dask, X.name, (tuple(sizes), *X.chunks[1:]), meta=X._meta)


def _cut_like(X: Any, companion: Any, may_guess: bool) -> Any:
    """The companion in the chunks of `X`. As many chunks of unknown size are mostly the same."""
    import dask.array

    if companion is None:
        return None
    if not is_dask(companion):
        companion, may_guess = dask.array.from_array(np.asarray(companion), -1, name=False), False
    if (companion := as_dask_array(companion)).ndim != 1:
        raise ValueError(f"Labels and weights need one dimension, but have {companion.ndim}.")
    is_unknown = np.isnan(X.shape[0] + companion.shape[0])
    if may_guess and is_unknown and companion.numblocks[0] == X.numblocks[0]:
        return companion
    X, companion = (
        one.copy().compute_chunk_sizes() if np.isnan(one.shape[0]) else one
        for one in (X, companion)
    )
    if len(companion) != len(X):
        raise ValueError(f"X has {len(X)} rows, but {len(companion)} labels or weights.")
    return companion.rechunk(X.chunks[:1])


def _each_part(make: Callable[..., Part], prepare: Preparation | None, *arrays: Any) -> Any:
    """`make` of each chunk of the arrays, some of which may be None, wherever that lies."""
    graph, count = Graph(), arrays[0].numblocks[0]
    stages = ([None] * count if array is None else graph.use(array) for array in arrays)
    chunks = zip(*stages, strict=True)
    return graph.objects([graph.call(make, prepare, Memo(), *chunk) for chunk in chunks])


def _make_part(prepare: Preparation | None, memo: Memo, chunk: Any, *companions: Any) -> Part:
    values = (one if one is None else np.asarray(one) for one in companions)
    if prepare is None:
        return Part(memo, chunk, *values)
    return _prepared(prepare, memo, Part(Memo(), chunk, *values))


def _prepared(prepare: Preparation, memo: Memo, part: Part) -> Part:
    return Part(memo, *prepare(part.rows, *part.companions)) if part.size else part


def _checksum(values: np.ndarray) -> int:
    """Of some of the values, without their last digits."""
    some = values.flat[:: values.size // _MARKED_VALUES | 1].astype(np.float64)
    return zlib.crc32((some.view(np.uint64) >> 20).tobytes())


def _measure(part: Part) -> tuple[tuple[int, int], int]:
    return part.mark, part.__sizeof__()


def _visit(
    function: Callable[..., Result],
    arguments: tuple[Any, ...],
    n_jobs: int | None,
    part: Part,
    index: int,
    mark: tuple[int, int],
    *own: Any,
) -> Result:
    if part.mark != mark:
        raise ValueError(
            f"Partition {index} of X has other rows, or another order, each time that Dask "
            "computes it. Pass X.persist(), or write X to files and read those."
        )
    try:
        with thread_limit(n_jobs):
            return function(part, *own, *arguments)
    except ValueError as error:  # Its row numbers count from the start of the partition.
        error.args = (f"In partition {index}: {error}",)
        raise


def _take(part: Part, chosen: np.ndarray) -> Any:
    return as_matrix(take(part.rows, chosen))
