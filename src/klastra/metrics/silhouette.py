"""The silhouette (Rousseeuw 1987): (b - a) / max(a, b) for each row.

a is the row's mean distance to the rest of its cluster, and b its least mean distance to another
cluster. A row alone in its cluster scores 0. Time is quadratic in the rows, except for the cosine
and squared Euclidean distances, whose means follow from centroids; memory is linear.
"""

from typing import Any

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import kernel
from klastra.compute.pairs import distance_chunks, suits_tiles, tuned_metric
from klastra.compute.points import distance_matrix
from klastra.compute.rows import Rows, read_only, take, values_of
from klastra.compute.sphere import unit_rows
from klastra.compute.threads import thread_limit
from klastra.metrics.centroid_scores import PAIRS_AT_ONCE, Centroids
from klastra.metrics.partition import Partition, check_labelled
from klastra.metrics.sampling import draw_sample
from klastra.metrics.silhouette_scan import scan


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    noise: str = "cluster",
    n_jobs: int | None = None,
    **options: Any,
) -> float:
    """The mean silhouette, from -1 to 1; higher is better.

    `sample_size` estimates it from about that many random rows, to which rows are added so that no
    cluster is lost. The other parameters are as in `silhouette_samples`.
    """
    with thread_limit(n_jobs):
        rows, partition, _ = check_labelled(X, labels, noise, metric)
        partition.require_scorable()
        rows, partition, weights = draw_sample(rows, partition, metric, sample_size, random_state)
        return float(np.average(silhouettes(rows, partition, metric, options), weights=weights))


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    noise: str = "cluster",
    n_jobs: int | None = None,
    **options: Any,
) -> np.ndarray:
    """The silhouette of each row, as an array of shape (n_samples,).

    `metric` and `options` are those of scikit-learn's `pairwise_distances`. With `noise="exclude"`,
    rows labelled -1 are left out and get NaN; by default they are a cluster like any other.
    """
    with thread_limit(n_jobs):
        rows, partition, kept = check_labelled(X, labels, noise, metric)
        partition.require_scorable()
        values = np.full(len(labels), np.nan, values_of(rows).dtype)
        values[slice(None) if kept is None else kept] = silhouettes(
            rows, partition, metric, options
        )
        return values


def silhouettes(X: Rows, partition: Partition, metric: Any, options: dict[str, Any]) -> np.ndarray:
    options = {name: value for name, value in options.items() if name != "working_memory"}
    centroids_fit = len(partition.sizes) * X.shape[1] <= max(values_of(X).size, PAIRS_AT_ONCE)
    if (tuned := tuned_metric(metric, options)) is not None and suits_tiles(X):
        own, nearest = scan(X, partition, tuned)
    elif metric in ("cosine", "sqeuclidean") and not options and centroids_fit:
        own, nearest = _from_centroids(X, partition, metric == "cosine")
    else:
        own, nearest = _from_chunks(X, partition, metric, options)
    others = partition.sizes[partition.labels] - 1
    own /= np.maximum(others, 1)
    larger = np.maximum(own, nearest)
    return np.divide(
        nearest - own, larger, out=np.zeros(len(own)), where=(others > 0) & (larger > 0)
    )


def _from_chunks(
    X: Rows, partition: Partition, metric: Any, options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    order, stops = partition.order().astype(np.uint32), np.cumsum(partition.sizes)
    own, nearest = np.empty(len(order)), np.empty(len(order))
    for rows, chunk in distance_chunks(X, metric, options):
        blocks = split(len(chunk), 20 * len(order), multiple=1)
        chunk = read_only(np.ascontiguousarray(chunk, np.result_type(chunk, np.float32)))
        _reduce(blocks, chunk, order, stops, partition.labels[rows], own[rows], nearest[rows])
    return own, nearest


@block_pass
@kernel
def _reduce(
    start: int,
    stop: int,
    distances: np.ndarray,
    order: np.ndarray,
    stops: np.ndarray,
    labels: np.ndarray,
    own: np.ndarray,
    nearest: np.ndarray,
) -> None:
    for row in range(start, stop):
        line, first, nearest[row] = distances[row], 0, np.inf
        for cluster in range(stops.size):
            size, even, odd = stops[cluster] - first, 0.0, 0.0
            for at in range(first, first + size - 1, 2):
                even += line[simd.read(order, at)]
                odd += line[simd.read(order, at + 1)]
            total = even + odd + (line[order[first + size - 1]] if size % 2 else 0.0)
            if cluster == labels[row]:
                own[row] = total
            else:
                nearest[row] = min(nearest[row], total / size)
            first += size


def _from_centroids(
    X: Rows, partition: Partition, is_cosine: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A row's mean squared distance to a cluster is that to its centroid, plus the variance."""
    labels, sizes, _ = partition
    # On the sphere, twice 1 - cosine is the squared distance, plus 1 for each zero row of the pair.
    X, is_zero = unit_rows(X, np.float64) if is_cosine else (X, np.zeros(len(labels), bool))
    centroids = Centroids.of(X, partition)
    spreads = (centroids.squares + np.bincount(labels, is_zero)) / sizes
    step, found = max(256, PAIRS_AT_ONCE // len(sizes)), []
    for start in range(0, len(labels), step):
        rows = np.arange(start, min(start + step, len(labels)))
        means = distance_matrix(take(centroids.X, rows), centroids.points, True, np.float64)
        means += spreads
        found.append(_own_and_nearest(means, labels[rows], sizes))
    own, nearest = np.hstack(found)
    return own + is_zero * (sizes[labels] - 2), nearest + is_zero


def _own_and_nearest(means: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From mean distances to each cluster: the sum over a row's own, and the least other."""
    at_own = np.arange(len(labels)), labels
    own = means[at_own] * sizes[labels]
    means[at_own] = np.inf
    return np.array([own, means[at_own[0], means.argmin(axis=1)]])
