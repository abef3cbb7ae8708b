"""The nearest centre of every row, exactly, with as few distances as bounds allow.

The centres are divided into groups. Each row keeps an upper bound on the distance to its own centre
and, for each group, a lower bound on the distance to the group's other centres. When the centres
move, the bounds loosen by as much; a row is screened against a group only if its bounds overlap,
and where they still do after that, plain float64 differences decide. This is Yinyang k-means (Ding
et al. 2015) without its local filter, and with one group it is Hamerly's (2010).

Bounds take four bytes for each row and group. Of equally near centres the lowest-numbered wins.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import Block, round_up
from klastra.compute.compilation import helper, kernel
from klastra.compute.inputs import require_finite
from klastra.compute.points import (
    Points,
    make_points,
    middle_of,
    panel_space,
    row_distance,
    split_for,
    typical_rows,
)
from klastra.compute.rows import Rows, values_of
from klastra.compute.simd import LANES_32
from klastra.compute.threads import map_threads
from klastra.compute.tile import TILE_POINTS
from klastra.cluster.kmeans.screen import DOWN, FAR, UP, Found, bound_above, bound_below, screen

_CHUNK = 1024
_LIST = _CHUNK + LANES_32
_LARGEST_GROUP = 1024  # More places would take too many of a screened distance's bits.

# Row m lists the set bits of the byte m.
_SET_BITS = np.argsort(
    ~np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little").astype(bool),
    axis=1,
    kind="stable",
).astype(np.uint32)
_BIT_COUNTS = np.bitwise_count(np.arange(256, dtype=np.uint8))


class Frame(NamedTuple):
    """The shift and the power of two that bring typical rows within reach of float32."""

    origin: np.ndarray
    scale: float

    @classmethod
    def of(cls, X: Rows) -> "Frame":
        origin = middle_of(X)
        with np.errstate(all="ignore"):
            offsets = typical_rows(X) - origin if isinstance(X, np.ndarray) else X.data[:64, None]
        extents = sorted(filter(None, np.abs(offsets).max(axis=1).tolist())) or [1.0]
        exponent = math.frexp(extents[len(extents) // 2])[1]
        limit = 120 if values_of(X).dtype == np.float32 else 1000
        return cls(origin, 2.0 ** -min(max(exponent, -limit), limit))


class Groups(NamedTuple):
    size: int
    """Places of the table in each group but the last."""
    of_centre: np.ndarray
    drift: np.ndarray
    """At least how far each centre has moved since the bounds were last true,"""
    largest_drift: np.ndarray
    """and the most of that in each group."""


class Bounds(NamedTuple):
    labels: np.ndarray
    upper: np.ndarray
    lower: np.ndarray


def make_bounds(rows: int, groups: Groups) -> Bounds:
    padded = round_up(rows, LANES_32) + LANES_32
    lower = np.empty((groups.largest_drift.size, padded), np.float32)
    return Bounds(np.empty(rows, np.uint32), np.empty(padded, np.float32), lower)


def arrange(X: Rows, centres: np.ndarray, frame: Frame, reused: bool) -> tuple[Points, Groups]:
    """Lay out float64 `centres`, which are not copied. Small groups pay if bounds are `reused`."""
    count = len(centres)
    size = count if not isinstance(X, np.ndarray) else min(count, _group_size(X, count, reused))
    order = np.arange(count, dtype=np.uint32)
    of_centre = np.zeros(count, np.uint32)
    if size < count:
        order = _gather_neighbours(centres, order, size) if reused else order
        of_centre[order] = np.arange(count) // size
    drifts = np.zeros(count, np.float32), np.zeros(-(-count // size), np.float32)
    return make_points(X, centres, *frame, np.float32, order), Groups(size, of_centre, *drifts)


def _group_size(X: np.ndarray, centres: int, reused: bool) -> int:
    if not reused:
        return _LARGEST_GROUP
    import os

    if "GS" in os.environ:
        return int(os.environ["GS"])
    worthwhile = 12 + 640 / (X.shape[1] + 8)  # Each visit to a group packs the row again.
    affordable = max(X.shape[1], 32)  # Bounds take no more room than float32 rows, or 128 bytes.
    groups = max(1, min(int(centres / worthwhile), affordable))
    return round_up(-(-centres // groups), TILE_POINTS)


def _gather_neighbours(centres: np.ndarray, members: np.ndarray, size: int) -> np.ndarray:
    """`members`, ordered so that each run of `size` lies close together."""
    if len(members) <= size:
        return members
    offsets = centres[members] - centres[members].mean(axis=0)
    offsets /= np.abs(offsets).max() or 1.0
    along = offsets[:, offsets.var(axis=0).argmax()]
    for _ in range(4):  # Towards the principal axis; einsum, since BLAS varies with its threads.
        along = np.einsum("ij,j->i", offsets, np.einsum("i,ij->j", along, offsets))
    members = members[np.argsort(along, kind="stable")]
    half = -(-len(members) // size) // 2 * size
    halves = members[:half], members[half:]
    return np.concatenate([_gather_neighbours(centres, part, size) for part in halves])


def assign(
    X: Rows, blocks: list[Block], points: Points, groups: Groups, bounds: Bounds, fresh: bool
) -> None:
    """Make `bounds.labels` true. Unless `fresh`, the bounds were true before the groups' drift."""

    def assign_block(block: Block) -> float:
        return assign_rows(
            X, block.start, block.stop, points, groups, bounds, fresh, panel_space(X)
        )

    require_finite(X, sum(map_threads(assign_block, blocks)))


