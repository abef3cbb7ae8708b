"""A few sparse rows and their centres, without the columns that none of the rows uses.

Those columns add to every distance from a centre the same amount: its squared length in them. Two
columns that are zero in every row stand in for that length, so a call reads wide centres once and
lays out only narrow ones. The first has a square that float64 holds exactly and the second makes up
the rest, to some 75 bits in all: a row's distances do not depend on which rows come with it.
"""

from typing import Any

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.compute import simd
from klastra.compute.blocks import Blocks, block_pass, map_blocks, split
from klastra.compute.compilation import kernel
from klastra.compute.inputs import require_finite
from klastra.compute.points import require_width
from klastra.compute.rows import SparseRows, in_columns, read_only, used_columns
from klastra.compute.strips import add_exactly

_LEAST_VALUES = 200_000  # in the centres
_LANES = 16


class Narrowing:
    """`data`, and the `centres` as kernels take them. Both are narrowed only where that pays."""

    def __init__(self, data: Data, centres: np.ndarray, dtype: Any = np.float64) -> None:
        X, self.data, self._wide = data.X, data, centres
        require_width(X, centres)
        self._used: np.ndarray | None = None
        if (
            not isinstance(X, SparseRows)
            or centres.size < _LEAST_VALUES
            or X.data.size > 4 * X.shape[1]
            or np.count_nonzero(is_used := used_columns(X)) > X.shape[1] / 2
        ):
            self.centres = np.require(centres, dtype, ["C", "A", "W"])
            return
        require_finite(X, float(np.abs(X.data).max(initial=0)))  # While it can name the column.
        self._used, self._rest = np.flatnonzero(is_used), _lengths_outside(centres, is_used)
        self.centres = np.hstack([centres.take(self._used, axis=1), self._rest])
        rows = in_columns(X, self._used)._replace(shape=(data.size, self.centres.shape[1]))
        self.data = Data(rows, data.weights, data.spherical, data.is_zero)

    def widen(self, centres: np.ndarray) -> np.ndarray:
        """Undo the narrowing, for centres that have since been scaled and moved towards rows."""
        if self._used is None:
            return centres
        before = self._rest[:, :1]
        shares = np.divide(centres[:, -2:-1], before, np.zeros_like(before), where=before > 0)
        old, wide = self._wide, np.empty(self._wide.shape, centres.dtype)
        map_blocks(lambda a, b: np.multiply(old[a:b], shares[a:b], wide[a:b]), _split_centres(old))
        wide[:, self._used] = centres[:, :-2]
        return wide


def _split_centres(centres: np.ndarray) -> Blocks:
    return split(len(centres), 8 * centres.shape[1], multiple=1)


def _lengths_outside(centres: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    squares, wide = np.zeros((2, len(centres))), read_only(np.ascontiguousarray(centres))
    _sum_squares(_split_centres(wide), wide, (~is_used).view(np.int8), *squares)
    fractions, exponents = np.frexp(np.sqrt(squares[0]))
    first = np.ldexp(np.floor(fractions * (2**26 - 1)), exponents - 26)
    return np.column_stack([first, np.sqrt(np.abs(squares[0] - first**2 + squares[1]))])


@block_pass
@kernel
def _sum_squares(
    start: int,
    stop: int,
    centres: np.ndarray,
    counts: np.ndarray,
    high: np.ndarray,
    low: np.ndarray,
) -> None:
    """Each centre's squared length in the columns that count, in a high and a low part."""
    lanes, whole = simd.stack_array(_LANES, np.float64), counts.size & -_LANES
    for centre in range(start, stop):
        highs = lows = simd.splat(0.0, _LANES)
        for column in range(0, whole, _LANES):
            values = simd.convert(simd.load(centres, (centre, column), _LANES), lanes)
            values *= simd.convert(simd.load(counts, column, _LANES), lanes)
            highs, lows = add_exactly(highs, lows, values * values)
        simd.store(lanes, 0, highs)
        total, rest = 0.0, simd.lane_sum(lows)
        for lane in range(_LANES):
            total, rest = add_exactly(total, rest, lanes[lane])
        for column in range(whole, counts.size):
            value = np.float64(centres[centre, column]) * counts[column]
            total, rest = add_exactly(total, rest, value * value)
        high[centre], low[centre] = total, rest
