"""Euclidean distances among sparse rows, through an index of each column's entries.

Products cost the sum of the columns' squared entry counts, plus one step for each pair of rows.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.inputs import require_computable
from klastra.compute.rows import SparseRows, as_matrix, sparse_rows
from klastra.compute.tile import CANCELLATION


class Index(NamedTuple):
    rows: SparseRows
    columns: SparseRows
    norms: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, X: SparseRows) -> "Index":
        matrix = as_matrix(X).astype(np.float64)
        norms = matrix.power(2).sum(axis=1)
        require_computable(X, norms.max())
        return cls(sparse_rows(matrix), sparse_rows(matrix.T.tocsr()), norms)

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
    rows, columns, norms = queries.rows, index.columns, index.norms
    for place in range(start, stop):
        row, line = chosen[place], chunk[place]
        norm = queries.norms[row]
        for other in range(line.size):
            line[other] = norm + norms[other]
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            column, factor = rows.indices[at], -2 * rows.data[at]
            for entry in range(columns.indptr[column], columns.indptr[column + 1]):
                other = simd.read(columns.indices, entry)
                if other >= line.size:
                    break
                line[other] += factor * simd.read(columns.data, entry)
        for other in range(line.size):
            if line[other] < (norm + norms[other]) * CANCELLATION:
                line[other] = _by_differences(rows, row, index.rows, other)
        for other in range(0 if squared else line.size):
            line[other] = math.sqrt(line[other])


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
