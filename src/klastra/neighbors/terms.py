"""The distances that a tree can search by: those made of one term for each column.

A term must not fall as two values move apart, so that a box's nearest point bounds all its rows.
"""

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper
from klastra.compute.pairs import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from klastra.compute.simd import Vector
from klastra.compute.tile import (
    Tile,
    absolute_difference,
    chebyshev_tile,
    largest_difference,
    manhattan_tile,
    rounded_difference_tile,
    rounded_square,
    tile_of,
)

CANBERRA, HAMMING = CHEBYSHEV + 1, CHEBYSHEV + 2
"""These follow the metrics of `compute.pairs`, which alone are norms."""

Four = tuple[int, int, int, int]


@helper
def _relative_difference(total: Vector, lanes: Vector, value: float) -> Vector:
    gap = simd.absolute(lanes - value)
    sizes = simd.maximum(gap, simd.absolute(lanes + value))  # |x| + |y|
    return simd.select(gap != 0.0, total + gap / sizes, total)


@helper
def _mismatch(total: Vector, lanes: Vector, value: float) -> Vector:
    return simd.select(lanes != value, total + 1.0, total)


_canberra_tile = tile_of(_relative_difference)
_hamming_tile = tile_of(_mismatch)


@helper
def extend(metric: int, total: Vector, one: Vector, other: Vector) -> Vector:
    """Add a column to a distance, rounding as the tiles do."""
    if metric == EUCLIDEAN:
        return rounded_square(total, one, other)
    if metric == MANHATTAN:
        return absolute_difference(total, one, other)
    if metric == CHEBYSHEV:
        return largest_difference(total, one, other)
    if metric == CANBERRA:
        return _relative_difference(total, one, other)
    return _mismatch(total, one, other)


@helper
def as_bound(metric: int, total: Vector, columns: int) -> Vector:
    """What `extend` has added up to a box, as a lower bound on the distances to its rows."""
    if metric < CANBERRA:
        return total
    return total / (columns if metric == HAMMING else 1 + 2.0**-30)  # Quotients round either way.


@helper
def extend_tile(
    metric: int,
    run: np.ndarray,
    at: int,
    stride: int,
    points: np.ndarray,
    four: Four,
    columns: tuple[int, int],
    tile: Tile,
) -> Tile:
    """Add a range of columns to a tile. Hamming's distance is a mean, so it needs all at once."""
    if metric == EUCLIDEAN:
        return rounded_difference_tile(run, at, stride, points, four, columns, tile)
    if metric == MANHATTAN:
        return manhattan_tile(run, at, stride, points, four, columns, tile)
    if metric == CHEBYSHEV:
        return chebyshev_tile(run, at, stride, points, four, columns, tile)
    if metric == CANBERRA:
        return _canberra_tile(run, at, stride, points, four, columns, tile)
    a, b, c, d = _hamming_tile(run, at, stride, points, four, columns, tile)
    return a / columns[1], b / columns[1], c / columns[1], d / columns[1]
