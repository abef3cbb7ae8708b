"""Give rows a place on a flat map: by two of their columns, or by PCA, ICA or t-SNE."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from klastra.analysis.encoded import Encoded
from klastra.compute.inputs import require_choice
from klastra.compute.threads import single_blas_thread
from klastra.metrics.partition import Partition
from klastra.selection.labels import means_of

PROJECTIONS = ("pca", "ica", "tsne")

_TSNE_COLUMNS = 50  # Wider rows are first reduced to this many principal axes.
_PERPLEXITY = 30.0
_FLAT = 1e-12  # of the variance
_SPREAD_KEPT = 0.2
_MOST_MATCHED = 500


class Map(NamedTuple):
    points: np.ndarray
    """Of shape (n_rows, 2). A row with a blank in a column that is an axis has NaN."""
    axes: tuple[str, str]
    kind: str
    """One of `PROJECTIONS`; "columns"; or "strip" if the second axis only spreads the points."""
    share: float | None = None
    """Of the rows' variance, that which the map shows."""
    centres: np.ndarray | None = None
    """The places of the centres that were given, if the map can place new points."""
    dated: tuple[str, ...] = ()
    """The axes that hold dates, as milliseconds since 1970."""


def map_rows(
    data: Encoded,
    rows: np.ndarray,
    columns: Sequence[str] | None = None,
    projection: str | None = None,
    seed: int = 0,
    centres: np.ndarray | None = None,
) -> Map:
    """Without `columns` or `projection`: the columns themselves if two at most, or else PCA."""
    require_choice("projection", projection, (None, *PROJECTIONS))
    if columns is None and projection is None and _is_flat(data):
        columns = data.sources or data.numbers
    if columns is not None:
        return _by_columns(data, rows, columns, seed, centres)
    matrix = data.matrix[rows].astype(np.float64)
    with single_blas_thread():  # so that the digits do not depend on the number of cores
        if projection == "tsne":
            return _by_neighbours(matrix, seed)
        return _by_axes(matrix, projection or "pca", seed, centres)


def map_clusters(data: Encoded, rows: np.ndarray, labels: np.ndarray, seed: int) -> Map:
    """The rows, seen from the side from which the clusters lie farthest apart.

    The axes are those of PCA once each row is moved most of the way to its cluster's mean. Plain
    PCA would show the spread within the clusters, even if that hides them.
    """
    if _is_flat(data):
        return map_rows(data, rows, seed=seed)
    matrix, numbers = data.matrix[rows], Partition.of(labels[rows]).labels
    means = means_of(matrix, numbers)[numbers]
    with single_blas_thread():
        middle, axes, shares = _principal_axes(means + _SPREAD_KEPT * (matrix - means), 2)
        if _is_line(shares):
            return _by_axes(matrix, "pca", seed, None)
        points = _along(matrix, middle, axes)
    unit = np.abs(points).max()
    share = (points / unit).var(axis=0).sum() / (matrix / unit).var(axis=0).sum()
    return Map(points, ("", ""), "pca", float(share))


def _is_line(shares: np.ndarray) -> bool:
    return len(shares) < 2 or shares[1] < _FLAT


def _is_flat(data: Encoded) -> bool:
    names = data.sources or data.numbers
    return data.matrix.shape[1] == len(names) <= 2 and set(names) <= set(data.numbers)


def _by_columns(
    data: Encoded, rows: np.ndarray, columns: Sequence[str], seed: int, centres: np.ndarray | None
) -> Map:
    cells = data.frame(list(dict.fromkeys(columns)), rows)
    cells = cells.with_columns(pl.selectors.datetime().dt.epoch("ms")).cast(pl.Float64)
    dated = tuple(name for name in columns if name in data.dates)
    points = np.column_stack([cells[name].to_numpy() for name in columns])
    if len(columns) == 1:
        return Map(_strip(points[:, 0], seed), (columns[0], ""), "strip")
    if dated:  # An estimator's centres have none.
        centres = None
    elif centres is not None:
        centres = centres[:, [data.numbers.index(name) for name in columns]]
    return Map(points, (columns[0], columns[1]), "columns", centres=centres, dated=dated)


def _strip(values: np.ndarray, seed: int) -> np.ndarray:
    return np.column_stack([values, np.random.default_rng(seed).uniform(-1, 1, len(values))])


