"""Labels of any type as cluster numbers, and the treatment of noise that all scores share."""

from typing import Any, NamedTuple

import numpy as np

from klastra.compute.compilation import kernel
from klastra.compute.inputs import check_rows, refuse_dask, require_choice
from klastra.compute.pairs import require_finite_values
from klastra.compute.rows import Rows, as_matrix, as_rows, read_only, take, values_of

NOISE = -1

_MIXED = "The labels are of mixed types, or some are missing."


class Partition(NamedTuple):
    labels: np.ndarray
    """Each row's cluster, numbered from 0 without gaps."""
    sizes: np.ndarray
    members: np.ndarray
    """One row of each cluster."""

    @classmethod
    def of(cls, labels: np.ndarray) -> "Partition":
        """Number the clusters in the order of their labels."""
        if labels.dtype.kind not in "iub" or not len(labels):
            return cls._by_sorting(labels)
        lowest = int(labels.min())
        span = int(labels.max()) - lowest + 1
        if span > 2 * len(labels) or lowest > 2**62:
            return cls._by_sorting(labels)
        numbers, sizes, members = (
            np.empty(len(labels), np.uint32),
            np.zeros(span, np.intp),
            np.empty(span, np.intp),
        )
        wide = labels if labels.dtype == np.int32 else labels.astype(np.int64, copy=False)
        _count(read_only(np.ascontiguousarray(wide)), lowest, numbers, sizes, members)
        if not (used := sizes > 0).all():
            numbers = (np.cumsum(used) - 1).astype(np.uint32).take(numbers)
        return cls(numbers, sizes[used], members[used])

    @classmethod
    def _by_sorting(cls, labels: np.ndarray) -> "Partition":
        try:
            names, members, numbers, sizes = np.unique(labels, True, True, True)
            has_nan = (names != names).any()
        except TypeError as error:
            raise ValueError(_MIXED) from error
        if has_nan or (names.dtype.kind == "f" and np.isinf(names).any()):
            cause = "NaN" if has_nan else "infinity"
            raise ValueError(f"Input labels contains {cause}. Use -1 for rows in no cluster.")
        return cls(numbers.astype(np.uint32), sizes, members)

    def order(self) -> np.ndarray:
        """The row numbers, cluster by cluster."""
        narrow = self.labels.astype(np.min_scalar_type(len(self.sizes)))  # Sorted by radix.
        return np.argsort(narrow, kind="stable")


@kernel
def _count(
    labels: np.ndarray, lowest: int, numbers: np.ndarray, sizes: np.ndarray, members: np.ndarray
) -> None:
    for row in range(labels.size):
        number = np.uint32(labels[row] - lowest)
        numbers[row] = number
        sizes[number] += 1
        members[number] = row


def is_scorable(sizes: np.ndarray) -> bool:
    return bool(1 < len(sizes) < sizes.sum())


def require_scorable(sizes: np.ndarray) -> None:
    if not is_scorable(sizes):
        raise ValueError(
            f"Number of labels is {len(sizes)}. Valid values are 2 to n_samples - 1 (inclusive)"
        )


class Labelled(NamedTuple):
    """The caller's rows, and the clusters of those that a score looks at."""

    X: Rows
    partition: Partition
    kept: np.ndarray | None = None
    """Which rows those are, unless they are all of them."""
    names: np.ndarray = np.empty(0)
    """The caller's label for each cluster."""
    metric: Any = "euclidean"

    @property
    def sizes(self) -> np.ndarray:
        return self.partition.sizes

    @property
    def total(self) -> int:
        return self.X.shape[0]

    def rows(self) -> Rows:
        """The kept rows, which are a copy unless they are all."""
        return self.X if self.kept is None else self.take(np.arange(len(self.kept)))

    def take(self, chosen: np.ndarray) -> Rows:
        """Some of the kept rows; of precomputed distances, those among them."""
        chosen = chosen if self.kept is None else self.kept[chosen]
        if self.metric == "precomputed":
            return as_rows(as_matrix(self.X)[np.ix_(chosen, chosen)])
        return take(self.X, chosen)

    def by_row(self, values: Any) -> np.ndarray:
        """The kept rows' values, with NaN for the others."""
        spread = np.full(self.total, np.nan, values_of(self.X).dtype)
        spread[slice(None) if self.kept is None else self.kept] = values
        return spread

    @np.errstate(all="ignore")
    def require_finite(self) -> None:
        """Rows that are left out may hold anything."""
        if not abs(values_of(self.X).sum(dtype=np.float64)) < 1e300:
            require_finite_values(self.rows(), self.metric)


def check_labels(labels: Any, name: str = "labels") -> np.ndarray:
    if type(labels) is np.ndarray and labels.ndim == 1 and labels.dtype.kind in "iub":
        return labels  # scikit-learn's check takes as long as a small score.
    from sklearn.utils import column_or_1d  # here, since a saved model needs only the above

    refuse_dask(labels, name)
    return column_or_1d(labels, input_name=name)


def _find_noise(labels: np.ndarray) -> np.ndarray:
    try:
        return labels == NOISE
    except TypeError as error:  # pandas' NA is neither equal nor unequal.
        raise ValueError(_MIXED) from error


def check_labelled(X: Any, labels: Any, noise: str, metric: Any = "euclidean") -> Labelled:
    require_choice("noise", noise, ("cluster", "exclude"))
    rows, labels, kept = check_rows(X), check_labels(labels), None
    if len(labels) != rows.shape[0]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows.shape[0]} rows, "
            f"but there are {len(labels)} labels."
        )
    if metric == "precomputed" and rows.shape[0] != rows.shape[1]:
        raise ValueError(f"Precomputed distances must be square, but have shape {rows.shape}.")
    if noise == "exclude" and (is_noise := _find_noise(labels)).any():
        kept = np.flatnonzero(~is_noise)
        labels = labels[kept]
    partition = Partition.of(labels)
    return Labelled(rows, partition, kept, labels[partition.members], metric)
