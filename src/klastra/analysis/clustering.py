"""Label every row by the method asked for, choosing the number of clusters where that is open."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from klastra.analysis.automatic import cluster_automatically
from klastra.analysis.candidates import (
    CandidateScores,
    Choice,
    Clustering,
    Decision,
    comparing,
    decide,
    sampled_silhouette,
    search_sample,
)
from klastra.analysis.elbow_search import cluster_at_elbow
from klastra.analysis.gaps import widest_eigengap, widest_gap
from klastra.analysis.method import Fit, Method
from klastra.analysis.mixture_search import cluster_at_lowest_bic
from klastra.compute.progress import quietly
from klastra.metrics import wcss
from klastra.metrics.partition import NOISE
from klastra.selection.labels import by_size, in_order


def find_clusters(matrix: np.ndarray, method: Method) -> Clustering:
    """Cluster 0 is the largest, and -1 is noise."""
    if method.name == "auto":
        return cluster_automatically(matrix, method)
    search = method.algorithm.search_with(method.settings)
    if method.counts is None:
        found = _fit_once(matrix, method, "density" if search == "density" else "threshold")
    elif search == "elbow":
        found = cluster_at_elbow(matrix, method, method.counts)
    elif search == "bic":
        found = cluster_at_lowest_bic(matrix, method, _possible(matrix, method.counts))
    elif search == "regroups":
        found = _regroup(matrix, method, _possible(matrix, method.counts))
    elif search in ("refits", "spectrum"):
        found = _fit_each_count(matrix, method, _possible(matrix, method.counts))
    else:
        found = _cut_one_tree(matrix, method, _possible(matrix, method.counts))
    return found._replace(labels=_number_by_size(found.labels), rows=matrix)


def _possible(matrix: np.ndarray, allowed: range) -> range:
    """More clusters than distinct rows would part equal rows."""
    _, distinct = search_sample(matrix, allowed)
    return range(allowed.start, min(allowed.stop, distinct + 1), allowed.step)


def _fit_once(matrix: np.ndarray, method: Method, rule: Choice) -> Clustering:
    model, parameters = method.fit(matrix)
    count = int(model.labels_.max()) + 1
    decision = Decision(count, rule, (), len(matrix))
    return Clustering(model.labels_, parameters, decision, estimator=model)


def _fit_each_count(matrix: np.ndarray, method: Method, counts: range) -> Clustering:
    @cache  # not of spectral models, which can be as large as the square of the table
    def fit(count: int) -> tuple[np.ndarray, dict[str, Any], Any]:
        model, parameters = _fit_quietly(matrix, method, count)
        return model.labels_, parameters, None if method.name == "spectral" else model

    gap = None
    if method.algorithm.search == "spectrum" and len(counts) > 1 and counts[-1] < len(matrix):
        gap = widest_eigengap(
            _fit_quietly(matrix, method, counts[-1] + 1).model.eigenvalues_, counts
        )
    decision = _compare(matrix, method, counts, lambda count: fit(count)[0], gap)
    labels, parameters, model = fit(decision.k)
    return Clustering(labels, parameters, decision, estimator=model)


def _fit_quietly(matrix: np.ndarray, method: Method, count: int) -> Fit:
    with quietly():  # Any table with groups has more than the lowest counts tried.
        return method.fit(matrix, count)


def _regroup(matrix: np.ndarray, method: Method, counts: range) -> Clustering:
    model, parameters = method.fit(matrix)
    subclusters, found = model.labels_, len(model.subcluster_centers_)
    if found < counts[0]:
        raise ValueError(
            f"cannot make {counts[0]} clusters of BIRCH's {found} subclusters: "
            f"--set a threshold below {model.threshold}"
        )

    def label(count: int) -> np.ndarray:
        return model.set_params(n_clusters=count).partial_fit().subcluster_labels_[subclusters]

    possible = range(counts.start, min(counts.stop, found + 1), counts.step)
    decision = _compare(matrix, method, possible, label, None)
    parameters["n_clusters"] = decision.k
    return Clustering(label(decision.k), parameters, decision, estimator=model)


def _cut_one_tree(matrix: np.ndarray, method: Method, counts: range) -> Clustering:
    model, parameters = method.fit(matrix, counts[0])
    gap = widest_gap(model, counts) if method.algorithm.search == "gap" else None
    decision = _compare(matrix, method, counts, model.cut, gap)
    parameters["n_clusters"] = decision.k
    return Clustering(model.cut(decision.k), parameters, decision, estimator=model)


def _compare(
    matrix: np.ndarray,
    method: Method,
    counts: range,
    label: Callable[[int], np.ndarray],
    gap: int | None,
) -> Decision:
    scores = {count: _score(matrix, label(count), method) for count in comparing(counts)}
    if method.counts == counts[:1]:
        return decide(scores, counts[0], "given", len(matrix))
    return decide(scores, gap, "gap", len(matrix))


def _score(matrix: np.ndarray, labels: np.ndarray, method: Method) -> CandidateScores:
    metric = method.settings["metric"] if method.is_by_direction else "euclidean"
    return CandidateScores(
        wcss(matrix, labels), sampled_silhouette(matrix, labels, method.seed, metric)
    )


def _number_by_size(labels: np.ndarray) -> np.ndarray:
    """Of clusters of equal size, the one that appears first gets the lower number."""
    numbers, is_clustered = np.full(len(labels), NOISE), labels >= 0
    if is_clustered.any():
        numbers[is_clustered] = by_size(in_order(labels[is_clustered]))
    return numbers
