"""Dense points laid out for meeting sparse rows, at a cost in proportion to a row's entries.

`table[strip, column]` holds that column of eight points, one cache line. A point is its lane of the
table times a factor of its own, so it can be scaled at no cost. `norms` has three rows: each lane's
squared length, in a high and a low part so that subtraction cancels exactly; and the factor.

A *rough* table serves only to screen. It holds 16 scaled points to a line, in float32, and so
halves the lines that a row must wait for. Exact distances then come from the points themselves.
"""

import math
from typing import Any

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import Compiled, helper, kernel
from klastra.compute.rows import SparseRows
from klastra.compute.tile import CANCELLATION, count_up

STRIP = 8
BAND = 4 * STRIP
"""Points that meet a row at once, so that the waits for their cache lines overlap."""
_ROUGH_STRIP = 16
_HIGH, _LOW, _FACTOR = range(3)


def room(points: int, columns: int, dtype: Any = np.float64) -> tuple[np.ndarray, np.ndarray]:
    lanes = STRIP if dtype == np.float64 else _ROUGH_STRIP
    count = -(-points // lanes)
    memory = np.zeros((count * columns + 1) * lanes, dtype)
    skipped = -memory.ctypes.data % 64 // memory.itemsize  # Else each line would lie across two.
    norms = np.zeros((3, count * lanes))
    norms[_FACTOR] = 1
    return memory[skipped : skipped - lanes].reshape(count, columns, lanes), norms


def read_points(
    table: np.ndarray, norms: np.ndarray, points: np.ndarray, dtype: Any = np.float64
) -> np.ndarray:
    found = np.empty((len(points), table.shape[1]), dtype)
    _read(table, norms, points.astype(np.intp), found)
    return found


@kernel
def _read(table: np.ndarray, norms: np.ndarray, points: np.ndarray, found: np.ndarray) -> None:
    for top in range(0, table.shape[1], 256):  # So many lines stay in the cache for all lanes.
        for at, point in enumerate(points):
            strip, lane, factor = point // STRIP, point % STRIP, norms[_FACTOR, point]
            for column in range(top, min(top + 256, table.shape[1])):
                simd.write(found, (at, column), simd.read(table, (strip, column, lane)) * factor)


def _filling(lanes: int) -> Compiled:
    def fill(points: np.ndarray, scale: float, table: np.ndarray, norms: np.ndarray) -> None:
        """Spare lanes repeat the last point."""
        offsets = simd.stack_array(lanes, np.uint32)
        for strip in range(len(table)):
            count_up(offsets, len(points) - strip * lanes)
            chosen = simd.row_numbers(strip * lanes, offsets, 0, lanes)
            high = low = simd.splat(0.0, lanes)
            for column in range(table.shape[1]):
                values = simd.load_columns(points, chosen, column, 1)[0]
                simd.store(table, (strip, column, 0), simd.convert(values * scale, table))
                high, low = add_exactly(high, low, values * values)
            simd.store(norms, (_HIGH, strip * lanes), high)
            simd.store(norms, (_LOW, strip * lanes), low)
            simd.store(norms, (_FACTOR, strip * lanes), simd.splat(1.0, lanes))

    return helper(fill)


fill, fill_rough = _filling(STRIP), _filling(_ROUGH_STRIP)


@helper
def settle(table: np.ndarray, norms: np.ndarray, strip: int) -> None:
    """Put a strip's factors into its lanes, and measure their lengths."""
    first = strip * STRIP
    factors = simd.load(norms, (_FACTOR, first), STRIP)
    high = low = simd.splat(0.0, STRIP)
    for column in range(table.shape[1]):
        values = simd.load(table, (strip, column, 0), STRIP) * factors
        simd.store(table, (strip, column, 0), values)
        high, low = add_exactly(high, low, values * values)
    simd.store(norms, (_HIGH, first), high)
    simd.store(norms, (_LOW, first), low)
    simd.store(norms, (_FACTOR, first), simd.splat(1.0, STRIP))


@helper
def add_exactly(high: Any, low: Any, term: Any) -> tuple[Any, Any]:
    """Knuth's two-sum: `low` collects what rounding drops from `high`."""
    total = high + term
    kept = total - high
    return total, low + ((high - (total - kept)) + (term - kept))


@helper
def distance(X: SparseRows, row: int, table: np.ndarray, norms: np.ndarray, point: int) -> float:
    """The squared distance from a row to a point, as accurate as plain differences."""
    first = point // STRIP * table.shape[1] * STRIP + point % STRIP
    return distance_to(X, row, table, first, STRIP, norms, point)


@helper
def distance_to(
    X: SparseRows,
    row: int,
    values: np.ndarray,
    first: int,
    stride: int,
    norms: np.ndarray,
    point: int,
) -> float:
    """As `distance`, for a point whose columns lie at these flat indices of `values`."""
    # The columns that the row lacks add the point's squared length less its share in the others.
    high, low, factor = norms[_HIGH, point], norms[_LOW, point], norms[_FACTOR, point]
    inside = share = 0.0
    for at in range(X.indptr[row], X.indptr[row + 1]):
        value = simd.read(values, first + np.int64(simd.read(X.indices, at)) * stride)
        gap = simd.read(X.data, at) - value * factor
        inside += gap * gap
        share += value * value
    if share * factor * factor <= inside:  # Its rounding is then no worse than that of `inside`.
        return inside + max((high - share) + low, 0.0) * factor * factor
    for at in range(X.indptr[row], X.indptr[row + 1]):
        value = simd.read(values, first + np.int64(simd.read(X.indices, at)) * stride)
        high, low = add_exactly(high, low, -(value * value))
    outside = high + low
    return inside + (0.0 if outside < norms[_HIGH, point] * 2.0**-96 else outside * factor * factor)


@helper
def distances(
    X: SparseRows, row: int, table: np.ndarray, norms: np.ndarray, strip: int, out: np.ndarray
) -> None:
    """Squared distances from a row to the points of a strip, good to some ten digits at worst.

    If `out` has room for a `BAND`, it takes those to the next strips too, as far as there are any.
    """
    last, norm = min(strip + out.size // STRIP, len(table)) - 1, 0.0
    third, a = min(strip + 2, last), simd.splat(0.0, STRIP)
    b = c = d = a
    for at in range(X.indptr[row], X.indptr[row + 1]):
        column, value = simd.read(X.indices, at), np.float64(simd.read(X.data, at))
        a = simd.multiply_add(simd.load(table, (strip, column, 0), STRIP), value, a)
        if last > strip:
            b = simd.multiply_add(simd.load(table, (strip + 1, column, 0), STRIP), value, b)
            c = simd.multiply_add(simd.load(table, (third, column, 0), STRIP), value, c)
            d = simd.multiply_add(simd.load(table, (last, column, 0), STRIP), value, d)
        norm += value * value
    for at in range(0, (last + 1 - strip) * STRIP, STRIP):
        first = strip * STRIP + at
        lengths = simd.load(norms, (_HIGH, first), STRIP) + simd.load(norms, (_LOW, first), STRIP)
        factors = simd.load(norms, (_FACTOR, first), STRIP)
        squares = (lengths * factors - a * 2.0) * factors + norm
        simd.store(out, at, squares)
        for lane in range(STRIP if simd.mask_bits(squares < norm * CANCELLATION) else 0):
            if out[at + lane] < norm * CANCELLATION:
                out[at + lane] = distance(X, row, table, norms, first + lane)
        a, b, c = b, c, d


@helper
def rough_distances(
    X: SparseRows,
    row: int,
    table: np.ndarray,
    norms: np.ndarray,
    scale: float,
    first: int,
    out: np.ndarray,
) -> tuple[float, float]:
    """Squared distances from a row to a `BAND` of a rough table's points, from the `first`.

    Return (a, b) such that each such D² is within a + bD² of the truth.
    """
    strip, norm = first // _ROUGH_STRIP, 0.0
    second = min(strip + 1, len(table) - 1)
    a = b = simd.splat(np.float32(0), _ROUGH_STRIP)
    for at in range(X.indptr[row], X.indptr[row + 1]):
        column, value = simd.read(X.indices, at), np.float64(simd.read(X.data, at))
        a = simd.multiply_add(simd.load(table, (strip, column, 0), _ROUGH_STRIP), value * scale, a)
        b = simd.multiply_add(simd.load(table, (second, column, 0), _ROUGH_STRIP), value * scale, b)
        norm += value * value
    for at in range(0, (second + 1 - strip) * _ROUGH_STRIP, _ROUGH_STRIP):
        lengths = simd.load(norms, (_HIGH, first + at), _ROUGH_STRIP)
        lengths += simd.load(norms, (_LOW, first + at), _ROUGH_STRIP)
        simd.store(out, at, lengths + norm - simd.convert(a, out) * (2 / scale) * (1 / scale))
        a = b
    # The products err by rounding * 2|x||c|, and |c| <= |x| + D.
    rounding = (X.indptr[row + 1] - X.indptr[row] + 8) * 2.0**-24
    rounding /= max(1 - 2 * rounding, 2.0**-24)
    return 3 * rounding * norm, rounding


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
            high, low = add_exactly(high, low, lane[column] * lane[column])
        factor = 1.0
    step = share / factor
    for at in range(X.indptr[row], X.indptr[row + 1]):
        old = lane[simd.read(X.indices, at)]
        new = lane[simd.read(X.indices, at)] = old + step * simd.read(X.data, at)
        high, low = add_exactly(high, low, -(old * old))
        high, low = add_exactly(high, low, new * new)
    norms[_HIGH, point], norms[_LOW, point] = add_exactly(high, 0.0, low)
    norms[_FACTOR, point] = factor


@helper
def normalise(norms: np.ndarray, point: int) -> None:
    if norms[_HIGH, point] > 0:
        norms[_FACTOR, point] = 1 / math.sqrt(norms[_HIGH, point])
