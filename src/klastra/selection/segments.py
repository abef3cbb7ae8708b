"""Segments by k-means, for rows that have no groups to find or in a number that no search found.

The farthest rows are drawn in first, or a long tail would have segments to itself.
"""

import time
from typing import Any, NamedTuple

import numpy as np

from klastra.compute.ordering import count_distinct, sort_rows
from klastra.selection.candidates import Candidate, plain_scores
from klastra.selection.fitting import Fitted, Labeller, Recipe
from klastra.selection.labels import ranks_by_size
from klastra.selection.proposals import FEW
from klastra.selection.stability import find_stability
from klastra.selection.views import AS_GIVEN, drawn_in

_USUAL = range(3, 6)
_INNER_SHARE = 0.9
_WHY = {
    "stability": (
        "the most stable way to cut the rows into segments",
        "its segments are less stable",
    ),
    "silhouette": ("the best silhouette, on rows too few to test", "its silhouette is lower"),
}


class Segments(NamedTuple):
    fitted: Fitted
    stability: np.ndarray
    candidates: list[Candidate]


class _Trial(NamedTuple):
    fitted: Fitted
    stability: np.ndarray
    scores: dict[str, float]
    seconds: float


def segment_counts(allowed: range) -> range:
    """The usual numbers that are allowed, or else the nearest that is."""
    counts = [count for count in _USUAL if count in allowed]
    counts = counts or [min(allowed[:FEW], key=lambda count: abs(count - 4))]
    return range(counts[0], counts[-1] + 1, allowed.step)


def cut_into_segments(rows: Any, allowed: range, is_tested: bool, seed: int) -> Segments:
    """The most stable. Rows that could not be tested may well have groups: the best silhouette."""
    measure = "stability" if is_tested else "silhouette"
    counts = segment_counts(allowed) if is_tested else allowed[:FEW]
    order = sort_rows(rows)[0]
    rows = rows[order]
    if is_tested and count_distinct(inner := drawn_in(rows, _INNER_SHARE)) > 2 * counts[-1]:
        rows = inner
    distinct = count_distinct(rows)
    possible = [count for count in counts if count <= distinct] or [distinct]
    trials = [_try(rows, count, seed) for count in possible]
    trials.sort(key=lambda trial: -np.nan_to_num(trial.scores[measure], nan=-1))
    won, lost = _WHY[measure]
    candidates = [
        Candidate(
            "kmeans",
            dict(fitted.recipe.parameters),
            len(stability),
            AS_GIVEN,
            scores,
            seconds,
            not rank,
            f"lost: {lost}" if rank else f"won: {won}",
        )
        for rank, (fitted, stability, scores, seconds) in enumerate(trials)
    ]
    best, back = trials[0].fitted, order.argsort()
    labels = best.labels()[back]  # so that the estimator's own are in the data's order
    fitted = Fitted.of(best.recipe, None, rows[back], labels, labels)
    stability = trials[0].stability[ranks_by_size(labels, len(trials[0].stability)).argsort()]
    return Segments(fitted, stability, candidates)


def _try(rows: Any, count: int, seed: int) -> _Trial:
    started = time.perf_counter()
    recipe = Recipe("kmeans", {"n_clusters": count}, seed)
    model = recipe.fit(rows)
    fitted = Fitted(recipe, rows, model, Labeller(None, model, np.arange(count)))
    seconds, stability = time.perf_counter() - started, find_stability(fitted, False, seed)
    scores = {"stability": float(stability.mean()), **plain_scores(rows, fitted.labels())}
    return _Trial(fitted, stability, scores, seconds)
