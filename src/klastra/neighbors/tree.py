"""A k-d tree (Bentley 1975) whose leaves are panels for the distance tile.

A node is cut across its most varied column, where a step of 2-means on a sample puts the cut: that
tends to be a gap, so that few leaves mix clusters. The rows are reordered in place, and a row's
place in that order is its *position*. Building takes O(n log n) time, and little memory besides
the rows. The tree depends on neither the processor nor the number of threads.
"""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.simd import LANES_32
from klastra.compute.threads import map_threads

START, STOP, RIGHT, COLUMN = range(4)
MOST_LEAF_ROWS = 64
"""A leaf's rows are told apart by the bits of one integer."""
MOST_DEPTH = 128

_CUT_DEPTH = MOST_DEPTH - 32  # Deeper nodes are just halved.
_SUBTREES = 16
_SUBTREE_ROWS = range(2**12, 2**19)  # Worth a thread, and not long to wait for.
_SUBTREE_VALUES = 2**15  # Narrow rows are worth a thread only from here.


class Tree(NamedTuple):
    values: np.ndarray
    """The rows in order, flat, each leaf transposed; then a vector's worth of padding."""
    columns: int
    order: np.ndarray
    """The row at each position."""
    nodes: np.ndarray
    """START, STOP, RIGHT child (0 for a leaf) and cut COLUMN. The left child is the next node."""
    boxes: np.ndarray
    """(nodes, 2, leading columns): the lowest and the highest values."""
    edges: np.ndarray
    """Where the leaves start, and the last one stops."""


def room_for(rows: int, columns: int, dtype: type) -> np.ndarray:
    """A matrix to fill and give to `build_tree`."""
    values: np.ndarray = np.empty(rows * columns + LANES_32, dtype)
    values[-LANES_32:] = 0
    return values[:-LANES_32].reshape(rows, columns)


