"""The nearest centre of every row, exactly, with as few distances as bounds allow.

When the centres move, each row's bounds loosen by as much. A row then meets a group of centres only
while it is doubtful about that group, in steps of rising cost: the sketch, if there is one; the
screen; and plain differences in float64, which have the last word. This is Yinyang k-means
(Ding et al. 2015) without its local filter, and with one group it is Hamerly's (2010).

Bounds take four bytes for each row and group. Of equally near centres the lowest-numbered wins.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.kmeans.bounds import (
    ALL_LANES,
    Bounds,
    forget,
    list_doubtful,
    loosen,
    make_bounds,
)
from klastra.cluster.kmeans.groups import Frame, Groups, arrange
from klastra.cluster.kmeans.screen import (
    FAR,
    FOUND_ROWS,
    LOWER,
    OTHERS,
    PLACE,
    UPPER,
    bound_above,
    bound_below,
    find_floors,
    screen,
)
from klastra.cluster.kmeans.sketch import Sketch, true_lower_bound
from klastra.compute import simd
from klastra.compute.blocks import block_pass
from klastra.compute.compilation import helper, kernel
from klastra.compute.inputs import require_finite
from klastra.compute.points import AnyPoints, panel_height, refresh, row_distance, split_for
from klastra.compute.rounded import by_points
from klastra.compute.rows import Rows, by_layout, prefetch_row
from klastra.compute.simd import LANES_32
from klastra.compute.strips import BAND
from klastra.compute.tile import count_up, is_run

_CHUNK = 2048
_LIST = _CHUNK + 2 * LANES_32


def nearest_centres(X: Rows, centres: np.ndarray, frame: Frame) -> tuple[Bounds, AnyPoints]:
    """The label and bounds of every row, and the centres as laid out for finding it."""
    points, groups = arrange(X, centres, frame, reused=False)
    bounds = make_bounds(X.shape[0], groups)
    refresh(X, points)
    require_finite(X, assign(split_for(X, len(centres)), X, points, groups, None, bounds, True))
    return bounds, points


class _Chunk(NamedTuple):
    """The rows in hand, and room to work on them."""

    base: int
    size: int
    listed: np.ndarray
    """Some of the rows, counted from `base`."""
    own: np.ndarray
    """For each row, a lower bound on the distance to its own centre, for when it loses that."""
    panel: np.ndarray
    found: np.ndarray


@kernel
def assign_block(
    start: int,
    stop: int,
    X: Rows,
    points: AnyPoints,
    groups: Groups,
    sketch: Sketch | None,
    bounds: Bounds,
    fresh: bool,
) -> float:
    """Make `bounds.labels` true. Unless `fresh`, the bounds were true before the groups' drift.

    Return a number that is finite unless some row has no finite distance to any centre.
    """
    panel = simd.heap_array(panel_height(X, points), LANES_32, bounds.upper)
    listed = simd.stack_array(_LIST, np.uint32)
    own = simd.stack_array(_CHUNK, np.float32)
    found = simd.stack_array((FOUND_ROWS, LANES_32), np.float32)
    check, n_groups = 0.0, bounds.lower.shape[0]
    for base in range(start, stop, _CHUNK):
        chunk = _Chunk(base, min(_CHUNK, stop - base), listed, own, panel, found)
        if not fresh:
            loosen(base, chunk.size, groups, bounds)
        elif n_groups > 1:
            forget(base, chunk.size, bounds, own)
        is_blank = fresh and not _guess(sketch, chunk, groups, bounds)
        if not is_blank and (n_groups > 1 or _is_slow_to_screen(X, points)):
            _tighten(X, chunk, points, bounds)
        is_unsettled = False
        for group in range(n_groups):
            if not fresh:
                _rule_out(sketch, chunk, group, groups, bounds)
            is_unsettled |= _visit(X, chunk, group, is_blank, points, groups, bounds)
        for group in range(n_groups if is_unsettled else 0):
            check += _settle(X, chunk, group, points, groups, bounds)
    simd.release(panel)
    return check


assign = block_pass(assign_block)


@helper
def _guess(sketch: Sketch | None, chunk: _Chunk, groups: Groups, bounds: Bounds) -> bool:
    """With a sketch, start each row at the centre nearest in it, and with its lower bounds."""
    if sketch is None:
        return False
    for group in range(bounds.lower.shape[0]):
        _visit(sketch.of_rows.rows, chunk, group, True, sketch.points, groups, bounds)
    for row in range(chunk.base, chunk.base + chunk.size):
        bounds.upper[row] = np.inf
        for group in range(bounds.lower.shape[0]):
            bounds.lower[group, row] = true_lower_bound(sketch, row, bounds.lower[group, row])
    return True


@helper
def _rule_out(
    sketch: Sketch | None, chunk: _Chunk, group: int, groups: Groups, bounds: Bounds
) -> None:
    """Raise the lower bounds for a group to what the sketch shows."""
    if sketch is not None:
        base, size, listed, _, panel, found = chunk
        count = list_doubtful(base, size, bounds, group, group + 1, listed)
        first, last = _places(group, groups)
        cleared = 0
        for at in range(0, count, LANES_32):
            if 2 * cleared < at:  # These rows are too close to call; only the screen will help.
                break
            screen(sketch.of_rows.rows, base, listed, at, sketch.points, first, last, panel, found)
            for lane in range(min(LANES_32, count - at)):
                row = base + listed[at + lane]
                is_own = (
                    sketch.points.order[first + np.int32(found[PLACE, lane])] == bounds.labels[row]
                )
                lower = true_lower_bound(
                    sketch, row, found[OTHERS, lane] if is_own else found[LOWER, lane]
                )
                cleared += lower > bounds.upper[row]
                bounds.lower[group, row] = lower


@helper
def _visit(
    X: Rows,
    chunk: _Chunk,
    group: int,
    is_blank: bool,
    points: AnyPoints,
    groups: Groups,
    bounds: Bounds,
) -> bool:
    """Screen the rows that are doubtful about a group: all of them while the bounds are blank.

    Return whether any may be doubtful still.
    """
    base, count, listed, _, panel, found = chunk
    if is_blank:
        count_up(listed[: count + 2 * LANES_32], count)
    else:
        count = list_doubtful(base, count, bounds, group, group + 1, listed)
    first, last = _places(group, groups)
    is_only, settled = bounds.lower.shape[0] == 1, ALL_LANES
    wanted = found[: LOWER if is_only else FOUND_ROWS]
    for at in range(0, count, LANES_32):
        screen(X, base, listed, at, points, first, last, panel, wanted)
        if is_only:
            _replace(chunk, at, bounds)
            settled &= simd.mask_bits(simd.load(found, (UPPER, 0)) < simd.load(found, (OTHERS, 0)))
        else:
            _merge(chunk, at, min(LANES_32, count - at), group, points.order, groups, bounds)
    return settled != ALL_LANES or not is_only


@helper
def _places(group: int, groups: Groups) -> tuple[int, int]:
    return group * groups.size, min((group + 1) * groups.size, groups.of_centre.size)


_is_slow_to_screen = by_points(
    by_layout(lambda X, points: X.shape[1] > 16, lambda X, points: points.order.size > BAND),
    lambda X, points: not len(points.rows),
)
"""Whether screening a row against all centres costs several times as much as tightening it."""


@helper
def _tighten(X: Rows, chunk: _Chunk, points: AnyPoints, bounds: Bounds) -> None:
    """Measure the doubtful rows against their own centres."""
    base, size, listed, own, _, _ = chunk
    for at in range(list_doubtful(base, size, bounds, 0, bounds.lower.shape[0], listed)):
        prefetch_row(X, base + simd.read(listed, at + LANES_32))
        offset = simd.read(listed, at)
        distance = row_distance(X, base + offset, points, simd.read(bounds.labels, base + offset))
        bounds.upper[np.uint64(base + offset)] = bound_above(distance, points.scale)
        own[offset] = bound_below(distance, points.scale)


@helper
def _replace(chunk: _Chunk, at: int, bounds: Bounds) -> None:
    """Take the bounds from a screening of all centres, which are then in their own order."""
    (labels, upper, lower), listed, found = bounds, chunk.listed, chunk.found
    if is_run(simd.row_numbers(0, listed, at, upper)):
        first = chunk.base + listed[at]
        simd.store(labels, first, simd.convert(simd.load(found, (PLACE, 0)), labels))
        simd.store(upper, first, simd.load(found, (UPPER, 0)))
        simd.store(lower, (0, first), simd.load(found, (OTHERS, 0)))
        return
    for lane in range(LANES_32):
        row = np.uint64(chunk.base + simd.read(listed, at + lane))
        labels[row], upper[row], lower[0, row] = (
            np.int32(found[PLACE, lane]),
            found[UPPER, lane],
            found[OTHERS, lane],
        )


@helper
def _merge(
    chunk: _Chunk,
    at: int,
    lanes: int,
    group: int,
    order: np.ndarray,
    groups: Groups,
    bounds: Bounds,
) -> None:
    """Bring the bounds up to date with a screening of one group."""
    (labels, upper, lower), own, found = bounds, chunk.own, chunk.found
    for lane in range(lanes):
        offset = simd.read(chunk.listed, at + lane)
        row = np.uint64(chunk.base + offset)
        centre = simd.read(order, group * groups.size + np.int32(found[PLACE, lane]))
        if centre == labels[row] or found[UPPER, lane] < upper[row]:
            lower[group, row] = found[OTHERS, lane]
            if centre != labels[row]:
                home = groups.of_centre[labels[row]]
                lower[home, row] = min(lower[home, row], own[offset])
            labels[row], own[offset] = centre, found[LOWER, lane]
            upper[row] = min(upper[row], found[UPPER, lane])
        else:
            lower[group, row] = found[LOWER, lane]


@helper
def _settle(
    X: Rows, chunk: _Chunk, group: int, points: AnyPoints, groups: Groups, bounds: Bounds
) -> float:
    """Decide by plain differences the rows still doubtful about a group. Sum their squares."""
    (labels, upper, lower), (base, size, listed, _, panel, _) = bounds, chunk
    count = list_doubtful(base, size, bounds, group, group + 1, listed)
    (first, last), total = _places(group, groups), 0.0
    for at in range(0, count, LANES_32):
        has_floors = find_floors(X, base, listed, at, points, first, last, panel)
        for lane in range(min(LANES_32, count - at)):
            row = base + simd.read(listed, at + lane)
            label, least = simd.read(labels, row), FAR
            nearest, lower[group, row] = row_distance(X, row, points, label), FAR
            limit = bound_above(nearest, points.scale)
            for place in range(first, last):
                loser = simd.read(points.order, place)
                if has_floors and simd.read(panel, (place - first, lane)) > limit:
                    least = min(least, simd.read(panel, (place - first, lane)))
                elif loser != label:
                    distance = row_distance(X, row, points, loser)
                    if distance < nearest or (distance == nearest and loser < label):
                        label, nearest, loser, distance = loser, distance, label, nearest
                    home = simd.read(groups.of_centre, loser)
                    lower[home, row] = min(lower[home, row], bound_below(distance, points.scale))
            lower[group, row] = min(lower[group, row], least)
            labels[row], upper[row] = label, bound_above(nearest, points.scale)
            total += nearest
    return total