def nearest_centres(X: Rows, centres: np.ndarray, frame: Frame) -> tuple[Bounds, Points]:
    """The label and bounds of every row, and the centres as laid out for finding it."""
    points, groups = arrange(X, centres, frame, reused=False)
    bounds = make_bounds(X.shape[0], groups)
    assign(X, split_for(X, len(centres)), points, groups, bounds, fresh=True)
    return bounds, points


@helper
def record_drift(groups: Groups, centre: int, squared: float, scale: float) -> None:
    """Note that a centre has moved. `largest_drift` must have been cleared for the step."""
    drift, group = bound_above(squared, scale), groups.of_centre[centre]
    groups.drift[centre] = drift
    groups.largest_drift[group] = max(groups.largest_drift[group], drift)


@kernel
def assign_rows(
    X: Rows,
    start: int,
    stop: int,
    points: Points,
    groups: Groups,
    bounds: Bounds,
    fresh: bool,
    space: np.ndarray,
) -> float:
    """Return a number that is finite unless some row has no finite distance to a centre."""
    listed = simd.stack_array(_LIST, np.uint32)
    own = simd.stack_array(_CHUNK, np.float32)
    found = Found(
        simd.stack_array(LANES_32, np.int32),
        simd.stack_array(LANES_32, np.float32),
        simd.stack_array(LANES_32, np.float32),
        simd.stack_array(LANES_32, np.float32),
    )
    check = 0.0
    for base in range(start, stop, _CHUNK):
        rows = min(_CHUNK, stop - base)
        if fresh:
            _forget(base, rows, bounds, own)
        else:
            _loosen(base, rows, groups, bounds)
            for at in range(_list_doubtful(base, rows, bounds, 0, bounds.lower.shape[0], listed)):
                _tighten(X, base, listed[at], points, bounds, own)
        for group in range(bounds.lower.shape[0]):
            count = _list_doubtful(base, rows, bounds, group, group + 1, listed)
            first = group * groups.size
            last = min(first + groups.size, points.order.size)
            for at in range(0, count, LANES_32):
                screen(X, base, listed, at, points, first, last, space, found)
                lanes = min(LANES_32, count - at)
                _merge(base, listed, at, lanes, group, found, points.order, groups, bounds, own)
        for at in range(_list_doubtful(base, rows, bounds, 0, bounds.lower.shape[0], listed)):
            check += _settle(X, base + listed[at], points, groups, bounds)
    return check


@helper
def _forget(base: int, rows: int, bounds: Bounds, own: np.ndarray) -> None:
    for row in range(np.uint64(base), np.uint64(base + rows)):
        bounds.labels[row] = 0
    for at in range(0, rows, LANES_32):
        zeros = simd.zeros_for(own)
        simd.store(own, at, zeros + FAR)
        simd.store(bounds.upper, base + at, zeros + np.inf)
        for group in range(bounds.lower.shape[0]):
            simd.store(bounds.lower, (group, base + at), zeros)


