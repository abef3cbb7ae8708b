"""Searches that scan lines of the distance matrix: given, or computed a chunk at a time.

This serves precomputed distances, sparse rows and every metric without a term. Each query meets
every row, in the rows' own order. A row is always at distance 0 from itself; a pair that a sparse
matrix leaves out, or whose distance is NaN, is never taken.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from klastra.compute import sparse_pairs
from klastra.compute.blocks import map_blocks, split
from klastra.compute.compilation import kernel
from klastra.compute.pairs import CHUNK_VALUES, library_chunk_rows, require_finite_values
from klastra.compute.progress import report
from klastra.compute.rows import (
    Rows,
    SparseRows,
    as_matrix,
    entry,
    entry_range,
    read_only,
    row_size,
    sparse_rows,
    values_of,
)
from klastra.compute.threads import map_threads, thread_count
from klastra.neighbors.index import Index
from klastra.neighbors.metric import Metric
from klastra.neighbors.task import Task, begin, end, take

Lines = Iterator[tuple[Rows, np.ndarray]]

_WHOLE_ROWS = 4096  # Up to here the whole matrix, of 128 MB at most, is computed once and kept.


class MatrixIndex(Index):
    def __init__(self, X: Rows, metric: Metric) -> None:
        self.rows, self.metric, self.order = X, metric, np.arange(X.shape[0], dtype=np.int32)

    def arrange(self, X: Rows) -> Self:
        return type(self)(X, self.metric)

    def search(
        self,
        stage: str,
        *tasks: Task,
        chosen: np.ndarray | None = None,
        queries: Any = None,
        looks_back: bool = False,
    ) -> None:
        is_self, queries, done = queries is None, queries or self, 0
        chosen = np.arange(len(queries)) if chosen is None else chosen
        for lines, numbers in self.lines(queries, chosen, looks_back):
            positions = chosen[done : done + len(numbers)]
            blocks = split(len(numbers), 20 * row_size(lines) + 500, multiple=1)
            for task in tasks:
                map_blocks(partial(_scan_block, lines, numbers, positions, is_self, task), blocks)
            done += len(numbers)
            report(stage, done, len(chosen))

    def lines(self, queries: Self, chosen: np.ndarray, looks_back: bool) -> Lines:
        """Matrices, and which of their lines belong to the next of the chosen queries."""
        raise NotImplementedError


class GivenIndex(MatrixIndex):
    """Precomputed distances, dense or sparse."""

    def __init__(self, X: Rows, metric: Metric) -> None:
        super().__init__(X, metric)
        self.is_quadratic = not isinstance(X, SparseRows)
        if values_of(X).size and not (lowest := values_of(X).min()) >= 0:
            cause = "Negative values" if lowest < 0 else "NaN"
            raise ValueError(f"{cause} in data passed as precomputed distances.")

    def limit(self, radius: float) -> float:
        # A radius of 0.1 must take in a float32 0.1, which is a little more.
        with np.errstate(over="ignore"):
            return super().limit(values_of(self.rows).dtype.type(radius))

    def lines(self, queries: Self, chosen: np.ndarray, looks_back: bool) -> Lines:
        yield queries.rows, chosen


class SparseIndex(MatrixIndex):
    """Sparse rows, under a metric that comes down to the Euclidean."""

    def __init__(self, X: Rows, metric: Metric) -> None:
        super().__init__(X, metric)
        prepared = metric.prepare(X)[0]
        if isinstance(prepared, np.ndarray):
            prepared = sparse_rows(sparse.csr_array(prepared))
        self._index = sparse_pairs.Index.of(prepared)
        if metric.form == "cosine":  # Even a zero row, which is then at right angles to all.
            self._index.norms[:] = 1

    def lines(self, queries: Self, chosen: np.ndarray, looks_back: bool) -> Lines:
        for part in _parts(chosen, max(CHUNK_VALUES // len(self), 1)):
            width = part[-1] + 1 if looks_back else len(self)
            chunk = self._index.distances(queries._index, part, True, width)
            yield read_only(chunk), np.arange(len(part))


class LibraryIndex(MatrixIndex):
    """Rows under a metric that scikit-learn computes."""

    def __init__(self, X: Rows, metric: Metric) -> None:
        super().__init__(X, metric)
        require_finite_values(X, metric.name)
        from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

        is_boolean = metric.name in PAIRWISE_BOOLEAN_FUNCTIONS
        self._matrix = as_matrix(X).astype(bool if is_boolean else np.float64, copy=False)

    def lines(self, queries: Self, chosen: np.ndarray, looks_back: bool) -> Lines:
        if queries is self and len(self) <= _WHOLE_ROWS:
            yield self._whole, chosen
            return
        size = library_chunk_rows(self.rows, self.metric.name)
        threads = 1 if callable(self.metric.name) else thread_count()
        for wave in _parts(chosen, size * threads):
            rows = [queries._matrix[part] for part in _parts(wave, size)]
            others = self._matrix[: wave[-1] + 1] if looks_back else self._matrix
            for chunk in map_threads(partial(self._distances, others), rows):
                yield chunk, np.arange(len(chunk))

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._distances(self._matrix, self._matrix)

    def _distances(self, others: Any, rows: Any) -> np.ndarray:
        from sklearn.metrics import pairwise_distances

        found = pairwise_distances(rows, others, self.metric.name, **self.metric.options)
        return read_only(np.maximum(found, 0, dtype=np.float64, order="C"))


def _parts(values: np.ndarray, size: int) -> list[np.ndarray]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def _scan_block(
    lines: Rows,
    numbers: np.ndarray,
    positions: np.ndarray,
    is_self: bool,
    task: Task,
    start: int,
    stop: int,
) -> None:
    _scan(lines, numbers[start:stop], positions[start:stop], is_self, task.for_block())


@kernel
def _scan(
    lines: Rows, numbers: np.ndarray, positions: np.ndarray, is_self: bool, task: Task
) -> None:
    for place in range(numbers.size):
        line, query = numbers[place], positions[place]
        limit = begin(task, 0, query)
        if limit <= 0:
            continue
        itself = query if is_self else -1
        if is_self:
            limit = take(task, 0, query, query, 0.0)
        first, last = entry_range(lines, line)
        for at in range(first, last):
            position, distance = entry(lines, line, at)
            if distance < limit and position != itself:
                limit = take(task, 0, query, position, np.float64(distance))
                if limit <= 0:
                    break
        end(task, 0, query)
