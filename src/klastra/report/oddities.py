"""The most anomalous rows, each with the values that make it so."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from klastra.analysis.explanation.values import exactly, roughly, short

if TYPE_CHECKING:
    from klastra.analysis.model.anomalies import Anomaly, Cause
    from klastra.analysis.summary import Summary

NOTABLE_SCORE = 3

_MOST_ROWS, _MOST_CAUSES = 3, 2


def notable_anomalies(summary: Summary) -> list[Anomaly]:
    """Any table has a highest score, which need not be odd."""
    return [one for one in summary.anomalies if one.score > NOTABLE_SCORE]


def odd_rows(summary: Summary) -> Iterator[str]:
    if notable := notable_anomalies(summary):
        yield "The most unusual rows:"
        yield from map(_row, notable[:_MOST_ROWS])


def _row(anomaly: Anomaly) -> str:
    place = f"row index {anomaly.row}" if anomaly.line is None else f"line {anomaly.line}"
    place += f" of {anomaly.file}" if anomaly.file else ""
    home = "noise" if anomaly.cluster < 0 else f"cluster {anomaly.cluster}"
    causes = ", ".join(map(cause_text, anomaly.causes[:_MOST_CAUSES]))
    return f"  {place} ({home}): {causes or 'no single column stands out'}"


def cause_text(cause: Cause, link: str = " ") -> str:
    is_text = isinstance(cause.value, str)
    value = (
        short(exactly(cause.value)) if is_text else roughly(cause.value, cause.usual, cause.column)
    )
    if cause.kind == "combination":
        remark = "odd beside its other values"
    elif cause.kind == "rare" or cause.usual is None:
        remark = f"{cause.kind} among rows like it"
    else:
        remark = f"usually {roughly(cause.usual, cause.value, cause.column)}"
    return f"{short(cause.column)}{link}{value} ({remark})"
