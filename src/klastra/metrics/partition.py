"""Labels of any type as cluster numbers, and the treatment of noise that all scores share."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import column_or_1d

from klastra.compute.compilation import kernel
from klastra.compute.inputs import check_rows, require_choice
from klastra.compute.rows import Rows, as_matrix, as_rows, read_only, take

NOISE = -1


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
            is_missing = bool((names != names).any())
        except TypeError as error:
            raise ValueError("The labels are of mixed types, or some are missing.") from error
        if is_missing:
            raise ValueError("The labels contain NaN. Use -1 for rows that belong to no cluster.")
        return cls(numbers.astype(np.uint32), sizes, members)

    @property
    def is_scorable(self) -> bool:
        return 1 < len(self.sizes) < len(self.labels)

    def require_scorable(self) -> None:
        if not self.is_scorable:
            raise ValueError(
                f"Number of labels is {len(self.sizes)}. "
                "Valid values are 2 to n_samples - 1 (inclusive)"
            )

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


class Labelled(NamedTuple):
    """The rows that a score looks at, and their clusters."""

    X: Rows
    partition: Partition
    kept: np.ndarray | None
    """Which of the caller's rows these are, unless they are all of them."""


def check_labelled(X: Any, labels: Any, noise: str, metric: Any = "euclidean") -> Labelled:
    require_choice("noise", noise, ("cluster", "exclude"))
    rows = check_rows(X)
    labels = column_or_1d(labels, input_name="labels")
    if len(labels) != rows.shape[0]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows.shape[0]} rows, "
            f"but there are {len(labels)} labels."
        )
    if metric == "precomputed" and rows.shape[0] != rows.shape[1]:
        raise ValueError(f"Precomputed distances must be square, but have shape {rows.shape}.")
    if noise == "cluster" or not (is_noise := labels == NOISE).any():
        return Labelled(rows, Partition.of(labels), None)
    kept = np.flatnonzero(~is_noise)
    return Labelled(select(rows, kept, metric), Partition.of(labels[kept]), kept)


def select(X: Rows, chosen: np.ndarray, metric: Any) -> Rows:
    """The chosen rows; of precomputed distances, those among them."""
    return (
        as_rows(as_matrix(X)[np.ix_(chosen, chosen)])
        if metric == "precomputed"
        else take(X, chosen)
    )
