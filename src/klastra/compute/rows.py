"""Dense and sparse rows behind one interface, so that no algorithm is written twice.

Only the few operations that touch a row's storage come in pairs; `by_layout` joins each pair, and
the compiler picks a side from the type of the rows.
"""

from mmap import mmap
from typing import Any, NamedTuple

import numpy as np
from numba import types
from scipy import sparse

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import Compiled, by_type, helper, kernel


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
    """A C-ordered float array or a CSR matrix, with all fixed that kernels specialise on."""
    if isinstance(X, np.ndarray):
        return read_only(X)
    return sparse_rows(X)


def sparse_rows(X: Any) -> SparseRows:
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


def is_mapped(array: Any) -> bool:
    """Whether the values lie in a file, and so may not fit in memory."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap)


def values_of(X: Rows) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.data


def row_size(X: Rows) -> float:
    """How many values a row stores, on average."""
    return values_of(X).size / X.shape[0]


def take(X: Rows, chosen: np.ndarray) -> Rows:
    if isinstance(X, SparseRows):
        return _take_sparse(X, chosen)
    taken = np.empty((len(chosen), X.shape[1]), X.dtype)
    _copy_rows(split(len(chosen), 200 + 10 * X.shape[1]), X, chosen.astype(np.intp), taken)
    return read_only(taken)


@block_pass
@kernel
def _copy_rows(start: int, stop: int, X: np.ndarray, chosen: np.ndarray, taken: np.ndarray) -> None:
    for at in range(start, stop):
        prefetch_row(X, chosen[min(at + 24, stop - 1)])
        copy_row(X, chosen[at], taken[at])


def _take_sparse(X: SparseRows, chosen: np.ndarray) -> SparseRows:
    # SciPy's checks would take longer than the mini-batch step that these rows are for.
    starts, indptr = X.indptr[chosen], np.zeros(len(chosen) + 1, np.int64)
    np.cumsum(X.indptr[chosen + 1] - starts, out=indptr[1:])
    data, indices = np.empty(indptr[-1], X.data.dtype), np.empty(indptr[-1], np.uint32)
    _copy_entries(X, starts, indptr, data, indices)
    return SparseRows(
        read_only(data), read_only(indices), read_only(indptr), (len(chosen), X.shape[1])
    )


@kernel
def _copy_entries(
    X: SparseRows, starts: np.ndarray, indptr: np.ndarray, data: np.ndarray, indices: np.ndarray
) -> None:
    for row in range(starts.size):
        for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            source = np.int64(at) - indptr[row] + starts[row]
            data[at], indices[at] = simd.read(X.data, source), simd.read(X.indices, source)


def take_block(X: Rows, rows: np.ndarray, columns: np.ndarray) -> Rows:
    if isinstance(X, SparseRows):
        return sparse_rows(as_matrix(X)[rows][:, columns])
    return read_only(np.ascontiguousarray(X[np.ix_(rows, columns)]))


def take_points(X: Rows, chosen: np.ndarray) -> np.ndarray:
    """The chosen rows, dense and in float64."""
    rows = X.take(chosen, axis=0) if isinstance(X, np.ndarray) else as_matrix(X)[chosen].toarray()
    return rows.astype(np.float64, copy=False)


def without_empty_columns(X: Rows) -> Rows:
    """Sparse rows in just the columns that they use, which makes their dense centroids smaller."""
    return X if isinstance(X, np.ndarray) else in_columns(X, np.flatnonzero(used_columns(X)))


def used_columns(X: SparseRows) -> np.ndarray:
    """Which columns hold an entry. The first counts too, so that there is one."""
    is_used = np.zeros(X.shape[1], bool)
    is_used[0] = is_used[X.indices] = True
    return is_used


def in_columns(X: SparseRows, columns: np.ndarray) -> SparseRows:
    """The rows in some rising `columns`, which hold all of their entries."""
    places = np.empty(X.shape[1], np.uint32)
    places[columns] = np.arange(len(columns))
    return X._replace(indices=read_only(places.take(X.indices)), shape=(X.shape[0], len(columns)))


def by_layout(for_dense: Compiled, for_sparse: Compiled) -> Compiled:
    """One helper from two, chosen by whether the first argument holds dense or sparse rows."""
    return by_type(lambda given: isinstance(given[0], types.Array), for_dense, for_sparse)


@helper
def weight_of(weights: np.ndarray, row: int) -> float:
    return simd.read(weights, row) if weights.size else 1.0


def _add_dense(
    X: np.ndarray, row: int, weight: float, anchor: np.ndarray, total: np.ndarray
) -> None:
    values, columns = X[np.uint64(row)], X.shape[1]
    for at in range(0, columns - 3, 4):
        four = simd.convert(simd.load(values, at, 4), total) - simd.load(anchor, at, 4)
        simd.store(total, at, simd.multiply_add(four, weight, simd.load(total, at, 4)))
    if columns & 2:
        at = columns & -4
        two = simd.convert(simd.load(values, at, 2), total) - simd.load(anchor, at, 2)
        simd.store(total, at, simd.multiply_add(two, weight, simd.load(total, at, 2)))
    if columns & 1:
        at = columns - 1
        one = simd.convert(simd.load(values, at, 1), total) - simd.load(anchor, at, 1)
        simd.store(total, at, simd.multiply_add(one, weight, simd.load(total, at, 1)))


def _add_sparse(
    X: SparseRows, row: int, weight: float, anchor: np.ndarray, total: np.ndarray
) -> None:
    for at in range(X.indptr[row], X.indptr[row + 1]):
        total[simd.read(X.indices, at)] += simd.read(X.data, at) * weight


add_row = by_layout(_add_dense, _add_sparse)
"""Add `weight * (X[row] - anchor)` to the start of `total`. See `anchors_for`."""


def anchors_for(X: Rows, near: np.ndarray) -> np.ndarray:
    """The points to sum rows from.

    Offsets from a point `near` the rows keep their digits far from the origin, and make the mean
    of equal rows exact. Offsets of sparse rows would be dense, so their anchors are zero.
    """
    return near if isinstance(X, np.ndarray) else np.zeros(near.shape)


def _copy_dense(X: np.ndarray, row: int, point: np.ndarray) -> None:
    whole = point.size & -8
    for column in range(0, whole, 8):
        simd.store(point, column, simd.convert(simd.load(X, (row, column), 8), point))
    for column in range(whole, point.size):
        point[column] = simd.read(X, (row, column))


def _copy_sparse(X: SparseRows, row: int, point: np.ndarray) -> None:
    for column in range(point.size):
        point[column] = 0.0
    for at in range(X.indptr[row], X.indptr[row + 1]):
        point[X.indices[at]] = X.data[at]


copy_row = by_layout(_copy_dense, _copy_sparse)


entry_range = by_layout(
    lambda X, row: (0, X.shape[1]), lambda X, row: (X.indptr[row], X.indptr[row + 1])
)
"""The places of a row's stored values, for `entry`."""

entry = by_layout(
    lambda X, row, at: (at, simd.read(X, (row, at))),
    lambda X, row, at: (np.int64(simd.read(X.indices, at)), simd.read(X.data, at)),
)
"""The column and the value."""


def _prefetch_dense(X: np.ndarray, row: int) -> None:
    for column in range(0, min(X.shape[1], 64), 16):
        simd.prefetch(X, (row, column))
    simd.prefetch(X, (row, X.shape[1] - 1))


prefetch_row = by_layout(_prefetch_dense, lambda X, row: None)
"""Ask for a row that will soon be read out of order."""
