"""The model's parts together, and how they label rows: those of the fit and new ones alike."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from klastra.analysis.model.alignment import Numbering, Precedent
from klastra.analysis.model.measures import Measures, Vocabulary, groups, learn_vocabulary
from klastra.analysis.model.norms import Norms, learn_norms
from klastra.analysis.model.pieces import Assignment
from klastra.analysis.model.predictor import Predictor, freeze_clusterer, has_own_metric
from klastra.analysis.model.prototypes import Prototypes
from klastra.compute.blocks import Blocks
from klastra.compute.progress import listening, report
from klastra.metrics.partition import NOISE
from klastra.tables import Encoding
from klastra.tables.dates import DATETIME

if TYPE_CHECKING:  # Labelling rows needs nothing of the search for clusters.
    from klastra.analysis.candidates import Clustering

DECIMALS = 3

_BLOCK_VALUES = 2**20
_LEARNED_ROWS, _LEARNED_PER_CLUSTER = 40_000, 200
_TYPES = {"number": pl.Float64(), "date": DATETIME, "category": pl.String()}


class Labelled(NamedTuple):
    labels: np.ndarray
    confidence: np.ndarray
    anomaly_scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Frozen:
    encoding: Encoding
    vocabulary: Vocabulary
    predictor: Predictor
    norms: Norms
    next_number: int
    """The lowest number that neither it nor a model that it was aligned with gave a cluster."""

    @property
    def clusters(self) -> np.ndarray:
        return np.setdiff1d(self.predictor.owners, NOISE)

    def blanks(self, column: str, rows: int) -> pl.Series:
        return pl.Series(column, dtype=_TYPES[self.encoding.roles[column]]).clear(rows)

    def label(self, typed: pl.DataFrame) -> Labelled:
        parts = []
        for start, block in self.encoding.blocks(typed):
            report("labelling the rows", start, typed.height)
            with listening(None):
                matrix = self.encoding.encode(block)
                parts.append(self.judge(block, matrix, self.predictor.assign(matrix)))
        return Labelled(*map(np.concatenate, zip(*parts, strict=True)))

    def renumbered(self, numbers: np.ndarray) -> "Frozen":
        """`numbers` has each cluster's new one at its old one, and -1 last."""
        predictor = replace(self.predictor, owners=numbers[self.predictor.owners])
        norms = replace(self.norms, owners=numbers[self.norms.owners])
        return replace(self, predictor=predictor, norms=norms)

    def nearest_clusters(self, typed: pl.DataFrame, labels: np.ndarray) -> np.ndarray:
        """`labels`, with noise in the cluster that it is compared with."""
        is_noise, nearest = labels == NOISE, labels.copy()
        matrix = self.encoding.encode(typed.filter(is_noise))
        nearest[is_noise] = self.norms.owners[self.norms.patches_of(matrix, labels[is_noise])]
        return nearest

    def measures(self, typed: pl.DataFrame) -> Measures:
        return Measures.of(typed, self.encoding, self.vocabulary)

    def judge(self, typed: pl.DataFrame, matrix: np.ndarray, assigned: Assignment) -> Labelled:
        # The chance of the row's cluster less that of the next, if it is in one of the two.
        confidence = np.where(assigned.labels == NOISE, 0, np.tanh(assigned.log_odds.clip(0) / 2))
        scores = np.empty(len(matrix))
        blocks = Blocks(len(matrix), max(_BLOCK_VALUES // matrix.shape[1], 1))
        for start, stop in map(blocks.edges, blocks.starts):
            report("scoring the rows", start, len(matrix))
            rows = self.measures(typed[start:stop])
            block = matrix[start:stop], assigned.labels[start:stop]
            scores[start:stop] = self.norms.scores(rows, *block, self.vocabulary)
            confidence[start:stop] *= rows.is_known().mean(axis=1)
        return Labelled(assigned.labels, confidence.round(DECIMALS), scores.round(DECIMALS))


class Freezing(NamedTuple):
    model: Frozen
    rows: Labelled
    origins: np.ndarray
    """For each cluster in the order of their numbers, its number in the fit."""
    notes: tuple[str, ...]


def freeze(
    typed: pl.DataFrame,
    encoding: Encoding,
    matrix: np.ndarray,
    clustering: "Clustering",
    precedent: Precedent | None = None,
    total_rows: int | None = None,
) -> Freezing:
    """The model, and the table's rows as it labels them. They may be a sample of `total_rows`."""
    report("saving the model", 0, 1)
    with listening(None):
        predictor = freeze_clusterer(clustering, matrix, total_rows or len(matrix))
    assigned = predictor.assign(matrix)
    sizes = np.bincount(assigned.labels + 1, minlength=predictor.owners.max() + 2)[1:]
    by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    if 0 < len(by_size) < len(sizes):
        predictor = predictor.only(by_size)
        assigned = predictor.assign(matrix)
    notes = _notes(typed, encoding, clustering, predictor, assigned.labels)

    renumbered = np.full(len(sizes) + 1, NOISE)  # Noise is last.
    renumbered[by_size] = np.arange(len(by_size))
    numbering = Numbering(renumbered[by_size], len(by_size))
    if precedent:
        numbering = precedent.number(renumbered[assigned.labels])
        renumbered[by_size] = numbering.numbers
    predictor = replace(predictor, owners=renumbered[predictor.owners])
    assigned = assigned._replace(labels=renumbered[assigned.labels])

    vocabulary, learned = learn_vocabulary(typed, encoding), _rows_to_learn_from(assigned.labels)
    rows = Measures.of(typed[learned], encoding, vocabulary)
    labels = assigned.labels[learned]
    norms = learn_norms(rows, matrix[learned], labels, vocabulary, predictor.may_bend)
    model = Frozen(encoding, vocabulary, predictor, norms, numbering.next_number)
    found, origins = model.judge(typed, matrix, assigned), by_size[numbering.numbers.argsort()]
    return Freezing(model, found, origins, (*notes, *numbering.notes))


def _rows_to_learn_from(labels: np.ndarray) -> np.ndarray:
    if len(labels) <= _LEARNED_ROWS:
        return np.arange(len(labels))
    random, share = np.random.default_rng(0), _LEARNED_ROWS / len(labels)
    drawn = [
        random.choice(
            rows, min(max(int(share * len(rows)), _LEARNED_PER_CLUSTER), len(rows)), False
        )
        for _, rows in groups(labels)
    ]
    return np.sort(np.concatenate(drawn))


def _notes(
    typed: pl.DataFrame,
    encoding: Encoding,
    clustering: "Clustering",
    predictor: Predictor,
    labels: np.ndarray,
) -> tuple[str, ...]:
    notes = []
    if has_own_metric(clustering.estimator):
        notes.append("A model cannot hold this metric, so it labels rows by Euclidean distance.")
    # In the fit, a row with blanks or patterns of categories had only a random stand-in.
    used = typed[list(encoding.roles)]
    is_whole = used.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    changed = np.count_nonzero((labels != clustering.labels) & is_whole)
    if changed and not encoding.patterns and isinstance(predictor.pieces, Prototypes):
        notes.append(
            f"The model keeps {len(predictor.owners):,} rows as prototypes. Rows that they put "
            f"in another cluster than the fit did: {changed:,} ({changed / len(labels):.2%})."
        )
    return tuple(notes)
