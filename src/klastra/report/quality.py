"""How the clusters were chosen, and how good they are."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from klastra.analysis.algorithms import ALGORITHMS, Search, depends_on_zero
from klastra.report.scores import sampling_note
from klastra.report.verdicts import has_too_few_rows
from klastra.report.wording import count

if TYPE_CHECKING:
    from klastra.analysis.summary import Summary

_SEPARATED = 0.5

_CHOICES = {
    "sharp elbow": "Among {tried} clusters, the fit has a sharp elbow at {k}: more add little.",
    "gentle elbow": "Among {tried} clusters, the fit bends gently at {k}: "
    "a number close to it may serve as well.",
    "gap": "Among {tried} clusters, the gaps between them stand out most at {k}.",
    "bic": "Of the numbers allowed, {k} had the lowest Bayesian information criterion (BIC).",
    "silhouette": "Among {tried} clusters, {lacking}{k} had the best silhouette.",
}
_LACKING = {"elbow": "the fit has no elbow; ", "gap": "no gap stands out; "}
_UNCOMPARED = {
    "given": "The number of clusters was given.",
    "threshold": "The number of clusters follows from the distance threshold.",
    "density": "The number of clusters follows from where the rows lie dense.",
}
_SAID_ELSEWHERE = ("n_clusters", "n_components", "random_state", "linkage")
# The bands of Kaufman and Rousseeuw, Finding Groups in Data (1990).
_SILHOUETTE_BANDS = (
    (0.7, "the clusters are far apart"),
    (_SEPARATED, "the clusters are reasonably well separated"),
    (0.25, "the clusters are weakly separated, and many rows lie near a border"),
    (-math.inf, "the clusters run into each other"),
)
# Near those of Hennig, Cluster-wise assessment of cluster stability (2007).
_STABILITY_BANDS = (
    (0.85, "stable", "every cluster comes back"),
    (0.6, "fairly stable", "every cluster comes back roughly"),
    (-math.inf, "unstable", "not every cluster comes back"),
)


def _search(summary: Summary) -> Search:
    return ALGORITHMS[summary.algorithm].search_with(summary.parameters)


def _seeks_round_clusters(summary: Summary) -> bool:
    """Only then does a low silhouette speak against the clusters."""
    is_any_shape = summary.chosen_by == "auto" and summary.algorithm == "mixture"
    is_any_shape |= ALGORITHMS[summary.algorithm].any_shape
    return not (is_any_shape or depends_on_zero(summary.parameters))


def _choice(summary: Summary) -> str:
    if summary.chosen_by == "auto":
        return _automatic_choice(summary)
    if summary.chosen_by in _UNCOMPARED:
        return _UNCOMPARED[summary.chosen_by]
    first, last = summary.candidates[0].k, summary.candidates[-1].k
    if first == last or math.isnan(summary.scores["silhouette"]):
        return "There are too few distinct rows to compare numbers of clusters."
    lacking = _LACKING.get(_search(summary), "")
    wording = _CHOICES[summary.chosen_by]
    chosen = next(candidate.k for candidate in summary.candidates if candidate.chosen)
    return wording.format(tried=f"{first} to {last}", k=chosen, lacking=lacking)


def _automatic_choice(summary: Summary) -> str:
    winner: Any = summary.candidates[0]
    title = ALGORITHMS[summary.algorithm].title
    tried = count(len({getattr(one, "algorithm", None) for one in summary.candidates}), "algorithm")
    view = "" if winner.view == "as given" else f" It worked on the rows {winner.view}."
    if has_too_few_rows(summary):
        return f"With so few rows, no algorithms were compared: {title} was used."
    if summary.structure == "none":
        return f"No algorithm found natural groups; these segments come from {title}.{view}"
    return f"Of {tried} compared, {title} gave the most convincing clusters.{view}"


def stability_words(stability: float) -> tuple[str, str]:
    """For one cluster, and for all if it is the least stable. They go by the figure as shown."""
    return next(band[1:] for band in _STABILITY_BANDS if round(stability, 2) >= band[0])


def _stability(stability: list[float]) -> str:
    low, high = f"{min(stability):.0%}", f"{max(stability):.0%}"
    _, meaning = stability_words(min(stability))
    overlap = low if low == high else f"{low} to {high}"
    return f"Refitted on random parts of the rows, {meaning} ({overlap} overlap)."


def _meaning(summary: Summary, silhouette: float) -> str:
    if silhouette > _SEPARATED and (summary.structure == "none" or has_too_few_rows(summary)):
        return "rows with no natural groups can score as high"
    if silhouette <= _SEPARATED and not _seeks_round_clusters(summary):
        return "it favours round clusters, which these need not be"
    if silhouette <= _SEPARATED and summary.structure == "clear":
        return "it understates groups that are long, or close together"
    return next(words for floor, words in _SILHOUETTE_BANDS if silhouette > floor)


def _parameters(summary: Summary) -> Iterator[str]:
    shown = [
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in summary.parameters.items()
        if name not in _SAID_ELSEWHERE and not isinstance(value, list | dict)
    ]
    if shown:
        has_distance = summary.parameters.keys() & {"eps", "distance_threshold"}
        unit = " Distances are between scaled rows." if summary.scale != "none" else ""
        yield f"Parameters: {', '.join(shown)}.{unit if has_distance else ''}"


def quality(summary: Summary) -> Iterator[str]:
    yield _choice(summary)
    if summary.chosen_by != "auto":
        yield from _parameters(summary)
    silhouette = summary.scores["silhouette"]
    if not math.isnan(silhouette):
        meaning = _meaning(summary, silhouette)
        yield f"Silhouette {silhouette:.2f} (1 is best, 0 is no separation): {meaning}."
    if summary.stability and summary.n_clusters > 1:
        yield _stability(summary.stability)
    if summary.searched_rows < summary.rows:
        yield f"The search used a sample of {summary.searched_rows:,} rows; all were labelled."
    if summary.scored_rows < summary.rows - summary.noise_rows:
        yield sampling_note(summary.scored_rows)
