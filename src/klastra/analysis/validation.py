"""Judge clusters by a column that took no part in making them: known classes, or a target."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse
from scipy.stats import entropy

from klastra.metrics import RegressionGain, regression_gain
from klastra.metrics.matching import best_pairs
from klastra.metrics.partition import NOISE
from klastra.tables import Classes, Target

_MOST_CLASSES = 100
_FOLDS = 5


@dataclass(frozen=True)
class Overlap:
    """A line of the cross-table: a cluster's rows of known class, and its commonest classes."""

    cluster: int
    rows: int
    classes: dict[str, int]


@dataclass(frozen=True)
class Agreement:
    """Among the rows whose class is known."""

    column: str
    rows: int
    n_classes: int
    matched_accuracy: float
    ari: float
    nmi: float
    cross_table: tuple[Overlap, ...]


@dataclass(frozen=True)
class Prediction:
    column: str
    positive: str | None
    means: tuple[float, ...]
    """The target's mean in each cluster."""
    regression: RegressionGain | None
    """None if too few rows have both a cluster and a target."""


def number_classes(cells: pl.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's number, and the names by falling size. Blanks and the class -1 are noise."""
    counts = cells.filter(cells != str(NOISE)).alias("name").value_counts()
    names = counts.sort("count", "name", descending=[True, False])["name"]
    numbers = cells.replace_strict(
        names, np.arange(len(names)), default=NOISE, return_dtype=pl.Int64
    )
    return numbers.to_numpy(), names.to_list()


def agreement_with(truth: Classes, labels: np.ndarray) -> Agreement:
    return agreement_of(truth.column, count_pairs(truth.cells, labels))


def count_pairs(classes: pl.Series, labels: np.ndarray) -> pl.DataFrame:
    """For each `cluster` and `name` of a class that share rows, their number as `len`."""
    known = pl.DataFrame({"cluster": labels, "name": classes}).drop_nulls()
    return known.group_by("cluster", "name").agg(pl.len().cast(pl.Int64))


def agreement_of(column: str, pairs: pl.DataFrame) -> Agreement:
    """From the counts alone, since the rows may never be in memory together."""
    pairs = pairs.sort("cluster", "name")
    places = tuple(pairs[name].rank("dense").to_numpy() - 1 for name in ("name", "cluster"))
    table, rows = sparse.csr_array((pairs["len"].to_numpy(), places)), int(pairs["len"].sum())
    # As in `matched_accuracy`, noise is no cluster, and is right only in the class -1.
    is_noise = pairs["cluster"] == NOISE
    right = int(pairs["len"].filter(is_noise & (pairs["name"] == str(NOISE))).sum())
    if (clustered := table[:, int(is_noise.any()) :].astype(np.float64)).nnz:
        right += int(clustered[best_pairs(clustered)].sum())
    return Agreement(
        column, rows, table.shape[0], right / rows, _ari(table), _nmi(table), _cross_table(pairs)
    )


def _ari(table: sparse.csr_array) -> float:
    """Hubert and Arabie (1985), in Python's integers, since products of pairs overflow."""
    both, classes, clusters, every = (
        sum(math.comb(count, 2) for count in np.ravel(counts).tolist())
        for counts in (table.data, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    most = every * (classes + clusters) - 2 * classes * clusters
    return 2 * (every * both - classes * clusters) / most if most else 1.0


def _nmi(table: sparse.csr_array) -> float:
    classes, clusters, both = map(entropy, (table.sum(axis=1), table.sum(axis=0), table.data))
    return float(np.clip(2 - 2 * both / (classes + clusters), 0, 1)) if classes + clusters else 1.0


def _cross_table(pairs: pl.DataFrame) -> tuple[Overlap, ...]:
    lines = (
        pairs.sort(pl.col("cluster") < 0, "cluster", -pl.col("len"), "name")
        .group_by("cluster", maintain_order=True)
        .agg(pl.col("len").sum().alias("rows"), pl.col("name", "len").head(_MOST_CLASSES))
    )
    return tuple(
        Overlap(cluster, rows, dict(zip(names, counts, strict=True)))
        for cluster, rows, names, counts in lines.iter_rows()
    )


def prediction_of(target: Target, matrix: np.ndarray, labels: np.ndarray, seed: int) -> Prediction:
    is_judged, clusters = (labels != NOISE) & ~np.isnan(target.values), labels.max() + 1
    with np.errstate(invalid="ignore"):
        sums = np.bincount(labels[is_judged], target.values[is_judged], clusters)
        means = sums / np.bincount(labels[is_judged], minlength=clusters)
    regression = None
    if np.count_nonzero(is_judged) >= _FOLDS:
        regression = regression_gain(
            matrix, target.values, labels, folds=_FOLDS, random_state=seed, noise="exclude"
        )
    return Prediction(target.column, target.positive, tuple(means.tolist()), regression)
