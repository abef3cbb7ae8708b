"""Precomputed distances as an undirected graph, which a spanning tree needs."""

import numpy as np
from scipy import sparse

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import kernel
from klastra.compute.rows import Rows, SparseRows, read_only, sparse_rows

_SIDE = 32  # of the squares that are compared with their mirror images


def undirected(X: Rows) -> Rows:
    """A pair that a sparse matrix holds one way counts both ways. A dense one must be symmetric."""
    if isinstance(X, SparseRows):
        return _mirror(X)
    blocks = split(len(X), 20 * len(X))
    if not _count_unequal(blocks, X, 0.0):
        return X
    if _count_unequal(blocks, X, 1e-5 if X.dtype == np.float32 else 1e-7):
        raise ValueError(
            "The precomputed distance matrix must be symmetric, but its values above and below "
            "the diagonal differ."
        )
    return read_only(np.minimum(X, X.T, order="C"))


def from_upper_triangle(X: Rows) -> Rows:
    """As `undirected`, but in a dense matrix only what is above the diagonal counts."""
    if isinstance(X, SparseRows):
        return _mirror(X)
    if not _count_unequal(split(len(X), 20 * len(X)), X, 0.0):
        return X
    return read_only(np.where(np.tri(len(X), dtype=bool), X.T, X).copy(order="C"))


@block_pass
@kernel
def _count_unequal(start: int, stop: int, X: np.ndarray, tolerance: float) -> int:
    count = 0
    for top in range(start, stop, _SIDE):
        for left in range(0, top + 1, _SIDE):
            for row in range(top, min(top + _SIDE, stop)):
                for column in range(left, min(left + _SIDE, row)):
                    one, other = simd.read(X, (row, column)), simd.read(X, (column, row))
                    count += one != other and not abs(one - other) <= tolerance * (
                        min(one, other) + 0.01
                    )
    return count


def _mirror(X: SparseRows) -> SparseRows:
    # Sparse arithmetic would drop distances of 0, so it works on ranks counted down to 1.
    order = X.data.argsort()
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order), 0, -1)
    graph = sparse.csr_array((ranks, X.indices.view(np.int32), X.indptr), shape=X.shape)
    graph = graph.maximum(graph.T)
    graph.data = X.data[order][len(order) - graph.data.astype(np.intp)]
    return sparse_rows(graph)
