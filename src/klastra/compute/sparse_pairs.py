"""Euclidean distances among sparse rows, through an index of each column's entries.

Products cost the sum of the columns' squared entry counts, plus one step for each pair of rows. So
the fullest columns are held dense as well, where a vector takes several products at once.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.inputs import require_computable
from klastra.compute.rows import SparseRows, as_matrix, sparse_rows
from klastra.compute.simd import LANES_64
from klastra.compute.tile import CANCELLATION

_FULL = 1 / 5  # of the rows


class Index(NamedTuple):
    rows: SparseRows
    columns: SparseRows
    norms: np.ndarray
    dense: np.ndarray
    places: np.ndarray
    """By column: its line in `dense`, or -1."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, X: SparseRows) -> "Index":
        matrix = as_matrix(X).astype(np.float64)
        norms = matrix.power(2).sum(axis=1)
        require_computable(X, norms.max())
        columns = matrix.T.tocsr()
        is_full = np.diff(columns.indptr) > _FULL * X.shape[0]
        full = columns[is_full].toarray(), np.where(is_full, is_full.cumsum() - 1, -1)
        return cls(sparse_rows(matrix), sparse_rows(columns), norms, *full)

    def distances(
        self, queries: "Index", chosen: np.ndarray, squared: bool, width: int
    ) -> np.ndarray:
        """From the chosen rows of `queries` to the first `width` rows."""
        chunk = np.empty((len(chosen), width))
        blocks = split(len(chunk), 100 * width, multiple=1)
        _fill(blocks, self, queries, chosen.astype(np.int64, copy=False), squared, chunk)
        return chunk


@block_pass
@kernel
def _fill(
    start: int,
    stop: int,
    index: Index,
    queries: Index,
    chosen: np.ndarray,
    squared: bool,
    chunk: np.ndarray,
) -> None:
    rows, norms = queries.rows, index.norms
    for place in range(start, stop):
        row, line = chosen[place], chunk[place]
        norm = queries.norms[row]
        for other in range(line.size):
            line[other] = norm + norms[other]
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            _add_column(index, rows.indices[at], -2 * rows.data[at], line)
        for first in range(0, line.size, LANES_64):
            if first + LANES_64 <= line.size:
                least = (simd.load(norms, first) + norm) * CANCELLATION
                if not simd.mask_bits(simd.load(line, first) < least):
                    continue
            for other in range(first, min(first + LANES_64, line.size)):
                if line[other] < (norm + norms[other]) * CANCELLATION:
                    line[other] = _by_differences(rows, row, index.rows, other)
        for other in range(0 if squared else line.size):
            line[other] = math.sqrt(line[other])


@helper
def _add_column(index: Index, column: int, factor: float, line: np.ndarray) -> None:
    columns, place = index.columns, index.places[column]
    if place >= 0:
        for other in range(line.size):
            product = factor * simd.read(index.dense, (place, other))
            simd.write(line, other, simd.read(line, other) + product)
        return
    for entry in range(columns.indptr[column], columns.indptr[column + 1]):
        other = simd.read(columns.indices, entry)
        if other >= line.size:
            break
        simd.write(line, other, simd.read(line, other) + factor * simd.read(columns.data, entry))


@helper
def _by_differences(X: SparseRows, row: int, Y: SparseRows, other: int) -> float:
    """Merge the two rows' sorted entries."""
    total, left, right = 0.0, X.indptr[row], Y.indptr[other]
    while left < X.indptr[row + 1] or right < Y.indptr[other + 1]:
        left_column = X.indices[left] if left < X.indptr[row + 1] else X.shape[1]
        right_column = Y.indices[right] if right < Y.indptr[other + 1] else X.shape[1]
        gap = 0.0
        if left_column <= right_column:
            gap, left = X.data[left], left + 1
        if right_column <= left_column:
            gap, right = gap - Y.data[right], right + 1
        total += gap * gap
    return total
