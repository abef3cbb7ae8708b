"""A random sample for the quadratic scores, in which every cluster keeps a few rows.

The rows drawn are scikit-learn's for the same seed. If that leaves any cluster short, its next rows
in the same shuffle are added, and all rows are weighted to give each cluster its true share.

A shuffle takes memory for every row, so on Dask the same kind of sample is drawn cluster by
cluster. Its rows are others, but they do not depend on the partitions.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from klastra.compute.inputs import require_integer
from klastra.compute.rows import Rows
from klastra.metrics.partition import Labelled, Partition
from klastra.metrics.parts import LabelledParts

_FEWEST, _ENOUGH = 2, 10


class Sample(NamedTuple):
    X: Rows
    partition: Partition
    weights: np.ndarray | None


def draw_sample(labelled: Labelled | LabelledParts, size: int | None, random_state: Any) -> Sample:
    require_integer("sample_size", size, 1, (None,))
    sizes = labelled.sizes
    size = int(min(size or np.inf, sizes.sum()))
    if isinstance(labelled, Labelled) and size == sizes.sum():
        return Sample(labelled.rows(), labelled.partition, None)
    wanted = np.minimum(sizes, np.clip(size // (2 * len(sizes)), _FEWEST, _ENOUGH))
    random = check_random_state(random_state)
    if isinstance(labelled, Labelled):
        labelled.require_finite()
        chosen, labels = _from_shuffle(labelled.partition.labels, size, wanted, random)
    else:
        chosen, labels = _by_cluster(sizes, size, wanted, random)
    drawn = Partition.of(labels)
    weights = (sizes / drawn.sizes)[drawn.labels] if len(chosen) > size else None
    return Sample(labelled.take(chosen), drawn, weights)


def _from_shuffle(
    labels: np.ndarray, size: int, wanted: np.ndarray, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    shuffled = random.permutation(len(labels))
    chosen, rest = shuffled[:size], shuffled[size:]
    lacking = np.maximum(wanted - np.bincount(labels[chosen], minlength=len(wanted)), 0)
    if lacking.any():
        rest = rest[lacking[labels[rest]] > 0]
        rest = rest[np.argsort(labels[rest], kind="stable")]
        ranks = np.arange(len(rest)) - labels[rest].searchsorted(labels[rest])
        chosen = np.concatenate([chosen, rest[ranks < lacking[labels[rest]]]])
    return chosen, labels[chosen]


def _by_cluster(
    sizes: np.ndarray, size: int, wanted: np.ndarray, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Places in the order of the clusters, and their labels."""
    choose = partial(np.random.default_rng(random.randint(2**31)).choice, replace=False)
    stops = np.cumsum(sizes)
    counts = np.bincount(stops.searchsorted(choose(stops[-1], size), "right"), minlength=len(sizes))
    counts = np.maximum(counts, wanted)
    labels = np.repeat(np.arange(len(sizes)), counts)
    return np.concatenate(list(map(choose, sizes, counts))) + (stops - sizes)[labels], labels
