"""What the user asked for, checked before any work, and the estimator that does it."""

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import signature
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from klastra import cluster
from klastra.analysis.algorithms import ALGORITHMS, NAMES, Algorithm, Parameters, depends_on_zero

DEFAULT_COUNTS = range(2, 11)

# Parameters of the estimators that `--set` does not reach, and why.
_RESERVED = {
    "n_clusters": "give the number of clusters with --k",
    "random_state": "give the seed with --seed",
    "linkage": "choose the linkage with --algorithm",
    "connectivity": "a table holds no graph of neighbours; use the estimator from Python",
    "n_components": "there is one for each cluster; give their number with --k",
    "compute_labels": "every row is labelled",
}


class Fit(NamedTuple):
    model: Any
    parameters: dict[str, Any]
    """Those given to the estimator, with its own choice in place of an "auto"."""


@dataclass(frozen=True)
class Method:
    name: str
    settings: Parameters
    counts: range | None
    """The numbers of clusters to choose from, unless the settings or "auto" decide them."""
    seed: int

    @property
    def algorithm(self) -> Algorithm:
        return ALGORITHMS[self.name]

    @property
    def is_by_direction(self) -> bool:
        """Whether rows of one direction are alike, however far apart they lie."""
        return self.settings.get("metric") in ("cosine", "correlation")

    def parameters(self, rows: int, count: int | None) -> dict[str, Any]:
        algorithm, accepted = self.algorithm, _accepted(self.name)
        options = {algorithm.count_name: count, "random_state": self.seed}
        return {
            **{name: value for name, value in options.items() if name in accepted},
            **algorithm.preset,
            **algorithm.adapt(rows, self.settings),
            **self.settings,
        }

    def fit(self, matrix: np.ndarray, count: int | None = None, **start: Any) -> Fit:
        """`start` is handed to the estimator too, but is no parameter to report."""
        given = self.parameters(len(matrix), count)
        model = _estimator(self.name)(**given, **start).fit(matrix)
        automatic = [name for name in given if _is_text(given[name], "auto")]
        return Fit(model, given | {name: getattr(model, f"{name}_", "auto") for name in automatic})


def choose_method(
    name: str, settings: Parameters | None, k: int | range | None, seed: int, scale: str
) -> Method:
    """Raise every error that does not depend on the table."""
    settings = {} if settings is None else settings
    _check_algorithm(name, settings)
    if name == "auto":
        return Method(name, {}, None if k is None else check_counts(k), check_seed(seed))
    _check_names(name, settings)
    method = Method(name, dict(settings), _allowed_counts(name, settings, k), check_seed(seed))
    _check_values(method)
    _check_metric(settings, scale)
    return method


def check_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise ValueError(f"--seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}")
    return int(seed)


def _estimator(name: str) -> Any:
    return getattr(cluster, ALGORITHMS[name].estimator)


def _accepted(name: str) -> set[str]:
    return set(signature(_estimator(name)).parameters)


def _is_text(value: Any, text: str) -> bool:
    return isinstance(value, str) and value == text  # an array would be compared cell by cell


def _check_algorithm(algorithm: str, settings: Parameters) -> None:
    if algorithm not in NAMES:
        raise ValueError(f"--algorithm must be one of {', '.join(NAMES)}, not {algorithm!r}")
    if not isinstance(settings, Mapping):
        raise ValueError(f"parameters must be a dict of names and values, not {settings!r}")
    if algorithm == "auto" and settings:
        raise ValueError(f"--set needs an --algorithm: one of {', '.join(ALGORITHMS)}")


def _check_names(name: str, settings: Parameters) -> None:
    accepted = _accepted(name)
    for setting in settings:
        if setting not in accepted:
            valid = ", ".join(sorted(accepted - _RESERVED.keys()))
            raise ValueError(f"--set: {name} has no parameter {setting!r}; it has {valid}")
        if setting in _RESERVED:
            raise ValueError(f"--set cannot change {setting}: {_RESERVED[setting]}")


def _allowed_counts(name: str, settings: Parameters, k: int | range | None) -> range | None:
    is_density = ALGORITHMS[name].search == "density"
    if is_density or settings.get("distance_threshold") is not None:
        if k is not None:
            decider = name if is_density else "distance_threshold"
            raise ValueError(f"{decider} decides the number of clusters itself: leave out --k")
        return None
    return check_counts(k)


def check_counts(k: int | range | None) -> range:
    counts = DEFAULT_COUNTS if k is None else range(k, k + 1) if isinstance(k, Integral) else k
    if not isinstance(counts, range) or not counts or counts.start < 1 or counts.step < 1:
        raise ValueError(f"--k must be a whole number from 1 up, or a rising range, not {k!r}")
    return counts


def _check_values(method: Method) -> None:
    """Have the estimator check its parameters as a fit would. Any number of rows will do."""
    parameters = method.parameters(rows=1, count=method.counts[0] if method.counts else None)
    with _estimator(method.name)(**parameters)._fitting():
        pass


def _check_metric(settings: Parameters, scale: str) -> None:
    """Refuse what the estimator would accept, only to measure something other than was meant."""
    metric = settings.get("metric")
    for name, value in settings.items():
        if isinstance(value, str) and value.startswith("precomputed"):
            raise ValueError(
                f"{name}={value} needs a matrix of pairs, not a table: "
                "use the estimator from Python"
            )
    if metric == "haversine":
        raise ValueError(
            "metric=haversine needs latitude, then longitude, in radians, and a table says neither "
            "order nor unit: use the estimator from Python, or columns of projected coordinates "
            "with --scale none"
        )
    if depends_on_zero(settings) and scale != "none":
        raise ValueError(
            f"metric={metric} depends on where zero lies, which scaling moves: add --scale none"
        )
    if settings.get("p") is not None and metric != "minkowski":
        raise ValueError("p is the power of the Minkowski metric: add --set metric=minkowski")
