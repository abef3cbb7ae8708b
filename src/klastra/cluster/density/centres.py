"""Weighted centroids and medoids of labelled rows."""

from collections.abc import Iterator

import numpy as np

from klastra.compute.pairs import CHUNK_VALUES, EUCLIDEAN, distance_chunks
from klastra.compute.points import distance_matrix
from klastra.compute.rows import Rows, as_matrix, take, take_points
from klastra.neighbors.metric import Metric


def centroids(X: Rows, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means = [weights[rows] @ as_matrix(X)[rows] / weights[rows].sum() for rows in _members(labels)]
    return np.reshape(means, (-1, X.shape[1]))


def medoids(X: Rows, labels: np.ndarray, weights: np.ndarray, metric: Metric) -> np.ndarray:
    """Of each cluster, the row with the least weighted sum of distances. Takes quadratic time."""
    best = [
        rows[_distance_sums(take(X, rows), weights[rows], metric).argmin()]
        for rows in _members(labels)
    ]
    return take_points(X, np.array(best, np.intp))


def _members(labels: np.ndarray) -> Iterator[np.ndarray]:
    order = labels.argsort(kind="stable")
    edges = labels[order].searchsorted(np.arange(labels.max() + 2))
    return iter(np.split(order, edges)[1:-1])


def _distance_sums(X: Rows, weights: np.ndarray, metric: Metric) -> np.ndarray:
    prepared, is_void = metric.prepare(X)
    if metric.tile != EUCLIDEAN or not isinstance(prepared, np.ndarray):
        chunks = distance_chunks(X, metric.name, metric.options)
        return np.concatenate([chunk @ weights for _, chunk in chunks])
    sums, step = np.zeros(len(weights)), max(CHUNK_VALUES // 8 // len(weights), 16)
    for start in range(0, len(weights), step):
        points = prepared[start : start + step].astype(np.float64)
        is_rooted = metric.form == "squared"
        chunk = distance_matrix(prepared, points, not is_rooted, np.float64)
        chunk = chunk if is_rooted else metric.expand(chunk)
        if is_void.size:
            chunk[is_void] = chunk[:, is_void[start : start + step]] = 1
            np.fill_diagonal(chunk[start:], 0)
        sums += np.einsum("ij,j->i", chunk, weights[start : start + step])
    return sums
