"""BIRCH's clustering-feature tree (Zhang, Ramakrishnan and Livny 1996).

A row goes down to the nearest entry of each node, and joins the leaf's nearest entry if that keeps
its radius within the threshold; else it starts an entry. A node with too many entries is split
around its two farthest. A row takes O(columns * branching * depth) time. Of equally near entries
the first is taken. Another tree's entry goes in as a row with a count and a deviation of its own.
"""

from typing import Self

import numpy as np
from scipy import sparse

from klastra.cluster.birch.nodes import (
    DEPTH,
    NEXT_LEAF,
    NODE_COUNT,
    ROOT,
    SIZE,
    Nodes,
    add_row,
    move_toward,
    nearest_entry,
    read_mean,
    settle,
    squares_from,
    swap_entries,
)
from klastra.compute import simd, strips
from klastra.compute.blocks import MOST_WORK, round_up
from klastra.compute.compilation import helper, kernel
from klastra.compute.inputs import require_memory
from klastra.compute.points import middle_of
from klastra.compute.progress import report
from klastra.compute.rows import Rows, SparseRows, as_matrix, by_layout, read_only, sparse_rows
from klastra.compute.strips import STRIP

_COLUMNS_AT_ONCE = 64


class FeatureTree:
    def __init__(self, origin: np.ndarray, is_sparse: bool, branching: int) -> None:
        """An empty tree. Means are kept as offsets from `origin`."""
        self.origin, self.branching, self.is_sparse = origin, branching, is_sparse
        self.nodes = _room(round_up(branching + 1, STRIP), len(origin), 1)
        self.nodes.state[NODE_COUNT] = 1

    @classmethod
    def for_rows(cls, X: Rows, branching: int) -> Self:
        return cls(middle_of(X).astype(np.float64), isinstance(X, SparseRows), branching)

    def insert(self, X: Rows, threshold: float) -> None:
        """Add rows, in new arrays: a copy of the tree that was made before stays as it is."""
        self._insert(X, self.origin, np.empty((0, 2)), threshold)

    def insert_summaries(
        self, offsets: np.ndarray, counts: np.ndarray, deviations: np.ndarray, threshold: float
    ) -> None:
        """As `insert`, for subclusters in the form of `leaf_offsets`."""
        self._insert(offsets, 0 * self.origin, np.column_stack([counts, deviations]), threshold)

    def _insert(self, X: Rows, origin: np.ndarray, features: np.ndarray, threshold: float) -> None:
        size, done = X.shape[0], 0
        step = int(MOST_WORK / 8 / self.nodes.width / X.shape[1]) + 1
        self._grow(0)
        while done < size:
            report("rows", done, size)
            rows = self._in_own_layout(X, done, step)
            point, path = np.empty(X.shape[1]), np.empty(self.nodes.state[DEPTH] + 2, np.int64)
            added = _insert_rows(
                rows, features[done:], origin, self.nodes, self.branching, threshold**2, point, path
            )
            if not added:
                self._grow(self.nodes.state[NODE_COUNT] // 2)
            done += added

    def leaf_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The subclusters' means, counts and sums of squared deviations."""
        means, counts, deviations = self.leaf_offsets()
        means += self.origin
        return means, counts, deviations

    def leaf_offsets(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same, with the means less `origin`."""
        nodes, leaves, links = self.nodes, [0], self.nodes.links[:, NEXT_LEAF].tolist()
        while links[leaves[-1]] >= 0:
            leaves.append(links[leaves[-1]])
        entries = (np.array(leaves)[:, None] * nodes.width + np.arange(nodes.width)).ravel()
        entries = entries[nodes.counts[entries] > 0]
        offsets = strips.read_points(nodes.means, nodes.norms, entries)
        return offsets, nodes.counts[entries], nodes.deviations[entries]

    def _in_own_layout(self, X: Rows, start: int, count: int) -> Rows:
        part = as_matrix(X)[start : start + count]
        if self.is_sparse:
            return sparse_rows(sparse.csr_array(part))
        return read_only(part if isinstance(part, np.ndarray) else part.toarray())

    def _grow(self, spare: int) -> None:
        """Strips that are empty are never touched, and so take no memory."""
        old, count = self.nodes, int(self.nodes.state[NODE_COUNT])
        used = np.flatnonzero(old.counts[::STRIP])
        require_memory(3.0 * len(used) * old.means[0].nbytes, "With so low a threshold, the tree")
        self.nodes = _room(old.width, len(self.origin), count + int(spare + old.state[DEPTH]) + 3)
        for part in np.array_split(used, len(used) * old.means[0].nbytes // 2**22 + 1):
            self.nodes.means[part] = old.means[part]
        for array, before in zip(self.nodes[2:], old[2:], strict=True):
            common = tuple(map(slice, np.minimum(array.shape, before.shape)))
            array[common] = before[common]


def _room(width: int, columns: int, count: int) -> Nodes:
    size, links = count * width, np.tile([0, -1], (count, 1))
    require_memory(64.0 * size, f"Nodes with room for {width:,} entries")
    entries = np.zeros(size), np.zeros(size), np.zeros(size, np.int64)
    return Nodes(width, *strips.room(size, columns), *entries, links, np.zeros(3, np.int64))


@kernel
def _insert_rows(
    X: Rows,
    features: np.ndarray,
    origin: np.ndarray,
    nodes: Nodes,
    branching: int,
    most_square: float,
    point: np.ndarray,
    path: np.ndarray,
) -> int:
    """Return how many rows went in, before the nodes or the path could have run out.

    `features` holds each row's count and deviation, or is empty for plain rows.
    """
    state = nodes.state
    for row in range(X.shape[0]):
        depth, node = state[DEPTH], state[ROOT]
        if state[NODE_COUNT] + depth + 2 > len(nodes.links) or depth >= path.size:
            return row
        _read_offsets(X, row, origin, point)
        weight, own = (features[row, 0], features[row, 1]) if len(features) else (1.0, 0.0)
        for level in range(depth + 1):
            entry, square = nearest_entry(X, row, point, nodes, node)
            path[level], count = entry, simd.read(nodes.counts, entry)
            if level == depth:
                deviation = simd.read(nodes.deviations, entry) + own
                deviation += square * (count * weight / (count + weight))
                if not (count and deviation <= most_square * (count + weight)):
                    entry, deviation = _append(nodes, node), own
                simd.write(nodes.deviations, entry, deviation)
            else:
                node = simd.read(nodes.children, entry)
            add_row(X, row, point, weight, nodes, entry)
        while nodes.links[node, SIZE] > branching:
            depth -= 1
            above = path[depth] if depth >= 0 else _new_root(nodes)
            _split(X, nodes, node, above, point)
            node = above // nodes.width
    return X.shape[0]


def _dense_offsets(X: np.ndarray, row: int, origin: np.ndarray, point: np.ndarray) -> None:
    for column in range(point.size):
        simd.write(point, column, simd.read(X, (row, column)) - simd.read(origin, column))


_read_offsets = by_layout(_dense_offsets, lambda X, row, origin, point: None)


@helper
def _append(nodes: Nodes, node: int) -> int:
    nodes.links[node, SIZE] += 1
    return node * nodes.width + nodes.links[node, SIZE] - 1


@helper
def _new_root(nodes: Nodes) -> int:
    """Return its one entry."""
    state = nodes.state
    state[ROOT], state[NODE_COUNT], state[DEPTH] = (
        state[NODE_COUNT],
        state[NODE_COUNT] + 1,
        state[DEPTH] + 1,
    )
    return _append(nodes, state[ROOT])


@helper
def _split(X: Rows, nodes: Nodes, node: int, above: int, point: np.ndarray) -> None:
    """Move some entries to a new node, and sum up both nodes in the parent."""
    first, size, sibling = node * nodes.width, nodes.links[node, SIZE], nodes.state[NODE_COUNT]
    nodes.state[NODE_COUNT] += 1
    settle(X, nodes, first, size)
    squares = simd.heap_array(size, nodes.width, point)
    _measure_all(nodes, node, point, squares)
    one, other = _farthest_pair(squares)
    nodes.links[node, SIZE] = 0
    for slot in range(size):
        stays = slot == one or squares[one, slot] < squares[other, slot]
        swap_entries(nodes, first + slot, _append(nodes, node if stays else sibling))
    simd.release(squares)
    nodes.links[sibling, NEXT_LEAF], nodes.links[node, NEXT_LEAF] = (
        nodes.links[node, NEXT_LEAF],
        sibling,
    )
    for entry, child in ((above, node), (_append(nodes, above // nodes.width), sibling)):
        settle(X, nodes, entry, 1)
        _summarise(nodes, child, entry, point)
        settle(X, nodes, entry, 1)
        settle(X, nodes, child * nodes.width, nodes.links[child, SIZE])


@helper
def _measure_all(nodes: Nodes, node: int, point: np.ndarray, squares: np.ndarray) -> None:
    """Between all of a node's entries, a few columns at a time, which then stay in the cache."""
    first = node * nodes.width // STRIP
    squares[:] = 0.0
    for left in range(0, point.size, _COLUMNS_AT_ONCE):
        part = point[left : left + _COLUMNS_AT_ONCE]
        for one in range(len(squares)):
            for at in range(part.size):
                part[at] = simd.read(nodes.means, (first + one // STRIP, left + at, one % STRIP))
            for at in range(one & -STRIP, len(squares), STRIP):
                found = squares_from(nodes.means[first + at // STRIP][left:], part)
                simd.store(squares, (one, at), found + simd.load(squares, (one, at), STRIP))
    for one in range(len(squares)):
        for other in range(one):
            squares[one, other] = squares[other, one]


@helper
def _farthest_pair(squares: np.ndarray) -> tuple[int, int]:
    pair = 0, 1
    for one in range(len(squares)):
        for other in range(one + 1, len(squares)):
            pair = (one, other) if squares[one, other] > squares[pair] else pair
    return pair


@helper
def _summarise(nodes: Nodes, child: int, entry: int, point: np.ndarray) -> None:
    nodes.children[entry], count = child, 0.0
    for below in range(child * nodes.width, child * nodes.width + nodes.links[child, SIZE]):
        count += nodes.counts[below]
        read_mean(nodes, below, point)
        move_toward(nodes, entry, point, nodes.counts[below] / count)
    nodes.counts[entry] = count
