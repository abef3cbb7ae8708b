"""Carry out a task on a tree, for a group of neighbouring queries at a time.

The group goes down the tree once, nearer child first. At each node the queries lie across the
lanes, and those that cannot reach its box drop out. At a leaf its rows lie across the lanes, and
the queries that are left meet them in tiles. In few columns the boxes do the pruning, and a query
takes O(log n); in many the tiles' stages do, and it takes O(n).
"""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.compute.pairs import CHEBYSHEV, MANHATTAN
from klastra.compute.tile import (
    TILE_POINTS,
    Tile,
    absolute_difference,
    chebyshev_run_tile,
    difference_run_tile,
    largest_difference,
    lowest_of,
    manhattan_run_tile,
    product_run_tile,
    rounded_square,
    zero_tile,
)
from klastra.neighbors.screen import (
    Screen,
    copy_original,
    exact_square,
    first_useful_stage,
    screened_limit,
)
from klastra.neighbors.task import (
    SLOTS,
    Task,
    begin,
    end,
    first_bits,
    pop_bit,
    sift,
    take,
    take_run,
    wanted,
)
from klastra.neighbors.tree import COLUMN, MOST_DEPTH, MOST_LEAF_ROWS, RIGHT, START, STOP, Tree

Four = tuple[int, int, int, int]


class Space(NamedTuple):
    """A tree, and how distances to its rows are measured."""

    tree: Tree
    metric: int
    stages: np.ndarray
    """The columns at which a tile pauses to see if it can give up, and at which it stops."""
    is_void: np.ndarray
    """By position, the zero rows that are at right angles to all others. May be empty."""


class _Group(NamedTuple):
    """The queries under way, by slot."""

    positions: np.ndarray
    limits: np.ndarray
    reaches: np.ndarray
    """The limits, as boxes and tiles measure."""
    points: np.ndarray
    lanes: np.ndarray
    """The points' leading columns, transposed."""
    norms: np.ndarray
    exact: np.ndarray
    hits: np.ndarray
    """Which rows of the present leaf seem to be within reach."""
    found: np.ndarray
    """What the tiles gave for that leaf."""


@kernel
def search_tree(
    space: Space,
    screen: Screen | None,
    queries: Space,
    query_screen: Screen | None,
    is_self: bool,
    chosen: np.ndarray,
    leaf: int,
    task: Task,
) -> None:
    """Run the queries at the rising positions `chosen`, the first of which is in `leaf`."""
    tree, edges = space.tree, queries.tree.edges
    limits = simd.stack_array(SLOTS, np.float64)
    shelf = simd.heap_array(1 + tree.boxes.shape[2], SLOTS, tree.values)
    group = _Group(
        simd.stack_array(SLOTS, np.int64),
        limits,
        shelf[0],
        simd.heap_array(SLOTS, tree.columns, tree.values),
        shelf[1:],
        simd.heap_array(len(space.stages), SLOTS, tree.values),
        simd.heap_array(SLOTS, _source_columns(screen), limits),
        simd.stack_array(SLOTS, np.int64),
        simd.heap_array(SLOTS, MOST_LEAF_ROWS, tree.values),
    )
    # Where every query visits many leaves, full groups matter more than close ones.
    mixes_leaves, at = len(space.stages) > 1 or screen is not None, 0
    while at < chosen.size:
        count = 0
        while at < chosen.size and count < SLOTS:
            query = np.int64(chosen[at])
            if count and query >= edges[leaf + 1] and not mixes_leaves:
                break
            while query >= edges[leaf + 1]:
                leaf += 1
            limit = begin(task, count, query)
            if limit > 0:
                _enter(queries.tree, query_screen, leaf, query, group, count)
                _set_limit(screen, group, count, limit)
                count += 1
            at += 1
        if count:
            _descend(space, screen, queries.is_void, is_self, group, count, task)
        for slot in range(count):
            end(task, slot, group.positions[slot])
    for array in (shelf, group.points, group.norms, group.found):
        simd.release(array)
    simd.release(group.exact)


@helper
def _source_columns(screen: Screen | None) -> int:
    return 0 if screen is None else screen.singles.shape[1]


@helper
def _enter(
    tree: Tree, screen: Screen | None, leaf: int, query: int, group: _Group, slot: int
) -> None:
    start = simd.read(tree.edges, leaf)
    size, at = simd.read(tree.edges, leaf + 1) - start, start * tree.columns + query - start
    simd.write(group.positions, slot, query)
    for column in range(tree.columns):
        value = simd.read(tree.values, at + column * size)
        simd.write(group.points, (slot, column), value if screen is None else -2 * value)
        if column < len(group.lanes):
            simd.write(group.lanes, (column, slot), value)
    if screen is not None:
        copy_original(screen, tree.order[query], group.exact[slot])
        for stage in range(len(screen.norms)):
            group.norms[stage, slot] = screen.norms[stage, query]


