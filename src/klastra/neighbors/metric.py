"""Metrics under scikit-learn's names, and how each is turned into one that a tile computes.

Searches work with *reduced* distances, which are cheaper and rise with the true ones: for the
Euclidean metric its square; for cosine and haversine the squared chord on a sphere.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from klastra.compute.inputs import require
from klastra.compute.pairs import (
    CHEBYSHEV,
    EUCLIDEAN,
    require_finite_values,
    suits_tiles,
    tuned_metric,
)
from klastra.compute.rows import Rows, SparseRows, as_matrix, read_only
from klastra.compute.sphere import unit_rows
from klastra.neighbors.terms import CANBERRA, HAMMING

ALIASES = {
    "p": "minkowski",
    "wminkowski": "minkowski",
    "infinity": "chebyshev",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
}
_TERMS = {"canberra": CANBERRA, "hamming": HAMMING}

NO_VOIDS = np.empty(0, bool)


@dataclass(frozen=True)
class Metric:
    name: Any
    options: dict[str, Any] = field(default_factory=dict)
    tile: int | None = None
    """The tile that gives the reduced distances between the rows that `prepare` returns."""
    form: Literal["plain", "squared", "cosine", "angle"] = "plain"
    change: Callable[[np.ndarray], np.ndarray] | None = None
    power: float = 0.0
    """Minkowski's, where there is no tile for it but a tree can still search."""

    @property
    def term(self) -> int | None:
        """What a tree adds up for each column, if one can search by this metric."""
        if self.tile is not None or self.power:
            return CHEBYSHEV if self.power else self.tile
        return None if self.options or callable(self.name) else _TERMS.get(self.name)

    def prepare(self, X: Rows) -> tuple[Rows, np.ndarray]:
        """The rows to measure, and which of them are void: zero, and so without a direction."""
        if self.change:
            require_finite_values(X, self.name)
            X = read_only(np.ascontiguousarray(self.change(dense(X))))
        if self.form != "cosine":
            return X, NO_VOIDS
        X, is_void = unit_rows(X, np.float64)
        return X, is_void if is_void.any() else NO_VOIDS

    @np.errstate(over="ignore")
    def reduce(self, distances: Any) -> Any:
        if self.form == "angle":  # Past the antipode it only has to go on rising.
            beyond = np.maximum(distances - np.pi, 0)
            return np.square(2 * np.sin(np.minimum(distances, np.pi) / 2)) + beyond
        if self.form == "squared":
            return np.square(distances)
        return distances * 2 if self.form == "cosine" else distances

    def expand(self, reduced: Any) -> Any:
        if self.form == "angle":
            return 2 * np.arcsin(np.sqrt(np.minimum(reduced, 4)) / 2) + np.maximum(reduced - 4, 0)
        if self.form == "squared":
            return np.sqrt(reduced)
        return reduced / 2 if self.form == "cosine" else reduced

    def radii(self, reduced: np.ndarray) -> np.ndarray:
        """As `expand`, but rounded up to a radius whose `limit` takes that distance in."""
        radii = self.expand(reduced)
        return np.where(self.reduce(radii) < reduced, np.nextafter(radii, np.inf), radii)

    def limit(self, radius: float) -> float:
        """What the reduced distances of rows within `radius`, or at it, stay below."""
        # Normalising rounds, and must not push out a row that lies at exactly the radius.
        slack = 1 + 2.0**-48 if self.form in ("cosine", "angle") else 1
        return float(np.nextafter(self.reduce(np.float64(radius)) * slack, np.inf))


def check_metric(name: Any) -> None:
    if callable(name) or (isinstance(name, str) and tuned_metric(name, {}) is not None):
        return
    # Here, since a saved model with a usual metric needs nothing of scikit-learn.
    from sklearn.metrics.pairwise import PAIRWISE_DISTANCE_FUNCTIONS
    from sklearn.neighbors import VALID_METRICS

    names = sorted({*VALID_METRICS["brute"], *PAIRWISE_DISTANCE_FUNCTIONS, *ALIASES, "pyfunc"})
    is_known = isinstance(name, str) and name in names
    require(is_known, "metric", name, f"a function, or one of {', '.join(names)}")


