"""Where EM starts: scikit-learn's four ways, with its use of random numbers, or a given place.

On Dask the ways are the same but the draws are not: k-means|| stands in for k-means++.
"""

from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array

from klastra.cluster.kmeans.estimator import KMeans, kmeans_plusplus
from klastra.cluster.kmeans.lloyd import fill_empty
from klastra.cluster.kmeans.partitioned import PartitionedData, data_of
from klastra.cluster.kmeans.partitioned_starts import parallel_plus_plus, random_rows
from klastra.cluster.kmeans.restarts import best_run
from klastra.cluster.mixture.components import Components, covariance_shape
from klastra.cluster.mixture.em import Mixture, Regularisation, require_valid
from klastra.cluster.mixture.maximisation import maximise
from klastra.cluster.mixture.moments import Given, empty_moments, find_moments, split_for
from klastra.cluster.mixture.partitioned import AnyRows, require_dense
from klastra.compute.partitions import Part, Partitions
from klastra.compute.progress import is_verbose, listening
from klastra.compute.threads import single_blas_thread

METHODS = ("kmeans", "k-means++", "random", "random_from_data")

_SHARES_AT_ONCE = 2**20


def draw_start(
    X: AnyRows,
    count: int,
    covariance_type: str,
    regularisation: Regularisation,
    method: str,
    random: np.random.RandomState,
) -> Mixture:
    if method == "random":
        return _of_random_shares(X, count, covariance_type, regularisation, random)
    with listening(None) if is_verbose() else nullcontext():
        if isinstance(X, Partitions):
            if method == "kmeans":
                return _of_partitioned_kmeans(X, count, covariance_type, regularisation, random)
            draw = parallel_plus_plus if method == "k-means++" else random_rows
            (data := PartitionedData(X)).check()
            rows = draw(data, count, random)
        elif method == "kmeans":
            labels = KMeans(count, random_state=random).fit(X).labels_
            return Mixture.of_labels(X, labels, count, covariance_type, regularisation)
        elif method == "k-means++":
            rows = kmeans_plusplus(X, count, random_state=random)[0]
        else:
            rows = X[random.choice(len(X), count, replace=False)]
    start = Mixture.of_labels(rows, np.arange(count), count, covariance_type, regularisation)
    return start._replace(weights=np.full(count, 1 / X.shape[0]))  # Each has just one row so far.


def _of_partitioned_kmeans(
    X: Partitions,
    count: int,
    covariance_type: str,
    regularisation: Regularisation,
    random: np.random.RandomState,
) -> Mixture:
    data, usual = PartitionedData(X), KMeans()
    plans = [partial(parallel_plus_plus, data, count, random)]
    found = fill_empty(
        data, best_run(data, count, plans, usual.max_iter, data.tolerance(usual.tol))
    )
    components = Components.around(found.centres, covariance_type)
    sizes = found.labels.rows  # As in `Mixture.of_labels`, an empty component must lie on no row.
    components.means[sizes == 0] = np.average(found.centres, axis=0, weights=sizes)
    return Mixture.of_given(X, components, partial(_nearest, found.centres), regularisation)


def _nearest(centres: np.ndarray, part: Part) -> Given:
    return Given(data_of(part).nearest(centres.copy()).view(np.int32))


def _of_random_shares(
    X: AnyRows,
    count: int,
    covariance_type: str,
    regularisation: Regularisation,
    random: np.random.RandomState,
) -> Mixture:
    """Every mean will be near that of all rows. Each partition draws from a seed of its own."""
    if isinstance(X, Partitions):
        mean = np.average(X.map(_mean_of_part), axis=0, weights=X.sizes)
    else:
        mean = X.mean(axis=0, dtype=np.float64)
    anchors = np.tile(mean, (count, 1))
    components = Components.around(anchors, covariance_type)
    if isinstance(X, Partitions):
        seeds = dict(enumerate(zip(random.randint(2**31, size=len(X.sizes)))))
        total = np.sum(X.map_some(_random_moments_of_part, seeds, components), axis=0)
    else:
        total = _random_moments(X, components, random)
    added = np.full(X.shape[1], regularisation, float)
    require_valid(maximise(total, added, anchors, components), X, total)
    return Mixture.of_components(components)


def _mean_of_part(part: Part) -> np.ndarray:
    data_of(part).check()
    return require_dense(part.rows).mean(axis=0, dtype=np.float64)


def _random_moments_of_part(part: Part, seed: int, components: Components) -> np.ndarray:
    return _random_moments(require_dense(part.rows), components, np.random.RandomState(seed))


def _random_moments(
    X: np.ndarray, components: Components, random: np.random.RandomState
) -> np.ndarray:
    """About the components' means. The shares are drawn for some rows at a time."""
    count = len(components.means)
    total, moments = empty_moments(components), empty_moments(components)
    size = max(_SHARES_AT_ONCE // count, 1)
    for first in range(0, len(X), size):
        rows = X[first : first + size]
        shares = random.uniform(size=(len(rows), count))
        shares /= shares.sum(axis=1, keepdims=True)
        blocks = split_for(rows, components)
        find_moments(blocks, rows, components, Given(shares=shares), components.means, moments)
        total += moments
    return total


def check_given(
    weights: Any, means: Any, precisions: Any, covariance_type: str, count: int, columns: int
) -> dict[str, Any]:
    """The fields of a `Mixture` that these values fix, leaving out those that are None."""
    fields = {}
    if weights is not None:
        fields["weights"] = _check_weights(weights, count)
    if means is not None:
        fields["means"] = check_shaped("means", means, (count, columns))
    if precisions is not None:
        shape = covariance_shape(covariance_type, count, columns)
        precisions = check_shaped(f"{covariance_type} precision", precisions, shape)
        fields["covariances"], fields["factors"] = _invert(precisions, covariance_type)
    return fields


def check_shaped(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = check_array(
        values, dtype=np.float64, ensure_2d=False, allow_nd=True, copy=True, input_name=name
    )
    if array.shape != shape:
        raise ValueError(
            f"The parameter {name!r} should have the shape of {shape}, but got {array.shape}."
        )
    return array


def _check_weights(given: Any, count: int) -> np.ndarray:
    weights = check_shaped("weights", given, (count,))
    if weights.min() < 0 or weights.max() > 1:
        raise ValueError(
            "The parameter 'weights' should be in the range [0, 1], "
            f"but got max value {weights.max():.5f}, min value {weights.min():.5f}."
        )
    if abs(weights.sum() - 1) > (1e-6 if np.asarray(given).dtype == np.float32 else 1e-8):
        raise ValueError(
            "The parameter 'weights' should be normalized, "
            f"but got sum(weights) = {weights.sum():.5f}, which is {weights.sum() - 1:+.2g} from 1."
        )
    return weights


def _invert(precisions: np.ndarray, covariance_type: str) -> tuple[np.ndarray, np.ndarray]:
    """The covariances, and the precisions' upper factors."""
    if covariance_type in ("diag", "spherical"):
        if precisions.min() <= 0:
            raise ValueError(f"'{covariance_type} precision' should be positive.")
        return 1 / precisions, np.sqrt(precisions)
    is_symmetric = np.allclose(precisions, precisions.swapaxes(-1, -2))
    with suppress(np.linalg.LinAlgError), single_blas_thread():
        if is_symmetric:
            # With rows and columns reversed, the lower factor is the upper one.
            factors = np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1]
            return np.linalg.inv(precisions), factors
    raise ValueError(f"'{covariance_type} precision' should be symmetric, positive-definite.")
