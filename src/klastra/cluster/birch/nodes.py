"""The nodes of a clustering-feature tree, in flat arrays, and what is done to one node.

An entry holds a count, a mean and a sum of squared deviations (Lang and Schubert 2022). Unlike
raw sums, these keep their digits far from the origin. Entry `node * width + slot` is a point of a
table in the layout of `strips`, so a node's means lie across the lanes.
"""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd, strips
from klastra.compute.compilation import helper
from klastra.compute.rows import SparseRows, by_layout
from klastra.compute.strips import STRIP

SIZE, NEXT_LEAF = range(2)
NODE_COUNT, ROOT, DEPTH = range(3)


class Nodes(NamedTuple):
    width: int
    means: np.ndarray
    norms: np.ndarray
    """Kept up for sparse rows only."""
    counts: np.ndarray
    """0 for an empty entry, whose mean is zero too."""
    deviations: np.ndarray
    """Kept up in the leaves only."""
    children: np.ndarray
    links: np.ndarray
    """By node: its SIZE, and for a leaf the NEXT_LEAF or -1. Node 0 is the first leaf."""
    state: np.ndarray


@helper
def squares_from(means: np.ndarray, point: np.ndarray) -> simd.Vector:
    """From a dense point to the (columns, entries) of a strip."""
    even = odd = simd.splat(0.0, STRIP)
    for column in range(0, point.size - 1, 2):
        one = simd.load(means, (column, 0), STRIP) - simd.read(point, column)
        two = simd.load(means, (column + 1, 0), STRIP) - simd.read(point, column + 1)
        even, odd = simd.multiply_add(one, one, even), simd.multiply_add(two, two, odd)
    if point.size & 1:
        one = simd.load(means, (point.size - 1, 0), STRIP) - point[-1]
        even = simd.multiply_add(one, one, even)
    return even + odd


def _squares_dense(
    X: np.ndarray, row: int, point: np.ndarray, nodes: Nodes, strip: int
) -> simd.Vector:
    return squares_from(nodes.means[np.uint64(strip)], point)


def _squares_sparse(
    X: SparseRows, row: int, point: np.ndarray, nodes: Nodes, strip: int
) -> simd.Vector:
    found = simd.stack_array(STRIP, np.float64)
    strips.distances(X, row, nodes.means, nodes.norms, strip, found)
    return simd.load(found, 0, STRIP)


_squares = by_layout(_squares_dense, _squares_sparse)


@helper
def nearest_entry(
    X: np.ndarray, row: int, point: np.ndarray, nodes: Nodes, node: int
) -> tuple[int, float]:
    """The first of a node's nearest entries, and its squared distance. `point` is the dense row."""
    first = node * nodes.width
    best, places = simd.splat(np.inf, STRIP), simd.splat(0.0, STRIP)
    for at in range(first, first + simd.read(nodes.links, (node, SIZE)), STRIP):
        squares = _squares(X, row, point, nodes, at // STRIP)
        squares = simd.select(simd.load(nodes.counts, at, STRIP) != 0, squares, np.inf)
        places = simd.select(squares < best, simd.load(_LANE_NUMBERS, 0, STRIP) + at, places)
        best = simd.minimum(squares, best)
    lowest = simd.lane_minimum(best)
    entry = simd.lane_minimum(simd.select(best != lowest, simd.splat(np.inf, STRIP), places))
    return max(int(entry), first), lowest


_LANE_NUMBERS = np.arange(float(STRIP))


@helper
def move_toward(nodes: Nodes, entry: int, point: np.ndarray, share: float) -> None:
    strip, lane = entry // STRIP, entry % STRIP
    shares = simd.select(simd.load(_LANE_NUMBERS, 0, STRIP) != lane, simd.splat(0.0, STRIP), share)
    for column in range(point.size):  # Whole vectors, since they will next be loaded as such.
        means = simd.load(nodes.means, (strip, column, 0), STRIP)
        moved = means - (means - simd.read(point, column)) * shares
        simd.store(nodes.means, (strip, column, 0), moved)


def _blend_dense(
    X: np.ndarray, row: int, point: np.ndarray, nodes: Nodes, entry: int, share: float
) -> None:
    move_toward(nodes, entry, point, share)


def _blend_sparse(
    X: SparseRows, row: int, point: np.ndarray, nodes: Nodes, entry: int, share: float
) -> None:
    strips.blend(X, row, share, nodes.means, nodes.norms, entry)


_blend = by_layout(_blend_dense, _blend_sparse)


@helper
def add_row(
    X: np.ndarray, row: int, point: np.ndarray, weight: float, nodes: Nodes, entry: int
) -> None:
    count = simd.read(nodes.counts, entry) + weight
    simd.write(nodes.counts, entry, count)
    _blend(X, row, point, nodes, entry, weight / count)


def _settle_sparse(X: SparseRows, nodes: Nodes, first: int, count: int) -> None:
    for strip in range(first // STRIP, (first + count - 1) // STRIP + 1):
        strips.settle(nodes.means, nodes.norms, strip)


settle = by_layout(lambda X, nodes, first, count: None, _settle_sparse)
"""Call before and after working on some entries' means as if they were dense."""


@helper
def read_mean(nodes: Nodes, entry: int, point: np.ndarray) -> None:
    for column in range(point.size):
        point[column] = simd.read(nodes.means, (entry // STRIP, column, entry % STRIP))


@helper
def swap_entries(nodes: Nodes, one: int, other: int) -> None:
    for values in (nodes.counts, nodes.deviations):
        values[one], values[other] = values[other], values[one]
    nodes.children[one], nodes.children[other] = nodes.children[other], nodes.children[one]
    for column in range(nodes.means.shape[1] if one != other else 0):
        left, right = (one // STRIP, column, one % STRIP), (other // STRIP, column, other % STRIP)
        nodes.means[left], nodes.means[right] = nodes.means[right], nodes.means[left]
