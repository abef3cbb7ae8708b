"""From a row's mean distances to the clusters to its silhouette; and those means from centroids.

A row's mean squared distance to a cluster is that to its centroid, plus the cluster's variance. On
the sphere, twice 1 - cosine is the squared distance, plus 1 for each zero row of the pair.
"""

import numpy as np

from klastra.compute.points import distance_matrix
from klastra.compute.rows import Rows, row_size, take
from klastra.compute.sphere import unit_rows
from klastra.metrics.centroid_scores import PAIRS_AT_ONCE, Centroids

LINEAR = ("cosine", "sqeuclidean")


def widths(own: np.ndarray, nearest: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From each row's sum over its own cluster, least mean to another, and its cluster's size."""
    own = own / np.maximum(sizes - 1, 1)
    larger = np.maximum(own, nearest)
    return np.divide(
        nearest - own, larger, out=np.zeros(len(own)), where=(sizes > 1) & (larger > 0)
    )


def own_and_nearest(means: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From mean distances to each cluster: the sum over a row's own, and the least other."""
    at_own = np.arange(len(labels)), labels
    own = means[at_own] * sizes[labels]
    means[at_own] = np.inf
    return np.array([own, means[at_own[0], means.argmin(axis=1)]])


def as_points(X: Rows, metric: str) -> tuple[Rows, np.ndarray]:
    """The rows whose squared distances give a `LINEAR` metric, and which have no direction."""
    return unit_rows(X, np.float64) if metric == "cosine" else (X, np.zeros(X.shape[0], bool))


def to_centroids(
    X: Rows, labels: np.ndarray, is_zero: np.ndarray, centroids: Centroids, zeros: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `own_and_nearest`, for some or all rows. `zeros` counts each cluster's zero rows."""
    sizes = centroids.sizes
    step, found = max(256, PAIRS_AT_ONCE // (len(sizes) + int(row_size(X)))), []
    for start in range(0, len(labels), step):
        rows = np.arange(start, min(start + step, len(labels)))
        means = distance_matrix(take(X, rows), centroids.points, True, np.float64)
        means += (centroids.squares + zeros) / sizes
        found.append(own_and_nearest(means, labels[rows], sizes))
    own, nearest = np.hstack(found)
    return own + is_zero * (sizes[labels] - 2), nearest + is_zero
