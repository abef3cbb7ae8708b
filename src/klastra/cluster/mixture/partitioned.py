"""A mixture's passes over Dask's partitions: each is the pass in memory, and the results add up."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from klastra.cluster.mixture.components import Components
from klastra.cluster.mixture.moments import Given, find_moments, split_for
from klastra.compute.blocks import Blocks
from klastra.compute.inputs import require_finite
from klastra.compute.partitions import Part, Partitions

AnyRows = np.ndarray | Partitions
AnyGiven = Given | Callable[[Part], Given]
"""Labels are found where the rows are."""

_BYTES_AT_ONCE = 2**28  # of the parts' moments, before they are added


def find_in_parts(
    blocks: Blocks,
    X: Partitions,
    components: Components,
    given: AnyGiven,
    anchors: np.ndarray,
    moments: np.ndarray,
) -> float:
    """As `find_moments`. Each part cuts its own blocks."""
    count, result, moments[:] = len(X.sizes), 0.0, 0.0
    for places in np.array_split(range(count), math.ceil(count * moments.nbytes / _BYTES_AT_ONCE)):
        own = dict.fromkeys(places.tolist(), ())
        for likelihood, found in X.map_some(_find, own, components, given, anchors, moments.shape):
            result += likelihood
            moments += found
    return result


def _find(
    part: Part, components: Components, given: AnyGiven, anchors: np.ndarray, shape: Any
) -> tuple[float, np.ndarray]:
    X, moments = require_dense(part.rows), np.empty(shape)
    given = given if isinstance(given, Given) else given(part)
    result = find_moments(split_for(X, components), X, components, given, anchors, moments)
    require_finite(X, abs(result) / len(X) + np.abs(moments).max())
    return result, moments


def require_dense(X: Any) -> np.ndarray:
    if not isinstance(X, np.ndarray):
        raise TypeError("GaussianMixture takes no sparse data. Use X.toarray().")
    return X
