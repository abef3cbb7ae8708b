"""A fast, inexact search for the two nearest centres, with bounds on its own error.

Dense rows are screened in float32, whatever their type, after a shift and a scaling that bring
them near the origin and near 1; or, against `RoundedPoints`, in integers. All distances that come
out are in that unit, and not squared. A minimum carries its place in its lowest bits, so that
integer comparisons track both.

In float32, tile by tile, the distances fill a grid with four columns. Only the minima of its rows
and of its columns are kept: they cross at the nearest centre, and the runner-up differs from it in
one or the other. On a near tie the crossing may be a third centre; the bounds then overlap, and the
caller rechecks.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from klastra.compute import simd, strips
from klastra.compute.compilation import helper
from klastra.compute.points import Points, by_table
from klastra.compute.rounded import RoundedPoints, by_points, root_bound, rough_squares
from klastra.compute.rows import SparseRows, by_layout
from klastra.compute.simd import LANES_32
from klastra.compute.strips import BAND, STRIP
from klastra.compute.tile import (
    NARROW,
    TILE_POINTS,
    difference_tile,
    four_from,
    lowest_of,
    norm_tile,
    pack,
    product_tile,
    zero_tile,
)

FAR = np.float32(2.0**30)
"""No lower bound is higher, which keeps them all true where float32 has overflowed."""

# One float32 rounding is at most 2^-24; these cover several, and underflow.
UP = np.float32(1 + 2.0**-21)
DOWN = np.float32(1 - 2.0**-21)
TINY = np.float32(2.0**-55)

_INFINITY_BITS = np.int32(0x7F800000)

# The rows of `found`, which has a float32 lane for each row screened: the centre that seems nearest
# has this PLACE among those searched, and is no farther than UPPER; none is nearer than LOWER, and
# none of the OTHERS is nearer than that. A caller that has no use for LOWER leaves that row off.
FOUND_ROWS = 4
PLACE, UPPER, OTHERS, LOWER = range(FOUND_ROWS)


@helper
def _place_mask(places: int) -> int:
    return (1 << (64 - leading_zeros(places - 1))) - 1 | 3


@helper
def _error_shares(columns: int, place_mask: int) -> tuple[float, float]:
    """(a, b) such that a screened D² is within a|x|² + bD² of the truth, for a shifted row x."""
    rounding = (columns + 8) * 2.0**-24
    place_error = (place_mask + 1) * 2.0**-22
    if columns <= NARROW:
        # Rounding x and c moves D by 2^-22 |x| at most, and 2De <= tD² + e²/t for t = 2^-14.
        return 2.0**-30, 2.0**-13 + place_error
    # The expansion errs by rounding * (|x| + |c|)², and |c| <= |x| + D.
    return 5 * rounding, 5 * rounding / max(1 - 5 * rounding, 2.0**-24) + place_error


def _screen_dense(
    X: np.ndarray,
    base: int,
    offsets: np.ndarray,
    at: int,
    points: Points,
    start: int,
    stop: int,
    panel: np.ndarray,
    found: np.ndarray,
) -> None:
    rows, is_narrow = simd.row_numbers(base, offsets, at, panel), X.shape[1] <= NARROW
    # Wide rows are packed times -2, so that their products complete |x|² + |c|² to the distance.
    norms = pack(X, rows, points.origin, points.scale * (1 if is_narrow else -2), panel)
    norms *= 1 if is_narrow else 0.25
    table, mask = points.table, _place_mask(stop - start)
    none = simd.splat(_INFINITY_BITS, LANES_32)
    best_tile = second_tile = in_a = in_b = in_c = in_d = none
    for first in range(start, stop, TILE_POINTS):
        four, columns = four_from(first), (0, table.shape[1])
        if is_narrow:
            tile = difference_tile(panel, 0, LANES_32, table, four, columns, zero_tile(panel))
        else:
            lengths = norm_tile(norms, points.norms, first)
            tile = product_tile(panel, 0, LANES_32, table, four, columns, lengths)
        a, b, c, d = _bits(tile[0]), _bits(tile[1]), _bits(tile[2]), _bits(tile[3])
        if stop - first < TILE_POINTS:
            b, c, d = b if stop - first > 1 else none, c if stop - first > 2 else none, none
        in_a, in_b = simd.minimum(in_a, a), simd.minimum(in_b, b)
        in_c, in_d = simd.minimum(in_c, c), simd.minimum(in_d, d)
        keys = lowest_of((a, b, c, d)) & ~mask | first - start
        best_tile, second_tile = _two_lowest(best_tile, second_tile, keys)
    best, second = _two_lowest(in_a & ~3, second_tile, in_b & ~3 | 1)
    best, second = _two_lowest(best, second, in_c & ~3 | 2)
    best, second = _two_lowest(best, second, in_d & ~3 | 3)
    place = simd.minimum(best_tile & mask | best & 3, stop - start - 1)
    of_length, of_distance = _error_shares(X.shape[1], mask)
    slack = simd.multiply_add(norms, of_length, TINY * TINY)
    nearest = simd.reinterpret(best & ~mask, np.float32)
    runner_up = simd.reinterpret(second & ~mask, np.float32)
    simd.store(found, (PLACE, 0), simd.convert(place, found))
    simd.store(found, (UPPER, 0), simd.sqrt(simd.multiply_add(nearest, 1 + of_distance, slack)))
    if len(found) > LOWER:
        simd.store(found, (LOWER, 0), _root(nearest * max(1 - of_distance, 0.0) - slack))
    simd.store(found, (OTHERS, 0), _root(runner_up * max(1 - of_distance, 0.0) - slack))


@helper
def _bits(distances: simd.Vector) -> simd.Vector:
    return simd.reinterpret(distances, np.int32)


@helper
def _two_lowest(
    best: simd.Vector, second: simd.Vector, keys: simd.Vector
) -> tuple[simd.Vector, simd.Vector]:
    return simd.minimum(best, keys), simd.minimum(second, simd.maximum(best, keys))


@helper
def _root(squares: simd.Vector) -> simd.Vector:
    return simd.minimum(simd.sqrt(simd.maximum(squares, 0.0)), FAR)


def _screen_rounded(
    X: np.ndarray,
    base: int,
    offsets: np.ndarray,
    at: int,
    points: RoundedPoints,
    start: int,
    stop: int,
    panel: np.ndarray,
    found: np.ndarray,
) -> None:
    errors = rough_squares(X, base, offsets, at, points, start, stop, panel)
    mask = _place_mask(stop - start)
    best = second = simd.splat(_INFINITY_BITS, LANES_32)
    for place in range(stop - start):
        keys = _bits(simd.load(panel, (place, 0))) & ~mask | place
        best, second = _two_lowest(best, second, keys)
    nearest, share = simd.reinterpret(best & ~mask, np.float32), (mask + 1) * 2.0**-22
    runner_up = simd.minimum(
        simd.splat(FAR * FAR, LANES_32), simd.reinterpret(second & ~mask, np.float32)
    )
    simd.store(found, (PLACE, 0), simd.convert(best & mask, found))
    simd.store(found, (UPPER, 0), root_bound(nearest, errors, share, 1.0))
    if len(found) > LOWER:
        simd.store(found, (LOWER, 0), _capped(root_bound(nearest, errors, share, -1.0)))
    simd.store(found, (OTHERS, 0), _capped(root_bound(runner_up, errors, share, -1.0)))


@helper
def _capped(lower: simd.Vector) -> simd.Vector:
    return simd.minimum(simd.maximum(lower, 0.0), FAR)


@helper
def rounded_floors(
    X: np.ndarray,
    base: int,
    offsets: np.ndarray,
    at: int,
    points: RoundedPoints,
    start: int,
    stop: int,
    floors: np.ndarray,
) -> bool:
    """Start a panel with a line for each place: lower bounds on its distances from the rows."""
    errors = rough_squares(X, base, offsets, at, points, start, stop, floors)
    for place in range(stop - start):
        squares = simd.minimum(simd.splat(FAR * FAR, LANES_32), simd.load(floors, (place, 0)))
        simd.store(floors, (place, 0), _capped(root_bound(squares, errors, 0.0, -1.0)))
    return True


find_floors = by_points(
    lambda X, base, offsets, at, points, start, stop, floors: False, rounded_floors
)
"""Returns whether there are any: only rounded points give them."""


def _screen_sparse(
    X: SparseRows,
    base: int,
    offsets: np.ndarray,
    at: int,
    points: Points,
    start: int,
    stop: int,
    panel: np.ndarray,
    found: np.ndarray,
) -> None:
    # Sparse rows always meet all centres as one group, so `start` and `stop` span the table.
    distances = simd.stack_array(BAND, np.float64)
    for lane in range(LANES_32):
        row, best_place, best, second = base + offsets[at + lane], 0, np.inf, np.inf
        slack = share = 0.0
        for first in range(0, stop, BAND):
            slack, share = _measure_band(X, row, points, first, distances)
            for place in range(min(BAND, stop - first)):
                distance = simd.read(distances, place)
                second = min(second, max(best, distance))
                if distance < best:
                    best_place, best = first + place, distance
        found[PLACE, lane] = best_place
        found[UPPER, lane] = bound_above(best * (1 + share) + slack, points.scale)
        if len(found) > LOWER:
            found[LOWER, lane] = bound_below(max(best * (1 - share) - slack, 0.0), points.scale)
        found[OTHERS, lane] = bound_below(max(second * (1 - share) - slack, 0.0), points.scale)


def _measure_exactly(
    X: SparseRows, row: int, points: Points, first: int, out: np.ndarray
) -> tuple[float, float]:
    strips.distances(X, row, points.table, points.norms, first // STRIP, out)
    return 0.0, 0.0


def _measure_roughly(
    X: SparseRows, row: int, points: Points, first: int, out: np.ndarray
) -> tuple[float, float]:
    return strips.rough_distances(X, row, points.table, points.norms, points.scale, first, out)


_measure_band = by_table(_measure_exactly, _measure_roughly)


screen = by_points(by_layout(_screen_dense, _screen_sparse), _screen_rounded)
"""Search places `start` to `stop` of the table for the vector of rows `base + offsets[at:]`."""


@helper
def bound_above(squared: float, scale: float) -> np.float32:
    return _scaled_root(squared, scale) * UP + TINY


@helper
def bound_below(squared: float, scale: float) -> np.float32:
    return min(_scaled_root(squared, scale) * DOWN - TINY, FAR)


@helper
def _scaled_root(squared: float, scale: float) -> np.float32:
    return np.float32(math.sqrt(np.float32(squared * scale * scale)))
