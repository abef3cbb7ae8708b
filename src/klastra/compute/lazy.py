"""Dask's arrays and frames as input, and methods that answer them with a lazy array.

Dask is imported only once such input has come, so nothing else needs it installed.
"""

import uuid
from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from klastra.compute.inputs import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def dask_rows(X: Any, estimator: Any = None, reset: bool = True) -> Any:
    """A Dask array of float32 or float64 with whole rows in each chunk. Nothing is computed.

    An estimator records or checks the columns.
    """
    if X.ndim != 2:
        raise ValueError(f"Expected rows and columns, but X has {X.ndim} dimension(s).")
    is_frame = hasattr(X, "columns")
    types = set(X.dtypes) if is_frame else {X.dtype}
    if any(getattr(one, "kind", "") == "c" for one in types):
        raise ValueError("Complex data not supported.")
    matrix = X.astype(np.float32 if types == {np.dtype(np.float32)} else np.float64)
    matrix = matrix.to_dask_array() if is_frame else matrix
    if not matrix.shape[1] > 0:
        raise ValueError("X has no columns, or an unknown number: call X.compute_chunk_sizes().")
    if estimator is not None:
        from sklearn.utils.validation import validate_data

        header = X._meta if is_frame else np.empty((0, X.shape[1]))
        validate_data(estimator, header, reset=reset, skip_check_array=True)
    return matrix.rechunk({1: -1})


def lazy_on_dask(method: Method) -> Method:
    """For an estimator's method of `X` alone, whose answer for a row needs no other row."""

    @wraps(method)
    def either(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        self._require_fitted()
        return map_method(self, method.__name__, dask_rows(X, self, reset=False))

    return cast(Method, either)


def map_method(estimator: Any, name: str, rows: Any) -> Any:
    """A method's answers for `dask_rows`, by the estimator as it is now."""
    estimator = copy(estimator)
    vars(estimator).pop("feature_names_in_", None)  # The chunks are plain arrays.
    example = getattr(estimator, name)(np.ones((1, rows.shape[1]), rows.dtype))
    if not isinstance(example, np.ndarray):
        raise TypeError("set_output would gather a Dask result. Leave it at 'default' for Dask.")
    return map_chunks(getattr(estimator, name), rows, example)


def map_chunks(function: Callable[[Any], np.ndarray], rows: Any, example: np.ndarray) -> Any:
    """`function` of each chunk of `dask_rows`. Its answers have the type and width of `example`."""
    import dask

    empty = example[:0]
    return rows.map_blocks(
        _answer,
        dask.delayed(function, name=f"model-{uuid.uuid4().hex}", traverse=False),  # Sent once.
        empty,
        chunks=(rows.chunks[0], *empty.shape[1:]),
        drop_axis=1 if empty.ndim == 1 else None,
        meta=empty,
    )


def _answer(chunk: Any, function: Callable[[Any], np.ndarray], empty: np.ndarray) -> np.ndarray:
    return function(chunk) if chunk.shape[0] else empty
