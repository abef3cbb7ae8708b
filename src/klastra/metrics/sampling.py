"""A random sample for the quadratic scores, in which every cluster keeps a few rows.

The rows drawn are scikit-learn's for the same seed. If that leaves any cluster short, its next rows
in the same shuffle are added, and all rows are weighted to give each cluster its true share.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from klastra.compute.inputs import require_integer
from klastra.compute.pairs import require_finite_values
from klastra.compute.rows import Rows
from klastra.metrics.partition import Partition, select

_FEWEST, _ENOUGH = 2, 10


class Sample(NamedTuple):
    X: Rows
    partition: Partition
    weights: np.ndarray | None


def draw_sample(
    X: Rows, partition: Partition, metric: Any, size: int | None, random_state: Any
) -> Sample:
    require_integer("sample_size", size, 1, (None,))
    labels, sizes, _ = partition
    if size is None or size >= len(labels):
        return Sample(X, partition, None)
    require_finite_values(X, metric)
    shuffled = check_random_state(random_state).permutation(len(labels))
    chosen, rest = shuffled[:size], shuffled[size:]
    wanted = np.minimum(sizes, np.clip(size // (2 * len(sizes)), _FEWEST, _ENOUGH))
    lacking = np.maximum(wanted - np.bincount(labels[chosen], minlength=len(sizes)), 0)
    if lacking.any():
        rest = rest[lacking[labels[rest]] > 0]
        rest = rest[np.argsort(labels[rest], kind="stable")]
        ranks = np.arange(len(rest)) - labels[rest].searchsorted(labels[rest])
        chosen = np.concatenate([chosen, rest[ranks < lacking[labels[rest]]]])
    drawn = Partition.of(labels[chosen])
    weights = (sizes / drawn.sizes)[drawn.labels] if lacking.any() else None
    return Sample(select(X, chosen, metric), drawn, weights)
