"""A tree with its way of measuring, and a group of queries on their way through it."""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.neighbors.screen import (
    Screen,
    are_equal,
    copy_original,
    exact_square,
    screened_limit,
)
from klastra.neighbors.terms import extend
from klastra.neighbors.tree import RIGHT, START, STOP, Tree

RIGHT_ANGLE = 2.0
"""The reduced distance from a void row to any other."""


class Space(NamedTuple):
    """A tree, and how distances to its rows are measured."""

    tree: Tree
    metric: int
    stages: np.ndarray
    """The columns at which a tile pauses to see if it can give up, and at which it stops."""
    is_void: np.ndarray
    """By position, the zero rows that are at right angles to all others. May be empty."""
    is_pile: np.ndarray
    """By node, whether its rows are all equal. Empty if that would never help."""
    power: float
    """If above 0, distances are Minkowski's of this power, and the metric only bounds them."""


class Group(NamedTuple):
    """The queries under way, by slot."""

    positions: np.ndarray
    are_void: np.ndarray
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
    work: np.ndarray
    """The columns that tiles have gone through, as its one element."""


@helper
def enter(
    queries: Space, screen: Screen | None, leaf: int, query: int, group: Group, slot: int
) -> None:
    tree = queries.tree
    group.are_void[slot] = is_void(queries, query)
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
def set_limit(screen: Screen | None, group: Group, slot: int, limit: float) -> float:
    """Return the limit, or 0 if nothing can be within it."""
    limit = 0.0 if simd.read(group.are_void, slot) and limit <= RIGHT_ANGLE else limit
    simd.write(group.limits, slot, limit)
    reach = limit
    if screen is not None:
        reach = screened_limit(screen, limit, group.norms[len(screen.norms) - 1, slot])
    simd.write(group.reaches, slot, reach)
    return limit


@helper
def is_void(space: Space, position: int) -> bool:
    return space.is_void.size > 0 and space.is_void[position]


@helper
def true_distance(
    space: Space, screen: Screen | None, group: Group, slot: int, position: int, found: float
) -> float:
    """From a slot's query to another row, for which a tile has found a lower bound."""
    if simd.read(group.are_void, slot) or is_void(space, position):
        return RIGHT_ANGLE
    if screen is not None:
        return exact_square(screen, space.tree.order[position], group.exact, slot)
    return found


@helper
def minkowski(
    space: Space, start: int, size: int, at: int, point: np.ndarray, most: float
) -> float:
    """From a point to a leaf's row. In units of the largest gap, no power can overflow."""
    total, values = 0.0, space.tree.values[start * point.size + at :]
    for column in range(point.size if most else 0):
        total += (abs(values[column * size] - point[column]) / most) ** space.power
    return most * total ** (1 / space.power)


def find_piles(tree: Tree, screen: Screen | None, voids: np.ndarray) -> np.ndarray:
    """Bounds cannot rule out a row at exactly the limit, so piles are measured exactly, once."""
    is_pile = np.zeros(len(tree.nodes) if screen or voids.size else 0, bool)
    return is_pile if is_pile.size and _mark_piles(tree, screen, voids, is_pile) else is_pile[:0]


@kernel
def _mark_piles(tree: Tree, screen: Screen | None, voids: np.ndarray, is_pile: np.ndarray) -> bool:
    nodes, has_any = tree.nodes, False
    for node in range(len(nodes) - 1, -1, -1):
        start, right = nodes[node, START], nodes[node, RIGHT]
        holds = not right or (is_pile[node + 1] and is_pile[right])
        first = nodes[right, START] if right else start
        for position in range(first, first + 1 if right else nodes[node, STOP]):
            if screen is None:
                holds = holds and voids[position]
            else:
                holds = holds and are_equal(screen, tree.order[start], tree.order[position])
        is_pile[node], has_any = holds, has_any or holds
    return has_any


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
            across = extend(metric, across, high, low)
        cells[count, 0], cells[count, 1], cells[count, 2] = (
            node,
            nodes[node, START],
            nodes[node, STOP],
        )
        count += simd.mask_bits(across < limit)
    return count
