"""What a reader should know before the clusters: what they rest on, and what to try next."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from klastra.report.wording import listing

if TYPE_CHECKING:
    from klastra.analysis.profiles import Profile
    from klastra.analysis.summary import Summary

_MUCH_NOISE = 1 / 3
_FEW_ROWS = 10
_STRAY_SIZE = 0.1  # of the mean size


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


def _is_stray(profile: Profile, summary: Summary) -> bool:
    """Whether a cluster is small outright, and beside the others."""
    return profile.size < _FEW_ROWS and profile.share * summary.n_clusters < _STRAY_SIZE
