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
from klastra.cluster.kmeans.groups import Groups, arrange, record_drift
from klastra.cluster.kmeans.lloyd import to_sphere
from klastra.cluster.kmeans.nearest import assign
from klastra.cluster.kmeans.starts import draw_rows
from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.compute.inputs import require_finite
from klastra.compute.labelled import add_weighted
from klastra.compute.points import (
    Points,
    dense_distance,
    refresh,
    row_distance,
    row_work,
    split_for,
)
from klastra.compute.progress import report
from klastra.compute.rows import Rows, anchors_for, row_size, take, take_points, weight_of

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
        return (self.tolerance > 0 and shift <= self.tolerance) or self.stalled >= self.patience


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
        _MOST_WORK_AHEAD / row_work(data.X, len(descent.centres)),
    )
    ahead = 1
    while stopping.steps < max_steps:
        ahead = max(1, min(ahead, int(most_rows / batch), max_steps - stopping.steps))
        state = random.get_state() if ahead > 1 else None
        rows = draw_rows(data, random.random_sample(ahead * batch))
        descent.label_ahead(Data(take(data.X, rows), spherical=data.spherical))
        for start in range(0, ahead * batch, batch):
            inertia, shift = descent.step(start, start + batch)
            if starved := descent.is_starved:
                if state:  # Reseeding draws next, so give back the numbers of the batches to come.
                    random.set_state(state)
                    random.random_sample(start + batch)
                shift += descent.reseed(start, start + batch, random)
            if stopping.is_due(inertia, shift):
                return
            if starved:
                break
        ahead = 1 if starved else 2 * ahead
        report("mini-batch steps", stopping.steps, max_steps)


class Descent:
    """Centres that move batch by batch. `tallies` is kept up to date."""

    def __init__(self, data: Data, start: np.ndarray, tallies: Tallies, starving: float) -> None:
        self.points, self.groups = arrange(data.X, start.copy(), data.frame, reused=False)
        self.centres = self.points.exact
        self.tallies, self.starving = tallies, starving
        self.anchors = anchors_for(data.X, self.centres)
        self.sums = np.zeros((len(start), start.shape[1] + 1))
        refresh(data.X, self.points)
        self.lightest = tallies.weights.min()
        self.is_starved = False

    def label_ahead(self, batches: Data) -> None:
        self.batches, self.labelled_with = batches, self.centres.copy()
        self.bounds = make_bounds(batches.size, self.groups)
        blocks = split_for(batches.X, len(self.centres))
        require_finite(
            batches.X, assign(blocks, batches.X, self.points, self.groups, None, self.bounds, True)
        )

    def step(self, start: int, stop: int) -> tuple[float, float]:
        """Learn from these rows of the batches. Return their inertia and the squared moves."""
        batches, tallies, points, groups = self.batches, self.tallies, self.points, self.groups
        if start:
            assign.one_block(start, stop, batches.X, points, groups, None, self.bounds, False)
        tallies.rows_since_reseeding += stop - start
        is_due = self.lightest == 0 or tallies.rows_since_reseeding >= 10 * len(self.centres)
        if is_due:
            tallies.rows_since_reseeding = 0
        inertia = _sum_batch(
            batches.X,
            start,
            stop,
            batches.weights,
            self.bounds.labels,
            points,
            self.anchors,
            self.sums,
        )
        shift, self.lightest, heaviest = _absorb(
            batches.X,
            self.sums,
            self.anchors,
            batches.spherical,
            tallies.weights,
            self.labelled_with,
            points,
            groups,
        )
        self.is_starved = is_due and self.lightest < self.starving * heaviest
        return inertia, shift

    def reseed(self, start: int, stop: int, random: np.random.RandomState) -> float:
        """Move starved centres to random rows of the last batch. Return the squared moves."""
        weights, size = self.tallies.weights, stop - start
        starved = weights < self.starving * weights.max()
        if starved.sum() > size / 2:
            starved[np.argsort(weights)[size // 2 :]] = False
        if starved.all() or not starved.any():
            return 0.0
        drawn = self.batches.subset(start + random.choice(size, starved.sum(), replace=False))
        labels = drawn.label(self.centres)[0]
        is_free = drawn.distances(self.centres, labels) > 0
        moved, targets = (
            np.flatnonzero(starved)[is_free],
            take_points(drawn.X, np.flatnonzero(is_free)),
        )
        shift = np.square(self.centres[moved] - targets).sum()
        self.centres[moved] = targets
        refresh(drawn.X, self.points)
        # As heavy as the lightest of the rest, so that they are not starved again at once.
        self.lightest = weights[starved] = weights[~starved].min()
        return float(shift)


@kernel
def _sum_batch(
    X: Rows,
    start: int,
    stop: int,
    weights: np.ndarray,
    labels: np.ndarray,
    points: Points,
    anchors: np.ndarray,
    sums: np.ndarray,
) -> float:
    inertia = 0.0
    for row in range(start, stop):
        label, weight = simd.read(labels, row), weight_of(weights, row)
        inertia += weight * row_distance(X, row, points, label)
        add_weighted(X, row, weight, anchors, sums, label)
    return inertia


@kernel
def _absorb(
    X: Rows,
    sums: np.ndarray,
    anchors: np.ndarray,
    spherical: bool,
    weights: np.ndarray,
    labelled_with: np.ndarray,
    points: Points,
    groups: Groups,
) -> tuple[float, float, float]:
    """Empty `sums` into the running means. Return the squared moves and the extreme weights."""
    for group in range(groups.largest_drift.size):
        groups.largest_drift[group] = 0
    shift, lightest, heaviest = 0.0, np.inf, 0.0
    for centre in range(weights.size):
        if sums[centre, -1]:
            shift += _absorb_one(sums, anchors, spherical, weights, points.exact, centre)
        drift = dense_distance(labelled_with, centre, points.exact, centre)
        record_drift(groups, centre, drift, points.scale)
        lightest, heaviest = min(lightest, weights[centre]), max(heaviest, weights[centre])
    refresh(X, points)
    return shift, lightest, heaviest


@helper
def _absorb_one(
    sums: np.ndarray,
    anchors: np.ndarray,
    spherical: bool,
    weights: np.ndarray,
    centres: np.ndarray,
    centre: int,
) -> float:
    won, columns = sums[centre, -1], centres.shape[1]
    weights[centre] += won
    share = 1 / weights[centre]
    for column in range(columns):  # The new centre takes the place of the sums for a moment.
        pull = sums[centre, column] + won * (anchors[centre, column] - centres[centre, column])
        sums[centre, column] = centres[centre, column] + pull * share
    if spherical:
        to_sphere(sums, centre, centres)
    move = dense_distance(centres, centre, sums, centre)
    for column in range(columns):
        centres[centre, column] = sums[centre, column]
    for column in range(columns + 1):
        sums[centre, column] = 0.0
    return move
