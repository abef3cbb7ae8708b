"""The best of several k-means runs: the lowest sum of squares, and the earliest on a tie.

Where a pass over the rows is short, the threads take a run each, which spares them meeting after
every pass. The result is the same either way.
"""

from collections.abc import Callable, Sequence

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.lloyd import Clustering, lloyd
from klastra.cluster.kmeans.partitioned import AnyData, Sizes
from klastra.compute.blocks import MOST_WORK
from klastra.compute.compilation import kernel
from klastra.compute.points import row_work, split_for
from klastra.compute.progress import is_verbose
from klastra.compute.threads import reduce_threads, thread_count

_LEAST_WORK = 3e5  # Shorter runs spend most of their time holding the GIL.


def best_run(
    data: AnyData,
    count: int,
    starts: Sequence[Callable[[], np.ndarray]],
    max_steps: int,
    tolerance: float,
) -> Clustering:
    """Run Lloyd's algorithm from the `count` centres that each of `starts` returns."""

    def run(start: Callable[[], np.ndarray]) -> Clustering:
        return lloyd(data, start(), max_steps, tolerance)

    is_shared = isinstance(data, Data) and _suits_threads(data, count, len(starts))
    return reduce_threads(run, _better, starts, "k-means starts", in_turn=not is_shared)


def _suits_threads(data: Data, count: int, starts: int) -> bool:
    if is_verbose() or not _LEAST_WORK < data.size * row_work(data.X, count) < MOST_WORK / 4:
        return False
    return starts >= 4 * thread_count() or split_for(data.X, count).size == data.size


def _better(best: Clustering, run: Clustering) -> Clustering:
    """The same clusters under other numbers are no improvement."""
    if run.inertia >= best.inertia:
        return best
    if isinstance(run.labels, Sizes):  # Rounding must not choose: it varies if a worker is lost.
        is_alike = sorted(run.labels.rows) == sorted(best.labels.rows)
        return best if is_alike and run.inertia > best.inertia * (1 - 1e-6) else run
    return best if _is_renumbering(run.labels, best.labels, np.full(len(run.centres), -1)) else run


@kernel
def _is_renumbering(labels: np.ndarray, others: np.ndarray, pairing: np.ndarray) -> bool:
    for row in range(labels.size):
        if pairing[labels[row]] != others[row]:
            if pairing[labels[row]] >= 0:
                return False
            pairing[labels[row]] = others[row]
    return True
