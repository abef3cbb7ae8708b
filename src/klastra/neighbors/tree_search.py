"""Carry out a task on a tree, for a group of neighbouring queries at a time.

The group goes down the tree once, nearer child first. At each node the queries lie across the
lanes, and those that cannot reach its box drop out. At a leaf its rows lie across the lanes, and
the queries that are left meet them in tiles. In few columns the boxes do the pruning, and a query
takes O(log n); in many the tiles' stages do, and it takes O(n).
"""

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.compute.tile import TILE_POINTS, rounded_square
from klastra.neighbors.leaves import hand_over, meet
from klastra.neighbors.screen import Screen
from klastra.neighbors.space import Group, Space, enter, set_limit, true_distance
from klastra.neighbors.task import SLOTS, Task, begin, end, first_bits, pop_bit, sift, take
from klastra.neighbors.terms import as_bound, extend
from klastra.neighbors.tree import COLUMN, MOST_DEPTH, MOST_LEAF_ROWS, RIGHT, START, STOP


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
) -> int:
    """Run the queries at the rising positions `chosen`, from `leaf` on. Return the work done."""
    tree, edges = space.tree, queries.tree.edges
    limits = simd.stack_array(SLOTS, np.float64)
    shelf = simd.heap_array(1 + tree.boxes.shape[2], SLOTS, tree.values)
    group = Group(
        simd.stack_array(SLOTS, np.int64),
        simd.stack_array(SLOTS, np.uint8),
        limits,
        shelf[0],
        simd.heap_array(SLOTS, tree.columns, tree.values),
        shelf[1:],
        simd.heap_array(len(space.stages), SLOTS, tree.values),
        simd.heap_array(SLOTS, _source_columns(screen), limits),
        simd.stack_array(SLOTS, np.int64),
        simd.heap_array(SLOTS, MOST_LEAF_ROWS, tree.values),
        simd.stack_array(1, np.int64),
    )
    group.work[0] = 0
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
                enter(queries, query_screen, leaf, query, group, count)
                if is_self and group.are_void[count]:  # It is near nothing but itself.
                    limit = take(task, count, query, query, 0.0)
                set_limit(screen, group, count, limit)
                count += 1
            at += 1
        if count:
            _descend(space, screen, is_self, group, count, task)
        for slot in range(count):
            end(task, slot, group.positions[slot])
    for array in (shelf, group.points, group.norms, group.found):
        simd.release(array)
    simd.release(group.exact)
    return group.work[0] * TILE_POINTS * simd.lane_count(tree.values)


@helper
def _source_columns(screen: Screen | None) -> int:
    return 0 if screen is None else screen.singles.shape[1]


@helper
def _descend(
    space: Space,
    screen: Screen | None,
    is_self: bool,
    group: Group,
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
        slots = _within_reach(space, screen, node, group, count, slots)
        while slots:
            slots = sift(task, nodes, node, slots)
            if space.is_pile.size and space.is_pile[node]:
                slots = _reach_pile(space, screen, nodes[node, START], group, slots)
            if not slots:
                break
            right = np.int64(simd.read(nodes, (node, RIGHT)))
            if not right:
                start = np.int64(simd.read(nodes, (node, START)))
                size = simd.read(nodes, (node, STOP)) - start
                struck = meet(space, screen, start, size, group, slots)
                alive &= ~hand_over(space, screen, is_self, start, size, group, struck, task)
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
                slots = _within_reach(space, screen, node, group, count, slots)
        is_home = False


@helper
def _within_reach(
    space: Space, screen: Screen | None, node: int, group: Group, count: int, slots: int
) -> int:
    """Those of the slots that reach the node's box."""
    boxes, width, bits = space.tree.boxes, simd.lane_count(group.lanes), 0
    for at in range(0, count, width):
        total = simd.zeros_for(boxes)
        for column in range(boxes.shape[2]):
            lanes = simd.load(group.lanes, (column, at))
            inside = simd.maximum(lanes, simd.read(boxes, (node, 0, column)))
            inside = simd.minimum(inside, simd.read(boxes, (node, 1, column)))
            if screen is None:
                total = extend(space.metric, total, lanes, inside)
            else:
                total = rounded_square(total, lanes, inside)
        if screen is None:
            total = as_bound(space.metric, total, boxes.shape[2])
        bits |= simd.mask_bits(total < simd.load(group.reaches, at)) << at
    return slots & bits


@helper
def _reach_pile(space: Space, screen: Screen | None, start: int, group: Group, slots: int) -> int:
    reaching = 0
    while slots:
        slot, slots = pop_bit(slots)
        distance = true_distance(space, screen, group, slot, start, 0.0)
        reaching |= np.int64(distance < group.limits[slot]) << slot
    return reaching
