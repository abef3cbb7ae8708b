"""Take what a user has at hand: rows, labels, a fitted estimator, an `Analysis`, a `Comparison`."""

from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from klastra.analysis.encoded import Encoded, cluster_sizes
from klastra.compute.inputs import is_dask, refuse_dask
from klastra.metrics.partition import NOISE, Partition, check_labels
from klastra.plot.style import Clusters
from klastra.tables.frames import read_frame
from klastra.tables.names import resolve_names


class Labelling(NamedTuple):
    labels: np.ndarray
    """Cluster numbers, and -1 for noise."""
    clusters: Clusters
    centres: np.ndarray | None = None
    """By cluster number, if an estimator has its own."""


def is_result(data: Any) -> bool:
    """Whether it is an `Analysis` or a `Comparison`, which live in a package above this one."""
    return isinstance(vars(data).get("_encoded"), Encoded) if hasattr(data, "__dict__") else False


def is_estimator(data: Any) -> bool:
    return callable(getattr(type(data), "fit", None))


def rows_of(data: Any) -> Encoded:
    if is_result(data):
        return data._encoded
    if is_estimator(data):
        raise ValueError("an estimator holds no rows to draw: give X first, and then the estimator")
    refuse_dask(data, "X")
    cells = None
    is_frame = nw.dependencies.is_pandas_like_dataframe(data)  # whose names may repeat
    if is_frame or isinstance(nw.from_native(data, pass_through=True), nw.DataFrame | nw.LazyFrame):
        cells = read_frame(data).cells.with_columns(pl.selectors.numeric().cast(pl.Float64))
        if not (numbers := [column for column in cells if column.dtype.is_numeric()]):
            raise ValueError("X has no numeric column: draw the result of klastra.analyze(X)")
        data = pl.DataFrame(numbers).to_numpy()
    kinds = [np.float64, np.float32]
    matrix = check_array(data, accept_sparse="csr", dtype=kinds, ensure_all_finite=False)
    if not np.isfinite(matrix if isinstance(matrix, np.ndarray) else matrix.data).all():
        raise ValueError(
            "X has blanks or infinite values: fill them, or draw the result of klastra.analyze(X)"
        )
    return Encoded(matrix, cells)


def labelling_of(data: Any, rows: Encoded, labels: Any) -> Labelling:
    """Without `labels`, those of an `Analysis`; plain rows are then one cluster."""
    if is_result(data) and rows.labels is None:
        if labels is None or isinstance(labels, str):
            if labels not in data.labels:
                known = ", ".join(map(repr, data.labels))
                raise ValueError(f"name one algorithm of the comparison, of {known}")
            labels = data.labels[labels]
    elif rows.labels is not None and labels is None:
        return Labelling(rows.labels, clusters_of(data.summary))
    size, centres = rows.matrix.shape[0], None
    if labels is None:
        return Labelling(np.zeros(size, np.intp), Clusters({0: size}, {0: "rows"}, {}, False))
    if is_estimator(labels):
        check_is_fitted(labels)
        centres = getattr(labels, "cluster_centers_", getattr(labels, "means_", None))
        if is_result(data) or getattr(centres, "shape", ())[1:] != rows.matrix.shape[1:]:
            centres = None  # They lie in another space than the one drawn.
        labels = _labels_from(labels, rows.matrix if is_result(data) else data, size)
    elif rows.indices is not None and np.shape(labels) == (rows.size,):
        labels = np.asarray(labels)[rows.indices]
    return numbered(labels, size)._replace(centres=centres)


def clusters_of(summary: Any) -> Clusters:
    names = {one.cluster: f"{one.cluster}: {one.name}" for one in summary.profiles}
    by_size = sorted(summary.profiles, key=lambda one: -one.size)
    return Clusters({one.cluster: one.size for one in by_size}, names)


def _labels_from(model: Any, X: Any, size: int) -> Any:
    """The rows are taken for those that it was fitted to, if they are as many and not in Dask."""
    own = getattr(model, "labels_", ())
    is_own = not is_dask(own) and len(own) == size
    if is_own or (hasattr(model, "labels_") and not hasattr(model, "predict")):
        return model.labels_
    if not hasattr(model, "predict"):
        raise ValueError(f"{type(model).__name__} has neither labels_ nor predict")
    return model.predict(X)


def numbered(labels: Any, size: int) -> Labelling:
    """Whole numbers stay, and the negative ones are noise. Other labels become names."""
    labels = check_labels(labels)
    if len(labels) != size:
        raise ValueError(f"there are {size:,} rows, but {len(labels):,} labels")
    partition = Partition.of(labels)
    given = labels[partition.members].tolist()
    if all(_is_whole(label) for label in given):
        numbers = np.maximum(labels.astype(np.int64), NOISE)
        return Labelling(numbers, Clusters(cluster_sizes(numbers)))
    numbers, names = partition.labels.astype(np.int64), dict(enumerate(map(str, given)))
    return Labelling(numbers, Clusters(cluster_sizes(numbers), names, has_numbers=False))


def _is_whole(label: Any) -> bool:
    is_number = isinstance(label, Integral) or (isinstance(label, float) and label.is_integer())
    return is_number and not isinstance(label, bool) and abs(label) < 2**62


def axis_names(rows: Encoded, columns: Any) -> list[str]:
    """Two columns of numbers or dates, each by name or by position."""
    if isinstance(columns, str) or not hasattr(columns, "__len__") or len(columns) != 2:
        raise ValueError(f"columns must be two names or positions, not {columns!r}")
    names = rows.names
    for column in columns:
        if isinstance(column, Integral) and not -len(names) <= int(column) < len(names):
            raise ValueError(f"columns: there is no position {column} among {len(names)} columns")
    asked = [names[int(column)] if isinstance(column, Integral) else column for column in columns]
    return resolve_names(asked, [*rows.numbers, *rows.dates], "columns (of numbers or dates)")
