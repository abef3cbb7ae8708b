"""Checks of what callers pass in, and its conversion to the rows and weights that kernels take.

NaN and overflow are not searched for up front, which would cost a pass over the data. They show in
the first sum of squares that is computed, and `require_computable` then finds the cause.

scikit-learn is imported where it is used: that takes a second, and a saved model needs none of it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from klastra.compute.plain import plain_matrix, plain_names
from klastra.compute.rows import UNWEIGHTED, Rows, as_matrix, as_rows, read_only, values_of


class ParameterError(ValueError, TypeError):
    """A parameter's value or type is wrong. Like scikit-learn's error, it is both of these."""


def require(holds: Any, name: str, value: Any, expected: str) -> None:
    if not holds:
        raise ParameterError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def require_integer(name: str, value: Any, least: int, alternatives: tuple[Any, ...] = ()) -> None:
    if not (isinstance(value, int | np.integer) and value >= least):
        expected = " or ".join([f"an integer of at least {least}", *map(repr, alternatives)])
        require(isinstance(value, str | None) and value in alternatives, name, value, expected)


def require_number(name: str, value: Any, above: bool = False, alternative: Any = ...) -> None:
    """A finite number of at least 0, or `above` it; or else the alternative."""
    is_number = isinstance(value, float | int | np.floating | np.integer)
    if not (is_number and (value > 0 if above else value >= 0) and value < np.inf):
        expected = "a number above 0" if above else "a number of at least 0"
        expected += "" if alternative is ... else f" or {alternative!r}"
        require(isinstance(value, str | None) and value == alternative, name, value, expected)


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not (isinstance(value, str | bool | np.bool_ | None) and value in choices):
        require(False, name, value, " or ".join(map(repr, choices)))


def require_memory(size: float, what: str) -> None:
    """Refuse at once what would take most of the machine's memory, where that is known."""
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return
    if size > 0.8 * (total := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, and this machine has {total / 1e9:,.1f} GB."
        )


def is_dask(value: Any) -> bool:
    """Wrappers such as xarray's have the method in memory too. A frame's graph is slow to make."""
    if not hasattr(type(value), "__dask_graph__"):
        return False
    return hasattr(value, "_meta") or value.__dask_graph__() is not None


def refuse_dask(value: Any, name: str, estimator: Any = None) -> None:
    """Converting a Dask collection would bring all of it into this process."""
    if is_dask(value):
        who = "This call" if estimator is None else type(estimator).__name__
        raise TypeError(
            f"{who} cannot run distributed, and {name} is a Dask collection. "
            f"If it fits in memory, pass {name}.compute(); else pass a sample of it."
        )


def check_rows(X: Any, estimator: Any = None, reset: bool = True) -> Rows:
    """`X` as rows of float32 or float64. An estimator records or checks the columns."""
    if (matrix := plain_matrix(X)) is None:
        from sklearn.utils import check_array

        refuse_dask(X, "X", estimator)
        matrix = check_array(
            X,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            estimator=estimator,
            input_name="X",
        )
        matrix = matrix if sparse.issparse(matrix) else plain_matrix(np.asarray(matrix))
    if estimator is not None:
        _check_columns(estimator, X, reset)
    return as_rows(matrix)


def _check_columns(estimator: Any, X: Any, reset: bool) -> None:
    names = plain_names(X)
    if names is not None and reset:
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if names:
            estimator.feature_names_in_ = np.array(names, object)
        return
    is_known = names == list(getattr(estimator, "feature_names_in_", ()))
    if not (is_known and X.shape[1] == getattr(estimator, "n_features_in_", None)):
        from sklearn.utils.validation import validate_data

        validate_data(estimator, X, reset=reset, skip_check_array=True)


def check_weights(
    sample_weight: Any, rows: int, signed: bool = False, is_part: bool = False
) -> np.ndarray:
    """The weights of a part of the rows may all be zero."""
    if sample_weight is None:
        return UNWEIGHTED
    from sklearn.utils import check_array

    refuse_dask(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, order="C", ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight.shape == {weights.shape}, expected ({rows},)! X has {rows} rows."
        )
    if weights.min() < 0 and not signed:
        raise ValueError(f"sample_weight must not be negative, but holds {weights.min()}.")
    require_weight(is_part or weights.any())
    return read_only(weights)


def require_weight(has_any: Any) -> None:
    if not has_any:
        raise ValueError(
            "Sample weights must contain at least one non-zero number. "
            "sample_weight is zero for every row."
        )


def require_finite(X: Rows, result: float) -> None:
    """Raise an error that names the cause if `result`, computed from all of `X`, is not finite."""
    if result < 1e300:
        return
    values = values_of(X).ravel()
    at = int(np.argmin(np.isfinite(values)))
    if np.isfinite(values[at]):
        raise ValueError(
            f"Squared distances overflow: X holds values as large as {np.abs(values).max():.3g}. "
            "Divide the data by a constant."
        )
    if isinstance(X, np.ndarray):
        row, column = divmod(at, X.shape[1])
    else:
        row, column = int(X.indptr.searchsorted(at, "right")) - 1, X.indices[at]
    cause = "NaN (a missing value)" if np.isnan(values[at]) else "infinity"
    raise ValueError(
        f"Input X contains {cause} in row {row}, column {column}. Fill or drop such values."
    )


def require_computable(X: Rows, squares: float) -> None:
    """As `require_finite`; and `squares`, which is 0 only for equal rows, must not underflow."""
    require_finite(X, squares)
    if squares < 1e-270:
        matrix = as_matrix(X)
        extent = (matrix.max(axis=0) - matrix.min(axis=0)).max()
        if 0 < extent < 1e-130:
            raise ValueError(
                f"Squared distances underflow: the rows of X differ by at most {extent:.3g}. "
                "Multiply the data by a constant."
            )


_spare_generators: list[np.random.RandomState] = []


@contextmanager
def borrowed_generator(random_state: Any) -> Iterator[np.random.RandomState]:
    """scikit-learn's `check_random_state`, for use inside the block only.

    Making a generator takes a third of a small fit, and seeding an old one next to nothing.
    """
    if not isinstance(random_state, int):
        from sklearn.utils import check_random_state

        yield check_random_state(random_state)
        return
    try:
        random = _spare_generators.pop()
    except IndexError:
        random = np.random.RandomState()
    random.seed(random_state)
    yield random
    _spare_generators.append(random)
