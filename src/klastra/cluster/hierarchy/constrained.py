"""Merges along the edges of a graph, always at the edge of least value.

An edge's value is Ward's between the two clusters. For average and complete linkage it starts as
the edge's length, and two edges that come to join the same clusters are combined by the linkage's
rule, as in scikit-learn. Heights need not rise. A merge takes time in proportion to the edges of
the two clusters. On a tie the smaller clusters merge, which keeps that short in flat regions.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.hierarchy.merging import WARD, Clusters, merge, updated, ward_factor
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import dense_distance
from klastra.compute.progress import report


class _Graph(NamedTuple):
    """Edge e has the halves 2e and 2e + 1, each in the list of the cluster at its end."""

    ends: np.ndarray
    """By half: its cluster, or -1 if the edge is gone."""
    values: np.ndarray
    firsts: np.ndarray
    nexts: np.ndarray
    marks: np.ndarray
    """By cluster: its edge to the cluster that is being merged, or -1."""
    keys: np.ndarray
    """By cluster: at most the values of the edges that were last changed at its end."""
    winners: np.ndarray
    """A tournament of the keys: node i has the children 2i and 2i + 1."""


def merge_along(clusters: Clusters, edges: np.ndarray, lengths: np.ndarray) -> None:
    size = len(clusters.counts)
    lists = np.full(size, -1), np.empty(edges.size, np.int64), np.full(size, -1)
    tournament = np.full(size, np.inf), np.tile(np.arange(size), 2)
    graph = _Graph(edges.astype(np.int64).ravel(), lengths.copy(), *lists, *tournament)
    _prepare(clusters, graph)
    while (merged := int(clusters.merged[0])) < size - 1:
        report("merges", merged, size - 1)
        _advance(clusters, graph, min(merged + 1024, size - 1))


@kernel
def _prepare(clusters: Clusters, graph: _Graph) -> None:
    for half in range(graph.ends.size):
        graph.nexts[half], graph.firsts[graph.ends[half]] = graph.firsts[graph.ends[half]], half
    for node in range(graph.keys.size - 1, 0, -1):
        graph.winners[node] = graph.winners[2 * node]
    for cluster in range(graph.keys.size):
        _revalue(clusters, graph, cluster)
        _set_key(
            clusters.counts,
            graph,
            cluster,
            graph.values[_lightest(clusters.counts, graph, cluster) // 2],
        )


@kernel
def _advance(clusters: Clusters, graph: _Graph, until: int) -> None:
    while clusters.merged[0] < until:
        kept = graph.winners[1]
        half = _lightest(clusters.counts, graph, kept)
        if graph.values[half // 2] <= graph.keys[kept]:
            other = graph.ends[half ^ 1]
            graph.ends[half] = graph.ends[half ^ 1] = -1
            _unite(clusters, graph, kept, other)
            merge(clusters, kept, other, graph.values[half // 2])
            _revalue(clusters, graph, kept)
            _set_key(clusters.counts, graph, other, np.inf)
            half = _lightest(clusters.counts, graph, kept)
        _set_key(clusters.counts, graph, kept, graph.values[half // 2] if half >= 0 else np.inf)


@helper
def _lightest(counts: np.ndarray, graph: _Graph, cluster: int) -> int:
    """The cluster's half of its lightest edge, or -1. Edges that are gone leave its list."""
    best, previous, half = -1, -1, graph.firsts[cluster]
    while half >= 0:
        if graph.ends[half] >= 0:
            rank = graph.values[half // 2], counts[graph.ends[half ^ 1]]
            if best < 0 or rank < (graph.values[best // 2], counts[graph.ends[best ^ 1]]):
                best = half
            previous = half
        elif previous < 0:
            graph.firsts[cluster] = graph.nexts[half]
        else:
            graph.nexts[previous] = graph.nexts[half]
        half = graph.nexts[half]
    return best


@helper
def _unite(clusters: Clusters, graph: _Graph, kept: int, other: int) -> None:
    """Hand the other's edges to the cluster that is kept."""
    ends, values, weights = graph.ends, graph.values, clusters.weights
    _mark(graph, kept, True)
    half = graph.firsts[other]
    while half >= 0:
        following = graph.nexts[half]
        if ends[half] >= 0 and graph.marks[ends[half ^ 1]] >= 0:
            twin = graph.marks[ends[half ^ 1]]
            both = values[twin], values[half // 2]
            values[twin] = updated(
                clusters.linkage, both[0], both[1], weights[kept], weights[other], 0.0, 0.0
            )
            ends[half] = ends[half ^ 1] = -1
        elif ends[half] >= 0:
            ends[half], graph.nexts[half], graph.firsts[kept] = kept, graph.firsts[kept], half
        half = following
    _mark(graph, kept, False)


@helper
def _mark(graph: _Graph, cluster: int, is_on: bool) -> None:
    half = graph.firsts[cluster]
    while half >= 0:
        if graph.ends[half] >= 0:
            graph.marks[graph.ends[half ^ 1]] = half // 2 if is_on else -1
        half = graph.nexts[half]


@helper
def _revalue(clusters: Clusters, graph: _Graph, cluster: int) -> None:
    half = graph.firsts[cluster] if clusters.linkage == WARD else -1
    while half >= 0:
        other = graph.ends[half ^ 1]
        if other >= 0:
            square = dense_distance(clusters.centroids, cluster, clusters.centroids, other)
            factor = ward_factor(clusters.weights[cluster], clusters.weights[other])
            graph.values[half // 2] = square * factor
        half = graph.nexts[half]


@helper
def _set_key(counts: np.ndarray, graph: _Graph, cluster: int, key: float) -> None:
    keys, winners = graph.keys, graph.winners
    keys[cluster], node = key, (keys.size + cluster) // 2
    while node:
        left, right = winners[2 * node], winners[2 * node + 1]
        is_right = (keys[right], counts[right]) < (keys[left], counts[left])
        winners[node], node = right if is_right else left, node // 2