def _by_axes(matrix: Any, kind: str, seed: int, centres: np.ndarray | None) -> Map:
    middle, axes, shares = _principal_axes(matrix, 2)
    points = _along(matrix, middle, axes)
    if _is_line(shares):
        return Map(_strip(points[:, 0], seed), ("principal axis", ""), "strip", 1.0)
    names = tuple(f"principal axis {at + 1} ({shares[at]:.0%} of the variance)" for at in (0, 1))
    placed = None if centres is None else _along(centres, middle, axes)
    if kind == "ica":
        from sklearn.decomposition import FastICA

        with warnings.catch_warnings():  # Gaussian rows have no best turn, and any will do.
            warnings.simplefilter("ignore", ConvergenceWarning)
            turn = FastICA(2, random_state=seed).fit(points)
        points, placed = turn.transform(points), None if placed is None else turn.transform(placed)
        names = "independent component 1", "independent component 2"
    return Map(points, (names[0], names[1]), kind, float(shares.sum()), placed)


def _by_neighbours(matrix: Any, seed: int) -> Map:
    from sklearn.manifold import TSNE

    middle, axes, shares = _principal_axes(matrix, _TSNE_COLUMNS)
    if _is_line(shares):
        return _by_axes(matrix, "pca", seed, None)
    perplexity = min(_PERPLEXITY, (matrix.shape[0] - 1) / 3)
    embedding = TSNE(perplexity=perplexity, max_iter=500, random_state=seed)
    with threadpool_limits(1):  # Its threads wait for each other longer than they work.
        points = embedding.fit_transform(_along(matrix, middle, axes))
    return Map(points.astype(np.float64), ("t-SNE 1", "t-SNE 2"), "tsne")


def _principal_axes(matrix: Any, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the axes as rows, and each one's share of the variance."""
    count = min(count, *matrix.shape)
    if sparse.issparse(matrix) and count < min(matrix.shape):
        from sklearn.decomposition import PCA  # which centres without filling in the zeros

        found = PCA(count, svd_solver="arpack", random_state=0).fit(matrix)
        return found.mean_, found.components_, found.explained_variance_ratio_
    # For dense rows, importing PCA would take longer than the whole page.
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    middle = dense.mean(axis=0)
    centred = dense - middle
    centred /= np.abs(centred).max() or 1  # The squares of extreme units would overflow.
    _, lengths, axes = randomized_svd(centred, count, n_oversamples=30, random_state=0)
    axes *= np.sign(axes[np.arange(count), np.abs(axes).argmax(axis=1)])[:, None]
    return middle, axes, lengths**2 / (np.vdot(centred, centred) or 1)


def _along(matrix: Any, middle: np.ndarray, axes: np.ndarray) -> np.ndarray:
    if sparse.issparse(matrix):
        return matrix @ axes.T - middle @ axes.T
    return (matrix - middle) @ axes.T


def middles(points: np.ndarray, labels: np.ndarray, clusters: Sequence[int]) -> np.ndarray:
    """Each cluster's mean point, blanks aside."""
    is_member, is_known = np.equal.outer(clusters, labels).astype(float), ~np.isnan(points)
    with np.errstate(invalid="ignore"):
        return is_member @ np.where(is_known, points, 0) / (is_member @ is_known)


def match_numbers(labels: np.ndarray, reference: np.ndarray) -> dict[int, int]:
    """For each cluster, the number of its like in `reference`, or else a number that none has."""
    own, others = np.unique(labels[labels >= 0]), np.unique(reference[reference >= 0])
    if not len(others) or max(len(own), len(others)) > _MOST_MATCHED:
        return {cluster: cluster for cluster in own.tolist()}
    both, overlaps = (labels >= 0) & (reference >= 0), np.zeros((len(own), len(others)))
    np.add.at(overlaps, (own.searchsorted(labels[both]), others.searchsorted(reference[both])), 1)
    mine, theirs = linear_sum_assignment(overlaps, maximize=True)
    matched = dict(zip(own[mine].tolist(), others[theirs].tolist(), strict=True))
    spare = [cluster for cluster in own.tolist() if cluster not in matched]
    return matched | {cluster: int(others[-1]) + 1 + at for at, cluster in enumerate(spare)}
