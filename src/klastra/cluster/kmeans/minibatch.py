"""Mini-batch k-means (Sculley 2010): each centre is the running mean of the drawn rows it has won.

A step is too short to share among threads, and the steps depend on each other. So the batches of
many steps are drawn and labelled ahead, on all threads; each step then redoes only the rows whose
bounds the centres' drift has undone. The result is that of labelling each batch in its turn.

Draws, stopping rule and the reseeding of starved centres are scikit-learn's, except that no centre
is put on a row where another one already sits.
"""

import math
from dataclasses import dataclass

import numpy as np

from klastra.cluster.kmeans.bounds import make_bounds
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.groups import arrange
from klastra.cluster.kmeans.nearest import assign
from klastra.cluster.kmeans.running_means import Means, learn
from klastra.cluster.kmeans.starts import draw_rows
from klastra.compute import strips
from klastra.compute.inputs import require_finite
from klastra.compute.points import (
    refresh,
    row_work,
    split_for,
)
from klastra.compute.progress import report
from klastra.compute.rows import SparseRows, row_size, take, take_points

_MOST_VALUES_AHEAD = 2**20  # So that the drawn rows stay in the processor's cache.
_MOST_WORK_AHEAD = 1e9


@dataclass
class Tallies:
    """What the steps remember besides the centres."""

    weights: np.ndarray
    """The weight that each centre has won."""
    rows_since_reseeding: int = 0

    def copy(self) -> "Tallies":
        return Tallies(self.weights.copy(), self.rows_since_reseeding)


@dataclass
class Stopping:
    """Stop when the centres stand still, or a moving average of the batches' inertia stalls."""

    tolerance: float
    patience: float
    smoothing: float
    steps: int = 0
    average: float = math.nan
    lowest: float = math.inf
    stalled: int = 0

    def is_due(self, inertia: float, shift: float) -> bool:
        self.steps += 1
        smoothed = self.average * (1 - self.smoothing) + inertia * self.smoothing
        self.average = inertia if self.steps <= 2 else smoothed
        if self.steps == 1:  # The first batch measures the start, not the steps.
            return False
        self.stalled = 0 if self.average < self.lowest else self.stalled + 1
        self.lowest = min(self.lowest, self.average)
        return shift <= self.tolerance or self.stalled >= self.patience


def descend(
    data: Data,
    descent: "Descent",
    batch: int,
    max_steps: int,
    stopping: Stopping,
    random: np.random.RandomState,
) -> None:
    """Take steps on batches drawn by weight until `stopping` says so."""
    most_rows = min(
        _MOST_VALUES_AHEAD / (row_size(data.X) + 8),
        _MOST_WORK_AHEAD / row_work(data.X, len(descent.tallies.weights)),
    )
    if descent.is_sparse:  # Measuring the drift of such wide centres would cost more than a step.
        most_rows = batch
    ahead = 1
    while stopping.steps < max_steps:
        ahead = max(1, min(ahead, int(most_rows / batch), max_steps - stopping.steps))
        state = random.get_state() if ahead > 1 else None
        rows = draw_rows(data, random.random_sample(ahead * batch))
        descent.label_ahead(Data(take(data.X, rows), spherical=data.spherical))
        for start in range(0, ahead * batch, batch):
            before = descent.centres() if stopping.tolerance else None
            inertia = descent.step(start, start + batch)
            if starved := descent.is_starved:
                if state:  # Reseeding draws next, so give back the numbers of the batches to come.
                    random.set_state(state)
                    random.random_sample(start + batch)
                descent.reseed(start, start + batch, random)
            shift = math.inf if before is None else np.square(descent.centres() - before).sum()
            if stopping.is_due(inertia, shift):
                return
            if starved:
                break
        ahead = 1 if starved else 2 * ahead
        report("mini-batch steps", stopping.steps, max_steps)


class Descent:
    """Centres that move batch by batch. `tallies` is kept up to date."""

    def __init__(self, data: Data, start: np.ndarray, tallies: Tallies, starving: float) -> None:
        self.is_sparse = isinstance(data.X, SparseRows)
        self.points, self.groups = arrange(data.X, start.copy(), data.frame, reused=False)
        refresh(data.X, self.points)
        dense = start[:0] if self.is_sparse else start
        sums = np.zeros((len(dense), dense.shape[1] + 1))
        self.means = Means(
            self.points, self.groups, data.spherical, tallies.weights, sums, dense.copy()
        )
        self.tallies, self.starving = tallies, starving
        self.lightest = tallies.weights.min()
        self.is_starved = False

    def centres(self) -> np.ndarray:
        exact, _, table, norms, *_ = self.points
        return strips.read_out(table, norms, len(exact)) if self.is_sparse else exact.copy()

    def label_ahead(self, batches: Data) -> None:
        X, points, groups = batches.X, self.points, self.groups
        self.batches, self.bounds = batches, make_bounds(batches.size, groups)
        if not self.is_sparse:
            self.means.labelled_with[:] = points.exact
        blocks = split_for(X, len(points.exact))
        require_finite(X, assign(blocks, X, points, groups, None, self.bounds, True))

    def step(self, start: int, stop: int) -> float:
        """Learn from these rows of the batches, and return their inertia."""
        X, tallies = self.batches.X, self.tallies
        if start:
            assign.one_block(start, stop, X, self.points, self.groups, None, self.bounds, False)
        tallies.rows_since_reseeding += stop - start
        is_due = self.lightest == 0 or tallies.rows_since_reseeding >= 10 * len(tallies.weights)
        if is_due:
            tallies.rows_since_reseeding = 0
        inertia, self.lightest, heaviest = learn(
            X, start, stop, self.batches.weights, self.bounds.labels, self.means
        )
        self.is_starved = is_due and self.lightest < self.starving * heaviest
        return inertia

    def reseed(self, start: int, stop: int, random: np.random.RandomState) -> None:
        """Move starved centres to random rows of the last batch."""
        weights, size = self.tallies.weights, stop - start
        starved = weights < self.starving * weights.max()
        if starved.sum() > size / 2:
            starved[np.argsort(weights)[size // 2 :]] = False
        if starved.all() or not starved.any():
            return
        drawn = self.batches.subset(start + random.choice(size, starved.sum(), replace=False))
        centres = self.centres()
        free = np.flatnonzero(drawn.distances(centres, drawn.label(centres)[0]) > 0)
        centres[np.flatnonzero(starved)[free]] = take_points(drawn.X, free)
        self.points.exact[:] = centres
        refresh(drawn.X, self.points)
        # As heavy as the lightest of the rest, so that they are not starved again at once.
        self.lightest = weights[starved] = weights[~starved].min()
