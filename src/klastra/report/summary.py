"""What `klastra run` shows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.text import Text

from klastra.analysis.algorithms import ALGORITHMS, Search, depends_on_zero
from klastra.report.clusters import cluster_table, findings, headline
from klastra.report.oddities import odd_rows
from klastra.report.scores import sampling_note
from klastra.report.treatment import treatment
from klastra.report.validation import validation
from klastra.report.verdicts import has_too_few_rows, verdict
from klastra.report.wording import count, listing, paragraph

if TYPE_CHECKING:
    from klastra.analysis.profiles import Profile
    from klastra.analysis.summary import Summary

_HOME = "summary.json"
_SEPARATED = 0.5
_MUCH_NOISE = 1 / 3
_FEW_ROWS = 10
_STRAY_SIZE = 0.1  # of the mean size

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
    (0.85, "every cluster comes back"),
    (0.6, "every cluster comes back roughly"),
    (-math.inf, "not every cluster comes back"),
)


def render_summary(summary: Summary) -> RenderableType:
    highest = max((profile.cluster for profile in summary.profiles), default=-1)
    names = [str(number) for number in range(highest + 1)]
    return Group(
        Text(verdict(summary), style="bold"),
        Text(headline(summary, ALGORITHMS[summary.algorithm].title)),
        *map(Text, [*cautions(summary), *sampling(summary)]),
        cluster_table(summary, names, _HOME) if summary.profiles else "",
        *_section(findings(summary, names, _HOME)),
        *_section(odd_rows(summary)),
        *_section(quality(summary)),
        *validation(summary, names),
        paragraph(treatment(summary, _HOME)),
    )


def _section(lines: Iterable[str]) -> list[RenderableType]:
    text = paragraph(lines)
    return [text, ""] if text else []


def sampling(summary: Summary) -> Iterator[str]:
    if summary.sample:
        yield (
            "The table was streamed. Sizes, shares, means and unusual rows cover all "
            f"{summary.rows:,} rows."
        )
        yield (
            f"The clusters were found on a sample of {summary.sample.rows:,}, as were their names, "
            "medians, rules and scores."
        )


def cautions(summary: Summary) -> Iterator[str]:
    """Why the clusters may not be a finding. These come first, since the table reads as one."""
    if summary.chosen_by in ("density", "threshold"):
        yield from _next_steps(summary)
    if summary.n_clusters <= 1:
        return
    if strays := [str(p.cluster) for p in summary.profiles if _is_stray(p, summary)]:
        yield (
            "Clusters of very few rows may be outliers or typing errors, and can inflate the "
            f"silhouette: see cluster {listing(strays)}."
        )
        if summary.algorithm == "single":
            yield "Single linkage spends clusters on outliers; --algorithm genie does not."


def _next_steps(summary: Summary) -> Iterator[str]:
    """Where the parameters decide the number of clusters, other values may find more."""
    if summary.noise_share > _MUCH_NOISE:
        extent = "Much of the table" if summary.n_clusters else "Every row"
        yield f"{extent} is noise: the rows are one cloud, or the parameters too strict."
        yield f"To take in more rows, try {_looser(summary)}."
    elif summary.n_clusters == 1:
        yield "There is only one cluster: the rows may have no separate groups."
        yield f"To look for finer ones, try {_finer(summary)}. k-means segments any table."


def _looser(summary: Summary) -> str:
    if summary.algorithm == "dbscan":
        return f"a larger radius ({_radius(summary, 2)}) or a smaller min_samples"
    return (
        "--algorithm dbscan, which can find a single group and its outliers, "
        "or --set with a smaller min_cluster_size or min_samples"
    )


def _finer(summary: Summary) -> str:
    if summary.algorithm == "dbscan":
        return f"a smaller radius ({_radius(summary, 0.5)})"
    if summary.algorithm == "hdbscan":
        return "--set cluster_selection_method=leaf or a smaller min_cluster_size"
    return "a smaller distance_threshold, or --k in its place"


def _radius(summary: Summary, factor: float) -> str:
    """With `min_samples`, whose default changes once the radius is given."""
    eps, min_samples = summary.parameters["eps"], summary.parameters["min_samples"]
    return f"--set eps={factor * eps:.2g} --set min_samples={min_samples}"


def _search(summary: Summary) -> Search:
    return ALGORITHMS[summary.algorithm].search_with(summary.parameters)


def _seeks_round_clusters(summary: Summary) -> bool:
    """Only then does a low silhouette speak against the clusters."""
    is_any_shape = summary.chosen_by == "auto" and summary.algorithm == "mixture"
    is_any_shape |= ALGORITHMS[summary.algorithm].any_shape
    return not (is_any_shape or depends_on_zero(summary.parameters))


def _is_stray(profile: Profile, summary: Summary) -> bool:
    """Whether a cluster is small outright, and beside the others."""
    return profile.size < _FEW_ROWS and profile.share * summary.n_clusters < _STRAY_SIZE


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


def _stability(stability: list[float]) -> str:
    low, high = f"{min(stability):.0%}", f"{max(stability):.0%}"
    meaning = next(words for floor, words in _STABILITY_BANDS if min(stability) >= floor)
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
