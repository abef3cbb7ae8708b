"""The summary that the terminal shows. It words the results and computes none."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:  # the command words its errors here, and must not wait for the engine to load
    from klastra.analysis import Profile, Summary, Trait

_MOST_LISTED = 12
_MOST_CLUSTERS = 30
_MOST_READINGS = 3
_NO_STRUCTURE = 0.25
_FEW_ROWS = 10
_STRAY_SIZE = 0.1  # of the mean size

_CHOICES = {
    "sharp elbow": "Among {tried} clusters, the fit has a sharp elbow at {k}: more add little.",
    "gentle elbow": "Among {tried} clusters, the fit bends gently at {k}: "
    "a number close to it may serve as well.",
    "silhouette": "Among {tried} clusters, the fit has no elbow; {k} had the best silhouette.",
}
# The bands of Kaufman and Rousseeuw, Finding Groups in Data (1990).
_SILHOUETTE_BANDS = (
    (0.7, "the clusters are far apart"),
    (0.5, "the clusters are reasonably well separated"),
    (_NO_STRUCTURE, "the clusters are weakly separated, and many rows lie near a border"),
    (-math.inf, "the clusters run into each other"),
)


def render_summary(summary: Summary) -> RenderableType:
    headline = f"{_count(summary.n_clusters, 'cluster')} in {_count(summary.rows, 'row')} (k-means)"
    return Group(
        Text(headline, style="bold"),
        *map(Text, _cautions(summary)),
        _cluster_table(summary.profiles),
        _paragraph(_quality(summary)),
        "",
        _paragraph(_treatment(summary)),
    )


def printable(text: str) -> str:
    """Spell out the control characters with which a user's text could steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _paragraph(lines: Iterator[str]) -> Text:
    # Text, unlike a string, is never read as markup.
    return Text("\n".join(map(printable, lines)))


def _cluster_table(profiles: tuple[Profile, ...]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Cluster", "Rows", "Share"):
        table.add_column(heading, justify="right")
    table.add_column("What sets it apart (its mean, and that of all rows)", overflow="fold")
    for profile in profiles[:_MOST_CLUSTERS]:
        traits = _paragraph(map(_trait, profile.traits)) or "close to the mean in every column"
        table.add_row(str(profile.cluster), f"{profile.size:,}", f"{profile.share:.1%}", traits)
    if len(profiles) > _MOST_CLUSTERS:
        table.add_row("...", "", "", f"{len(profiles) - _MOST_CLUSTERS} more in summary.json")
    return table


def _trait(trait: Trait) -> str:
    deviation = (trait.mean - trait.overall_mean) / trait.difference
    mean, overall = (_number(value, deviation) for value in (trait.mean, trait.overall_mean))
    return f"{'high' if trait.difference > 0 else 'low'} {trait.column}: {mean} against {overall}"


def _number(value: float, deviation: float) -> str:
    """Write `value` with the decimals that show two digits of its column's `deviation`."""
    if not 1e-6 < deviation < 1e15:
        return f"{value:.4g}"
    return f"{value:z,.{max(0, 1 - math.floor(math.log10(deviation)))}f}"


def _cautions(summary: Summary) -> Iterator[str]:
    """Why the clusters may not be a finding. These come first, since the table reads as one."""
    if summary.n_clusters == 1:
        return
    if summary.rows < _FEW_ROWS:
        yield "There are too few rows to tell groups from chance."
    elif summary.scores["wcss"] == 0:
        yield "Each cluster is one repeated row: these are the distinct values, not groups found."
    elif summary.scores["silhouette"] <= _NO_STRUCTURE:
        yield "These clusters are not natural groups, just a segmentation of the rows."
    elif summary.chosen_by == "silhouette":
        yield "These clusters may be just a segmentation, not natural groups."
    if strays := [str(p.cluster) for p in summary.profiles if _is_stray(p, summary)]:
        yield (
            "Clusters of very few rows may be outliers or typing errors, and can inflate the "
            f"silhouette: see cluster {_listing(strays)}."
        )


def _is_stray(profile: Profile, summary: Summary) -> bool:
    """Whether a cluster is small outright, and beside the others."""
    return profile.size < _FEW_ROWS and profile.share * summary.n_clusters < _STRAY_SIZE


def _choice(summary: Summary) -> str:
    if summary.chosen_by == "given":
        return "The number of clusters was given."
    first, last = summary.candidates[0].k, summary.candidates[-1].k
    if first == last or math.isnan(summary.scores["silhouette"]):
        return "There are too few distinct rows to compare numbers of clusters."
    return _CHOICES[summary.chosen_by].format(tried=f"{first} to {last}", k=summary.n_clusters)


def _quality(summary: Summary) -> Iterator[str]:
    yield _choice(summary)
    silhouette = summary.scores["silhouette"]
    if not math.isnan(silhouette):
        verdict = next(words for floor, words in _SILHOUETTE_BANDS if silhouette > floor)
        yield f"Silhouette {silhouette:.2f} (1 is best, 0 is no separation): {verdict}."
    if summary.searched_rows < summary.rows:
        yield f"The search used a sample of {summary.searched_rows:,} rows; the final fit used all."
    if summary.scored_rows < summary.rows:
        yield f"The silhouette and Dunn scores come from a sample of {summary.scored_rows:,} rows."


def _treatment(summary: Summary) -> Iterator[str]:
    used = {name: column for name, column in summary.columns.items() if column.role == "number"}
    scaling = "unscaled" if summary.scale == "none" else f"{summary.scale} scaling"
    yield f"Used {_count(len(used), 'column')} ({scaling}): {_listing(list(used))}."
    readings = [f"  {name}: {used[name].reason}" for name in used if used[name].reason != "numbers"]
    yield from _first_lines(readings, _MOST_READINGS)
    if left_out := [name for name in summary.columns if name not in used]:
        yield f"Left out {_count(len(left_out), 'column')}:"
        yield from _reasons({name: summary.columns[name].reason for name in left_out})
    if filled := {name: column.filled for name, column in used.items() if column.filled}:
        counts = _listing([f"{name} {count:,}" for name, count in filled.items()])
        yield f"Filled {_count(sum(filled.values()), 'blank')} with the median: {counts}."
    yield from summary.notes


def _reasons(reasons: dict[str, str]) -> Iterator[str]:
    by_reason = groupby(sorted(reasons, key=reasons.__getitem__), key=reasons.__getitem__)
    lines = [f"  {_listing(list(names))}: {reason}" for reason, names in by_reason]
    return _first_lines(lines, _MOST_LISTED)


def _first_lines(lines: list[str], most: int) -> Iterator[str]:
    yield from lines[:most]
    if len(lines) > most:
        yield "  and more: see summary.json"


def _listing(items: list[str]) -> str:
    rest = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + rest


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
