"""All that an analysis found, as plain data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from klastra.analysis.candidates import Candidate, Choice
from klastra.analysis.model.anomalies import Anomaly
from klastra.analysis.plain import PlainData
from klastra.analysis.profiles import Explanation, Profile
from klastra.analysis.validation import Agreement, Prediction
from klastra.metrics import evaluate
from klastra.tables import Column

SCORES = ("silhouette", "calinski_harabasz", "davies_bouldin", "dunn", "wcss", "dbcv")

_PAIRWISE_ROWS = 30_000


@dataclass(frozen=True)
class Sample:
    """The rows of a streamed table among which the clusters were sought."""

    rows: int
    drawn_rows: int
    """Those drawn at random. The others were sought out as rare."""
    figures: tuple[str, ...]
    """The fields of the summary that rest on it. All others cover every row."""


@dataclass(frozen=True)
class Summary(PlainData):
    """The content of `summary.json`, field for field."""

    rows: int
    n_clusters: int
    structure: str
    stability: list[float] | None
    noise_rows: int
    noise_share: float
    algorithm: str
    parameters: dict[str, Any]
    chosen_by: Choice
    scale: str
    seed: int
    columns: dict[str, Column]
    scores: dict[str, float]
    scored_rows: int
    candidates: tuple[Candidate, ...]
    searched_rows: int
    profiles: tuple[Profile, ...]
    explanation: Explanation
    anomalies: tuple[Anomaly, ...]
    notes: tuple[str, ...]
    rows_file: str
    """The name under which the labelled rows are saved."""
    truth: Agreement | None = None
    target: Prediction | None = None
    sample: Sample | None = None


def score_clusters(
    matrix: np.ndarray, labels: np.ndarray, seed: int
) -> tuple[dict[str, float], int]:
    """The scores without the noise, and how many rows went into those that compare all pairs."""
    if not (clustered := int(np.count_nonzero(labels >= 0))):
        return dict.fromkeys(SCORES, math.nan), 0
    sample_size = _PAIRWISE_ROWS if clustered > _PAIRWISE_ROWS else None
    scores: Mapping[str, Any] = evaluate(matrix, labels, sample_size=sample_size, random_state=seed)
    return {name: float(scores[name]) for name in SCORES}, sample_size or clustered
