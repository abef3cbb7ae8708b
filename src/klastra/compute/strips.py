"""Dense points laid out for meeting sparse rows, at a cost in proportion to a row's entries.

`table[strip, column]` holds that column of eight points, one cache line. A point is its lane of the
table times a factor of its own, so it can be scaled at no cost. `norms` has three rows: each lane's
squared length, in a high and a low part so that subtraction cancels exactly; and the factor.
"""

import math
from typing import Any

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper
from klastra.compute.rows import SparseRows
from klastra.compute.tile import CANCELLATION

STRIP = 8
_HIGH, _LOW, _FACTOR = range(3)


def room(points: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    table = np.zeros((-(-points // STRIP), columns, STRIP))
    norms = np.zeros((3, len(table) * STRIP))
    norms[_FACTOR] = 1
    return table, norms


def read_points(table: np.ndarray, norms: np.ndarray, points: np.ndarray) -> np.ndarray:
    return table[points // STRIP, :, points % STRIP] * norms[_FACTOR, points, None]


@helper
def fill(points: np.ndarray, table: np.ndarray, norms: np.ndarray) -> None:
    for strip in range(len(table)):
        first = strip * STRIP
        for column in range(table.shape[1]):
            for lane in range(min(STRIP, len(points) - first)):
                table[strip, column, lane] = simd.read(points, (first + lane, column))
        simd.store(norms, (_FACTOR, first), simd.splat(1.0, STRIP))
        settle(table, norms, strip)


@helper
def settle(table: np.ndarray, norms: np.ndarray, strip: int) -> None:
    """Put a strip's factors into its lanes, and measure their lengths."""
    first = strip * STRIP
    factors = simd.load(norms, (_FACTOR, first), STRIP)
    high = low = simd.splat(0.0, STRIP)
    for column in range(table.shape[1]):
        values = simd.load(table, (strip, column, 0), STRIP) * factors
        simd.store(table, (strip, column, 0), values)
        high, low = _add_exactly(high, low, values * values)
    simd.store(norms, (_HIGH, first), high)
    simd.store(norms, (_LOW, first), low)
    simd.store(norms, (_FACTOR, first), simd.splat(1.0, STRIP))


@helper
def _add_exactly(high: Any, low: Any, term: Any) -> tuple[Any, Any]:
    """Knuth's two-sum: `low` collects what rounding drops from `high`."""
    total = high + term
    kept = total - high
    return total, low + ((high - (total - kept)) + (term - kept))


@helper
def distance(X: SparseRows, row: int, table: np.ndarray, norms: np.ndarray, point: int) -> float:
    """The squared distance from a row to a point, as accurate as plain differences."""
    # The columns that the row lacks add the point's squared length less its share in the others.
    inside, high, low, factor = 0.0, norms[_HIGH, point], norms[_LOW, point], norms[_FACTOR, point]
    for at in range(X.indptr[row], X.indptr[row + 1]):
        value = simd.read(table, (point // STRIP, simd.read(X.indices, at), point % STRIP))
        gap = simd.read(X.data, at) - value * factor
        inside += gap * gap
        high, low = _add_exactly(high, low, -(value * value))
    outside = high + low
    return inside + (0.0 if outside < norms[_HIGH, point] * 2.0**-96 else outside * factor * factor)


@helper
def distances(
    X: SparseRows, row: int, table: np.ndarray, norms: np.ndarray, strip: int, out: np.ndarray
) -> None:
    """Squared distances from a row to the points of a strip, good to some ten digits at worst."""
    first, norm = strip * STRIP, 0.0
    products = simd.splat(0.0, STRIP)
    for at in range(X.indptr[row], X.indptr[row + 1]):
        value = np.float64(simd.read(X.data, at))
        lanes = simd.load(table, (strip, simd.read(X.indices, at), 0), STRIP)
        products = simd.multiply_add(lanes, value, products)
        norm += value * value
    lengths = simd.load(norms, (_HIGH, first), STRIP) + simd.load(norms, (_LOW, first), STRIP)
    factors = simd.load(norms, (_FACTOR, first), STRIP)
    simd.store(out, 0, (lengths * factors - products * 2.0) * factors + norm)
    for lane in range(STRIP):
        if out[lane] < norm * CANCELLATION:
            out[lane] = distance(X, row, table, norms, first + lane)


@helper
def blend(
    X: SparseRows, row: int, share: float, table: np.ndarray, norms: np.ndarray, point: int
) -> None:
    """Move a point by `share` of the way to a row."""
    lane = table[point // STRIP, :, point % STRIP]
    high, low, factor = norms[_HIGH, point], norms[_LOW, point], norms[_FACTOR, point] * (1 - share)
    if factor < 2.0**-40:  # Put the factor into the lane, before the lane's squares overflow.
        high = low = 0.0
        for column in range(lane.size):
            lane[column] *= factor
            high, low = _add_exactly(high, low, lane[column] * lane[column])
        factor = 1.0
    step = share / factor
    for at in range(X.indptr[row], X.indptr[row + 1]):
        old = lane[simd.read(X.indices, at)]
        new = lane[simd.read(X.indices, at)] = old + step * simd.read(X.data, at)
        high, low = _add_exactly(high, low, -(old * old))
        high, low = _add_exactly(high, low, new * new)
    norms[_HIGH, point], norms[_LOW, point] = _add_exactly(high, 0.0, low)
    norms[_FACTOR, point] = factor


@helper
def normalise(norms: np.ndarray, point: int) -> None:
    if norms[_HIGH, point] > 0:
        norms[_FACTOR, point] = 1 / math.sqrt(norms[_HIGH, point])
