"""Several clusterings of one table side by side, as plain data."""

from dataclasses import dataclass, field

import numpy as np

from klastra.analysis.candidates import Candidate
from klastra.analysis.plain import PlainData
from klastra.analysis.summary import score_clusters
from klastra.analysis.timing import Entrant, Timed, fit_within
from klastra.analysis.validation import Agreement, agreement_with
from klastra.metrics.partition import NOISE, Partition
from klastra.tables import Classes, Column


@dataclass(frozen=True)
class Trial:
    """One algorithm's result. After an `error` it has nothing else."""

    name: str
    rows: int | None = None
    """Those fitted: fewer than the table's if all would have taken too long."""
    seconds: float | None = None
    n_clusters: int | None = None
    noise_share: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    scored_rows: int | None = None
    truth: Agreement | None = None
    notes: tuple[str, ...] = ()
    error: str | None = None


@dataclass(frozen=True)
class ComparisonSummary(PlainData):
    rows: int
    scale: str
    columns: dict[str, Column]
    trials: tuple[Trial, ...]
    curve: tuple[Candidate, ...]
    """k-means for each number of clusters, on `searched_rows` rows."""
    elbow: int | None
    searched_rows: int
    notes: tuple[str, ...]


def run_trial(
    name: str, entrant: Entrant, matrix: np.ndarray, truth: Classes | None, budget: float, seed: int
) -> tuple[Trial, np.ndarray | None]:
    """The trial, and its labels if every row has one. A failure is a result like any other."""
    try:
        timed = fit_within(entrant, matrix, budget, seed)
        trial = _judge(name, timed, matrix, truth, seed)
    except Exception as error:
        return Trial(name, error=f"{type(error).__name__}: {error}"), None
    return trial, timed.labels if timed.sample is None else None


def _judge(name: str, timed: Timed, matrix: np.ndarray, truth: Classes | None, seed: int) -> Trial:
    notes = timed.notes
    if timed.sample is not None:
        matrix = matrix[timed.sample]
        truth = truth and truth._replace(cells=truth.cells.gather(timed.sample))
        cause = (
            f"a fit to more was stopped after {timed.projected:g} s"
            if timed.was_stopped
            else f"all would take about {timed.projected:,.0f} s"
        )
        opening = f"Fitted on a sample of {len(matrix):,} rows"
        notes = f"{opening}, since {cause} (--time-limit allows more).", *notes
    if timed.labels.shape != (len(matrix),):
        raise ValueError(f"it gave labels of shape {timed.labels.shape} for {len(matrix):,} rows")
    labels = _numbered(timed.labels)
    scores, scored_rows = score_clusters(matrix, labels, seed)
    return Trial(
        name,
        rows=len(matrix),
        seconds=timed.seconds,
        n_clusters=int(labels.max()) + 1,
        noise_share=float(np.mean(labels == NOISE)),
        scores=scores,
        scored_rows=scored_rows,
        truth=agreement_with(truth, labels) if truth and truth.cells.count() else None,
        notes=notes,
    )


def _numbered(labels: np.ndarray) -> np.ndarray:
    numbers, is_clustered = np.full(len(labels), NOISE), labels != NOISE
    numbers[is_clustered] = Partition.of(labels[is_clustered]).labels
    return numbers
