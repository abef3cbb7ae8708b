"""What `compare` is asked to run, checked before any work: algorithms' names, or estimators."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from klastra.analysis.algorithms import ALGORITHMS, COMPARED, NAMES
from klastra.analysis.clustering import find_clusters
from klastra.analysis.method import Method, choose_method
from klastra.analysis.timing import Entrant
from klastra.tables import unique_names


def choose_entrants(estimators: Any, k: int | range | None, seed: int) -> dict[str, Entrant]:
    estimators = COMPARED if estimators is None else estimators
    if isinstance(estimators, Mapping):
        names, entries = list(map(str, estimators)), list(estimators.values())
    else:
        is_one = isinstance(estimators, str) or hasattr(estimators, "fit")
        entries = (
            list(estimators) if isinstance(estimators, Iterable) and not is_one else [estimators]
        )
        names = _names(entries)
    if not entries:
        raise ValueError("there is nothing to compare: give at least one algorithm")
    entrants = [_entrant(entry, k, seed) for entry in entries]
    return dict(zip(unique_names(names), entrants, strict=True))


def _names(entries: list[Any]) -> list[str]:
    """An estimator goes by its class, or with its parameters where that is not enough."""
    kinds = [entry if isinstance(entry, str) else type(entry).__name__ for entry in entries]
    counts = Counter(kinds)
    return [
        " ".join(str(entry).split()) if counts[kind] > 1 else kind
        for entry, kind in zip(entries, kinds, strict=True)
    ]


def _entrant(entry: Any, k: int | range | None, seed: int) -> Entrant:
    if isinstance(entry, str) and entry in NAMES:
        search = ALGORITHMS[entry].search if entry in ALGORITHMS else "auto"
        method = choose_method(entry, None, None if search == "density" else k, seed, "auto")
        return Entrant(partial(_run_method, method), search in ("auto", "elbow", "bic"))
    if isinstance(entry, type) or not (hasattr(entry, "fit") or hasattr(entry, "fit_predict")):
        raise ValueError(
            f"cannot compare {entry!r}: give one of {', '.join(NAMES)}, "
            "or from Python an estimator such as KMeans(3)"
        )
    return Entrant(partial(_run_estimator, entry))


def _run_method(method: Method, matrix: np.ndarray) -> np.ndarray:
    return find_clusters(matrix, method).labels


def _run_estimator(estimator: Any, matrix: np.ndarray) -> np.ndarray:
    model = clone(estimator, safe=False)
    if hasattr(model, "fit_predict"):
        return np.asarray(model.fit_predict(matrix))
    model.fit(matrix)
    return np.asarray(model.labels_ if hasattr(model, "labels_") else model.predict(matrix))
