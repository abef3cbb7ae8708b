"""Dask's arrays and frames as input, and methods that answer them lazily.

One value for each row of a frame is a series on that frame. An array would not do: Dask cannot
assign one after a shuffle, nor where it later chooses to join the files that it reads.

Dask is imported only once such input has come, so nothing else needs it installed.
"""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from klastra.compute.inputs import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])

_configuring = threading.Lock()


@contextmanager
def configured(settings: dict[str, Any]) -> Iterator[None]:
    """Dask's settings are those of all threads, so two at once would restore each other's."""
    import dask

    with _configuring, dask.config.set(settings):
        yield


def as_dask_array(values: Any) -> Any:
    """An array as it is; a frame or series with a chunk for each of its partitions."""
    if not hasattr(values, "_meta"):
        raise TypeError(f"Expected a Dask array or frame, but got a {type(values).__name__}.")
    if not hasattr(values, "map_partitions"):
        return values
    from dask.utils import get_default_shuffle_method

    # Each selection from a frame becomes a graph of its own, yet their rows must match. Tuning
    # joins the files of which few columns are read; a shuffle by disk leaves the order to chance.
    shuffle = get_default_shuffle_method().replace("disk", "tasks")
    with configured({"optimization.tune.active": False, "dataframe.shuffle.method": shuffle}):
        return values.map_partitions(np.asarray, meta=np.asarray(values._meta))


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def check_dask(X: Any, estimator: Any = None, reset: bool = True) -> Any:
    """A frame, or an array with whole rows in each chunk, of float32 or float64. Still lazy.

    An estimator records or checks the columns.
    """
    X = X if is_frame(X) else as_dask_array(X)
    if X.ndim != 2:
        raise ValueError(f"Expected rows and columns, but X has {X.ndim} dimension(s).")
    types = set(X.dtypes) if is_frame(X) else {X.dtype}
    if any(getattr(one, "kind", "") == "c" for one in types):
        raise ValueError("Complex data not supported.")
    if is_frame(X):
        _require_numbers(X)
    if not _width(X) > 0:
        raise ValueError("X has no columns, or an unknown number: call X.compute_chunk_sizes().")
    if estimator is not None:
        from sklearn.utils.validation import validate_data

        header = X._meta if is_frame(X) else np.empty((0, X.shape[1]))
        validate_data(estimator, header, reset=reset, skip_check_array=True)
    X = X.astype(np.float32 if types == {np.dtype(np.float32)} else np.float64)
    return X if is_frame(X) else X.rechunk({1: -1})


def dask_rows(X: Any, estimator: Any = None, reset: bool = True) -> Any:
    """As `check_dask`, but always an array."""
    return as_dask_array(check_dask(X, estimator, reset))


def _width(X: Any) -> Any:
    return len(X.columns) if is_frame(X) else X.shape[1]


def _require_numbers(frame: Any) -> None:
    """Columns of objects may hold numbers, which shows only when they are computed."""
    from pandas.api.types import is_bool_dtype, is_numeric_dtype, is_object_dtype

    for name, dtype in frame.dtypes.items():
        held = dtype.categories.dtype if hasattr(dtype, "categories") else dtype
        if not (is_numeric_dtype(held) or is_bool_dtype(held) or is_object_dtype(dtype)):
            raise ValueError(
                f"X must hold numbers, but its column {name!r} is of type {dtype}. "
                "Encode it, or leave it out."
            )


def lazy_on_dask(method: Method) -> Method:
    """For an estimator's method of `X` alone, whose answer for a row needs no other row."""

    @wraps(method)
    def either(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        self._require_fitted()
        return map_method(self, method.__name__, check_dask(X, self, reset=False))

    return cast(Method, either)


def map_method(estimator: Any, name: str, X: Any) -> Any:
    """A method's answers for the result of `check_dask`, by the estimator as it is now."""
    import dask

    estimator = copy(estimator)
    vars(estimator).pop("feature_names_in_", None)  # The chunks are plain arrays.
    row = np.ones((1, _width(X)), X.dtypes.iloc[0] if is_frame(X) else X.dtype)
    if not isinstance(example := getattr(estimator, name)(row), np.ndarray):
        raise TypeError("set_output would gather a Dask result. Leave it at 'default' for Dask.")
    key, empty = f"model-{uuid.uuid4().hex}", example[:0]
    function = dask.delayed(getattr(estimator, name), name=key, traverse=False)  # Sent once.
    if is_frame(X) and empty.ndim == 1:
        return X.map_partitions(_series, function, empty, meta=_series(X._meta, function, empty))
    rows = as_dask_array(X)
    return rows.map_blocks(
        _answer,
        function,
        empty,
        chunks=(rows.chunks[0], *empty.shape[1:]),
        drop_axis=1 if empty.ndim == 1 else None,
        meta=empty,
    )


def _answer(chunk: Any, function: Callable[[Any], np.ndarray], empty: np.ndarray) -> np.ndarray:
    return function(chunk) if chunk.shape[0] else empty


def _series(frame: Any, function: Callable[[Any], np.ndarray], empty: np.ndarray) -> Any:
    import pandas as pd

    return pd.Series(_answer(frame.to_numpy(), function, empty), frame.index)
