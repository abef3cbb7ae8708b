"""Dense and sparse rows behind one interface, so that no algorithm is written twice.

Only the few operations that touch a row's storage come in pairs; `by_layout` joins each pair, and
the compiler picks a side from the type of the rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from scipy import sparse

from klastra.compute import simd
from klastra.compute.compilation import Compiled, compile_as, helper


class SparseRows(NamedTuple):
    """A CSR matrix in the form that kernels take."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]


Rows = np.ndarray | SparseRows

UNWEIGHTED = np.empty(0)
"""The weights of rows that all weigh 1."""
UNWEIGHTED.flags.writeable = False


def as_rows(X: Any) -> Rows:
    """A C-ordered float array or a CSR matrix, with every detail fixed that kernels specialise on."""
    if isinstance(X, np.ndarray):
        return read_only(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    indices = X.indices.astype(np.int32, copy=False).view(np.uint32)
    arrays = (X.data, indices, X.indptr.astype(np.int64, copy=False))
    data, indices, indptr = (read_only(np.ascontiguousarray(array)) for array in arrays)
    return SparseRows(data, indices, indptr, (int(X.shape[0]), int(X.shape[1])))


def as_matrix(X: Rows) -> Any:
    """The rows as NumPy or SciPy knows them."""
    if isinstance(X, np.ndarray):
        return X
    indptr = X.indptr.astype(np.int32) if X.data.size < 2**31 else X.indptr
    return sparse.csr_array((X.data, X.indices.view(np.int32), indptr), shape=X.shape)


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def values_of(X: Rows) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.data


def row_size(X: Rows) -> float:
    """How many values a row stores, on average."""
    return values_of(X).size / X.shape[0]


def take(X: Rows, chosen: np.ndarray) -> Rows:
    return as_rows(X.take(chosen, axis=0) if isinstance(X, np.ndarray) else as_matrix(X)[chosen])


def take_points(X: Rows, chosen: np.ndarray) -> np.ndarray:
    """The chosen rows, dense and in float64."""
    rows = X.take(chosen, axis=0) if isinstance(X, np.ndarray) else as_matrix(X)[chosen].toarray()
    return rows.astype(np.float64, copy=False)


def by_layout(for_dense: Compiled, for_sparse: Compiled) -> Compiled:
    """One helper from two, chosen by whether the first argument holds dense or sparse rows."""

    def either(*arguments: Any) -> Any:
        raise TypeError(f"Only compiled code can call {for_dense.__name__}.")

    return compile_as(
        either, lambda given: for_dense if isinstance(given[0], types.Array) else for_sparse
    )


@helper
def weight_of(weights: np.ndarray, row: int) -> float:
    return simd.read(weights, row) if weights.size else 1.0


def _add_dense(
    X: np.ndarray, row: int, weight: float, anchors: np.ndarray, sums: np.ndarray, target: int
) -> None:
    columns = X.shape[1]
    for column in range(0, columns - 3, 4):
        at = (target, column)
        four = simd.convert(simd.load(X, (row, column), 4), sums) - simd.load(anchors, at, 4)
        simd.store(sums, at, simd.multiply_add(four, weight, simd.load(sums, at, 4)))
    if columns & 2:
        at = (target, columns & -4)
        two = simd.convert(simd.load(X, (row, columns & -4), 2), sums) - simd.load(anchors, at, 2)
        simd.store(sums, at, simd.multiply_add(two, weight, simd.load(sums, at, 2)))
    if columns & 1:
        at = (target, columns - 1)
        one = simd.convert(simd.load(X, (row, columns - 1), 1), sums) - simd.load(anchors, at, 1)
        simd.store(sums, at, simd.multiply_add(one, weight, simd.load(sums, at, 1)))


def _add_sparse(
    X: SparseRows, row: int, weight: float, anchors: np.ndarray, sums: np.ndarray, target: int
) -> None:
    for at in range(X.indptr[row], X.indptr[row + 1]):
        sums[target, simd.read(X.indices, at)] += simd.read(X.data, at) * weight


add_row = by_layout(_add_dense, _add_sparse)
"""Add `weight * (X[row] - anchors[target])` to `sums[target]`. See `anchors_for`."""


def anchors_for(X: Rows, near: np.ndarray) -> np.ndarray:
    """The points to sum rows from.

    Offsets from a point `near` the rows keep their digits far from the origin, and make the mean
    of equal rows exact. Offsets of sparse rows would be dense, so their anchors are zero.
    """
    return near if isinstance(X, np.ndarray) else np.zeros(near.shape)


def _copy_dense(X: np.ndarray, row: int, point: np.ndarray) -> None:
    for column in range(point.size):
        point[column] = X[row, column]


def _copy_sparse(X: SparseRows, row: int, point: np.ndarray) -> None:
    for column in range(point.size):
        point[column] = 0.0
    for at in range(X.indptr[row], X.indptr[row + 1]):
        point[X.indices[at]] = X.data[at]


copy_row = by_layout(_copy_dense, _copy_sparse)