@helper
def _set_limit(screen: Screen | None, group: _Group, slot: int, limit: float) -> None:
    simd.write(group.limits, slot, limit)
    if screen is not None:
        limit = screened_limit(screen, limit, group.norms[len(screen.norms) - 1, slot])
    simd.write(group.reaches, slot, limit)


@helper
def _descend(
    space: Space,
    screen: Screen | None,
    is_void: np.ndarray,
    is_self: bool,
    group: _Group,
    count: int,
    task: Task,
) -> None:
    nodes, boxes = space.tree.nodes, space.tree.boxes
    waiting = simd.stack_array((MOST_DEPTH, 2), np.int64)
    alive, is_home = first_bits(count), is_self
    waiting[0, 0], waiting[0, 1], top = 0, alive, 1
    while top and alive:
        top -= 1
        node, slots = simd.read(waiting, (top, 0)), simd.read(waiting, (top, 1)) & alive
        slots = _within_reach(space, node, group, count, slots)
        while slots:
            slots = sift(task, nodes, node, slots)
            if not slots:
                break
            right = np.int64(simd.read(nodes, (node, RIGHT)))
            if not right:
                start = np.int64(simd.read(nodes, (node, START)))
                size = simd.read(nodes, (node, STOP)) - start
                struck = _meet(space, screen, start, size, group, slots)
                alive &= ~_hand_over(space, screen, is_void, is_self, start, group, struck, task)
                break
            column = simd.read(nodes, (node, COLUMN))
            value = simd.read(group.lanes, (column, count >> 1))
            is_left = value - simd.read(boxes, (node + 1, 1, column)) <= (
                simd.read(boxes, (right, 0, column)) - value
            )
            simd.write(waiting, (top, 0), right if is_left else node + 1)
            simd.write(waiting, (top, 1), slots)
            node, top = node + 1 if is_left else right, top + 1
            # On the way to the queries' own leaf every box is within reach.
            if not is_home:
                slots = _within_reach(space, node, group, count, slots)
        is_home = False


@helper
def _within_reach(space: Space, node: int, group: _Group, count: int, slots: int) -> int:
    """Those of the slots that reach the node's box."""
    boxes, width, bits = space.tree.boxes, simd.lane_count(group.lanes), 0
    for at in range(0, count, width):
        total = simd.zeros_for(boxes)
        for column in range(boxes.shape[2]):
            lanes = simd.load(group.lanes, (column, at))
            inside = simd.maximum(lanes, simd.read(boxes, (node, 0, column)))
            inside = simd.minimum(inside, simd.read(boxes, (node, 1, column)))
            total = _extend(space.metric, total, lanes, inside)
        bits |= simd.mask_bits(total < simd.load(group.reaches, at)) << at
    return slots & bits


@helper
def _extend(metric: int, total: simd.Vector, one: simd.Vector, other: simd.Vector) -> simd.Vector:
    """Add a column to a distance, rounding as the tiles do."""
    if metric == MANHATTAN:
        return absolute_difference(total, one, other)
    if metric == CHEBYSHEV:
        return largest_difference(total, one, other)
    return rounded_square(total, one, other)


@helper
def _meet(
    space: Space, screen: Screen | None, start: int, size: int, group: _Group, slots: int
) -> int:
    """Measure a leaf's rows against the slots. Return those that have hits."""
    struck, present = 0, first_bits(size)
    while slots:
        a, slots = pop_bit(slots)
        b, slots = _pop_or(slots, a)
        c, slots = _pop_or(slots, a)
        d, slots = _pop_or(slots, a)
        four, hits = (a, b, c, d), (0, 0, 0, 0)
        stage = first_useful_stage(screen, simd.read(group.reaches, a))
        for at in range(0, size, simd.lane_count(group.found)):
            bits = _measure(space, screen, start, size, at, stage, group, four)
            hits = (
                hits[0] | bits[0] << at,
                hits[1] | bits[1] << at,
                hits[2] | bits[2] << at,
                hits[3] | bits[3] << at,
            )
        for member in range(TILE_POINTS):
            simd.write(group.hits, four[member], hits[member] & present)
            struck |= np.int64(hits[member] & present != 0) << four[member]
    return struck


@helper
def _pop_or(bits: int, otherwise: int) -> tuple[int, int]:
    place, rest = pop_bit(bits)
    return place if bits else otherwise, rest


