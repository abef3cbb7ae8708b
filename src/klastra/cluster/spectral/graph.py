"""A symmetric matrix of affinities with a zero diagonal, as pieces of consecutive rows.

A piece is dense over the columns that matter to its rows, or sparse. Pieces are kept up to a fixed
budget, and the others are worked out again for each pass: so memory is linear in the rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.rows import (
    Rows,
    SparseRows,
    as_rows,
    entry,
    entry_range,
    row_size,
    sparse_rows,
)
from klastra.compute.threads import map_threads
from klastra.neighbors.union_find import find, join, number_sets

Result = TypeVar("Result")

LANES = 4
_KEPT_BYTES = 2**30
_STRONG = 0.5  # of a row's greatest affinity


class Piece(NamedTuple):
    start: int
    columns: np.ndarray
    values: Any


class Graph:
    matrix: SparseRows | None = None
    """The whole of it, if it is sparse."""

    def __init__(
        self, order: np.ndarray, edges: np.ndarray, make: Callable[[int, int], Piece]
    ) -> None:
        """Node i is row `order[i]`. `make(start, stop)` gives the piece between two `edges`."""
        self.order, self.size, self._make = order, len(order), make
        self._spans = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))
        self._kept: dict[int, Piece] = {}
        self._room = _KEPT_BYTES
        self.degrees = np.concatenate(self._map(lambda piece: piece.values.sum(axis=1)))

    @classmethod
    def of_sparse(cls, matrix: Any, order: np.ndarray | None = None) -> "Graph":
        """From a symmetric sparse array, as a single piece. Its diagonal is left out."""
        matrix = sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
        matrix.sum_duplicates()
        nodes = np.arange(matrix.shape[0])
        piece = Piece(0, nodes, matrix)
        graph = cls(nodes if order is None else order, np.array([0, len(nodes)]), lambda *_: piece)
        graph.matrix = sparse_rows(matrix)
        return graph

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        """The number of vectors is a multiple of `LANES`."""
        product = np.empty_like(vectors)

        def fill(piece: Piece) -> None:
            start, columns, values = piece
            part = vectors if len(columns) == self.size else vectors.take(columns, axis=0)
            np.matmul(values, part, out=product[start : start + len(values)])

        if self.matrix is None:
            self._map(fill)
        else:
            blocks = split(self.size, 20 * row_size(self.matrix) * vectors.shape[1] + 1)
            _multiply(blocks, self.matrix, vectors, product)
        return product

    def components(self) -> np.ndarray:
        parents = np.arange(self.size, dtype=np.int32)
        self._map(
            lambda piece: _join_linked(piece.start, piece.columns, as_rows(piece.values), parents)
        )
        number_sets(parents)
        return parents

    def coarsened(self) -> tuple[np.ndarray, "Graph"]:
        """Each node's group of strongly linked nodes, and the graph of the groups."""
        groups, count = np.full(self.size, -1), 0
        for span in self._spans:
            if groups[slice(*span)].min() < 0:
                start, columns, values = self._piece(span)
                count = _group(start, columns, as_rows(values), groups, count)
        sums = self._map(lambda piece: _sum_by_groups(piece, groups, count))
        ends = tuple(np.concatenate([part.coords[axis] for part in sums]) for axis in range(2))
        matrix = sparse.csr_array(
            (np.concatenate([part.data for part in sums]), ends), (count, count)
        )
        return groups, Graph.of_sparse((matrix + matrix.T) / 2)

    def _map(self, function: Callable[[Piece], Result]) -> list[Result]:
        return map_threads(lambda span: function(self._piece(span)), self._spans)

    def _piece(self, span: tuple[int, int]) -> Piece:
        if (piece := self._kept.get(span[0])) is None:
            piece = self._make(*span)
            if (size := getattr(piece.values, "nbytes", 0) + piece.columns.nbytes) <= self._room:
                self._kept[span[0]], self._room = piece, self._room - size
        return piece


@helper
def linked_sum(matrix: SparseRows, node: int, vectors: np.ndarray, at: int) -> simd.Vector:
    """Some lanes of one row of `matrix @ vectors`."""
    total = simd.splat(0.0, LANES)
    for link in range(simd.read(matrix.indptr, node), simd.read(matrix.indptr, node + 1)):
        lanes = simd.load(vectors, (simd.read(matrix.indices, link), at), LANES)
        total = simd.multiply_add(lanes, simd.read(matrix.data, link), total)
    return total


@block_pass
@kernel
def _multiply(
    start: int, stop: int, matrix: SparseRows, vectors: np.ndarray, product: np.ndarray
) -> None:
    for node in range(start, stop):
        for at in range(0, vectors.shape[1], LANES):
            simd.store(product, (node, at), linked_sum(matrix, node, vectors, at))


@kernel
def _join_linked(start: int, columns: np.ndarray, values: Rows, parents: np.ndarray) -> None:
    for row in range(values.shape[0]):
        root = find(parents, start + row)
        first, last = entry_range(values, row)
        for at in range(first, last):
            column, value = entry(values, row, at)
            other = simd.read(columns, column)
            if (value != 0) & (simd.read(parents, other) != root):
                root = join(parents, root, other)


@kernel
def _group(start: int, columns: np.ndarray, values: Rows, groups: np.ndarray, count: int) -> int:
    """A free node takes its free strong neighbours; if it has none, it joins its strongest."""
    for row in range(values.shape[0]):
        if groups[start + row] >= 0:
            continue
        first, last = entry_range(values, row)
        most, strongest, taken = 0.0, -1, 0
        for at in range(first, last):
            column, value = entry(values, row, at)
            most, strongest = (value, columns[column]) if value > most else (most, strongest)
        for at in range(first, last):
            column, value = entry(values, row, at)
            if value >= _STRONG * most and value > 0 and groups[columns[column]] < 0:
                groups[columns[column]], taken = count, taken + 1
        is_new = taken > 0 or strongest < 0
        groups[start + row] = count if is_new else groups[strongest]
        count += is_new
    return count


def _sum_by_groups(piece: Piece, groups: np.ndarray, count: int) -> Any:
    start, columns, values = piece
    own = groups[start : start + values.shape[0]]
    if sparse.issparse(values):
        ends = own.repeat(np.diff(values.indptr)), groups.take(values.indices)
        return sparse.coo_array((values.data, ends), (count, count))
    (lines, line_of), (others, other_of) = (
        np.unique(one, return_inverse=True) for one in (own, groups[columns])
    )
    sums = np.zeros((len(lines), len(others)))
    _add_up(values, line_of, other_of, sums)
    found = sums.nonzero()
    return sparse.coo_array((sums[found], (lines[found[0]], others[found[1]])), (count, count))


@kernel
def _add_up(values: np.ndarray, lines: np.ndarray, others: np.ndarray, sums: np.ndarray) -> None:
    for row in range(lines.size):
        for column in range(others.size):
            place = lines[row], simd.read(others, column)
            simd.write(sums, place, simd.read(sums, place) + simd.read(values, (row, column)))
