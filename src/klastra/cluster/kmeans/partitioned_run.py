"""Lloyd's passes over Dask partitions: each part has a `Run` of its own, in its memo.

A step sends the centres to each worker, and gets the sums by label back from each part. A part that
has lost its run makes a new one at the centres of the step before, so it still knows how many rows
have changed. Its labels are the same, and its sums are to rounding.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np

from klastra.cluster.kmeans.partitioned import PartitionedData, combine_labelled, data_of
from klastra.cluster.kmeans.run import Run
from klastra.compute.labelled import Sums
from klastra.compute.partitions import Part


class _Position(NamedTuple):
    """All that it takes to make a part's run again."""

    key: str
    anchors: np.ndarray
    centres: np.ndarray


class PartitionedRun:
    """The methods are those of `Run`, but labelling and summing share one round trip."""

    labels: Any

    def __init__(self, data: PartitionedData, start: np.ndarray, anchors: np.ndarray) -> None:
        self.partitions, self.spherical = data.partitions, data.spherical
        self.centres, self.targets = start.copy(), start.astype(data.dtype)
        self._like, self._key, self._anchors = data.like, uuid.uuid4().hex, anchors

    def assign_rows(self, is_first: bool) -> float:
        before, self.centres = self.centres, self.targets.astype(np.float64)
        position = self._position(self.centres if is_first else before)
        found = self.partitions.map(_step, position, None if is_first else self.targets)
        self._keep_sums([partials for partials, _ in found])
        self._changed = sum(changed for _, changed in found)
        return float(np.square(self.centres - before).sum())

    def sum_rows(self) -> int:
        return self._changed

    def inertia(self) -> float:
        found = self.partitions.map(_measure, self._position(self.centres))
        self.labels, inertia = combine_labelled(found)
        return inertia

    def handed_over(self, rows: np.ndarray, clusters: np.ndarray, anchors: np.ndarray) -> Self:
        places, numbers = self.partitions.locate(rows)
        own = {
            place: (numbers[places == place], clusters[places == place])
            for place in range(len(self.partitions.sizes))
        }
        found = self.partitions.map_some(_hand_over, own, self._position(self.centres), anchors)
        self._key, self._anchors = uuid.uuid4().hex, anchors  # The parts' sums must begin anew.
        self._keep_sums(found)
        return self

    def _position(self, centres: np.ndarray) -> _Position:
        return _Position(self._key, self._anchors, centres)

    def _keep_sums(self, partials: list[np.ndarray]) -> None:
        self.sums = Sums.near(self._like, self._anchors)._replace(partials=np.array(partials))


def _step(part: Part, position: _Position, targets: np.ndarray | None) -> tuple[np.ndarray, int]:
    with _resumed(part, position) as run:
        if targets is None:
            return run.sums.combined(), part.size
        run.targets[:] = targets
        run.assign_rows(False)
        changed = run.sum_rows()
        return run.sums.combined(), changed


def _measure(part: Part, position: _Position) -> tuple[np.ndarray, float]:
    with _resumed(part, position) as run:
        return np.bincount(run.labels, minlength=len(run.centres)), run.inertia()


def _hand_over(
    part: Part, rows: np.ndarray, clusters: np.ndarray, position: _Position, anchors: np.ndarray
) -> np.ndarray:
    with _resumed(part, position) as run:
        return run.handed_over(rows, clusters, anchors.copy()).sums.combined()


@contextmanager
def _resumed(part: Part, position: _Position) -> Iterator[Run]:
    """The part's run, with labels and sums for the position."""
    data, run = data_of(part), part.memo.take(position.key)
    if run and np.array_equal(run.centres, position.centres):
        run = run._replace(X=data.X, weights=data.weights)
    else:
        run = Run.of(data, position.centres, position.anchors.copy())
        run.assign_rows(True)
        run.sum_rows()
    yield run
    part.memo.keep(position.key, run._replace(X=None, weights=None))