@helper
def _measure(
    space: Space,
    screen: Screen | None,
    start: int,
    size: int,
    at: int,
    stage: int,
    group: _Group,
    four: Four,
) -> Four:
    """Which of a vector of a leaf's rows each of four slots reaches."""
    run, first, stages = space.tree.values, start * space.tree.columns + at, space.stages
    tile, done = zero_tile(run), 0
    while True:
        columns = done, simd.read(stages, stage)
        if screen is not None:
            tile = product_run_tile(run, first, size, group.points, four, columns, tile)
        elif space.metric == MANHATTAN:
            tile = manhattan_run_tile(run, first, size, group.points, four, columns, tile)
        elif space.metric == CHEBYSHEV:
            tile = chebyshev_run_tile(run, first, size, group.points, four, columns, tile)
        else:
            tile = difference_run_tile(run, first, size, group.points, four, columns, tile)
        if screen is not None or stages.size > 1:
            reached = _reached(screen, tile, stage, start + at, group, four)
            if not reached & first_bits(size - at):
                return 0, 0, 0, 0
        stage, done = stage + 1, columns[1]
        if stage == stages.size:
            break
    a, b, c, d = _add_norms(screen, tile, stage - 1, start + at, group, four)
    return (
        _keep(a, group, four[0], at),
        _keep(b, group, four[1], at),
        _keep(c, group, four[2], at),
        _keep(d, group, four[3], at),
    )


@helper
def _reached(
    screen: Screen | None, tile: Tile, stage: int, position: int, group: _Group, four: Four
) -> int:
    """The rows that any of the four slots may yet reach."""
    excess = lowest_of(
        (
            tile[0] - _leeway(screen, group, stage, four[0]),
            tile[1] - _leeway(screen, group, stage, four[1]),
            tile[2] - _leeway(screen, group, stage, four[2]),
            tile[3] - _leeway(screen, group, stage, four[3]),
        )
    )
    if screen is not None:
        excess += simd.load(screen.norms, (stage, position))
    return simd.mask_bits(excess < 0)


@helper
def _leeway(screen: Screen | None, group: _Group, stage: int, slot: int) -> float:
    reach = simd.read(group.reaches, slot)
    return reach if screen is None else reach - simd.read(group.norms, (stage, slot))


@helper
def _add_norms(
    screen: Screen | None, tile: Tile, stage: int, position: int, group: _Group, four: Four
) -> Tile:
    if screen is None:
        return tile
    norms = simd.load(screen.norms, (stage, position))
    return (
        tile[0] + (norms + simd.read(group.norms, (stage, four[0]))),
        tile[1] + (norms + simd.read(group.norms, (stage, four[1]))),
        tile[2] + (norms + simd.read(group.norms, (stage, four[2]))),
        tile[3] + (norms + simd.read(group.norms, (stage, four[3]))),
    )


@helper
def _keep(distances: simd.Vector, group: _Group, slot: int, at: int) -> int:
    simd.store(group.found, (slot, at), distances)
    return simd.mask_bits(distances < simd.read(group.reaches, slot))


@helper
def _hand_over(
    space: Space,
    screen: Screen | None,
    is_void: np.ndarray,
    is_self: bool,
    start: int,
    group: _Group,
    struck: int,
    task: Task,
) -> int:
    """Give the task the hits in the leaf at `start`. Return the slots that have finished."""
    finished, has_voids = 0, is_void.size or space.is_void.size
    while struck:
        slot, struck = pop_bit(struck)
        query, limit = simd.read(group.positions, slot), simd.read(group.limits, slot)
        hits = simd.read(group.hits, slot) & wanted(task, slot, query, start)
        if screen is None and not has_voids:
            hits, has_ended = take_run(task, slot, start, hits)
            limit = 0.0 if has_ended else limit
        while hits and limit > 0:
            at, hits = pop_bit(hits)
            distance = float(simd.read(group.found, (slot, at)))
            if screen is not None:
                if distance >= simd.read(group.reaches, slot):
                    continue
                distance = exact_square(screen, space.tree.order[start + at], group.exact, slot)
            if has_voids and (_is_void(is_void, query) or _is_void(space.is_void, start + at)):
                distance = 0.0 if is_self and query == start + at else 2.0
            if distance < limit:
                limit = take(task, slot, query, start + at, distance)
                _set_limit(screen, group, slot, limit)
        finished |= np.int64(limit <= 0) << slot
    return finished


@helper
def _is_void(is_void: np.ndarray, position: int) -> bool:
    return is_void.size > 0 and is_void[position]


def find_cells(space: Space, limit: float) -> np.ndarray:
    cells = np.empty((len(space.tree.nodes), 3), np.int32)
    return cells[: _list_cells(space.tree.nodes, space.tree.boxes, space.metric, limit, cells)]


@kernel
def _list_cells(
    nodes: np.ndarray, boxes: np.ndarray, metric: int, limit: float, cells: np.ndarray
) -> int:
    count = 0
    for node in range(len(nodes)):
        across = simd.splat(0.0, 1)
        for column in range(boxes.shape[2]):
            low, high = (
                simd.load(boxes, (node, 0, column), 1),
                simd.load(boxes, (node, 1, column), 1),
            )
            across = _extend(metric, across, high, low)
        cells[count, 0], cells[count, 1], cells[count, 2] = (
            node,
            nodes[node, START],
            nodes[node, STOP],
        )
        count += simd.mask_bits(across < limit)
    return count
