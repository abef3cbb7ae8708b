"""The scores and profiles of labels that were made elsewhere, as plain data."""

from dataclasses import dataclass

from klastra.analysis.plain import PlainData
from klastra.analysis.profiles import Explanation, Profile
from klastra.analysis.validation import Agreement, Prediction
from klastra.tables import Column


@dataclass(frozen=True, repr=False)
class Judgement(PlainData):
    """Fields are as in `summary.json`. Clusters are numbered by falling size."""

    rows: int
    n_clusters: int
    noise_rows: int
    noise_share: float
    names: tuple[str, ...]
    """The label that each cluster was given."""
    scale: str
    columns: dict[str, Column]
    scores: dict[str, float]
    scored_rows: int
    profiles: tuple[Profile, ...]
    explanation: Explanation
    notes: tuple[str, ...]
    truth: Agreement | None
    target: Prediction | None

    def __repr__(self) -> str:
        return f"<Judgement: {self.n_clusters} clusters in {self.rows:,} rows>"
