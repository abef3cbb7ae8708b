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
from klastra.compute.rows import Rows, read_only, values_of, without_empty_columns
from klastra.compute.threads import thread_limit
from klastra.metrics.centroid_scores import PAIRS_AT_ONCE, Centroids, sum_by_cluster
from klastra.metrics.partition import Labelled, Partition, require_scorable
from klastra.metrics.parts import LabelledParts, read_labelled
from klastra.metrics.sampling import draw_sample
from klastra.metrics.silhouette_means import LINEAR, as_points, to_centroids, widths
from klastra.metrics.silhouette_parts import mean_of_parts, silhouettes_of_parts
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
        labelled = _read(X, labels, noise, metric, is_whole=sample_size is None)
        if isinstance(labelled, LabelledParts) and sample_size is None:
            return mean_of_parts(labelled, options)
        rows, partition, weights = draw_sample(labelled, sample_size, random_state)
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
    """The silhouette of each row, as an array of shape (n_samples,); lazy for Dask input.

    `metric` and `options` are those of scikit-learn's `pairwise_distances`. With `noise="exclude"`,
    rows labelled -1 are left out and get NaN; by default they are a cluster like any other.
    """
    with thread_limit(n_jobs):
        labelled = _read(X, labels, noise, metric, is_whole=True)
        if isinstance(labelled, LabelledParts):
            return silhouettes_of_parts(labelled, options)
        return labelled.by_row(silhouettes(labelled.rows(), labelled.partition, metric, options))


def _read(X: Any, labels: Any, noise: str, metric: Any, is_whole: bool) -> Labelled | LabelledParts:
    summary = sum_by_cluster if is_whole and metric in LINEAR else None
    labelled = read_labelled(X, labels, noise, metric, summary)
    require_scorable(labelled.sizes)
    return labelled


def silhouettes(X: Rows, partition: Partition, metric: Any, options: dict[str, Any]) -> np.ndarray:
    options = {name: value for name, value in options.items() if name != "working_memory"}
    centroids_fit = len(partition.sizes) * X.shape[1] <= max(values_of(X).size, PAIRS_AT_ONCE)
    if (tuned := tuned_metric(metric, options)) is not None and suits_tiles(X):
        own, nearest = scan(X, partition, tuned)
    elif metric in LINEAR and not options and centroids_fit:
        own, nearest = _from_centroids(X, partition, metric)
    else:
        own, nearest = _from_chunks(X, partition, metric, options)
    return widths(own, nearest, partition.sizes[partition.labels])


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


def _from_centroids(X: Rows, partition: Partition, metric: str) -> tuple[np.ndarray, np.ndarray]:
    labels = partition.labels
    X, is_zero = as_points(X, metric)
    centroids = Centroids.of(Labelled(X, partition))
    zeros = np.bincount(labels, is_zero)
    return to_centroids(without_empty_columns(X), labels, is_zero, centroids, zeros)
