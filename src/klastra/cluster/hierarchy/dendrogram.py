"""A sequence of merges in SciPy's numbering, made from edges and cut into clusters."""

from heapq import heappush, heappushpop
from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import kernel
from klastra.neighbors.union_find import find


class Dendrogram(NamedTuple):
    """The rows are nodes 0 to n - 1, and merge i makes node n + i."""

    children: np.ndarray
    heights: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of_edges(cls, ends: np.ndarray, heights: np.ndarray, order: np.ndarray) -> "Dendrogram":
        """Merge the clusters at the ends of each edge in turn. `order` gives each end's row."""
        merges = cls(np.empty((len(ends), 2), np.intp), heights, np.empty(len(ends), np.int32))
        nodes = np.ones((len(order), 2), np.uint32)
        nodes[:, 0] = order
        _merge(ends, np.arange(len(order), dtype=np.int32), nodes, merges)
        return merges

    def lower_child_first(self) -> "Dendrogram":
        """SciPy's order of a merge's two nodes."""
        return self._replace(children=np.sort(self.children, axis=1))

    def cut(self, count: int) -> np.ndarray:
        """Labels from all merges but the last `count - 1`, numbered as scikit-learn does."""
        rows = len(self.children) + 1
        # scikit-learn's numbers are the clusters' places in a heap, latest node first.
        heap = [2 - 2 * rows]
        for one, other in self.children[rows - count :][::-1].tolist():
            heappush(heap, -one)
            heappushpop(heap, -other)
        labels = np.empty(2 * rows - 1, np.int32)
        labels[np.negative(heap)] = np.arange(count)
        _hand_down(self.children[: rows - count], labels)
        return labels[:rows].astype(np.intp)

    def edges(self) -> np.ndarray:
        """For each merge, a row from each side."""
        rows = np.arange(2 * len(self.children) + 1)
        rows[len(self.children) + 1 :] = self.children[:, 0]
        while rows.max() > len(self.children):
            rows = rows[rows]
        return rows[self.children]

    def as_matrix(self) -> np.ndarray:
        return np.column_stack(self.lower_child_first())


@kernel
def _merge(ends: np.ndarray, sets: np.ndarray, nodes: np.ndarray, merges: Dendrogram) -> None:
    """`nodes` holds each set's node and size."""
    for edge in range(len(ends)):
        for side in range(2):
            simd.prefetch(sets, ends[min(edge + 8, len(ends) - 1), side])
        one, other = find(sets, ends[edge, 0]), find(sets, ends[edge, 1])
        root, size = min(one, other), nodes[one, 1] + nodes[other, 1]
        merges.children[edge, 0], merges.children[edge, 1] = nodes[one, 0], nodes[other, 0]
        sets[max(one, other)], merges.sizes[edge] = root, size
        nodes[root, 0], nodes[root, 1] = sets.size + edge, size


@kernel
def _hand_down(children: np.ndarray, labels: np.ndarray) -> None:
    for merge in range(len(children) - 1, -1, -1):
        label = labels[(labels.size + 1) // 2 + merge]
        labels[children[merge, 0]] = labels[children[merge, 1]] = label


def orient(ends: np.ndarray, root: int) -> None:
    """Turn each edge of a tree so that its first end is the one nearer to `root`."""
    _orient(ends, root, np.zeros((len(ends) + 1, 2), np.int32))


@kernel
def _orient(ends: np.ndarray, root: int, links: np.ndarray) -> None:
    """Leaves are plucked one by one. A leaf's one neighbour is the XOR of all that it has left."""
    for edge in range(len(ends)):
        for side in range(2):
            links[ends[edge, side], 0] += 1
            links[ends[edge, side], 1] ^= ends[edge, 1 - side]
    for start in range(len(links)):
        node = start
        while links[node, 0] == 1 and node != root:
            parent = links[node, 1]
            links[node, 0] = 0
            links[parent, 0] -= 1
            links[parent, 1] ^= node
            node = parent
    for edge in range(len(ends)):
        one, other = ends[edge, 0], ends[edge, 1]
        is_reversed = one != root and links[one, 1] == other
        ends[edge, 0], ends[edge, 1] = (other, one) if is_reversed else (one, other)
