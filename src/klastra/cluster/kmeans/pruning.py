"""Distances from wide rows to the candidates for a start, only where they could matter.

A candidate matters to a row only if it is closer than the row's closest centre. By the triangle
inequality it is not, if it lies over twice as far from that centre as the row does (Raff 2021). The
rounded rows rule out most other pairs. The rest are measured by plain differences in float64.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from klastra.cluster.kmeans.bounds import ALL_LANES
from klastra.cluster.kmeans.screen import (
    TINY,
    UP,
    bound_below,
    rounded_floors,
)
from klastra.compute import simd
from klastra.compute.compilation import helper
from klastra.compute.points import CHUNK, dense_distance, row_distance
from klastra.compute.rounded import RoundedPoints
from klastra.compute.simd import LANES_32, LANES_64

_LIST = CHUNK + 2 * LANES_32


class Pruning(NamedTuple):
    centres: np.ndarray
    """The row that was the newest centre in each pass so far."""
    radii: np.ndarray
    """For each of those, at most half its distance from the nearest point."""
    owners: np.ndarray
    """For each row, which of those is the closest."""

    @classmethod
    def of(cls, rows: int, centres: int) -> "Pruning":
        return cls(
            np.zeros(centres, np.intp),
            np.zeros(centres, np.float32),
            np.zeros(rows, np.uint32),
        )


@helper
def note_points(
    X: np.ndarray, points: RoundedPoints, pruning: Pruning, index: int, newest: int
) -> None:
    """Get ready for the pass of this `index`. The first point is the centre in row `newest`."""
    pruning.centres[index] = newest
    for centre in range(index):
        least = np.inf
        for point in range(len(points.exact)):
            least = min(least, dense_distance(X, pruning.centres[centre], points.exact, point))
        pruning.radii[centre] = bound_below(least, points.scale) / 2


@helper
def fill_near(
    X: np.ndarray,
    first: int,
    offsets: np.ndarray,
    count: int,
    size: int,
    points: RoundedPoints,
    pruning: Pruning,
    index: int,
    closest: np.ndarray,
    panel: np.ndarray,
    distances: np.ndarray,
) -> None:
    """As `fill_distances` for the first `size` points, but infinite where they cannot matter."""
    near, limits = simd.stack_array(_LIST, np.uint32), simd.stack_array(_LIST, np.float32)
    reads = index > 1
    for at in range(0, CHUNK, LANES_32):
        squares = simd.load(closest, first + at, LANES_32) * points.scale * points.scale
        roots = simd.multiply_add(simd.sqrt(simd.convert(squares, limits)), UP, TINY)
        simd.store(limits, at, roots if reads else simd.zeros_for(limits) + np.inf)
    blank = simd.zeros_for(distances) + (np.inf if reads else 0.0)  # Else only padding stays blank.
    for point in range(size):
        for at in range(0, CHUNK, LANES_64):
            simd.store(distances, (point, at), blank)
    listed = 0
    for offset in offsets[:count]:
        limit = simd.read(limits, offset)
        simd.write(near, listed, offset)
        simd.write(limits, listed, limit)
        listed += not limit < simd.read(pruning.radii, simd.read(pruning.owners, first + offset))
    for at in range(2 * LANES_32):  # The rows after the chunk are then fetched in good time.
        simd.write(near, listed + at, min(count + at, len(X) - first - 1))
    for at in range(0, listed, LANES_32):
        rounded_floors(X, first, near, at, points, 0, size, panel)
        present = ALL_LANES if listed - at >= LANES_32 else (1 << listed - at) - 1
        for point in range(size):
            lanes = present & ~simd.mask_bits(simd.load(limits, at) < simd.load(panel, (point, 0)))
            while lanes:
                offset = simd.read(near, at + trailing_zeros(lanes))
                distance = distances[point, offset] = row_distance(X, first + offset, points, point)
                if point == 0 and (not reads or distance < closest[first + offset]):
                    pruning.owners[first + offset] = index
                lanes &= lanes - 1
