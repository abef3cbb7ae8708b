"""`plot`'s figures as the page shows them: captions and legends are its own text, which wraps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klastra.analysis.candidates import Candidate
from klastra.analysis.encoded import DRAWN_ROWS, Encoded, sample_rows
from klastra.analysis.explanation.columns import ColumnProfile
from klastra.analysis.projections import Map, map_clusters
from klastra.analysis.summary import Summary
from klastra.plot.heat import heat_figure
from klastra.plot.lines import elbow_figure
from klastra.plot.maps import Hover, hover_names, map_figure
from klastra.plot.style import Clusters, Figure, axis, literal, sample_note
from klastra.report.page.cards import leading_columns

_FAITHFUL = 0.8  # of the variance
_SQUARES_ACROSS = 7
_LETTER_WIDTH, _PAGE_WIDTH = 8, 900  # pixels


class Charts(NamedTuple):
    figures: dict[str, Figure]
    caption: str


class RowMap(NamedTuple):
    figure: Figure
    caption: str
    choices: dict[int, str]
    """The columns that a reader may put on an axis, by their place in a point's data."""


def row_map(summary: Summary, rows: Encoded, clusters: Clusters, odd: Sequence[int]) -> RowMap:
    labels = np.asarray(rows.labels)
    drawn = sample_rows([labels], DRAWN_ROWS, summary.seed, odd)
    found = map_clusters(rows, drawn, labels, summary.seed)
    purpose = ", chosen to show the segments apart" * (summary.n_clusters > 1)
    caption = f"{about_map(found, purpose)} {sample_note(len(drawn), rows.size)}"
    cells = rows.frame(hover_names(leading_columns(summary), found), drawn)
    hover = Hover(rows.row_numbers(drawn), cells)
    figure = map_figure(found, labels[drawn], clusters, hover, ringed=drawn.searchsorted(odd))
    if found.share is not None:
        for side, rank in (("xaxis", "first"), ("yaxis", "second")):
            # Their figures would mean nothing to a reader.
            figure["layout"][side] = axis(f"overview, {rank} direction", showticklabels=False)
    numbered = enumerate(hover.cells, start=1)
    choices = {place: column.name for place, column in numbered if column.dtype.is_numeric()}
    titles = {place: literal(name, 50) for place, name in choices.items()}
    figure["layout"] |= {"showlegend": False, "meta": {"titles": titles}}
    return RowMap(figure, caption, choices)


def about_map(found: Map, purpose: str = "") -> str:
    if found.kind == "strip":
        return "Each point is a row. Its height means nothing: it only keeps the points apart."
    if found.share is None:
        return "Each point is a row."
    hidden = " Rows that overlap here may still differ." * (found.share < _FAITHFUL)
    return (
        "Each point is a row, and similar rows lie close together. The overview flattens the "
        f"columns into two directions{purpose}.{hidden}"
    )


def profile_charts(
    name: str, summary: Summary, clusters: Clusters, columns: Sequence[ColumnProfile]
) -> Charts:
    """A heat map for every few clusters, since more would not fit across a printed page."""
    figures: dict[str, Figure] = {}
    caption, shown = "", clusters.shown if summary.n_clusters > 1 else []
    for block in np.array_split(shown, math.ceil(len(shown) / _SQUARES_ACROSS)) if shown else ():
        own = replace(clusters, sizes={number: clusters.sizes[number] for number in block.tolist()})
        figure, note = heat_figure(columns, own, summary.columns)
        if figure:
            trace, names = figure["data"][0], figure["layout"]["yaxis"]["ticktext"]
            square = max(len(text) for line in trace["text"] for text in line) + 2
            letters = max(map(len, names)) + max(square, 5) * (len(block) + 1)
            trace["showscale"] = False
            figure["layout"]["meta"] = {"least_width": min(_LETTER_WIDTH * letters, _PAGE_WIDTH)}
            figures[f"{name}-chart-{len(figures)}"], caption = figure, caption or note
    return Charts(figures, caption)


def curve_chart(curve: Sequence[Candidate], marked: int | None, word: str) -> Figure | None:
    titles = "number of segments", "spread within", "separation"
    return elbow_figure(curve, marked, word, titles) if len(curve) > 1 else None
