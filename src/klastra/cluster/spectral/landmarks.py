"""Landmarks that stand for the rows (Yan, Huang and Jordan 2009): k-means centres of a sample."""

import numpy as np

from klastra.cluster.kmeans.estimator import KMeans
from klastra.compute.progress import quietly
from klastra.compute.rows import Rows, as_matrix, read_only, take
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import choose_metric

_ROWS_A_LANDMARK = 30


def find_landmarks(
    X: Rows, count: int, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The landmarks, each row's nearest, and how many rows each stands for."""
    size = X.shape[0]
    drawn = np.random.default_rng(random.randint(2**31)).permutation(size)[
        : _ROWS_A_LANDMARK * count
    ]
    model = KMeans(count, max_iter=10, random_state=random)
    with quietly():  # With few distinct rows, fewer landmarks are just as good.
        centres = model.fit(as_matrix(take(X, drawn))).cluster_centers_
    if isinstance(X, np.ndarray):
        owners = KeptRows(centres, choose_metric(X, "euclidean", {})).nearest(X)[1]
    else:
        owners = model.predict(as_matrix(X))
    counts = np.bincount(owners, minlength=count)
    numbers = np.cumsum(counts > 0) - 1
    return (
        read_only(centres[counts > 0]),
        numbers.take(owners),
        counts[counts > 0].astype(np.float64),
    )
