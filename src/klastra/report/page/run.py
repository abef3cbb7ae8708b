"""`report.html`, and its short form for a notebook."""

from dataclasses import replace
from typing import Any, NamedTuple

from klastra.analysis.algorithms import ALGORITHMS
from klastra.analysis.candidates import curve_of
from klastra.analysis.encoded import Encoded
from klastra.analysis.summary import Summary
from klastra.plot.heat import HIGH, LOW
from klastra.plot.inputs import clusters_of
from klastra.plot.style import Clusters
from klastra.report.cautions import cautions, sampling
from klastra.report.clusters import echoes
from klastra.report.command import Request
from klastra.report.oddities import NOTABLE_SCORE
from klastra.report.page import charts
from klastra.report.page.cards import segment_cards
from klastra.report.page.columns import column_lines
from klastra.report.page.document import document, fill
from klastra.report.page.evidence import (
    agreement_section,
    odd_rows,
    prediction_section,
)
from klastra.report.quality import quality
from klastra.report.verdicts import has_too_few_rows, verdict

_MOST_IMPORTANCES, _LEAST_IMPORTANCE = 10, 0.01


class Advice(NamedTuple):
    badge: str
    text: str


_ADVICE = {
    "clear": Advice(
        "Clear groups",
        "Few rows lie between the groups, so you can treat them as different kinds.",
    ),
    "weak": Advice(
        "Overlapping groups",
        "The segments differ, but shade into each other. Use them as broad tendencies, and expect "
        "that many rows near a border could as well be on its other side.",
    ),
    "none": Advice(
        "No natural groups",
        "Segments can still be a handy way to divide the rows, much as sizes divide clothes. But "
        "their borders are arbitrary, so do not read them as different kinds.",
    ),
    "untested": Advice("Too few rows", "Read the segments as a description of these rows only."),
}


def run_page(summary: Summary, rows: Encoded, request: Request) -> str:
    clusters, odd = clusters_of(summary), odd_rows(summary)
    row_map = charts.row_map(summary, rows, clusters, rows.positions([one.row for one in odd]))
    used = [column for column in summary.explanation.columns if column.is_used]
    others = [column for column in summary.explanation.columns if not column.is_used]
    heats = {
        name: charts.profile_charts(name, summary, clusters, columns)
        for name, columns in (("used", used), ("others", others))
    }
    curve = curve_of(summary.candidates, summary.chosen_by)
    chosen = next((point.k for point in curve if point.chosen), None)
    figures = {
        "map-chart": row_map.figure,
        "curve-chart": charts.curve_chart(curve, chosen, "chosen"),
        **heats["used"].figures,
        **heats["others"].figures,
    }
    return document(
        "run.html",
        {name: figure for name, figure in figures.items() if figure},
        **_opening(summary, clusters),
        request=request,
        row_map=row_map,
        has_lines=rows.has_lines,
        heats=heats,
        heat_colours=(LOW, HIGH),
        importances=[
            one for one in used[:_MOST_IMPORTANCES] if one.importance >= _LEAST_IMPORTANCE
        ],
        quality=list(quality(replace(summary, stability=None))),
        contenders=_contenders(summary),
        has_silhouettes=_is_searched_as_scored(summary),
        titles={name: algorithm.title for name, algorithm in ALGORITHMS.items()},
        odd=odd,
        notable_score=NOTABLE_SCORE,
        agreement=agreement_section(summary, clusters),
        prediction=prediction_section(summary, clusters),
        columns=column_lines(summary.columns),
    )


def notebook_view(summary: Summary) -> str:
    """Without scripts: Plotly's would add megabytes to the notebook at each display."""
    return fill("notebook.html", **_opening(summary, clusters_of(summary)))


def _opening(summary: Summary, clusters: Clusters) -> dict[str, Any]:
    kind = "untested" if has_too_few_rows(summary) else summary.structure
    advice = _ADVICE[kind]
    return {
        "summary": summary,
        "kind": kind,
        "verdict": verdict(summary),
        "advice": advice if summary.n_clusters > 1 else advice._replace(text=""),
        "cautions": [*cautions(summary), *echoes(summary)],
        "sampling": " ".join(sampling(summary)),
        "cards": segment_cards(summary, clusters),
    }


def _is_searched_as_scored(summary: Summary) -> bool:
    """A search on a sample, or with ties spread, gives the winner another silhouette."""
    final = f"{summary.scores['silhouette']:z.2f}"
    return all(f"{one.silhouette:z.2f}" == final for one in summary.candidates if one.chosen)


def _contenders(summary: Summary) -> tuple[list[Any], list[Any]]:
    """The first candidate of each algorithm, and the rest."""
    candidates: list[Any] = list(summary.candidates) if summary.chosen_by == "auto" else []
    firsts: dict[str, int] = {}
    for place, candidate in enumerate(candidates):
        firsts.setdefault(candidate.algorithm, place)
    rest = [one for place, one in enumerate(candidates) if place not in firsts.values()]
    return [candidates[place] for place in firsts.values()], rest
