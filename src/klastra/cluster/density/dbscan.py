"""DBSCAN (Ester, Kriegel, Sander and Xu 1996).

A row is core if the rows within `eps`, itself included, weigh at least `min_samples`. Core rows
within `eps` of each other form a cluster. Clusters are numbered by their first core row, and any
other row within `eps` of core rows joins the lowest-numbered of their clusters. That is what the
paper's expansion gives when it takes the rows in order, so it is scikit-learn's result too.

Memory is linear for any `eps`. Time is about n log n in few columns, and n² at worst in many.
"""

import numpy as np

from klastra.cluster.density.core_sets import SPARSE, find_core_sets, weighing
from klastra.cluster.density.sweep import suits_sweep, sweep
from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import kernel
from klastra.compute.rows import Rows, entry, entry_range
from klastra.neighbors.choice import index_for
from klastra.neighbors.grid import GridIndex
from klastra.neighbors.index import UNLABELLED, Index
from klastra.neighbors.lowest import find_lowest_labels
from klastra.neighbors.matrix_index import GivenIndex
from klastra.neighbors.metric import Metric
from klastra.neighbors.union_find import by_first_row, number_sets
from klastra.neighbors.weights import summable


def find_clusters(
    X: Rows, metric: Metric, eps: float, min_samples: int, weights: np.ndarray, index: Index | None
) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and which rows are core. `index` is that of `X`, if there is one already."""
    if metric.name == "precomputed":
        given = index or index_for(X, metric)
        assert isinstance(given, GivenIndex)
        return _expand_clusters(given, eps, min_samples, weights)
    # No name holds an index, so that it is gone before the results need room.
    found = _search(GridIndex.of(X, metric, metric.limit(eps)), eps, min_samples, weights)
    found = found or _search(index or index_for(X, metric), eps, min_samples, weights)
    assert found
    labels, is_core = np.empty(X.shape[0], np.intp), np.empty(X.shape[0], bool)
    _put_in_order(split(X.shape[0], 100), *found, labels, is_core)
    return labels, is_core


def _search(
    index: Index | None, eps: float, min_samples: int, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """By position: the row, its label, and its label if it is core. None if a grid is of no use."""
    if index is None:
        return None
    limit = index.limit(eps)
    weights = summable(index.by_position(weights), min_samples)
    if suits_sweep(index, limit, min_samples, weights):
        labels, notes = sweep(index, limit, min_samples)
        cores, others = _label_cores(index, labels)
        lowest = cores[notes[others]].min(axis=1, initial=UNLABELLED)
        labels[others] = np.where(lowest == UNLABELLED, -1, lowest)
    else:
        if (parents := find_core_sets(index, limit, min_samples, weights)) is None:
            return None
        labels = parents
        cores, others = _label_cores(index, labels)
        find_lowest_labels(index, np.array([limit]), index.labels(cores), labels, others)
    return index.order, labels, cores


def _label_cores(index: Index, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn `parents` into labels. Return those of core rows alone, and the rows to look at yet."""
    others = np.flatnonzero(parents[: len(index)] == SPARSE)
    numbers = by_first_row(parents, number_sets(parents), index.order)
    cores = np.empty_like(parents)
    _renumber(numbers, parents, cores)
    return cores, others


@kernel
def _renumber(numbers: np.ndarray, labels: np.ndarray, cores: np.ndarray) -> None:
    for position in range(labels.size):
        label = numbers[max(labels[position], -1)]
        labels[position], cores[position] = label, UNLABELLED if label < 0 else label


@block_pass
@kernel
def _put_in_order(
    start: int,
    stop: int,
    order: np.ndarray,
    labels: np.ndarray,
    cores: np.ndarray,
    row_labels: np.ndarray,
    is_core: np.ndarray,
) -> None:
    for position in range(start, stop):
        simd.write(row_labels, order[position], labels[position])
        is_core[order[position]] = cores[position] != UNLABELLED


def _expand_clusters(
    index: GivenIndex, eps: float, min_samples: int, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The paper's own steps. Given distances may hold one way only, as in a graph of neighbours."""
    limit = index.limit(eps)
    weigh = weighing(index, limit, min_samples, summable(index.by_position(weights), min_samples))
    index.search("core rows", weigh)
    is_core, labels = weigh.parents[: len(index)] >= 0, np.full(len(index), -1, np.int32)
    _expand(index.rows, limit, is_core, labels, np.empty_like(labels))
    return labels.astype(np.intp), is_core


@kernel
def _expand(
    distances: Rows, limit: float, is_core: np.ndarray, labels: np.ndarray, waiting: np.ndarray
) -> None:
    cluster = 0
    for seed in range(labels.size):
        if labels[seed] >= 0 or not is_core[seed]:
            continue
        labels[seed], waiting[0], count = cluster, seed, 1
        while count:
            count -= 1
            row = np.int64(waiting[count])
            first, last = entry_range(distances, row)
            for at in range(first, last):
                other, distance = entry(distances, row, at)
                if (labels[other] < 0) & (distance < limit):
                    labels[other], waiting[count] = cluster, other
                    count += is_core[other]
        cluster += 1
