"""Turn the summary of a sample into that of all rows, with the totals of the census.

The clusters get new `numbers`, by their sizes among all rows. Every count, share and mean is
replaced. What stays is listed in `SAMPLED_FIGURES`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from klastra.analysis.explanation.columns import ColumnProfile, Statistics
from klastra.analysis.explanation.traits import find_traits
from klastra.analysis.profiles import Profile
from klastra.analysis.streamed.census import Census, Totals
from klastra.analysis.summary import Summary
from klastra.analysis.validation import agreement_of

SAMPLED_FIGURES = (
    *("structure", "stability", "parameters", "candidates", "scores"),
    *("columns.role", "columns.reason", "columns.treatment"),
    *("profiles.name", "profiles.distinctions", "profiles.medians", "profiles.typical_rows"),
    *("profiles.rules.conditions", "profiles.rule_recall"),
    *("explanation.columns.importance", "explanation.columns.*.difference"),
    *("explanation.columns.*.median", "explanation.columns.*.lower_quartile"),
    *("explanation.columns.*.upper_quartile", "explanation.rule_accuracy", "explanation.echoes"),
    *("anomalies.causes.usual", "target.regression"),
)


def of_all_rows(summary: Summary, census: Census, totals: Totals, numbers: np.ndarray) -> Summary:
    """`numbers` has each cluster's new one at its old one, and -1 last."""
    sums = totals.sums
    rows, noise_rows = int(sums["rows",].sum()), int(sums["rows",][-1])
    old = np.array([one.cluster for one in summary.profiles], np.intp)
    order = numbers[old].argsort().tolist()
    overall = dict(filter(None, (_moments(name, census, totals) for name in census.frames)))
    profiles = [_profile(summary.profiles[at], census, totals, numbers, overall) for at in order]
    explanation = replace(
        summary.explanation,
        columns=tuple(
            _column(one, order, census, totals, numbers)
            for one in summary.explanation.columns
            if ("blanks", one.column) in sums
        ),
        baseline_accuracy=max((one.size / (rows - noise_rows) for one in profiles), default=None),
    )
    columns = {
        name: replace(one, filled=int(sums["blanks", name].sum()))
        if name in census.used
        else replace(one, reason=one.reason.replace(" rows)", " sampled rows)"))
        for name, one in summary.columns.items()
    }
    truth, target = summary.truth, summary.target
    if truth and totals.pairs is not None:
        renumbered = pl.Series("cluster", numbers[totals.pairs["cluster"].to_numpy()])
        truth = agreement_of(truth.column, totals.pairs.with_columns(renumbered))
    if target:
        means = np.full(len(target.means), np.nan)
        with np.errstate(invalid="ignore"):
            means[numbers[old]] = sums["target",][old] / sums["targets",][old]
        target = replace(target, means=tuple(means.tolist()))
    return replace(
        summary,
        rows=rows,
        stability=summary.stability and [summary.stability[at] for at in order],
        noise_rows=noise_rows,
        noise_share=noise_rows / rows,
        columns=columns,
        profiles=tuple(profiles),
        explanation=explanation,
        truth=truth,
        target=target,
    )


def _filled(totals: Totals, name: str, clusters: Any) -> int:
    return int((totals.sums["rows",] - totals.sums["blanks", name])[clusters].sum())


def _moments(name: str, census: Census, totals: Totals) -> tuple[str, tuple[float, float]] | None:
    """The mean and the standard deviation of the clustered rows, if they vary."""
    (origin, unit), filled = census.frames[name], max(_filled(totals, name, np.s_[:-1]), 1)
    offset = float(totals.sums["sum", name][:-1].sum() / filled)
    variance = float(totals.sums["squares", name][:-1].sum() / filled) - (offset / unit) ** 2
    return (name, (origin + offset, unit * variance**0.5)) if variance > 0 else None


def _profile(
    profile: Profile,
    census: Census,
    totals: Totals,
    numbers: np.ndarray,
    overall: dict[str, tuple[float, float]],
) -> Profile:
    sums, old, new = totals.sums, profile.cluster, int(numbers[profile.cluster])
    size = int(sums["rows",][old])
    means = {
        name: origin + float(sums["sum", name][old]) / filled if filled else None
        for name, (origin, _) in census.frames.items()
        for filled in [_filled(totals, name, old)]
    }
    rules = [
        replace(rule, rows=met, precision=right / met, coverage=right / size)
        for rule in profile.rules
        for counts in [sums["rule", rule.conditions]]
        for met, right in [(int(counts[:-1].sum()), int(counts[old]))]
    ]
    stem = profile.name.removesuffix(f", cluster {old}")
    return replace(
        profile,
        cluster=new,
        size=size,
        share=size / int(sums["rows",].sum()),
        traits=find_traits(means, overall),
        means=means,
        name=profile.name if stem == profile.name else f"{stem}, cluster {new}",
        rules=sorted(rules, key=lambda rule: -rule.coverage),
    )


def _column(
    column: ColumnProfile, order: list[int], census: Census, totals: Totals, numbers: np.ndarray
) -> ColumnProfile:
    name = column.column

    def counted(one: Statistics) -> Statistics:
        clusters = np.s_[:-1] if one.cluster is None else [one.cluster]
        filled, rows = _filled(totals, name, clusters), int(totals.sums["rows",][clusters].sum())
        shares = {}
        if one.shares:
            counts = totals.sums["categories", name][clusters].sum(axis=0).tolist()
            known = dict(zip(census.categories[name], counts, strict=False))
            shares = {category: known[category] / filled for category in one.shares}
        cluster = None if one.cluster is None else int(numbers[one.cluster])
        return replace(one, cluster=cluster, blank_share=1 - filled / rows, shares=shares)

    clusters = tuple(counted(column.clusters[at]) for at in order)
    return replace(column, overall=counted(column.overall), clusters=clusters)
