"""Wide rows and points rounded to 16-bit integers, for bounds on their distances at half the cost.

x86 processors multiply two pairs of such integers for the price of one float32, and the rows take
half the memory. Each row is shifted, and counted in a unit of its own that makes it `_LENGTH` long.
Products of two rows then fit 32 bits and are exact. Rounding moves a row by at most half a unit in
each column, and by the triangle inequality a distance changes by no more than its two ends move.

A rounded row is stored as float32 values: the bits of its pairs, its unit and its squared length.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, round_up, split
from klastra.compute.compilation import Compiled, by_type, helper, kernel
from klastra.compute.simd import LANES_32, Vector
from klastra.compute.tile import TILE_POINTS, count_up, pack, pair_tile

MOST_COLUMNS = 2**16
"""Beyond this, a length in float32 could be too far off for `_LENGTH`."""

SPARE_LINES = 3 * TILE_POINTS
"""A panel needs a line for each column, one for each point to be measured, and these."""

_LENGTH = 32_700
_TINY = np.float32(2.0**-55)  # Covers underflow.
_ROUNDER = np.float32(1.5 * 2**23)  # Adding it leaves the nearest integer in the lowest bits.


class RoundedPoints(NamedTuple):
    """Serves as `Points` do, but for bounds on distances only. The first four fields are theirs."""

    exact: np.ndarray
    order: np.ndarray
    origin: np.ndarray
    scale: float
    exact_origin: np.ndarray
    """The origin in float64."""
    table: np.ndarray
    """The points rounded, in the order of `exact`."""
    rows: np.ndarray
    """All rows rounded. If it is empty, they are rounded each time that they are measured."""

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        exact: np.ndarray,
        order: np.ndarray,
        origin: np.ndarray,
        scale: float,
    ) -> "RoundedPoints":
        table = room_for(*exact.shape)
        return cls(exact, order, origin, scale, origin.astype(np.float64), table, rows)

    def copy(self) -> "RoundedPoints":
        return self._replace(exact=self.exact.copy(), table=self.table.copy())


def by_points(for_plain: Compiled, for_rounded: Compiled) -> Compiled:
    """One helper from two, chosen by whether any argument holds `RoundedPoints`."""
    return by_type(
        lambda given: RoundedPoints in [getattr(one, "instance_class", None) for one in given],
        for_rounded,
        for_plain,
    )


def room_for(rows: int, columns: int) -> np.ndarray:
    return np.empty((rows, round_up(_count_pairs(columns) + 2, 4)), np.float32)


@helper
def _count_pairs(columns: int) -> int:
    return (columns + 1) >> 1


def round_rows(X: np.ndarray, origin: np.ndarray, scale: float) -> np.ndarray:
    rounded = room_for(*X.shape)
    _round_blocks(split(len(X), 16 * X.shape[1]), X, origin, scale, rounded)
    return rounded


@kernel
def fill_rounded(
    start: int, stop: int, X: np.ndarray, origin: np.ndarray, scale: float, rounded: np.ndarray
) -> None:
    panel = simd.heap_array(X.shape[1] + SPARE_LINES, LANES_32, rounded)
    offsets = simd.stack_array(LANES_32, np.uint32)
    for base in range(start, stop, LANES_32):
        count = min(LANES_32, stop - base)
        count_up(offsets, count)
        _round(X, simd.row_numbers(base, offsets, 0, panel), origin, scale, panel)
        for lane in range(count):
            for line in range(0, rounded.shape[1], 4):
                four = simd.load_columns(panel, (line, line + 1, line + 2, line + 3), lane, 1)
                simd.store(rounded, (base + lane, line), four[0])
    simd.release(panel)


_round_blocks = block_pass(fill_rounded)


@helper
def _round(
    X: np.ndarray, rows: tuple[int, ...], origin: np.ndarray, scale: float, panel: np.ndarray
) -> None:
    """Fill `panel` with some rows, rounded and transposed."""
    pairs = _count_pairs(X.shape[1])
    units = simd.sqrt(pack(X, rows, origin, scale, panel) + _TINY * _TINY) / _LENGTH
    simd.store(panel, (X.shape[1], 0), simd.zeros_for(panel))
    factors = simd.splat(np.float32(1), LANES_32) / units
    squares = simd.splat(np.int32(0), LANES_32)
    for pair in range(pairs):
        low = simd.multiply_add(simd.load(panel, (2 * pair, 0)), factors, _ROUNDER)
        high = simd.multiply_add(simd.load(panel, (2 * pair + 1, 0)), factors, _ROUNDER)
        both = simd.reinterpret(low, np.int32) & 0xFFFF | simd.reinterpret(high, np.int32) << 16
        squares = simd.multiply_add_pairs(both, both, squares)
        simd.store(panel, (pair, 0), simd.reinterpret(both, np.float32))
    simd.store(panel, (pairs, 0), units)
    simd.store(panel, (pairs + 1, 0), simd.convert(squares, panel) * units * units)


@helper
def _gather(rounded: np.ndarray, rows: tuple[int, ...], panel: np.ndarray) -> None:
    for line in range(0, rounded.shape[1], 4):
        a, b, c, d = simd.load_columns(rounded, rows, line, 4)
        simd.store(panel, (line, 0), a)
        simd.store(panel, (line + 1, 0), b)
        simd.store(panel, (line + 2, 0), c)
        simd.store(panel, (line + 3, 0), d)


class Errors(NamedTuple):
    """What the error of the `rough_squares` depends on."""

    units: Vector
    largest_unit: np.float32
    """Among the points."""
    most_units: float
    """How far rounding can move a row or a point."""


@helper
def rough_squares(
    X: np.ndarray,
    base: int,
    offsets: np.ndarray,
    at: int,
    points: RoundedPoints,
    start: int,
    stop: int,
    squares: np.ndarray,
) -> Errors:
    """Start `squares` with a line for each place: its distances from `X[base + offsets[at:]]`.

    They are squared, and in the unit of `points.scale`. The next rows are fetched meanwhile,
    so `offsets` must hold a further vector, of any values.
    """
    panel, pairs = squares[stop - start + TILE_POINTS :], _count_pairs(X.shape[1])
    rows, table, order = simd.row_numbers(base, offsets, at, panel), points.table, points.order
    if len(points.rows):
        _gather(points.rows, rows, panel)
    else:
        _round(X, rows, points.origin, points.scale, panel)
    units, norms = simd.load(panel, (pairs, 0)), simd.load(panel, (pairs + 1, 0))
    zeros, largest = simd.splat(np.int32(0), LANES_32), np.float32(0)
    share = -(-LANES_32 * TILE_POINTS // (stop - start))  # Of the next rows, for each tile.
    lane = 0
    for first in range(start, stop, TILE_POINTS):
        for ahead in range(lane, min(lane + share, LANES_32)):
            _fetch(X, points.rows, base + simd.read(offsets, at + LANES_32 + ahead))
        lane += share
        four = (
            simd.read(order, first),
            simd.read(order, min(first + 1, stop - 1)),
            simd.read(order, min(first + 2, stop - 1)),
            simd.read(order, min(first + 3, stop - 1)),
        )
        tile = pair_tile(panel, 0, LANES_32, table, four, (0, pairs), (zeros, zeros, zeros, zeros))
        for index in range(TILE_POINTS):
            unit = simd.read(table, (four[index], pairs))
            norm = simd.read(table, (four[index], pairs + 1))
            products = simd.convert(tile[index], panel) * units
            square = simd.multiply_add(products, np.float32(-2) * unit, norms + norm)
            simd.store(squares, (first - start + index, 0), square)
            largest = max(largest, unit)
    return Errors(units, largest, math.sqrt(X.shape[1]) / 2 + 0.05)


@helper
def _fetch(X: np.ndarray, rounded: np.ndarray, row: int) -> None:
    if row < len(rounded):
        for column in range(0, min(rounded.shape[1], 512), 16):
            simd.prefetch(rounded, (row, column))
    elif row < len(X):
        for column in range(0, min(X.shape[1], 512), 64 // X.itemsize):
            simd.prefetch(X, (row, column))


@helper
def root_bound(squares: Vector, errors: Errors, share: float, side: float) -> Vector:
    """A bound on the true distances: from above for `side` 1, from below for -1.

    The `squares` may have lost a further `share` since. NaN stands for no bound.
    """
    units, largest_unit, most_units = errors
    # float32 errs by 2^-22 (|x| + |c|)² at most, and |c| <= |x| + D.
    slack = units * units * (_LENGTH**2 * 2.0**-18)
    squares = simd.multiply_add(squares, 1 + side * (share + 2.0**-18), slack * side)
    roots = simd.sqrt(simd.maximum(simd.splat(np.float32(0), LANES_32), squares))
    of_points = simd.minimum(simd.multiply_add(roots, 1 / _LENGTH, units) * 1.02, largest_unit)
    return simd.multiply_add(simd.multiply_add(units + of_points, most_units, _TINY), side, roots)
