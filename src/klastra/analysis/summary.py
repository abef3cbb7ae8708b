"""All that an analysis found, as plain data."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from klastra.analysis.candidates import Candidate, Choice
from klastra.analysis.model.anomalies import Anomaly
from klastra.analysis.profiles import Explanation, Profile
from klastra.analysis.validation import Agreement, Prediction
from klastra.metrics import evaluate
from klastra.tables import Column

SCORES = ("silhouette", "calinski_harabasz", "davies_bouldin", "dunn", "wcss", "dbcv")

_PAIRWISE_ROWS = 30_000


@dataclass(frozen=True)
class PlainData:
    def to_json(self, ascii_only: bool = False) -> str:
        return json.dumps(_finite(asdict(self)), indent=2, ensure_ascii=ascii_only) + "\n"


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


def as_frame(kind: type, records: Iterable[Any]) -> pl.DataFrame:
    """The columns are there even if no record is."""
    names = [field.name for field in fields(kind)]
    return pl.DataFrame([asdict(record) for record in records], names, infer_schema_length=None)


def score_clusters(
    matrix: np.ndarray, labels: np.ndarray, seed: int
) -> tuple[dict[str, float], int]:
    """The scores without the noise, and how many rows went into those that compare all pairs."""
    if not (clustered := int(np.count_nonzero(labels >= 0))):
        return dict.fromkeys(SCORES, math.nan), 0
    sample_size = _PAIRWISE_ROWS if clustered > _PAIRWISE_ROWS else None
    scores: Mapping[str, Any] = evaluate(matrix, labels, sample_size=sample_size, random_state=seed)
    return {name: float(scores[name]) for name in SCORES}, sample_size or clustered


def plain_parameter(value: Any) -> Any:
    """`value` as JSON can hold it. Infinity is spelt out, since null would read as None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain_parameter(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_parameter(item) for item in value]
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return getattr(value, "__name__", str(value))


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity: both become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
