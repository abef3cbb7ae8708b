"""Lloyd's algorithm (1982): give each row to its nearest centre, move each centre to its mean.

A step costs O(rows × centres × columns) at most, and far less once bounds hold. Steps, stopping
rule and the treatment of empty clusters are scikit-learn's, so equal starts give equal clusters,
except where rows lie exactly between centres: its rounding then decides.

The passes over the rows are those of a `Run` in memory, or of a `PartitionedRun` on Dask.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.partitioned import AnyData
from klastra.cluster.kmeans.partitioned_run import PartitionedRun
from klastra.cluster.kmeans.run import Run, find_means
from klastra.compute.compilation import compile_as, kernel, method
from klastra.compute.progress import is_verbose, report, say

AnyRun = Run | PartitionedRun

_STILL = "Converged at iteration {}: center shift {} within tolerance {}."
_STRICT = "Converged at iteration {}: strict convergence. No row has changed its cluster."

_assign_rows = method(Run.assign_rows)
_sum_rows = method(Run.sum_rows)
_inertia = method(Run.inertia)


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: Any
    """What the data's `label` gives: on Dask, only the clusters' sizes."""
    inertia: float
    steps: int


def lloyd(data: AnyData, start: np.ndarray, max_steps: int, tolerance: float) -> Clustering:
    """Step until no row changes cluster, or the centres' squared moves add up to `tolerance`."""
    run: AnyRun
    if isinstance(data, Data):
        run = Run.of(data, start, _anchors(data, start))
        steps = _steps if run.blocks.size < data.size or is_verbose() else _compiled_steps
    else:
        run, steps = PartitionedRun(data, start, _anchors(data, start)), _steps
    say("Initialization complete")
    step, at_relocation = 0, math.inf
    while True:
        step, inertia, has_empty = steps(run, step, int(max_steps), float(tolerance))
        if not has_empty:
            return Clustering(run.centres, run.labels, inertia, step)
        if 0 < inertia < at_relocation:  # If it has stopped falling, it is rounding error.
            run, at_relocation = _relocate(data, run), inertia


def _anchors(data: AnyData, start: np.ndarray) -> np.ndarray:
    """The start, except where it lies so far out that offsets from it would drown the rows."""
    if not isinstance(data.like, np.ndarray):
        return start
    origin, scale = data.frame
    offsets = np.abs(start - origin).ravel()
    is_far = float(offsets[offsets.argmax()]) * scale > 2**24
    return np.clip(start, *data.limits()) if is_far else start


def _steps(run: AnyRun, step: int, max_steps: int, tolerance: float) -> tuple[int, float, bool]:
    """Go on until done or a cluster is empty. Return the step, the inertia and which it was."""
    has_empty = False
    while not has_empty:
        shift = _assign_rows(run, step == 0)
        if step > 0 and shift <= tolerance:
            say(_STILL, step - 1, shift, tolerance)
            break
        if step == max_steps:
            break
        step += 1
        _report_step(run, step, max_steps)
        if not _sum_rows(run):
            say(_STRICT, step - 1)
            break
        has_empty = (
            find_means(run.sums.of_labels, run.sums, run.centres, run.spherical, run.targets) > 0
        )
    return step, _inertia(run), has_empty


def _report_step(run: AnyRun, step: int, max_steps: int) -> None:
    """The inertia takes a pass of its own, so only `verbose` gets it."""
    if is_verbose():
        say("Iteration {}, inertia {}.", step - 1, run.inertia() / (2 if run.spherical else 1))
    else:
        report("k-means steps", step, max_steps)


compile_as(_report_step, lambda _: lambda run, step, max_steps: None)
_compiled_steps = kernel(_steps, is_brief=True)


def _relocate(data: AnyData, run: AnyRun) -> AnyRun:
    """Aim each empty cluster at one of the rows that lie farthest from their centres."""
    empty = np.flatnonzero(run.sums.totals()[1] == 0)
    rows, anchors = data.farthest(run.centres, run.labels, len(empty)), run.centres.copy()
    anchors[empty[: len(rows)]] = data.points(rows)
    run = run.handed_over(rows, empty[: len(rows)], anchors)
    find_means(run.sums.of_labels, run.sums, run.centres, run.spherical, run.targets)
    return run


def label_rows(data: AnyData, centres: np.ndarray) -> Clustering:
    labels, inertia = data.label(centres)
    return Clustering(centres, labels, inertia, 0)


def fill_empty(data: AnyData, clustering: Clustering) -> Clustering:
    """Move centres without rows onto far rows, until none is empty or every row is a centre."""
    centres, labels, inertia, steps = clustering
    while inertia > 0 and (empty := data.empty_clusters(labels, len(centres))).size:
        rows = data.farthest(centres, labels, len(empty))
        centres = centres.copy()
        centres[empty[: len(rows)]] = data.points(rows)
        labels, inertia = data.label(centres)
    return Clustering(centres, labels, inertia, steps)
