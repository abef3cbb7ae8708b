"""The searches as functions of arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from klastra.compute.inputs import check_rows, require_integer, require_number
from klastra.compute.threads import thread_limit
from klastra.neighbors.choice import build_index, spanning_index
from klastra.neighbors.cores import find_cores
from klastra.neighbors.index import Index
from klastra.neighbors.metric import choose_metric
from klastra.neighbors.nearest import nearest_rows
from klastra.neighbors.radius import find_within
from klastra.neighbors.spanning import find_spanning_tree


def nearest_neighbors(
    X: Any,
    k: int,
    queries: Any = None,
    *,
    metric: Any = "euclidean",
    n_jobs: int | None = None,
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """The `k` rows of `X` that are nearest to each query.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
        With `metric="precomputed"`, the distances, of shape (n_samples, n_samples).
    k : int
    queries : array or sparse matrix of shape (n_queries, n_features), optional
        By default the rows of `X`, each of which then finds itself among its neighbours.
    metric : str or function
        Any that scikit-learn accepts. Further keywords are its options, such as `p`.
    n_jobs : int, optional
        The number of threads. By default every core.

    Returns
    -------
    distances, indices : ndarray of shape (n_queries, k)
        Nearest first. Where a sparse matrix holds too few distances, infinity and -1.
    """
    with thread_limit(n_jobs):
        index, arranged = _arrange(X, queries, metric, options)
        _require_count("k", k, len(index))
        return nearest_rows(index, int(k), arranged)


def radius_neighbors(
    X: Any,
    radius: float,
    queries: Any = None,
    *,
    metric: Any = "euclidean",
    n_jobs: int | None = None,
    **options: Any,
) -> sparse.csr_array:
    """The distances from each query to the rows of `X` within `radius`, or at it.

    The result has shape (n_queries, n_samples), and stores distances of 0 too. The other
    parameters are as in `nearest_neighbors`.
    """
    require_number("radius", radius)
    with thread_limit(n_jobs):
        index, arranged = _arrange(X, queries, metric, options)
        limit = index.limit(radius)
        # A root can round down to the radius, and a distance that is reported as that must count.
        while index.metric.form == "squared" and np.sqrt(limit) <= radius:
            limit = float(np.nextafter(limit, np.inf))
        distances, rows, offsets = find_within(index, limit, arranged)
    shape = len(offsets) - 1, len(index)
    offsets = offsets.astype(np.int32) if offsets[-1] < 2**31 else offsets
    graph = sparse.csr_array((index.metric.expand(distances), rows, offsets), shape=shape)
    graph.sort_indices()
    return graph


def k_distances(
    X: Any, k: int, *, metric: Any = "euclidean", n_jobs: int | None = None, **options: Any
) -> np.ndarray:
    """Each row's distance to its `k`-th nearest row, counting itself, in rising order.

    DBSCAN with `min_samples=k` has as many core rows as this curve has values up to `eps`. The
    parameters are as in `nearest_neighbors`.
    """
    with thread_limit(n_jobs):
        index = build_index(check_rows(X), metric, options)
        _require_count("k", k, len(index))
        return np.sort(index.metric.radii(find_cores(index, k, np.empty(0))))


def minimum_spanning_tree(
    X: Any,
    min_samples: int = 1,
    *,
    metric: Any = "euclidean",
    n_jobs: int | None = None,
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """The lightest tree that joins all rows.

    An edge weighs the most of its length and its ends' distances to their `min_samples`-th nearest
    rows, themselves counted: the mutual reachability. With 1 or 2 that is just its length. The
    other parameters are as in `nearest_neighbors`.

    Returns
    -------
    edges : ndarray of shape (n_samples - 1, 2)
    weights : ndarray of shape (n_samples - 1,)
        In rising order. Parts that a sparse matrix does not link are joined at infinity.
    """
    with thread_limit(n_jobs):
        rows = check_rows(X)
        index = spanning_index(rows, choose_metric(rows, metric, options))
        _require_count("min_samples", min_samples, len(index))
        tree = find_spanning_tree(index, int(min_samples))
    return index.order.take(tree.ends).astype(np.intp), tree.weights


def _arrange(
    X: Any, queries: Any, metric: Any, options: dict[str, Any]
) -> tuple[Index, Index | None]:
    rows = check_rows(X)
    if queries is None:
        return build_index(rows, metric, options), None
    asked = check_rows(queries)
    if asked.shape[1] != rows.shape[1]:
        raise ValueError(f"The queries have {asked.shape[1]} columns, but X has {rows.shape[1]}.")
    index = build_index(rows, metric, options)
    return index, index.arrange(asked)


def _require_count(name: str, count: int, rows: int) -> None:
    require_integer(name, count, 1)
    if count > rows:
        raise ValueError(f"{name}={count} is more than the {rows} rows of X.")
