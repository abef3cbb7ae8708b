"""Which structure searches which data."""

from typing import Any

import numpy as np

from klastra.compute.pairs import EUCLIDEAN
from klastra.compute.rows import Rows, take, take_block
from klastra.neighbors.index import MOST_ROWS, Index
from klastra.neighbors.matrix_index import GivenIndex, LibraryIndex, MatrixIndex, SparseIndex
from klastra.neighbors.metric import Metric, choose_metric, is_dense_enough
from klastra.neighbors.symmetry import undirected
from klastra.neighbors.tree_index import TreeIndex
from klastra.neighbors.whole import WholeIndex, suits_whole


def build_index(X: Rows, name: Any, options: dict[str, Any]) -> Index:
    """The index of `X` under a metric that is named as in scikit-learn."""
    return index_for(X, choose_metric(X, name, options))


def spanning_index(X: Rows, metric: Metric) -> Index:
    """An index for the rows' spanning tree. It may not take other rows as queries."""
    return (
        WholeIndex(X, metric) if suits_whole(X, metric) else made_undirected(index_for(X, metric))
    )


def made_undirected(index: Index) -> Index:
    """The index, with any given distances made the same in both directions."""
    return (
        GivenIndex(undirected(index.rows), index.metric) if isinstance(index, GivenIndex) else index
    )


def index_for(X: Rows, metric: Metric) -> Index:
    if X.shape[0] > MOST_ROWS:
        raise ValueError(f"X has {X.shape[0]:,} rows, but at most {MOST_ROWS:,} can be searched.")
    return TreeIndex(X, metric) if suits_tree(X, metric) else matrix_index_for(X, metric)


def subset(X: Rows, rows: np.ndarray, among: np.ndarray, metric_name: Any) -> Rows:
    """Some rows, to be measured against those `among`. Of given distances that is a block."""
    return take_block(X, rows, among) if metric_name == "precomputed" else take(X, rows)


def suits_tree(X: Rows, metric: Metric) -> bool:
    return metric.term is not None and bool(metric.change or is_dense_enough(X))


def matrix_index_for(X: Rows, metric: Metric) -> MatrixIndex:
    if metric.name == "precomputed":
        return GivenIndex(X, metric)
    if metric.tile == EUCLIDEAN and not metric.change:
        return SparseIndex(X, metric)
    return LibraryIndex(X, Metric(metric.name, metric.options))
