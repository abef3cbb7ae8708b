"""What an algorithm proposes, and the numbers of clusters that are worth proposing."""

from typing import Any, NamedTuple

import numpy as np

from klastra.cluster.hierarchy.dendrogram import Dendrogram
from klastra.cluster.hierarchy.genie import merge_order
from klastra.cluster.hierarchy.linkages import build_dendrogram
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.lloyd import Clustering, lloyd
from klastra.cluster.kmeans.refine import split_worst
from klastra.compute.rows import UNWEIGHTED
from klastra.neighbors.metric import choose_metric
from klastra.neighbors.spanning import SpanningTree
from klastra.selection.labels import means_of

FEW = 10
"""Every number of clusters up to this is tried."""

_BENDS = 3
_STEPS = 40


class Proposal(NamedTuple):
    parameters: dict[str, Any]
    """For the algorithm's estimator."""
    pieces: np.ndarray
    """Its own labels, noise and all."""
    is_fine: bool = False
    """Whether the pieces are many on purpose, and meant to be joined."""


def ward_tree(rows: np.ndarray) -> Dendrogram:
    return build_dendrogram(rows, "ward", choose_metric(rows, "euclidean", {}), UNWEIGHTED)


def genie_tree(tree: SpanningTree, threshold: float) -> Dendrogram:
    ends = tree.ends.take(merge_order(tree.ends, threshold), axis=0)
    return Dendrogram.of_edges(ends, tree.weights, np.arange(len(ends) + 1))


def kmeans_path(rows: np.ndarray, tree: Dendrogram, most: int, seed: int) -> dict[int, Clustering]:
    """For each count, the better of a start from Ward's `tree` and a split of the last result."""
    data, random = Data(rows), np.random.RandomState(seed)
    path: dict[int, Clustering] = {}
    tolerance = data.tolerance(1e-4 / most)
    for count in range(2, most + 1):
        starts = [means_of(rows, tree.cut(count))]
        if path:
            starts.append(split_worst(data, path[count - 1], 1, random))
        runs = [lloyd(data, start, _STEPS, tolerance) for start in starts]
        path[count] = min(runs, key=lambda run: run.inertia)
    return path


def promising_counts(path: dict[int, Clustering], wanted: range) -> list[int]:
    """The few, and where the log of the sum of squares bends most: at all, and of those wanted."""
    falls = -np.diff(np.log([run.inertia + 1e-12 for run in path.values()]))

    def bend(count: int) -> float:
        before, after = falls[count - 4 : count - 2], falls[count - 2 : count + 1]
        if not after.size:
            return -np.inf
        return count * (before.mean() - after.mean() + before[-1] - after[0])

    many = sorted((count for count in path if count > FEW), key=bend, reverse=True)
    asked = [count for count in many if count in wanted]
    return sorted({*(count for count in path if count <= FEW), *many[:_BENDS], *asked[:_BENDS]})
