"""What each segment's card says."""

from typing import NamedTuple

from klastra.analysis.explanation.values import exactly
from klastra.analysis.profiles import Profile
from klastra.analysis.summary import Summary
from klastra.plot.style import Clusters
from klastra.report.page.evidence import prediction_section, row_number
from klastra.report.quality import stability_words

_TYPICAL_CELLS = 6


class Typical(NamedTuple):
    number: int
    cells: dict[str, str]


class Card(NamedTuple):
    profile: Profile
    typical: Typical | None
    stability: float | None
    target: str | None

    @property
    def stability_word(self) -> str:
        return stability_words(self.stability or 0)[0]


def segment_cards(summary: Summary, clusters: Clusters) -> list[Card]:
    shown, targets = set(clusters.shown), {}
    if section := prediction_section(summary, clusters):
        targets = {line.cluster: f"{section.subject}: {line.text}" for line in section.lines}
    return [
        Card(
            profile,
            _typical(profile, summary),
            summary.stability[place] if summary.stability and summary.n_clusters > 1 else None,
            targets.get(profile.cluster),
        )
        for place, profile in enumerate(summary.profiles)
        if profile.cluster in shown
    ]


def leading_columns(summary: Summary) -> list[str]:
    """Those of which the page may show a single row's cell, the most telling first."""
    ranked = [column.column for column in summary.explanation.columns]
    names = dict.fromkeys([*ranked, *summary.columns])
    return [name for name in names if summary.columns[name].role != "left out"]


def _typical(profile: Profile, summary: Summary) -> Typical | None:
    if not profile.typical_rows:
        return None
    row = profile.typical_rows[0]
    names = [name for name in leading_columns(summary) if name in row.values][:_TYPICAL_CELLS]
    cells = {name: row.values[name] for name in names}
    return Typical(row_number(row), {name: cell_text(cell, name) for name, cell in cells.items()})


def cell_text(cell: float | str | None, column: str) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        cell = float(f"{cell:.7g}")
    return "blank" if cell is None else exactly(cell, column)
