"""Choose the number of clusters on a sample of the rows, then label every row."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from klastra.cluster import KMeans
from klastra.compute.progress import report
from klastra.metrics import silhouette_score
from klastra.selection import elbow

Choice = Literal["given", "sharp elbow", "gentle elbow", "silhouette"]

_DEFAULT_K = range(2, 11)
_SEARCH_ROWS = 20_000
_SILHOUETTE_ROWS = 10_000


@dataclass(frozen=True)
class Candidate:
    """A number of clusters that was tried, with its scores on the searched rows."""

    k: int
    wcss: float
    silhouette: float
    chosen: bool


class Clustering(NamedTuple):
    labels: np.ndarray
    candidates: tuple[Candidate, ...]
    chosen_by: Choice
    searched_rows: int


def find_clusters(matrix: np.ndarray, k: int | range | None, seed: int) -> Clustering:
    """Label the rows by k-means, cluster 0 being the largest. `k` holds the counts allowed."""
    allowed = _allowed_counts(k)
    sample, distinct = _search_sample(matrix, allowed[-1] + 1)
    if allowed[0] > distinct:
        rows = f"{len(matrix):,} rows" if allowed[0] > len(matrix) else f"{distinct} distinct rows"
        raise ValueError(f"cannot make {allowed[0]:,} clusters of {rows}: lower --k")
    chosen: int | None
    chosen_by: Choice
    if allowed[0] == allowed[-1]:
        model = KMeans(allowed[0], refine=True, random_state=seed).fit(sample)
        centers = {allowed[0]: model.cluster_centers_}
        chosen, chosen_by = allowed[0], "given"
    else:
        curve = elbow(sample, _curve_range(allowed, distinct), random_state=seed)
        tried = zip(curve.k_values.tolist(), curve.centers, strict=True)
        centers = {count: found for count, found in tried if count in allowed}
        chosen, chosen_by = curve.k, "sharp elbow" if curve.sharp else "gentle elbow"
    scores = _score_candidates(sample, centers, seed)
    if chosen is None or chosen not in centers:
        chosen = max(scores, key=lambda count: np.nan_to_num(scores[count][1], nan=-1))
        chosen_by = "silhouette"
    labels = _fit_from(centers[chosen], matrix, seed).labels_
    candidates = tuple(Candidate(count, *scores[count], count == chosen) for count in scores)
    return Clustering(_number_by_size(labels), candidates, chosen_by, len(sample))


def _allowed_counts(k: int | range | None) -> range:
    counts = _DEFAULT_K if k is None else range(k, k + 1) if isinstance(k, Integral) else k
    if not isinstance(counts, range) or not counts or counts.start < 1 or counts.step < 1:
        raise ValueError(f"--k must be a whole number from 1 up, or a rising range, not {k!r}")
    return counts


def _curve_range(allowed: range, distinct: int) -> range:
    """An elbow shows only between neighbours, so the curve runs past the counts allowed."""
    first = 1 if allowed[0] <= _DEFAULT_K[-1] else allowed[0] - 1
    last = max(allowed[-1], _DEFAULT_K[-1]) + 1
    return range(first, min(last, distinct) + 1)


def _search_sample(matrix: np.ndarray, most_clusters: int) -> tuple[np.ndarray, int]:
    """Rows to search on, and how many of them are distinct.

    Taking rows at even steps of their distance from the middle gives a rare, far-away group its
    share of the sample, where a random draw could miss it.
    """
    size = max(_SEARCH_ROWS, 20 * most_clusters)
    if len(matrix) > size:
        outwards = np.argsort(np.einsum("ij,ij->i", matrix, matrix), kind="stable")
        ranks = np.linspace(0, len(matrix) - 1, size).round().astype(np.intp)
        sample = matrix[np.sort(outwards[ranks])]
        if (distinct := _count_distinct(sample)) >= most_clusters:
            return sample, distinct
    return matrix, _count_distinct(matrix)


def _count_distinct(matrix: np.ndarray) -> int:
    return pl.DataFrame(matrix, orient="row").n_unique()


def _score_candidates(
    sample: np.ndarray, centers: dict[int, np.ndarray], seed: int
) -> dict[int, tuple[float, float]]:
    """The sum of squares and the silhouette for each number of clusters."""
    scores: dict[int, tuple[float, float]] = {}
    sample_size = _SILHOUETTE_ROWS if len(sample) > _SILHOUETTE_ROWS else None
    for count, start in centers.items():
        report("comparing cluster counts", len(scores), len(centers))
        model = _fit_from(start, sample, seed)
        silhouette = (
            silhouette_score(sample, model.labels_, sample_size=sample_size, random_state=seed)
            if 1 < count < (sample_size or len(sample))
            else np.nan
        )
        scores[count] = float(model.inertia_), float(silhouette)
    return scores


def _fit_from(centers: np.ndarray, matrix: np.ndarray, seed: int) -> KMeans:
    return KMeans(len(centers), init=centers, n_init=1, random_state=seed).fit(matrix)


def _number_by_size(labels: np.ndarray) -> np.ndarray:
    """Of clusters of equal size, the one that appears first gets the lower number."""
    _, first_rows, inverse, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first_rows, -sizes)))[inverse]
