"""Time a fit without its compiling, and keep it within a budget.

A fit is first run on samples that grow fourfold, and goes no further once the growth of its times
says that the next would overrun the budget. If that was wrong, one of our own is stopped at its
next report of progress, and the last sample counts. A foreign fit cannot be stopped.
"""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import NamedTuple

import numpy as np
from numba.core.event import TimingListener, install_listener

from klastra.compute.progress import Progress, listening, report

_GROWTH = 4
_GRACE = 1.5  # times the budget, so that a fit is not thrown away just before its end
_FEW_ROWS = 2_000  # which are fitted at once
_FIRST_ROWS = 500  # at most, in the first sample
_BRIEF = 0.25  # seconds, in which a first call's imports and cold caches would show

Labeller = Callable[[np.ndarray], np.ndarray]


class Entrant(NamedTuple):
    label: Labeller
    searches_sample: bool = False
    """Then it takes hardly longer on all rows than on some, and is tried on all of them first."""


class Timed(NamedTuple):
    labels: np.ndarray
    seconds: float
    notes: tuple[str, ...]
    """Its warnings."""
    sample: np.ndarray | None = None
    """The rows that were labelled, unless that is all of them."""
    projected: float = 0.0
    """The seconds that all rows would take,"""
    was_stopped: bool = False
    """or those after which a fit to more rows was stopped."""


class _Overrun(BaseException):
    """As with Ctrl-C, no estimator's own handling of errors may catch it."""


def fit_within(entrant: Entrant, matrix: np.ndarray, budget: float, seed: int) -> Timed:
    label, rows, limit = entrant.label, len(matrix), _GRACE * budget
    if rows <= _FEW_ROWS or budget == math.inf:
        return _time(label, matrix)
    if entrant.searches_sample:
        with suppress(_Overrun):
            return _time(label, matrix, limit)
    last = _on_samples(label, matrix, budget, seed)
    if last is None:
        return _time(label, matrix)
    if last.was_stopped or last.projected > budget:
        return last
    if not entrant.searches_sample:
        with suppress(_Overrun):
            return _time(label, matrix, limit)
    return last._replace(projected=limit, was_stopped=True)


def _on_samples(label: Labeller, matrix: np.ndarray, budget: float, seed: int) -> Timed | None:
    """The fit to the largest sample that the budget allows, unless all of them fail."""
    shuffled, last = np.random.default_rng(seed).permutation(rows := len(matrix)), None
    for size in _sample_sizes(rows):
        sample, limit = np.sort(shuffled[:size]), _GRACE * budget if last else math.inf
        try:
            timed = _time(label, matrix[sample], limit)
        except _Overrun:
            return last and last._replace(projected=limit, was_stopped=True)
        except Exception:  # The parameters may suit only the whole table.
            continue
        power = _power(last.seconds, timed.seconds) if last else 1.0
        last = timed._replace(sample=sample, projected=timed.seconds * (rows / size) ** power)
        if timed.seconds * _GROWTH**power > budget:
            break
    return last


def _sample_sizes(rows: int) -> list[int]:
    return [*_sample_sizes(rows // _GROWTH), rows // _GROWTH] if rows > _FIRST_ROWS else []


def _power(before: float, after: float) -> float:
    """That of the rows with which the time grows, from linear to cubic."""
    return float(np.clip(np.log(after / before) / np.log(_GROWTH), 1, 3))


def _time(label: Labeller, rows: np.ndarray, limit: float = math.inf) -> Timed:
    timed, compiling = _time_once(label, rows, limit)
    return timed if timed.seconds > max(_BRIEF, compiling) else _time_once(label, rows, limit)[0]


def _time_once(label: Labeller, rows: np.ndarray, limit: float) -> tuple[Timed, float]:
    """The fit, and the seconds of compiling that its time leaves out."""
    given = rows.copy()  # An estimator may write into its input.
    compiler, outside, start = TimingListener(), copy_context(), time.perf_counter()

    def compiling() -> float:
        return compiler.duration if compiler.done else 0.0

    def watch(progress: Progress) -> None:
        outside.run(report, *progress)
        if time.perf_counter() - start - compiling() > limit:
            raise _Overrun

    with (
        install_listener("numba:compiler_lock", compiler),
        listening(watch),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        labels = label(given)
        seconds = time.perf_counter() - start - compiling()
    notes = tuple(dict.fromkeys(str(warning.message) for warning in caught))
    return Timed(labels, seconds, notes), compiling()
