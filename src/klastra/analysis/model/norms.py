"""What is usual in each cluster, and how far a row lies from that: the anomaly score.

A cluster is summed up by a normal distribution that its outliers do not sway, and by its shares of
the categories. One that may be bent is cut into patches first. A row's squared Mahalanobis distance
and the surprise of its categories add up to a chi-squared value, which is given as the number of
standard deviations that is as rare in one column. So the scale is the same for any table.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from klastra import cluster
from klastra.analysis.model.measures import Measures, Vocabulary, groups
from klastra.compute.progress import listening, quietly
from klastra.metrics.partition import NOISE
from klastra.tables.categories import BLANK

_LEAST_ROWS = 5  # A smaller cluster may be nothing but outliers, and is no norm.
_MOST_CLUSTERS, _MOST_PATCHES, _PATCH_ROWS = 1_000, 12, 10
_MOST_CORRELATED, _MOST_VALUES = 100, 2**21
_CLIPPED = 4.0
_BORROWED_ROWS = 3
_STEPS_ACROSS = 6
_UNSEEN_ROWS = 0.01
_SMALLEST_TAIL, _FARTHEST = 1e-200, 1e100


@dataclass(frozen=True, eq=False)
class Norms:
    """Each array has a row for each patch."""

    owners: np.ndarray
    places: np.ndarray
    """Its middle in the encoded space."""
    centres: np.ndarray
    spreads: np.ndarray
    precisions: np.ndarray | None
    """The inverse of the correlations, unless there are too many."""
    surprises: np.ndarray
    """Twice the log of how much rarer each category is than the commonest, column after column."""

    def scores(
        self, rows: Measures, matrix: np.ndarray, labels: np.ndarray, vocabulary: Vocabulary
    ) -> np.ndarray:
        known = rows.is_known().sum(axis=1)
        squares = self.squares(rows, self.patches_of(matrix, labels), vocabulary)
        return as_deviations(squares, known) * (known > 0)

    def patches_of(self, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The nearest of each row's own cluster, or of any if that has none."""
        patches = np.empty(len(labels), np.intp)
        for label, rows in groups(labels):
            own = np.flatnonzero(self.owners == label)
            own = own if own.size else np.arange(len(self.owners))
            patches[rows] = own[0]
            for part in _parts(rows, len(own)) if len(own) > 1 else ():
                squares = cdist(matrix[part], self.places[own], "sqeuclidean")
                patches[part] = own[squares.argmin(axis=1)]
        return patches

    @np.errstate(over="ignore")
    def offsets(self, numbers: np.ndarray, patch: int) -> np.ndarray:
        """In the patch's standard deviations."""
        return ((numbers - self.centres[patch]) / self.spreads[patch]).clip(-_FARTHEST, _FARTHEST)

    def squares(self, rows: Measures, patches: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
        """Each row's chi-squared value, in the columns that it has."""
        squares = np.empty(len(patches))
        for patch, members in groups(patches):
            offsets = self.offsets(rows.numbers[members], patch)
            precision = None if self.precisions is None else self.precisions[patch]
            squares[members] = _known_squares(offsets, precision)
        start = 0
        for codes, keys in zip(rows.codes.T, vocabulary.values(), strict=True):
            squares += np.where(codes == BLANK, 0, self.surprises[patches, start + codes])
            start += len(keys) + 1
        return squares


def as_deviations(squares: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """How far out a normal value is as rare as these chi-squared values."""
    columns = np.maximum(columns, 1)
    tails = special.chdtrc(columns, squares)
    deviations = np.abs(special.ndtri(np.maximum(tails, _SMALLEST_TAIL) / 2))
    if (far := np.flatnonzero(tails < _SMALLEST_TAIL)).size:  # There the deviance is as good.
        deviance = squares[far] - columns[far] * (1 + np.log(squares[far] / columns[far]))
        deviations[far] = np.maximum(np.sqrt(deviance), deviations[far])
    return deviations


def _parts(rows: np.ndarray, values_each: int) -> list[np.ndarray]:
    return np.array_split(rows, min(len(rows) * values_each // _MOST_VALUES + 1, len(rows)))


def _known_squares(offsets: np.ndarray, precision: np.ndarray | None) -> np.ndarray:
    """A blank takes the value at which the row is least odd, which is to leave its column out."""
    is_blank = np.isnan(offsets)
    offsets[is_blank] = 0
    pulls = offsets if precision is None else offsets @ precision
    squares = np.einsum("ij,ij->i", offsets, pulls)
    if precision is None or not is_blank.any():
        return squares
    for count, rows in groups(is_blank.sum(axis=1)):
        for part in _parts(rows, count**2) if count else ():
            blanks = np.nonzero(is_blank[part])[1].reshape(-1, count)
            pull = pulls[part[:, None], blanks]
            among = precision[blanks[:, :, None], blanks[:, None]]
            squares[part] -= (np.linalg.solve(among, pull[..., None])[..., 0] * pull).sum(axis=1)
    return squares.clip(0)


def learn_norms(
    rows: Measures, matrix: np.ndarray, labels: np.ndarray, vocabulary: Vocabulary, may_bend: bool
) -> Norms:
    columns = rows.numbers.shape[1]
    patches = _cut_patches(matrix, labels, columns, may_bend)
    members = [one for _, one in patches]
    # In the encoded rows the blanks are filled, so every patch has a middle in every column.
    places = np.array([np.median(matrix[one], axis=0) for one in members])
    widths = np.ptp(np.quantile(matrix[:, :columns], [0.05, 0.95], axis=0), axis=0)
    centres, spreads, offsets = _robust_moments(rows.numbers, members, places[:, :columns], widths)
    is_correlated = 1 < columns <= _MOST_CORRELATED and len(patches) * columns**2 <= _MOST_VALUES
    surprises = [
        _surprises(codes, len(keys), members)
        for codes, keys in zip(rows.codes.T, vocabulary.values(), strict=True)
    ]
    return Norms(
        np.array([label for label, _ in patches]),
        places,
        centres,
        spreads,
        np.array([*map(_precision, offsets)]) if is_correlated else None,
        np.hstack([np.empty((len(patches), 0)), *surprises]),
    )


def _cut_patches(
    matrix: np.ndarray, labels: np.ndarray, columns: int, may_bend: bool
) -> list[tuple[int, np.ndarray]]:
    clusters = [one for one in groups(labels) if one[0] != NOISE and len(one[1]) >= _LEAST_ROWS]
    clusters = sorted(clusters, key=lambda one: -len(one[1]))[:_MOST_CLUSTERS]
    patches = []
    for label, rows in clusters:
        count = min(len(rows) // (_PATCH_ROWS * (columns + 1)), _MOST_PATCHES)
        if not (may_bend and columns and count > 1):
            patches.append((label, rows))
            continue
        model = cluster.KMeans(count, n_init=1, max_iter=15, random_state=0)
        # It would warn of fewer distinct rows than patches.
        with quietly(), listening(None):
            found = model.fit_predict(matrix[rows])
        least = len(rows) / count / 4  # k-means spends patches on outliers.
        patches += [(label, rows[part]) for _, part in groups(found) if len(part) >= least]
    return patches or [(NOISE, np.arange(len(labels)))]


def _robust_moments(
    numbers: np.ndarray, members: list[np.ndarray], medians: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Means and deviations with outliers clipped, and each patch's clipped, standardised rows.

    A patch borrows a few rows' worth of spread from all. A column of few values has the spread of
    its rounding at least, so that one step in it is never absurdly far. Where most of a patch has
    one value, such as no debt, the whole column's width tells what is far.
    """
    offsets = [numbers[rows] - median for rows, median in zip(members, medians, strict=True)]
    known = np.array([np.count_nonzero(~np.isnan(one), axis=0) for one in offsets])
    floors = np.array([_usual_step(column) for column in numbers.T]) / np.sqrt(12)
    is_tied = np.array([np.count_nonzero(one == 0, axis=0) for one in offsets]) > known / 2
    floors = np.maximum(floors, is_tied * widths / _STEPS_ACROSS)
    # From the middle 80%, so that even many outliers cannot hide each other.
    spreads = np.array([np.quantile(np.abs(np.nan_to_num(one)), 0.8, axis=0) for one in offsets])
    spreads = np.maximum(spreads / special.ndtri(0.9), floors)
    for _ in range(2):
        limits = _CLIPPED * spreads
        clipped = [one.clip(-limit, limit) for one, limit in zip(offsets, limits, strict=True)]
        shifts = np.array([np.nansum(one, axis=0) for one in clipped]) / known.clip(1)
        scaled = [(one - at) / unit for one, at, unit in zip(clipped, shifts, spreads, strict=True)]
        # In units of the widest patch, since squares of very small values would underflow.
        units = spreads.max(axis=0)
        sums = np.array([np.nansum(one**2, axis=0) for one in scaled]) * (spreads / units) ** 2
        pooled = sums.sum(axis=0) / known.sum(axis=0).clip(1)
        variances = (sums + _BORROWED_ROWS * pooled) / (known + _BORROWED_ROWS - 1)
        spreads = np.maximum(np.sqrt(variances) * units, floors)
    return medians + shifts, spreads, scaled


def _usual_step(values: np.ndarray) -> float:
    steps = np.diff(np.unique(values[~np.isnan(values)]))
    return float(np.quantile(steps, 0.5, method="lower")) if steps.size else 1.0


def _precision(offsets: np.ndarray) -> np.ndarray:
    """Of correlations that are shrunk if the rows are few, and found again without misfits."""
    offsets, columns = np.nan_to_num(offsets), offsets.shape[1]
    limit, kept = float(special.chdtri(columns, 1e-4)), offsets
    for _ in range(2):
        lengths = np.sqrt(np.mean(kept**2, axis=0))
        lengths[lengths == 0] = 1
        doubt = max(2 * columns / (len(kept) + 2 * columns), 0.005)
        correlations = (1 - doubt) * (kept / lengths).T @ (kept / lengths) / len(kept)
        np.fill_diagonal(correlations, 1)
        precision = np.linalg.inv(correlations)
        squares = _known_squares(offsets / lengths, precision)
        kept = offsets[squares <= max(limit, float(np.median(squares)))]
    return precision


def _surprises(codes: np.ndarray, count: int, members: list[np.ndarray]) -> np.ndarray:
    """A new category is rarer than any seen, and far rarer if none was seen just once."""
    overall = np.bincount(codes[codes != BLANK], minlength=count + 1).astype(np.float64)
    singles = np.count_nonzero(overall == 1)
    overall[:count] = overall[:count].clip(1)
    overall[count] = 0.5 if singles else _UNSEEN_ROWS
    tallies = np.array([np.bincount(codes[rows] + 1, minlength=count + 2)[1:] for rows in members])
    expected = tallies + overall / overall.sum()
    return 2 * np.log(expected.max(axis=1, keepdims=True) / expected)
