"""How the clusters agree with known classes, and what they add to predicting a target."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.table import Table

from klastra.report.wording import MOST_CLUSTERS, clipped, count, listing, new_table, paragraph

if TYPE_CHECKING:
    from klastra.analysis.judgement import Judgement
    from klastra.analysis.summary import Summary
    from klastra.analysis.validation import Agreement, Overlap, Prediction
    from klastra.metrics import RegressionGain

_GRID_CLASSES = 6
_NAMED_CLASSES = 3
_NOTABLE_GAIN = 0.01  # in R²


def validation(result: Summary | Judgement, names: Sequence[str]) -> Iterator[RenderableType]:
    """`names` are those of the clusters, by number."""
    if result.truth:
        yield paragraph(agreement(result.truth, result.rows))
        yield _cross_table(result.truth, names)
    if result.target:
        yield paragraph(_prediction(result.target, result, names))
        yield _errors(result.target.regression) if result.target.regression else ""


def agreement(truth: Agreement, rows: int) -> Iterator[str]:
    yield (
        f"Against {truth.column} ({count(truth.n_classes, 'value')}): "
        f"matched accuracy {truth.matched_accuracy:.1%}, ARI {truth.ari:z.2f}, NMI {truth.nmi:.2f} "
        "(1 is full agreement)."
    )
    if truth.rows < rows:
        yield f"That leaves out {count(rows - truth.rows, 'row')} where it is blank."


def classes_by_size(truth: Agreement, least_rows: int = 1) -> list[str]:
    totals = sum((Counter(line.classes) for line in truth.cross_table), Counter[str]())
    return [name for name, rows in totals.most_common() if rows >= least_rows]


def _cross_table(truth: Agreement, names: Sequence[str]) -> Table:
    lines = [
        one for at, one in enumerate(truth.cross_table) if at < MOST_CLUSTERS or one.cluster < 0
    ]
    if is_grid := truth.n_classes <= _GRID_CLASSES:
        classes = classes_by_size(truth)
        table = new_table("Cluster", *classes)
    else:
        table = new_table("Cluster", "Rows", text="Commonest values")
    for line in lines:
        cells = (
            [f"{line.classes.get(name, 0):,}" for name in classes]
            if is_grid
            else [f"{line.rows:,}", _commonest(line)]
        )
        table.add_row(clipped("-1" if line.cluster < 0 else names[line.cluster]), *cells)
    if len(lines) < len(truth.cross_table):
        table.add_row("...")
    return table


def _commonest(line: Overlap) -> RenderableType:
    named = list(line.classes.items())[:_NAMED_CLASSES]
    shares = [f"{clipped(name)} {rows / line.rows:.0%}" for name, rows in named]
    return paragraph([", ".join(shares) + (", ..." if len(line.classes) > len(named) else "")])


def _prediction(
    target: Prediction, result: Summary | Judgement, names: Sequence[str]
) -> Iterator[str]:
    means = [
        f"{target_mean(target, mean)} in {clipped(name)}"
        for name, mean in zip(names, target.means, strict=True)
        if not math.isnan(mean)
    ]
    if means:
        yield f"{target_subject(target)} by cluster: {listing(means)}."
    yield from usefulness(target, result)


def target_subject(target: Prediction) -> str:
    if target.positive is None:
        return f"Mean of {target.column}"
    return f"Share of {target.column} = {target.positive}"


def target_mean(target: Prediction, mean: float) -> str:
    return _amount(mean) if target.positive is None else f"{mean:.1%}"


def usefulness(target: Prediction, result: Summary | Judgement) -> Iterator[str]:
    sample = getattr(result, "sample", None)
    rows = sample.drawn_rows if sample else result.rows
    if (found := target.regression) is None:
        yield f"Too few rows have both a cluster and a value of {target.column} to predict it."
        return
    if found.gain >= _NOTABLE_GAIN:
        yield f"The clusters help to predict it: cross-validated R² rises by {found.gain:.2f}."
    else:
        yield "The clusters do little or nothing to help a linear model predict it."
    if sample:
        yield f"The linear models rest on a sample of {rows:,} rows."
    if found.rows < rows:
        yield f"That leaves out {count(rows - found.rows, 'row')} of noise or with a blank target."
    if found.fallback_rows:
        borrowers = count(found.fallback_rows, "row")
        yield f"Clusters too small for a model of their own use the overall one: {borrowers}."


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def _errors(found: RegressionGain) -> Table:
    table = new_table("Linear models", "MAE", "RMSE", "R²")
    for name, errors in (
        ("one for all rows", found.overall),
        ("one per cluster", found.per_cluster),
    ):
        table.add_row(name, _amount(errors.mae), _amount(errors.rmse), f"{errors.r2:z.3f}")
    return table
