"""The page's sections on unusual rows, known classes and the target."""

import math
from pathlib import PurePosixPath
from typing import NamedTuple

from klastra.analysis.explanation.typical import TypicalRow
from klastra.analysis.model.anomalies import Anomaly
from klastra.analysis.profile_grid import FEWEST_DISCLOSED
from klastra.analysis.summary import Summary
from klastra.plot.style import Clusters
from klastra.report import validation
from klastra.report.oddities import cause_text, notable_anomalies

_MOST_ODD = 10
_MOST_CLASSES = 8


class OddRow(NamedTuple):
    row: int
    number: int
    """As the page gives it."""
    place: str
    """In one of several files, without the folders, whose names may be left-out cells."""
    cluster: int
    score: float
    causes: list[str]


class AgreementSection(NamedTuple):
    classes: list[str]
    counts: dict[int, list[int]]
    """By cluster, then by class."""
    sentences: list[str]


class TargetLine(NamedTuple):
    cluster: int
    name: str
    text: str
    length: float
    """Of its bar, from 0 to 1."""


class PredictionSection(NamedTuple):
    subject: str
    lines: list[TargetLine]
    sentences: list[str]


def row_number(row: TypicalRow | Anomaly) -> int:
    """Its line, unless that alone does not tell it."""
    return row.line if row.line and not row.file else row.row


def odd_rows(summary: Summary) -> list[OddRow]:
    return [
        OddRow(
            one.row,
            row_number(one),
            f"{PurePosixPath(one.file).name}, line {one.line}" if one.file else "",
            one.cluster,
            one.score,
            [cause_text(cause, " is ") for cause in one.causes],
        )
        for one in notable_anomalies(summary)[:_MOST_ODD]
    ]


def agreement_section(summary: Summary, clusters: Clusters) -> AgreementSection | None:
    if not (truth := summary.truth):
        return None
    classes = validation.classes_by_size(truth, FEWEST_DISCLOSED)[:_MOST_CLASSES]
    has_others = truth.n_classes > len(classes)
    counts = {}
    for line in truth.cross_table:
        if line.cluster < 0 or line.cluster in clusters.shown:
            named = [line.classes.get(name, 0) for name in classes]
            counts[line.cluster] = named + [line.rows - sum(named)] * has_others
    sentences = list(validation.agreement(truth, summary.rows))
    others = "all others" if classes else "values too rare to name"
    return AgreementSection(classes + [others] * has_others, counts, sentences)


def prediction_section(summary: Summary, clusters: Clusters) -> PredictionSection | None:
    if not (target := summary.target):
        return None
    known = [number for number in clusters.shown if not math.isnan(target.means[number])]
    means = [target.means[number] for number in known]
    least, most = min([0, *means]), 1 if target.positive is not None else max([0, *means])
    names = {profile.cluster: profile.name for profile in summary.profiles}
    lines = [
        TargetLine(
            number,
            names[number],
            validation.target_mean(target, mean),
            (mean - least) / (most - least or 1),
        )
        for number, mean in zip(known, means, strict=True)
    ]
    sentences = list(validation.usefulness(target, summary))
    return PredictionSection(validation.target_subject(target), lines, sentences)
