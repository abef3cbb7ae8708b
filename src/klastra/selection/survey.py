"""What all candidates share: the rows to search, their neighbour lists, densities and trees.

Densities are kept as the logarithm of a radius, so that a difference does not depend on the unit.
Times the intrinsic dimension (Levina and Bickel 2004), it is the logarithm of a density ratio.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.hierarchy.dendrogram import Dendrogram
from klastra.compute.compilation import kernel
from klastra.compute.rows import read_only
from klastra.neighbors.choice import build_index
from klastra.neighbors.nearest import find_nearest
from klastra.neighbors.spanning import SpanningTree, find_spanning_tree
from klastra.neighbors.union_find import find
from klastra.selection.labels import in_order

NEIGHBORS = 30
SCALES = (1, 4, 10, NEIGHBORS)
"""The neighbours, the row itself not counted, whose distances measure density."""
TREE_MASSES = (1, 5, 12)
_OUTLYING = 8.0
_NEAREST = 1e-9  # of the rows' spread: what equal rows count as being apart


class Tree(NamedTuple):
    spanning: SpanningTree
    levels: np.ndarray
    """The logarithm of each edge's weight."""
    sides: np.ndarray
    """The rows in the smaller of the two parts that each edge joins."""

    @classmethod
    def of(cls, spanning: SpanningTree) -> "Tree":
        size = len(spanning.cores)
        merges = Dendrogram.of_edges(spanning.ends, spanning.weights, np.arange(size))
        sides = np.append(np.ones(size), merges.sizes)[merges.children].min(axis=1)
        return cls(spanning, np.log(spanning.weights + _NEAREST), sides)


class Survey(NamedTuple):
    rows: np.ndarray
    """With a spread near 1, and in the order of a search tree, as is all that follows."""
    tamed: np.ndarray
    """The same with the outliers drawn in, for means and covariances."""
    order: np.ndarray
    neighbors: np.ndarray
    """Each row's nearest rows, itself first."""
    lengths: np.ndarray
    """The logarithm of the distance to each of them."""
    radii: np.ndarray
    """For each row and each of `SCALES`, the logarithm of its distance to that neighbour."""
    dimension: float
    trees: dict[int, Tree]
    """The spanning tree under mutual reachability, for each of `TREE_MASSES`."""
    least_size: int
    """Fewer rows than this are outliers, and no cluster."""

    @classmethod
    def of(cls, rows: np.ndarray) -> "Survey":
        index, size = build_index(read_only(rows), "euclidean", {}), len(rows)
        nearest = find_nearest(index, min(NEIGHBORS + 1, size))
        lengths = np.log(index.metric.expand(nearest.distances) + _NEAREST)
        radii = lengths[:, np.minimum(SCALES, max(size // 4, 1))]
        radii[:, -1] = radii[nearest.positions[:, : max(size // 4, 1)], -1].mean(axis=1)
        last = min(SCALES[2], size - 1)
        dimension = 1 / max(np.mean(lengths[:, last, None] - lengths[:, 1 : max(last, 2)]), 0.01)
        trees = {
            mass: Tree.of(find_spanning_tree(index, min(mass, size), known=nearest))
            for mass in TREE_MASSES
        }
        rows = index.by_position(rows)
        least_size = min(max(round(size**0.5 / 4), 5), max(size // 10, 3))
        return cls(
            read_only(rows),
            read_only(_tamed(rows, nearest.positions, lengths, min(least_size, 5) - 1)),
            index.order,
            nearest.positions,
            lengths,
            np.ascontiguousarray(radii),
            float(np.clip(dimension, 0.8, rows.shape[1])),
            trees,
            least_size,
        )

    def completed(self, pieces: np.ndarray) -> np.ndarray:
        """Labels from 0 for all rows, numbered by their first row.

        Noise, and the rows of pieces that are too small, join the piece that the spanning tree
        links them with first.
        """
        pieces = pieces.astype(np.int32)
        sizes = np.bincount(pieces + 1)
        sizes[0] = 0
        labels = np.where(sizes[pieces + 1] >= self.least_size, pieces, -1)
        if labels.min() < 0:
            sets = np.arange(len(labels), dtype=np.int32)
            _spread(self.trees[1].spanning.ends, sets, labels)
        return in_order(np.maximum(labels, 0))


def _tamed(rows: np.ndarray, neighbors: np.ndarray, lengths: np.ndarray, rank: int) -> np.ndarray:
    """An outlier is much farther from its neighbour of that rank than the rows around are."""
    anchors, typical = neighbors[:, rank], np.median(lengths[neighbors, rank], axis=1)
    shares = (_OUTLYING * np.exp(typical - lengths[:, rank]))[:, None]
    return np.where(shares < 1, rows[anchors] + shares * (rows - rows[anchors]), rows)


@kernel
def _spread(ends: np.ndarray, sets: np.ndarray, labels: np.ndarray) -> None:
    """Kruskal's steps, except for those that would join two labelled parts."""
    for edge in range(len(ends)):
        one, other = find(sets, ends[edge, 0]), find(sets, ends[edge, 1])
        if labels[one] < 0:
            sets[one] = other
        elif labels[other] < 0:
            sets[other] = one
    for row in range(labels.size):
        labels[row] = labels[find(sets, row)]
