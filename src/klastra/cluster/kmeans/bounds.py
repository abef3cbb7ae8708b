"""Bounds on each row's distances to the centres, and what can be done with them alone.

A row keeps an upper bound on the distance to its own centre and, for each group of centres, a lower
bound on the distance to the group's others. They are float32, in the screen's unit, and always
rounded outwards. A row is doubtful while some lower bound is not above the upper one.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.kmeans.groups import Groups
from klastra.cluster.kmeans.screen import DOWN, FAR, UP
from klastra.compute import simd
from klastra.compute.blocks import round_up
from klastra.compute.compilation import helper
from klastra.compute.simd import LANES_32

ALL_LANES = (1 << LANES_32) - 1 if LANES_32 < 64 else -1
_BYTES = np.arange(256, dtype=np.uint8)
_BIT_COUNTS = np.bitwise_count(_BYTES)
_SET_BITS = np.argsort(~_BYTES[:, None] >> _BYTES[:8] & 1, kind="stable").astype(np.uint32)


class Bounds(NamedTuple):
    labels: np.ndarray
    upper: np.ndarray
    lower: np.ndarray


def make_bounds(rows: int, groups: Groups) -> Bounds:
    padded = round_up(rows, LANES_32) + LANES_32
    both = np.empty((1 + groups.largest_drift.size, padded), np.float32)
    return Bounds(np.empty(rows, np.uint32), both[0], both[1:])


@helper
def forget(base: int, rows: int, bounds: Bounds, own: np.ndarray) -> None:
    for row in range(np.uint64(base), np.uint64(base + rows)):
        bounds.labels[row] = 0
    for at in range(0, rows, LANES_32):
        zeros = simd.zeros_for(own)
        simd.store(own, at, zeros + FAR)
        simd.store(bounds.upper, base + at, zeros + np.inf)
        for group in range(bounds.lower.shape[0]):
            simd.store(bounds.lower, (group, base + at), zeros)


@helper
def loosen(base: int, rows: int, groups: Groups, bounds: Bounds) -> None:
    if groups.of_centre.size <= min(groups.size, 8):  # Too few to be worth looking up.
        drift = groups.largest_drift[0]
        for row in range(base, base + rows, LANES_32):
            simd.store(bounds.upper, row, (simd.load(bounds.upper, row) + drift) * UP)
    else:
        for at in range(np.uint64(base), np.uint64(base + rows)):
            bounds.upper[at] = (bounds.upper[at] + groups.drift[bounds.labels[at]]) * UP
    for group in range(bounds.lower.shape[0]):
        drift = groups.largest_drift[group]
        for row in range(base, base + rows, LANES_32):
            lower = simd.load(bounds.lower, (group, row))
            simd.store(bounds.lower, (group, row), (lower - drift) * DOWN)


@helper
def list_doubtful(
    base: int, rows: int, bounds: Bounds, first: int, last: int, listed: np.ndarray
) -> int:
    """List the rows for which groups `first` to `last` may hold a nearer centre, with padding."""
    count = 0
    for at in range(0, rows, LANES_32):
        lowest = simd.load(bounds.lower, (first, base + at))
        for group in range(first + 1, last):
            lowest = simd.minimum(lowest, simd.load(bounds.lower, (group, base + at)))
        doubtful = simd.mask_bits(simd.load(bounds.upper, base + at) < lowest) ^ ALL_LANES
        if rows - at < LANES_32:
            doubtful &= (1 << (rows - at)) - 1
        if not doubtful:
            continue
        for lane in range(0, LANES_32, 8):
            byte = doubtful >> lane & 255
            simd.store(listed, count, simd.load(_SET_BITS, (byte, 0), 8) | at + lane)
            count += simd.read(_BIT_COUNTS, byte)
    simd.store(listed, count, simd.splat(listed[max(count - 1, 0)], LANES_32))
    return count