def build_tree(rows: np.ndarray, leading: int, leaf_rows: int) -> Tree:
    """A tree on the `leading` columns of finite `rows`, which it takes over."""
    order = np.arange(len(rows), dtype=np.int32)
    fewest = max(_SUBTREE_ROWS.start, _SUBTREE_VALUES // rows.shape[1])
    subtree_rows = min(max(len(rows) // _SUBTREES, fewest), _SUBTREE_ROWS.stop)

    def grow(span: tuple[int, int, int]) -> np.ndarray:
        """All nodes of a small span; of a large one, just its own and its children."""
        start, stop, depth = span
        is_large = stop - start > subtree_rows
        nodes = np.empty((3 if is_large else 2 * (stop - start), 4), np.int32)
        least = stop - start - 1 if is_large else leaf_rows
        scratch = np.empty(stop - start + 1, np.int32)
        count = _grow(rows, order, leading, least, start, stop, depth, scratch, nodes)
        return nodes[:count].copy()

    pieces, spans = {}, [(0, len(rows), 0)]
    while spans:
        grown, spans = zip(spans, map_threads(grow, spans), strict=True), []
        for (start, stop, depth), nodes in grown:
            if stop - start > subtree_rows:
                spans += [(first, last, depth + 1) for first, last in nodes[1:, :2].tolist()]
                nodes = nodes[:1]
            pieces[start, depth] = nodes
    nodes = np.concatenate([pieces[key] for key in sorted(pieces)])
    leaves = np.flatnonzero(nodes[:, COLUMN] < 0)
    boxes = np.empty((len(nodes), 2, leading), rows.dtype)
    blocks = split(len(leaves), 40 * leaf_rows * rows.shape[1], multiple=1)
    _finish_leaves(blocks, rows, nodes, leaves, boxes)
    _link(nodes, boxes)
    edges = np.append(nodes[leaves, START], np.int32(len(rows)))
    assert rows.base is not None
    return Tree(rows.base, rows.shape[1], order, nodes, boxes, edges)


@kernel
def _grow(
    rows: np.ndarray,
    order: np.ndarray,
    leading: int,
    leaf_rows: int,
    start: int,
    stop: int,
    depth: int,
    scratch: np.ndarray,
    nodes: np.ndarray,
) -> int:
    """List a subtree's nodes, each before its children, and return how many they are."""
    waiting = simd.stack_array((MOST_DEPTH, 2), np.int64)
    waiting[0, 0], waiting[0, 1], top, count = stop, depth, 1, 0
    while top:
        top -= 1
        stop, depth, column = waiting[top, 0], waiting[top, 1], -1
        nodes[count, START], nodes[count, STOP] = start, stop
        if stop - start <= leaf_rows:
            start = stop
        else:
            column, middle = 0, start
            if depth < _CUT_DEPTH:
                column, cut = _choose_cut(rows, start, stop, leading)
                middle = _partition(rows, order, start, stop, column, cut, scratch)
            waiting[top + 1, 0] = middle if start < middle < stop else (start + stop) // 2
            waiting[top, 1] = waiting[top + 1, 1] = depth + 1
            top += 2
        nodes[count, COLUMN] = column
        count += 1
    return count


@helper
def _choose_cut(rows: np.ndarray, start: int, stop: int, leading: int) -> tuple[int, float]:
    step = max((stop - start) // (16 if stop - start < 512 else 64), 1)
    while True:
        column, variation, mean = _most_varied(rows, start, stop, step, leading)
        if variation > 0 or step == 1:
            break
        step = 1
    first, below, total, low, count = rows[start, column], 0, 0.0, 0.0, 0
    for row in range(start, stop, step):
        offset = simd.read(rows, (row, column)) - first
        below, low = below + (offset < mean), low + offset * (offset < mean)
        count, total = count + 1, total + offset
    return column, first + (low / max(below, 1) + (total - low) / max(count - below, 1)) / 2


@helper
def _most_varied(
    rows: np.ndarray, start: int, stop: int, step: int, leading: int
) -> tuple[int, float, float]:
    """The column, its variation, and its mean offset from the first row."""
    best, most, mean, count = 0, 0.0, 0.0, (stop - start + step - 1) // step
    for column in range(leading):
        first, total, squares = simd.read(rows, (start, column)), 0.0, 0.0
        for row in range(start, stop, step):
            offset = np.float64(simd.read(rows, (row, column)) - first)
            total, squares = total + offset, squares + offset * offset
        variation = squares - total / count * total
        if variation > most:
            best, most, mean = column, variation, total / count
    return best, most, mean


@helper
def _partition(
    rows: np.ndarray,
    order: np.ndarray,
    start: int,
    stop: int,
    column: int,
    cut: float,
    scratch: np.ndarray,
) -> int:
    """Put the rows below the cut first. Listing both kinds before any swap needs no branches."""
    above, below = 0, stop - start
    for row in range(start, stop):
        simd.write(scratch, above, row)
        simd.write(scratch, below, row)
        is_below = simd.read(rows, (row, column)) < cut
        above, below = above + 1 - is_below, below - is_below
    middle = stop - above
    for at in range(min(above, middle - start)):
        left, right = simd.read(scratch, at), simd.read(scratch, below + 1 + at)
        if left >= middle:
            break
        _swap(order, left, right)
        for other in range(rows.shape[1]):
            _swap(rows, (left, other), (right, other))
    return middle


@helper
def _swap(array: np.ndarray, left: int | tuple[int, int], right: int | tuple[int, int]) -> None:
    held = simd.read(array, left)
    simd.write(array, left, simd.read(array, right))
    simd.write(array, right, held)


@block_pass
@kernel
def _finish_leaves(
    first: int,
    last: int,
    rows: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Find each leaf's box, and transpose it."""
    columns = rows.shape[1]
    panel = simd.heap_array(1, MOST_LEAF_ROWS * columns, rows)
    for leaf in leaves[first:last]:
        start, size = nodes[leaf, START], nodes[leaf, STOP] - nodes[leaf, START]
        for column in range(columns):
            low = high = rows[start, column]
            for at in range(size):
                value = simd.read(rows, (start + at, column))
                simd.write(panel, (0, column * size + at), value)
                low, high = min(low, value), max(high, value)
            if column < boxes.shape[2]:
                boxes[leaf, 0, column], boxes[leaf, 1, column] = low, high
        for at in range(size):
            for column in range(columns):
                simd.write(rows, (start + at, column), simd.read(panel, (0, at * columns + column)))
    simd.release(panel)


@kernel
def _link(nodes: np.ndarray, boxes: np.ndarray) -> None:
    """Find the right children, and the boxes of the inner nodes."""
    finished = simd.stack_array(MOST_DEPTH, np.int64)
    top = 0
    for node in range(len(nodes) - 1, -1, -1):
        right = 0
        if nodes[node, COLUMN] >= 0:
            top -= 2
            right = finished[top]
            for column in range(boxes.shape[2]):
                boxes[node, 0, column] = min(boxes[node + 1, 0, column], boxes[right, 0, column])
                boxes[node, 1, column] = max(boxes[node + 1, 1, column], boxes[right, 1, column])
        nodes[node, RIGHT], finished[top] = right, node
        top += 1


def label_ranges(nodes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The lowest and the highest of each node's labels."""
    ranges = np.empty((len(nodes), 2), np.int32)
    _fill_ranges(nodes, labels, ranges)
    return ranges


@kernel
def _fill_ranges(nodes: np.ndarray, labels: np.ndarray, ranges: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, RIGHT]
        if right:
            low = min(ranges[node + 1, 0], ranges[right, 0])
            high = max(ranges[node + 1, 1], ranges[right, 1])
        else:
            low = high = labels[nodes[node, START]]
            for position in range(nodes[node, START], nodes[node, STOP]):
                label = simd.read(labels, position)
                low, high = min(low, label), max(high, label)
        ranges[node, 0], ranges[node, 1] = low, high
