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

    def distances(self, start: int, stop: int, squared: bool) -> np.ndarray:
        """From rows `start` to `stop` to all rows."""
        chunk = np.empty((stop - start, len(self.norms)))
        _fill(split(len(chunk), 100 * len(self.norms), multiple=1), self, start, squared, chunk)
        return chunk


@block_pass
@kernel
def _fill(start: int, stop: int, index: Index, base: int, squared: bool, chunk: np.ndarray) -> None:
    rows, columns, norms = index
    for row in range(base + start, base + stop):
        line, norm = chunk[row - base], norms[row]
        for other in range(line.size):
            line[other] = norm + norms[other]
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            column, factor = rows.indices[at], -2 * rows.data[at]
            for entry in range(columns.indptr[column], columns.indptr[column + 1]):
                line[simd.read(columns.indices, entry)] += factor * simd.read(columns.data, entry)
        for other in range(line.size):
            if line[other] < norm * CANCELLATION:
                line[other] = _by_differences(rows, row, other)
        for other in range(0 if squared else line.size):
            line[other] = math.sqrt(line[other])


@helper
def _by_differences(X: SparseRows, row: int, other: int) -> float:
    """Merge the two rows' sorted entries."""
    total, left, right = 0.0, X.indptr[row], X.indptr[other]
    while left < X.indptr[row + 1] or right < X.indptr[other + 1]:
        left_column = X.indices[left] if left < X.indptr[row + 1] else X.shape[1]
        right_column = X.indices[right] if right < X.indptr[other + 1] else X.shape[1]
        gap = 0.0
        if left_column <= right_column:
            gap, left = X.data[left], left + 1
        if right_column <= left_column:
            gap, right = gap - X.data[right], right + 1
        total += gap * gap
    return total
