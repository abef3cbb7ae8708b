"""Density-based clustering validation (Moulavi, Jaskowiak, Campello, Zimek and Sander 2014).

An edge weighs the most of its length and its ends' all-points core distances. Each cluster has a
minimum spanning tree, whose nodes other than leaves are internal. A cluster's sparseness is its
heaviest edge between internal nodes, and its separation the lightest edge from those to another
cluster's. Time is quadratic in the size of a cluster, and memory linear.

Many edges weigh the same core distance, and the paper leaves open which the tree takes. Here a row
joins the densest row that it can, so outliers stay leaves, as the paper intends. Rows are sorted
first, so ties that remain do not depend on their order.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from klastra.compute.ordering import order_rows
from klastra.compute.pairs import require_finite_values, suits_tiles
from klastra.compute.progress import report
from klastra.compute.rows import Rows, as_rows, read_only, take_points, without_empty_columns
from klastra.compute.threads import thread_limit
from klastra.metrics.core_distances import squared_cores
from klastra.metrics.partition import Partition, require_scorable
from klastra.metrics.parts import read_labelled, require_sample_size
from klastra.metrics.sampling import draw_sample
from klastra.neighbors.boruvka import lightest_ways_out
from klastra.neighbors.choice import build_index
from klastra.neighbors.spanning import edges_under_cores

_MOST_DENSE_VALUES = 2**22
_SMALL_CLUSTER = 256
_BATCH_ROWS = 4096


def dbcv_score(
    X: Any,
    labels: Any,
    *,
    sample_size: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> float:
    """How well clusters of any shape are parted by low density, from -1 to 1; higher is better.

    It is the mean, over all rows, of their cluster's validity; noise (label -1) counts as 0.
    Distances are Euclidean. `sample_size` is as in `silhouette_score`; Dask input needs it.
    """
    _, shares, values = _judge(X, labels, sample_size, random_state, n_jobs)
    return float(np.sum(shares * values))


def dbcv_by_cluster(
    X: Any,
    labels: Any,
    *,
    sample_size: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> dict[Any, float]:
    """The validity of each cluster, by its label. The parameters are those of `dbcv_score`."""
    names, _, values = _judge(X, labels, sample_size, random_state, n_jobs)
    return dict(zip(names.tolist(), values.tolist(), strict=True))


def _judge(
    X: Any, labels: Any, sample_size: int | None, random_state: Any, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each cluster: its label, its share of all rows and its validity."""
    require_sample_size(X, sample_size, "DBCV")
    with thread_limit(n_jobs):
        labelled = read_labelled(X, labels, "exclude")
        require_scorable(labelled.sizes)
        sample = draw_sample(labelled, sample_size, random_state)
        if not can_be_dense(sample.X):
            raise ValueError(
                f"DBCV needs dense rows, and X is sparse with {sample.X.shape[1]:,} columns. "
                "Reduce the columns, or pass X.toarray()."
            )
        shares = labelled.sizes / labelled.total
        return labelled.names, shares, validities(sample.X, sample.partition)


def can_be_dense(X: Rows) -> bool:
    return suits_tiles(X) or X.shape[0] * without_empty_columns(X).shape[1] <= _MOST_DENSE_VALUES


def validities(X: Rows, partition: Partition) -> np.ndarray:
    """(separation - sparseness) / the larger of the two. A row alone is taken for noise."""
    require_finite_values(X, "euclidean")
    values, is_scored = np.zeros(len(partition.sizes)), partition.sizes > 1
    if np.count_nonzero(is_scored) < 2:
        return values
    rows, labels, copies = _distinct_rows(X, partition, is_scored)
    cores = squared_cores(rows, labels, copies, X.shape[1])
    edges = np.concatenate(list(_spanning_trees(rows, labels, cores)))
    # Further copies of a row hang on it as leaves.
    is_internal = np.bincount(edges.ravel(), minlength=len(rows)) + copies - 1 > 1
    sparseness = np.sqrt(_heaviest_edges(rows, labels, cores, edges, is_internal))
    nodes = _or_else_all(is_internal, labels)
    index = build_index(as_rows(rows[nodes]), "euclidean", {})
    separation = np.sqrt(lightest_ways_out(index, labels[nodes], cores[nodes]))
    larger = np.maximum(separation, sparseness)
    values[is_scored] = (separation - sparseness) / np.where(larger > 0, larger, 1)
    return values


class _Distinct(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    copies: np.ndarray


def _distinct_rows(X: Rows, partition: Partition, is_scored: np.ndarray) -> _Distinct:
    """Those of the scored clusters, which are numbered anew; sorted by cluster and by value."""
    chosen = np.flatnonzero(is_scored[partition.labels])
    rows = take_points(without_empty_columns(X), chosen)
    labels = (np.cumsum(is_scored) - 1)[partition.labels[chosen]]
    order = order_rows(rows)
    order = order[labels[order].argsort(kind="stable")]
    rows, labels = rows[order], labels[order]
    is_new = (rows[1:] != rows[:-1]).any(axis=1) | (labels[1:] != labels[:-1])
    firsts = np.flatnonzero(np.append(True, is_new))
    return _Distinct(read_only(rows[firsts]), labels[firsts], np.diff(firsts, append=len(rows)))


def _spanning_trees(
    rows: np.ndarray, labels: np.ndarray, cores: np.ndarray
) -> Iterator[np.ndarray]:
    """The edges of every cluster's tree. Small clusters share a search, to save its set-up."""
    sizes = np.bincount(labels)
    starts, is_large = np.cumsum(sizes) - sizes, sizes > _SMALL_CLUSTER
    is_cut = is_large[1:] | is_large[:-1] | (np.diff(starts // _BATCH_ROWS) > 0)
    for start, stop in pairwise([0, *starts[1:][is_cut], len(rows)]):
        report("DBCV", start, len(rows))
        batch, names = rows[start:stop], labels[start:stop]
        index = build_index(as_rows(_set_apart(batch, names)), "euclidean", {})
        edges = edges_under_cores(index, cores[start:stop])
        yield start + edges[names[edges[:, 0]] == names[edges[:, 1]]]


def _set_apart(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """With a column that puts clusters farther from each other than any edge within one weighs."""
    if labels[0] == labels[-1]:
        return rows
    gap = 2 * np.linalg.norm(np.ptp(rows, axis=0)) or 1.0
    return np.column_stack([(labels - labels[0]) * gap, rows])


def _heaviest_edges(
    rows: np.ndarray,
    labels: np.ndarray,
    cores: np.ndarray,
    edges: np.ndarray,
    is_internal: np.ndarray,
) -> np.ndarray:
    """The squared weight of each cluster's heaviest internal edge."""
    one, other = edges[_or_else_all(is_internal[edges].all(axis=1), labels[edges[:, 0]])].T
    steps, heaviest = rows[one] - rows[other], np.zeros(labels[-1] + 1)
    weights = np.max([np.einsum("ij,ij->i", steps, steps), cores[one], cores[other]], axis=0)
    np.maximum.at(heaviest, labels[one], weights)
    return heaviest


def _or_else_all(is_internal: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """In a cluster with no internal node, or no internal edge, all of them count."""
    return is_internal | (np.bincount(labels, is_internal) == 0)[labels]