def choose_metric(X: Rows, name: Any, options: dict[str, Any]) -> Metric:
    """The metric, with any options that depend on the data fixed from `X`."""
    check_metric(name)
    if name == "precomputed":
        require_square(X)
    if name == "pyfunc":
        options = options.copy()
        name = options.pop("func", None)
        require(callable(name), "metric_params", options, "a dict with a function under 'func'")
    if callable(name):
        return Metric(name, options)
    name = ALIASES.get(name, name)
    options = {key: value for key, value in options.items() if value is not None}
    metric = Metric(name, options, EUCLIDEAN, "squared")
    if (tile := tuned_metric(name, options)) is not None:
        return metric if tile == EUCLIDEAN else Metric(name, options, tile)
    if name == "minkowski" and options.keys() <= {"p", "w"}:
        return _minkowski(X, options)
    if name == "seuclidean" and options.keys() <= {"V"}:
        require_finite_values(X, name)
        variances = options["V"] if options else dense(X).var(axis=0, ddof=1, dtype=np.float64)
        return replace(metric, change=_standardiser(X, np.asarray(variances, np.float64)))
    if name == "mahalanobis" and options.keys() <= {"V", "VI"}:
        require_finite_values(X, name)
        return replace(metric, change=_whitener(X, options))
    if options:
        return Metric(name, options)
    if name == "haversine":
        if X.shape[1] != 2:
            raise ValueError(
                "The haversine metric needs 2 columns, latitude and longitude in radians, "
                f"but X has {X.shape[1]}."
            )
        return replace(metric, form="angle", change=_on_sphere)
    if name == "sqeuclidean":
        return replace(metric, form="plain")
    if name in ("cosine", "correlation"):
        return replace(metric, form="cosine", change=_centre if name == "correlation" else None)
    return Metric(name)


def require_square(X: Rows) -> None:
    if X.shape[0] != X.shape[1]:
        require_finite_values(X, "precomputed")
        raise ValueError(
            f"Distance matrix should be square, got matrix of shape {X.shape}. "
            "The precomputed distance matrix of n rows has shape (n, n)."
        )


def dense(X: Rows) -> np.ndarray:
    return as_matrix(X).toarray() if isinstance(X, SparseRows) else X


def is_dense_enough(X: Rows) -> bool:
    return X.shape[1] <= 64 or suits_tiles(X)


def _minkowski(X: Rows, options: dict[str, Any]) -> Metric:
    power, change = options.get("p", 2), None
    require(isinstance(power, Real) and float(power) > 0, "p", power, "a number above 0")
    if "w" in options:
        weights = np.asarray(options["w"], np.float64)
        if weights.shape != (X.shape[1],) or not (weights >= 0).all():
            raise ValueError("The minkowski metric needs a weight of at least 0 for each column.")
        change = partial(np.multiply, weights ** (1 / power) * (weights > 0))
    tile = tuned_metric("minkowski", {"p": power})
    form: Any = "squared" if tile == EUCLIDEAN else "plain"
    return Metric("minkowski", options, tile, form, change, float(power) * (tile is None))


def _on_sphere(X: np.ndarray) -> np.ndarray:
    latitude, longitude = X.T.astype(np.float64)
    radius = np.cos(latitude)
    return np.column_stack(
        [radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
    )


def _centre(X: np.ndarray) -> np.ndarray:
    offsets = np.subtract(X, X[:, :1], dtype=np.float64)  # So that a constant row becomes zero.
    return offsets - offsets.mean(axis=1, keepdims=True)


def _standardiser(X: Rows, variances: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    if variances.shape != (X.shape[1],) or not (variances > 0).all():
        raise ValueError("The seuclidean metric needs a positive variance for each column.")
    return partial(np.multiply, variances**-0.5)


def _whitener(X: Rows, options: dict[str, Any]) -> Callable[[np.ndarray], np.ndarray]:
    rows = dense(X)
    if (inverse := options.get("VI")) is None:
        covariance = np.atleast_2d(options["V"] if options else np.cov(rows.T))
        spreads = np.sqrt(covariance.diagonal())
        if (
            not (spreads > 0).all()
            or np.linalg.cond(covariance / np.outer(spreads, spreads)) > 1e13
        ):
            raise ValueError(
                "The mahalanobis metric needs a covariance that can be inverted: no column may be "
                "constant, or follow from the others."
            )
        inverse = np.linalg.inv(covariance)
    if np.shape(inverse) != (X.shape[1],) * 2:
        raise ValueError(f"The mahalanobis metric needs a square matrix of {X.shape[1]} columns.")
    values, axes = np.linalg.eigh((inverse + np.transpose(inverse)) / 2)
    if not values[0] >= -1e-9 * values[-1]:
        raise ValueError("The mahalanobis metric needs a matrix with no negative eigenvalue.")
    return partial(_whiten, rows[0].astype(np.float64), axes * np.sqrt(values.clip(0)))


def _whiten(origin: np.ndarray, matrix: np.ndarray, X: np.ndarray) -> np.ndarray:
    # Unlike the BLAS, einsum rounds equal rows equally wherever they stand.
    return np.einsum("ij,jk->ik", X - origin, matrix)
