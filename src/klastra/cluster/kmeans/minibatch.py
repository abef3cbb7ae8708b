"""Mini-batch k-means (Sculley 2010): each centre is the running mean of the drawn rows it has won.

A step is too short to share among threads, and the steps depend on each other. So while one
thread steps, the others label the batches of the steps to come; each step then redoes only the rows
whose bounds the centres' drift has undone. The result is that of labelling each batch in its turn.

Draws, stopping rule and the reseeding of starved centres are scikit-learn's, except that no centre
is put on a row where another one already sits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from klastra.cluster.kmeans.bounds import Bounds, make_bounds
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.groups import arrange
from klastra.cluster.kmeans.nearest import assign, assign_block
from klastra.cluster.kmeans.partitioned import AnyData
from klastra.cluster.kmeans.run import move_centres
from klastra.cluster.kmeans.running_means import Means, learn, put_on_rows
from klastra.compute import strips
from klastra.compute.blocks import MOST_WORK
from klastra.compute.inputs import require_finite
from klastra.compute.labelled import NOWHERE, sum_of_squares
from klastra.compute.points import (
    AnyPoints,
    Points,
    refresh,
    row_work,
    split_for,
)
from klastra.compute.progress import report, say
from klastra.compute.rows import UNWEIGHTED, SparseRows, row_size
from klastra.compute.threads import call_all

_MOST_VALUES_AHEAD = 750_000  # So that the drawn rows stay in the processor's cache.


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
    max_steps: int
    is_due: bool = False
    steps: int = 0
    average: float = math.nan
    lowest: float = math.inf
    stalled: int = 0
    converged: str = ""
    """Why the steps ended early, if they did."""

    def note(self, inertia: float, shift: float) -> bool:
        """Count a step, and return whether it is the last."""
        self.steps += 1
        smoothed = self.average * (1 - self.smoothing) + inertia * self.smoothing
        self.average = inertia if self.steps <= 2 else smoothed
        self.is_due = self.steps >= self.max_steps
        if self.steps > 1:  # The first batch measures the start, not the steps.
            self.stalled = 0 if self.average < self.lowest else self.stalled + 1
            self.lowest = min(self.lowest, self.average)
            if shift <= self.tolerance:
                self.converged = "small centers change"
            elif self.stalled >= self.patience:
                self.converged = "lack of improvement in inertia"
            self.is_due |= bool(self.converged)
        return self.is_due


class Window(NamedTuple):
    """The batches of some steps, with room to label them against a copy of the centres."""

    batches: Data
    bounds: Bounds
    points: AnyPoints


def descend(
    data: AnyData, descent: "Descent", batch: int, stopping: Stopping, random: np.random.RandomState
) -> None:
    """Take steps on batches drawn by weight until `stopping` says so."""
    count = len(descent.tallies.weights)
    most_rows = min(
        _MOST_VALUES_AHEAD / (row_size(data.like) + 8), MOST_WORK / row_work(data.like, count)
    )
    # Measuring how far sparse rows' wide centres have drifted would cost more than a step.
    most_ahead = 0 if descent.is_sparse else int(most_rows / batch)
    sample = data.sampler(random)

    def draw(steps: int) -> tuple[Window, Any]:
        state = random.get_state() if most_ahead else None
        return descent.window(Data(sample(steps * batch), spherical=data.spherical)), state

    def take_steps(window: Window, state: Any) -> bool:
        """Return whether the steps ran on undisturbed."""
        for start in range(0, window.batches.size, batch):
            before = descent.centres() if stopping.tolerance else None
            inertia = descent.step(window, start, start + batch)
            if descent.is_starved:
                if state:  # Reseeding draws next, so give back the numbers of the batches to come.
                    random.set_state(state)
                    random.random_sample(start + batch)
                descent.reseed(window, start, start + batch, random)
            shift = math.inf if before is None else np.square(descent.centres() - before).sum()
            if stopping.note(inertia, shift) or descent.is_starved:
                return False
        return True

    ahead, following = 0, None
    while not stopping.is_due:
        if (current := following) is None:
            current = draw(1)
            descent.label(current[0])
        following = draw(ahead) if ahead else None
        labelling = descent.labelling_tasks(following[0]) if following else []
        tasks: list[Callable[[], Any]] = [partial(take_steps, *current), *labelling]
        if call_all(tasks)[0]:
            # What is labelled beyond the last step is wasted, so short descents look less far.
            ahead = min(2 * ahead or 1, most_ahead, 1 + stopping.steps // 3)
        else:
            ahead, following = 0, None
        report("mini-batch steps", stopping.steps, stopping.max_steps)
    if stopping.converged:
        say("Converged ({}) at step {}/{}", stopping.converged, stopping.steps, stopping.max_steps)


class Descent:
    """Centres that move batch by batch. `tallies` is kept up to date, and `start` is used up."""

    def __init__(self, data: AnyData, start: np.ndarray, tallies: Tallies, starving: float) -> None:
        self.is_sparse = isinstance(data.like, SparseRows)
        dtype = np.float64 if self.is_sparse else np.float32  # Sparse rows move the table itself.
        self.points, self.groups = arrange(data.like, start, data.frame, reused=False, dtype=dtype)
        refresh(data.like, self.points)
        sums = np.zeros((0 if self.is_sparse else len(start), start.shape[1] + 1))
        self.means = Means(self.points, self.groups, data.spherical, tallies.weights, sums)
        self.tallies, self.starving = tallies, starving
        self.lightest = tallies.weights.min()
        self.is_starved = False

    def centres(self, dtype: Any = np.float64) -> np.ndarray:
        points = self.points
        if self.is_sparse and isinstance(points, Points):
            return strips.read_points(points.table, points.norms, points.order, dtype)
        return points.exact.astype(dtype)

    def window(self, batches: Data) -> Window:
        points = self.points if self.is_sparse else self.points.copy()
        return Window(batches, make_bounds(batches.size, self.groups), points)

    def labelling_tasks(self, window: Window) -> list[Callable[[], float]]:
        X, bounds, points = window.batches.X, window.bounds, window.points
        blocks = split_for(X, len(points.exact))
        return [
            partial(assign_block, *blocks.edges(start), X, points, self.groups, None, bounds, True)
            for start in blocks.starts
        ]

    def label(self, window: Window) -> None:
        require_finite(window.batches.X, sum(call_all(self.labelling_tasks(window))))

    def label_again(self, window: Window, centres: np.ndarray) -> tuple[np.ndarray, float]:
        """As `Data.label`, from the bounds of a window that was labelled before the first step."""
        (batches, bounds, points), X = window, window.batches.X
        move_centres(X, centres, points, self.groups)
        assign(split_for(X, len(centres)), X, points, self.groups, None, bounds, False)
        return bounds.labels, sum_of_squares(
            batches.blocks, X, batches.weights, bounds.labels, points, NOWHERE
        )

    def step(self, window: Window, start: int, stop: int, measures: bool = True) -> float:
        """Learn from some rows of a labelled window. If it `measures`, return their inertia."""
        batches, tallies = window.batches, self.tallies
        tallies.rows_since_reseeding += stop - start
        is_due = self.lightest == 0 or tallies.rows_since_reseeding >= 10 * len(tallies.weights)
        if is_due:
            tallies.rows_since_reseeding = 0
        inertia, self.lightest, heaviest = learn(
            batches.X,
            start,
            stop,
            batches.weights,
            window.bounds,
            window.points.exact,
            self.means,
            measures,
        )
        self.is_starved = is_due and self.lightest < self.starving * heaviest
        return inertia

    def reseed(self, window: Window, start: int, stop: int, random: np.random.RandomState) -> None:
        """Move starved centres to random rows of the last batch."""
        weights, size = self.tallies.weights, stop - start
        starved = weights < self.starving * weights.max()
        if starved.sum() > size / 2:
            starved[np.argsort(weights)[size // 2 :]] = False
        if starved.all() or not starved.any():
            return
        drawn = window.batches.subset(start + random.choice(size, starved.sum(), replace=False))
        self.label(window := self.window(drawn))
        labels, each = window.bounds.labels, np.empty(drawn.size)
        sum_of_squares(drawn.blocks, drawn.X, UNWEIGHTED, labels, self.points, each)
        free = np.flatnonzero(each > 0)
        put_on_rows(drawn.X, free, np.flatnonzero(starved)[free], self.points)
        # As heavy as the lightest of the rest, so that they are not starved again at once.
        self.lightest = weights[starved] = weights[~starved].min()
