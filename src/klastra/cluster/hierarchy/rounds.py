"""Merges in rounds, while a tree of the centroids finds nearest clusters cheaply.

Under these linkages a merge never brings a cluster nearer to a third. So all pairs that are each
other's nearest can be merged at once, and a cluster keeps a nearest that was not touched (Sumengen
et al. 2021; Yu et al. 2021). The distance between centroids bounds the value from below, which
prunes the search. In a few columns a round merges a fifth of the clusters in n log n time. The
rounds stop when they would cost more than they spare the chain.
"""

import numpy as np

from klastra.cluster.hierarchy.line_cache import MOST_WHOLE
from klastra.cluster.hierarchy.merging import (
    Clusters,
    goes_by_centroids,
    merge_above,
)
from klastra.cluster.hierarchy.nearest_cluster import NearestCluster, Points
from klastra.compute.compilation import kernel
from klastra.compute.progress import report
from klastra.compute.rows import read_only
from klastra.neighbors.metric import Metric
from klastra.neighbors.tree_index import TreeIndex
from klastra.neighbors.union_find import find

_FEWEST = 400
_ROUND_COST = 4e5  # nanoseconds, spent in Python
_PROBED = 32  # One query in this many shows what a round would cost.
_RUN = 16
_WORK_A_NANOSECOND = 60


def merge_in_rounds(clusters: Clusters, points: Points) -> None:
    size, columns = points.rows.shape
    heads, share = np.arange(size), 0.15
    nearest, values = np.full(size, -1), np.empty(size)
    sets = np.arange(size, dtype=np.int32)
    while len(heads) > _FEWEST:
        # In nanoseconds: what the chain takes for a merge, and a round besides its search.
        spared = len(heads) * (5 + columns / 30 * goes_by_centroids(clusters.linkage))
        if not goes_by_centroids(clusters.linkage) and len(heads) > MOST_WHOLE:
            spared += size**2 / 4 / len(heads)  # A whole cache measures each pair once, not twice.
        building = len(heads) * (60 + columns * (6 + columns / 50)) + _ROUND_COST
        budget = share * len(heads) * spared - building
        if budget < 0 or not _find_nearest(clusters, points, heads, nearest, values, budget):
            return
        count = len(heads)
        heads = heads[: _merge_mutual(clusters, heads, nearest, values, points.weights, sets)]
        share = (share + 1 - len(heads) / count) / 2
        report("merges", size - len(heads), size - 1)


def _find_nearest(
    clusters: Clusters,
    points: Points,
    heads: np.ndarray,
    nearest: np.ndarray,
    values: np.ndarray,
    budget: float,
) -> bool:
    """Give each cluster that has lost its nearest a new one, unless that would cost too much."""
    centroids = read_only(clusters.centroids.take(heads, axis=0))
    index = TreeIndex(centroids, Metric("", {}, points.tile))
    task = NearestCluster.of(clusters, points, index, heads.take(index.order), nearest, values)
    stale = np.flatnonzero(nearest.take(task.heads) < 0)
    if len(stale) > 2 * _PROBED * _RUN:
        # Whole runs of neighbours, as in the search itself.
        is_probe = np.arange(len(stale)) // _RUN % _PROBED == _PROBED // 2
        work = index.search("nearest clusters", task, chosen=stale[is_probe])
        if (work / _WORK_A_NANOSECOND + task.works.sum()) / is_probe.mean() > budget:
            return False
        stale = stale[~is_probe]
    index.search("nearest clusters", task, chosen=stale)
    return True


@kernel
def _merge_mutual(
    clusters: Clusters,
    heads: np.ndarray,
    nearest: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    sets: np.ndarray,
) -> int:
    """Merge, forget what that changes, and move the heads that are left to the front.

    A cluster's nearest counts as mutual if it has none nearer, so that ties hold nothing up.
    """
    before = clusters.merged[0]
    for head in heads:
        other, value = nearest[head], values[head]
        if value == 0:  # Equal rows are all merged at once, and from then on are one heavier row.
            one, other = find(sets, head), find(sets, other)
            if one != other:
                merge_above(clusters, min(one, other), max(one, other), 0.0)
                sets[max(one, other)], one = min(one, other), min(one, other)
                clusters.counts[one], clusters.rings[one] = 1, one
                weights[one] = clusters.weights[one]
        elif (
            other >= 0
            and nearest[other] >= 0
            and value <= max(values[other], value * (nearest[other] == head))
        ):
            merge_above(clusters, min(head, other), max(head, other), value)
            nearest[head] = nearest[other] = -1
    for at in range(before, clusters.merged[0]):
        values[clusters.ends[at, 0]] = values[clusters.ends[at, 1]] = -1
    count = 0
    for head in heads:
        if values[head] < 0 or values[nearest[head]] < 0:
            nearest[head] = -1
        heads[count] = head
        count += clusters.counts[head] > 0
    return count