@helper
def _loosen(base: int, rows: int, groups: Groups, bounds: Bounds) -> None:
    for row in range(np.uint64(base), np.uint64(base + rows)):
        bounds.upper[row] = (bounds.upper[row] + groups.drift[bounds.labels[row]]) * UP
    for group in range(bounds.lower.shape[0]):
        drift = groups.largest_drift[group]
        for row in range(base, base + rows, LANES_32):
            lower = simd.load(bounds.lower, (group, row))
            simd.store(bounds.lower, (group, row), (lower - drift) * DOWN)


@helper
def _list_doubtful(
    base: int, rows: int, bounds: Bounds, first: int, last: int, listed: np.ndarray
) -> int:
    """List the rows for which groups `first` to `last` may hold a nearer centre, and pad the list."""
    count = 0
    for at in range(0, rows, LANES_32):
        lowest = simd.load(bounds.lower, (first, base + at))
        for group in range(first + 1, last):
            lowest = simd.minimum(lowest, simd.load(bounds.lower, (group, base + at)))
        doubtful = ~simd.mask_bits(simd.load(bounds.upper, base + at) < lowest)
        if rows - at < LANES_32:
            doubtful &= (1 << (rows - at)) - 1
        for lane in range(0, LANES_32, 8):
            byte = doubtful >> lane & 255
            simd.store(listed, count, simd.load(_SET_BITS, (byte, 0), 8) | at + lane)
            count += simd.read(_BIT_COUNTS, byte)
    simd.store(listed, count, simd.splat(listed[max(count - 1, 0)], LANES_32))
    return count


@helper
def _tighten(
    X: Rows, base: int, offset: int, points: Points, bounds: Bounds, own: np.ndarray
) -> None:
    row = np.uint64(base + offset)
    distance = row_distance(X, base + offset, points, bounds.labels[row])
    bounds.upper[row] = bound_above(distance, points.scale)
    own[offset] = bound_below(distance, points.scale)


@helper
def _merge(
    base: int,
    listed: np.ndarray,
    at: int,
    lanes: int,
    group: int,
    found: Found,
    order: np.ndarray,
    groups: Groups,
    bounds: Bounds,
    own: np.ndarray,
) -> None:
    """Bring the bounds up to date with a screening. `own` bounds a row's own centre from below."""
    labels, upper, lower = bounds
    for lane in range(lanes):
        offset = simd.read(listed, at + lane)
        row = np.uint64(base + offset)
        centre = simd.read(order, group * groups.size + found.place[lane])
        if lower.shape[0] == 1:
            labels[row], upper[row], lower[0, row] = centre, found.upper[lane], found.others[lane]
        elif centre == labels[row] or found.upper[lane] < upper[row]:
            lower[group, row] = found.others[lane]
            if centre != labels[row]:
                home = groups.of_centre[labels[row]]
                lower[home, row] = min(lower[home, row], own[offset])
            labels[row], own[offset] = centre, found.lower[lane]
            upper[row] = min(upper[row], found.upper[lane])
        else:
            lower[group, row] = found.lower[lane]


@helper
def _settle(X: Rows, row: int, points: Points, groups: Groups, bounds: Bounds) -> float:
    """Decide a row by plain differences, and return its squared distance."""
    labels, upper, lower = bounds
    label = labels[row]
    nearest = row_distance(X, row, points, label)
    for group in range(lower.shape[0]):
        if upper[row] < lower[group, row]:
            continue
        lower[group, row] = FAR
        for place in range(group * groups.size, min((group + 1) * groups.size, points.order.size)):
            loser = points.order[place]
            if loser == label:
                continue
            distance = row_distance(X, row, points, loser)
            if distance < nearest or (distance == nearest and loser < label):
                label, nearest, loser, distance = loser, distance, label, nearest
            home = groups.of_centre[loser]
            lower[home, row] = min(lower[home, row], bound_below(distance, points.scale))
    labels[row], upper[row] = label, bound_above(nearest, points.scale)
    return nearest
