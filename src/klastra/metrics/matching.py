"""One-to-one pairings of clusters, with classes or with the clusters of another model."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from klastra.compute.inputs import is_dask, refuse_dask
from klastra.compute.lazy import as_dask_array
from klastra.compute.partitions import Part, Partitions
from klastra.compute.points import distance_matrix
from klastra.compute.rows import as_rows
from klastra.metrics.partition import NOISE, Partition, check_labels


def matched_accuracy(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows that agree under the best one-to-one pairing of clusters with classes.

    Noise is no cluster: a row predicted as -1 is right only if its true label is -1 too.
    """
    if is_dask(labels_true) or is_dask(labels_pred):
        truth, predicted, counts = _count_in_parts(labels_true, labels_pred)
    else:
        truth = check_labels(labels_true, "labels_true")
        predicted, counts = check_labels(labels_pred, "labels_pred"), np.ones(len(truth))
    if len(truth) != len(predicted) or not len(truth):
        raise ValueError(
            f"Equally many labels are needed, and at least one. Got {len(truth)} true "
            f"and {len(predicted)} predicted labels."
        )
    is_noise = predicted == NOISE
    agreeing = counts[is_noise][truth[is_noise] == NOISE].sum()
    if not is_noise.all():
        classes, clusters = Partition.of(truth[~is_noise]), Partition.of(predicted[~is_noise])
        overlaps = sparse.csr_array((counts[~is_noise], (classes.labels, clusters.labels)))
        agreeing += overlaps[best_pairs(overlaps)].sum()
    return float(agreeing / counts.sum())


def _count_in_parts(truth: Any, predicted: Any) -> list[np.ndarray]:
    """Each partition's pairs of a true and a predicted label, and how many rows have them."""
    lazy = as_dask_array(truth if is_dask(truth) else predicted)
    if lazy.ndim != 1:
        raise ValueError(f"Labels need one dimension, but have {lazy.ndim}.")
    blank = lazy.map_blocks(_blank_rows, new_axis=1, meta=np.empty((0, 1), np.float32))
    found = Partitions.of(blank, truth, predicted).require_rows().map(_count_pairs)
    return [np.concatenate(column) for column in zip(*found, strict=True)]


def _blank_rows(labels: Any) -> np.ndarray:
    return np.zeros((len(labels), 1), np.float32)


def _count_pairs(part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    truth, predicted = map(check_labels, part.companions)
    classes, clusters = Partition.of(truth), Partition.of(predicted)
    pairs = Partition.of(classes.labels * np.int64(len(clusters.sizes)) + clusters.labels)
    return truth[pairs.members], predicted[pairs.members], pairs.sizes.astype(np.float64)


def best_pairs(overlaps: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the entries with the largest sum, of which no two share either."""
    height, width = overlaps.shape
    if height > width:  # The time is quadratic in the first side alone.
        return best_pairs(overlaps.T.tocsr())[::-1]
    # The table stays sparse. Each row gets a spare partner, worth nothing, so that all are paired.
    gains = sparse.hstack([overlaps, sparse.eye_array(height)], format="csr")
    gains.data += gains.indices < width
    rows, columns = min_weight_full_bipartite_matching(gains, maximize=True)
    return rows[columns < width], columns[columns < width]


class ClusterMatch(NamedTuple):
    """Cluster `first[i]` of one model pairs with `second[i]` of the other, `distances[i]` away."""

    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray


def match_clusters(first: Any, second: Any) -> ClusterMatch:
    """Pair the clusters of two models so that the distances between centres add up to the least.

    Each argument is a fitted model with `cluster_centers_`, or an array of centres. If one has more
    clusters than the other, its surplus stays unpaired.
    """
    centres, others = _centres_of(first), _centres_of(second)
    if centres.shape[1] != others.shape[1]:
        raise ValueError(f"The centres have {centres.shape[1]} and {others.shape[1]} columns.")
    distances = distance_matrix(as_rows(centres), others.copy(), False, np.float64)
    pairs = linear_sum_assignment(distances)
    return ClusterMatch(pairs[0], pairs[1], distances[pairs])


def _centres_of(model: Any) -> np.ndarray:
    if isinstance(model, BaseEstimator) and not hasattr(model, "cluster_centers_"):
        raise ValueError(f"{type(model).__name__} has no cluster_centers_. Is it fitted?")
    centres = getattr(model, "cluster_centers_", model)
    refuse_dask(centres, "centres")
    return check_array(centres, dtype=np.float64, order="C", input_name="centres")
