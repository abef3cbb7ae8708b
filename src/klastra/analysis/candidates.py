"""What all searches for the number of clusters share: the rows to search, scores and results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from klastra.analysis.distinct import distinct_rows
from klastra.compute.progress import report
from klastra.metrics import silhouette_score
from klastra.selection.views import View

Choice = Literal[
    "auto",
    "given",
    "sharp elbow",
    "gentle elbow",
    "gap",
    "silhouette",
    "bic",
    "threshold",
    "density",
]

_SEARCH_ROWS = 20_000
_SILHOUETTE_ROWS = 10_000


@dataclass(frozen=True)
class Candidate:
    """A number of clusters that was tried, with its scores on the searched rows."""

    k: int
    wcss: float
    silhouette: float
    chosen: bool


class CandidateScores(NamedTuple):
    wcss: float
    silhouette: float


class Decision(NamedTuple):
    k: int
    chosen_by: Choice
    candidates: tuple[Candidate, ...]
    searched_rows: int


class Clustering(NamedTuple):
    labels: np.ndarray
    parameters: dict[str, Any]
    decision: Decision
    automatic: Any = None
    """The fitted `AutoCluster`, if that chose."""
    estimator: Any = None
    """Otherwise the fitted estimator, though perhaps with another number of clusters,"""
    rows: Any = None
    """and the matrix that it was fitted to."""
    view: View | None = None
    """Through which the winner of `automatic` sees the rows, unless it takes them as they are."""


def decide(
    scores: dict[int, CandidateScores], count: int | None, rule: Choice, rows: int
) -> Decision:
    """Take the count that `rule` proposed if it was among those tried, else the best silhouette."""
    if count is None or count not in scores:
        count = max(scores, key=lambda tried: np.nan_to_num(scores[tried].silhouette, nan=-1))
        rule = "silhouette"
    candidates = tuple(Candidate(tried, *scores[tried], tried == count) for tried in scores)
    return Decision(count, rule, candidates, rows)


def curve_of(candidates: tuple[Candidate, ...], rule: Choice) -> tuple[Candidate, ...]:
    """The candidates, if they are several numbers of clusters of one algorithm."""
    return candidates if rule != "auto" and len(candidates) > 1 else ()


def comparing(counts: Sequence[int]) -> Iterator[int]:
    for done, count in enumerate(counts):
        report("comparing cluster counts", done, len(counts))
        yield count


def sampled_silhouette(
    rows: np.ndarray, labels: np.ndarray, seed: int, metric: str = "euclidean"
) -> float:
    size = _SILHOUETTE_ROWS if len(rows) > _SILHOUETTE_ROWS else None
    if not 1 < np.count_nonzero(np.bincount(labels)) < (size or len(rows)):
        return np.nan
    return silhouette_score(rows, labels, metric=metric, sample_size=size, random_state=seed)


def search_sample(matrix: np.ndarray, allowed: range) -> tuple[np.ndarray, int]:
    """Rows to search on, and how many are distinct; an error if too few for any count allowed."""
    sample, distinct = _spread_sample(matrix, allowed[-1] + 1)
    if allowed[0] > distinct:
        rows = f"{len(matrix):,} rows" if allowed[0] > len(matrix) else f"{distinct} distinct rows"
        raise ValueError(f"cannot make {allowed[0]:,} clusters of {rows}: lower --k")
    return sample, distinct


def _spread_sample(matrix: np.ndarray, most_clusters: int) -> tuple[np.ndarray, int]:
    """Rows at even steps of their distance from the middle.

    That gives a rare, far-away group its share of the sample, where a random draw could miss it.
    """
    size = max(_SEARCH_ROWS, 20 * most_clusters)
    if len(matrix) > size:
        outwards = np.argsort(np.einsum("ij,ij->i", matrix, matrix), kind="stable")
        ranks = np.linspace(0, len(matrix) - 1, size).round().astype(np.intp)
        sample = matrix[np.sort(outwards[ranks])]
        if (distinct := len(distinct_rows(sample))) >= most_clusters:
            return sample, distinct
    return matrix, len(distinct_rows(matrix))
