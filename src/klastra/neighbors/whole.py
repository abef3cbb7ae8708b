"""Few rows as the whole matrix of their distances, which costs less than any tree of them.

The distances round as a tree's do. The spanning tree is Prim's (1957), in quadratic time; of
equally light edges it takes that to the first row.
"""

from typing import Self

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import round_up
from klastra.compute.compilation import kernel
from klastra.compute.inputs import require_computable
from klastra.compute.pairs import EUCLIDEAN
from klastra.compute.points import dense_distance
from klastra.compute.rows import Rows, read_only
from klastra.compute.simd import LANES_64
from klastra.compute.tile import TILE_POINTS, zero_tile
from klastra.neighbors.cores import find_cores
from klastra.neighbors.frame import SERIAL_COLUMNS
from klastra.neighbors.matrix_index import Lines, MatrixIndex
from klastra.neighbors.metric import Metric
from klastra.neighbors.space import RIGHT_ANGLE
from klastra.neighbors.task import pop_bit
from klastra.neighbors.terms import extend_tile

LINE_MULTIPLE = 32
"""Lines are padded with infinity to a multiple of this."""

_MOST_ROWS = 256
_MOST_VALUES = 2**18  # More are worth sharing among threads.


def suits_whole(X: Rows, metric: Metric) -> bool:
    is_small = isinstance(X, np.ndarray) and len(X) <= _MOST_ROWS and X.size <= _MOST_VALUES
    return is_small and metric.term is not None and not metric.power


def whole_matrix(X: Rows, metric: Metric) -> np.ndarray:
    """The reduced distances."""
    prepared, is_void = metric.prepare(X)
    rows = read_only(np.asarray(prepared, np.float64))
    matrix = np.empty((len(rows), round_up(len(rows), LINE_MULTIPLE)))
    require_computable(rows, _fill(rows, metric.term, matrix))
    if is_void.size:
        matrix[is_void, : len(rows)] = matrix[:, is_void.nonzero()[0]] = RIGHT_ANGLE
        np.fill_diagonal(matrix, 0)
    return matrix


class WholeIndex(MatrixIndex):
    """Serves only its own rows as queries."""

    def __init__(self, X: Rows, metric: Metric) -> None:
        super().__init__(X, metric)
        self.matrix = whole_matrix(X, metric)

    def lines(self, queries: Self, chosen: np.ndarray, looks_back: bool) -> Lines:
        assert queries is self
        yield read_only(self.matrix), chosen

    def cores(self, mass: int, weights: np.ndarray) -> np.ndarray:
        if weights.size or mass > len(self):
            return find_cores(self, mass, weights)
        if mass == 1:
            return np.zeros(len(self))
        return np.partition(self.matrix, mass - 1)[:, mass - 1].copy()

    def spanning_edges(self, cores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ends, lengths = np.empty((len(self) - 1, 2), np.int32), np.empty(len(self) - 1)
        _prim(self.matrix, cores, ends, lengths)
        return ends, lengths


@kernel
def _fill(rows: np.ndarray, metric: int, matrix: np.ndarray) -> float:
    """Return the sum of squares about the first row, in which NaN and overflow show."""
    size, columns = rows.shape
    room = simd.heap_array(1, columns * LANES_64, rows)
    panel, last, squares = room[0], size - 1, 0.0
    for first in range(0, size, LANES_64):
        stop = min(first + LANES_64, size)
        if metric == EUCLIDEAN and columns >= SERIAL_COLUMNS:
            for row in range(stop):
                for other in range(max(row, first), stop):
                    matrix[row, other] = dense_distance(rows, row, rows, other)
            continue
        for column in range(columns):
            for lane in range(LANES_64):
                value = simd.read(rows, (min(first + lane, last), column))
                simd.write(panel, column * LANES_64 + lane, value)
        for row in range(0, stop, TILE_POINTS):
            four = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
            tile = extend_tile(
                metric, panel, 0, LANES_64, rows, four, (0, columns), zero_tile(rows)
            )
            for member in range(TILE_POINTS):
                simd.store(matrix, (four[member], first), tile[member])
    for row in range(size):
        squares += dense_distance(rows, row, rows, 0)
        for other in range(row):
            simd.write(matrix, (row, other), simd.read(matrix, (other, row)))
        for other in range(size, matrix.shape[1]):
            simd.write(matrix, (row, other), np.inf)
    simd.release(room)
    return squares


@kernel
def _prim(matrix: np.ndarray, cores: np.ndarray, ends: np.ndarray, lengths: np.ndarray) -> None:
    """A row in the tree has an infinite floor, so that no edge leads to it again."""
    width = matrix.shape[1]
    room = simd.heap_array(3, width, matrix)
    floors, lightest, sources = room[0], room[1], room[2]
    for at in range(width):
        floors[at], lightest[at] = min(cores[at], 1e308) if at < cores.size else np.inf, np.inf
    row, zeros = 0, simd.zeros_for(matrix)
    for edge in range(lengths.size):
        core, least = floors[row], zeros + np.inf
        floors[row] = lightest[row] = np.inf
        for at in range(0, width, LANES_64):
            known = simd.load(lightest, at)
            new = simd.maximum(simd.load(matrix, (row, at)), simd.load(floors, at))
            new = simd.maximum(new, core)
            simd.store(sources, at, simd.select(new < known, zeros + row, simd.load(sources, at)))
            simd.store(lightest, at, simd.minimum(new, known))
            least = simd.minimum(least, simd.minimum(new, known))
        length, at, bits = simd.lane_minimum(least), -LANES_64, 0
        while not bits:
            at += LANES_64
            bits = simd.mask_bits(simd.load(lightest, at) != length) ^ (1 << LANES_64) - 1
        row = at + pop_bit(bits)[0]
        ends[edge, 0], ends[edge, 1], lengths[edge] = np.int32(sources[row]), row, length
    simd.release(room)
