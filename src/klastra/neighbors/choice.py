"""Which structure searches which data."""

from typing import Any

from klastra.compute.pairs import EUCLIDEAN
from klastra.compute.rows import Rows
from klastra.neighbors.index import MOST_ROWS, Index
from klastra.neighbors.matrix_index import GivenIndex, LibraryIndex, SparseIndex
from klastra.neighbors.metric import Metric, choose_metric, is_dense_enough
from klastra.neighbors.symmetry import undirected
from klastra.neighbors.tree_index import TreeIndex


def build_index(X: Rows, name: Any, options: dict[str, Any]) -> Index:
    """The index of `X` under a metric that is named as in scikit-learn."""
    return index_for(X, choose_metric(X, name, options))


def made_undirected(index: Index) -> Index:
    """The index, with any given distances made the same in both directions."""
    return (
        GivenIndex(undirected(index.rows), index.metric) if isinstance(index, GivenIndex) else index
    )


def index_for(X: Rows, metric: Metric) -> Index:
    if X.shape[0] > MOST_ROWS:
        raise ValueError(f"X has {X.shape[0]:,} rows, but at most {MOST_ROWS:,} can be searched.")
    if metric.name == "precomputed":
        return GivenIndex(X, metric)
    if metric.tile is not None and (metric.change or is_dense_enough(X)):
        return TreeIndex(X, metric)
    return (SparseIndex if metric.tile == EUCLIDEAN else LibraryIndex)(X, metric)
