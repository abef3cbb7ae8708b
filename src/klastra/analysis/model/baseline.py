"""Counts of the fit's rows, with which those of new rows are compared.

A model suits its own rows better than it does new ones of the same population. So what is expected
of new rows is worked out from rows that are held out.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from klastra.analysis.model.frozen import Frozen, Labelled
from klastra.analysis.model.norms import learn_norms
from klastra.analysis.model.prototypes import Prototypes
from klastra.metrics.partition import NOISE
from klastra.tables.categories import category_codes
from klastra.tables.scaling import as_numbers

LEVELS = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)

_FAR, _FAR_LEVEL = 4.0, 0.99
_SAMPLE = 100_000
_FOLDS, _MOST_FOLDED_VALUES = 3, 500_000  # In a larger table, holding rows out changes little.


@dataclass(frozen=True, eq=False)
class Baseline:
    rows: int
    sizes: np.ndarray
    """Of the clusters, and last of the noise."""
    held_out_sizes: np.ndarray
    """Likewise, if no row could be its own prototype."""
    known: np.ndarray
    """By column, the cells that are not blank."""
    edges: np.ndarray
    """By number or date, its quantiles at `LEVELS`,"""
    below: np.ndarray
    """the values below each,"""
    at_most: np.ndarray
    """and those not above it."""
    categories: np.ndarray
    """Column after column, the rows of each category in the vocabulary, and of any other."""
    far_score: float
    far_rows: int
    """Those whose anomaly score is above `far_score`, or would be if they were new."""

    def __add__(self, other: "Baseline") -> "Baseline":
        """Of two sets of rows that were counted against the same edges."""
        counts = vars(self).keys() - {"edges", "far_score"}
        return replace(
            self, **{name: getattr(self, name) + getattr(other, name) for name in counts}
        )


def take_baseline(
    model: Frozen, typed: pl.DataFrame, matrix: np.ndarray, found: Labelled
) -> Baseline:
    if len(matrix) >= _FOLDS and matrix.size <= _MOST_FOLDED_VALUES:
        held_out = _held_out_scores(model, typed, matrix, found.labels)
        found = found._replace(anomaly_scores=np.maximum(found.anomaly_scores, held_out))
    edges = [_quantiles(typed[one.column]) for one in model.encoding.scalings]
    far_score = max(_FAR, float(np.quantile(found.anomaly_scores, _FAR_LEVEL, method="lower")))
    counts = tally(model, typed, found, np.reshape(edges, (-1, len(LEVELS))), far_score)
    if not isinstance(pieces := model.predictor.pieces, Prototypes):
        return counts
    owners = model.predictor.owners
    moved = _sizes(model, pieces.held_out_labels(owners)) - _sizes(model, owners)
    return replace(counts, held_out_sizes=(counts.sizes + moved).clip(0, counts.rows))


def _held_out_scores(
    model: Frozen, typed: pl.DataFrame, matrix: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    rows, scores = model.measures(typed), np.empty(len(labels))
    folds = np.random.default_rng(0).permutation(len(labels)) % _FOLDS
    for fold in range(_FOLDS):
        rest, held = (
            (rows.take(one), matrix[one], labels[one]) for one in (folds != fold, folds == fold)
        )
        norms = learn_norms(*rest, model.vocabulary, model.predictor.may_bend)
        scores[folds == fold] = norms.scores(*held, model.vocabulary)
    return scores


def _sizes(model: Frozen, labels: np.ndarray) -> np.ndarray:
    sizes = np.bincount(labels + 1, minlength=model.next_number + 1)
    return sizes[np.append(model.clusters, NOISE) + 1]


def _quantiles(column: pl.Series) -> np.ndarray:
    values = as_numbers(column.drop_nulls())
    return np.quantile(values[:: -(-len(values) // _SAMPLE)], LEVELS, method="lower")


def tally(
    model: Frozen, typed: pl.DataFrame, found: Labelled, edges: np.ndarray, far_score: float
) -> Baseline:
    below, at_most = np.empty((2, *edges.shape), np.int64)
    for place, scaling in enumerate(model.encoding.scalings):
        values = as_numbers(typed[scaling.column])
        below[place] = [np.count_nonzero(values < edge) for edge in edges[place]]
        at_most[place] = [np.count_nonzero(values <= edge) for edge in edges[place]]
    categories = [
        np.bincount(category_codes(typed[name], keys) + 1, minlength=len(keys) + 2)[1:]
        for name, keys in model.vocabulary.items()
    ]
    sizes = _sizes(model, found.labels)
    return Baseline(
        typed.height,
        sizes,
        sizes,
        np.array([typed[name].count() for name in model.encoding.roles]),
        edges,
        below,
        at_most,
        np.concatenate([np.empty(0, np.int64), *categories]),
        far_score,
        int(np.count_nonzero(found.anomaly_scores > far_score)),
    )
