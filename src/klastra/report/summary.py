"""What `klastra run` shows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from klastra.analysis.algorithms import ALGORITHMS
from klastra.report.cautions import cautions, sampling
from klastra.report.clusters import cluster_table, findings, headline
from klastra.report.oddities import odd_rows
from klastra.report.quality import quality
from klastra.report.treatment import treatment
from klastra.report.validation import validation
from klastra.report.verdicts import verdict
from klastra.report.wording import paragraph

if TYPE_CHECKING:
    from klastra.analysis.summary import Summary

_HOME = "summary.json"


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
