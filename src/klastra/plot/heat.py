"""The profile heat map: a line for each column, a square for each cluster."""

from collections.abc import Mapping, Sequence

import numpy as np

from klastra.analysis.explanation.columns import ColumnProfile
from klastra.analysis.profile_grid import Line, grid_lines
from klastra.plot.style import INK, Clusters, Figure, axis, figure, literal, rounded
from klastra.tables import Column

_MOST_LINES = 30
_ROOMY = 8  # clusters, beyond which the figures shrink to fit their squares
_REACH = 2.0  # standard deviations, at which the colours are deepest
LOW, HIGH = "#d19a4b", "#4aaaa0"  # Colour-blind readers tell brown from teal.


def heat_figure(
    columns: Sequence[ColumnProfile], clusters: Clusters, roles: Mapping[str, Column] | None = None
) -> tuple[Figure | None, str]:
    """The figure, if there is anything to show, and a note on what it leaves out.

    Each square holds a median or a share, and the last of a line is that of all clustered rows.
    """
    withheld = {name for name, column in (roles or {}).items() if column.role == "left out"}
    sizes = {cluster: clusters.sizes[cluster] for cluster in clusters.shown}
    if not (found := list(grid_lines(columns, sizes, withheld))):
        return None, ""
    lines = found[:_MOST_LINES]
    names = list(map(_name, lines))
    owners = [*map(clusters.name, sizes), "all"]
    trace = {
        "type": "heatmap",
        "z": [rounded(np.round(line.differences, 2)) for line in lines],
        "text": [line.texts for line in lines],
        "texttemplate": "%{text}",
        "textfont": {"color": INK} | ({"size": 12} if len(sizes) <= _ROOMY else {}),
        "hovertext": [[f"<b>{owner}</b><br>{name}" for owner in owners] for name in names],
        "hovertemplate": "%{hovertext}: %{text}<extra></extra>",
        "hoverongaps": False,
        "colorscale": [[0, LOW], [0.5, "#f6f6f4"], [1, HIGH]],
        "zmin": -_REACH,
        "zmax": _REACH,
        "xgap": 2,
        "ygap": 2,
        "colorbar": {"title": {"text": "standard deviations", "side": "right"}, "thickness": 12},
    }
    headings = [
        f'<span style="color:{clusters.colour(cluster)}">●</span> {clusters.short_name(cluster)}'
        for cluster in sizes
    ]
    drawn = figure(
        [trace],
        xaxis=_ticks([*headings, "all"]) | {"side": "top", "tickangle": 0},
        yaxis=_ticks(names) | {"autorange": "reversed"},
        height=40 + 28 * len(lines),
    )
    is_cut = len(lines) < len(found)
    return drawn, f"Only the first {_MOST_LINES} of {len(found):,} lines are shown." * is_cut


def _ticks(texts: list[str]) -> Figure:
    """On a numeric axis, since Plotly would merge equal names, and read others as dates."""
    return axis(tickvals=list(range(len(texts))), ticktext=texts, showgrid=False, fixedrange=True)


def _name(line: Line) -> str:
    if line.value is None:
        return literal(line.column, 32)
    return f"{literal(line.column, 22)}: {literal(line.value, 16)}"
