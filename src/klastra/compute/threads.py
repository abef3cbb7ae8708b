"""The thread pool.

The calling thread works too, and takes tasks from the same queue as its helpers. It therefore sees
Ctrl-C after every task, and never waits for a helper that is busy elsewhere.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from klastra.compute.progress import report

Task = TypeVar("Task")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_failures: ContextVar[list[BaseException] | None] = ContextVar("failures", default=None)


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """Use `n_jobs` threads inside the block: -1 is every core, -2 all but one, None no change."""
    token = _limit.set(n_jobs or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def current_limit() -> int | None:
    """The `n_jobs` in force, to be applied in another process."""
    return _limit.get()


def thread_count() -> int:
    """The limit in force, else OMP_NUM_THREADS, else the cores that affinity and quota allow."""
    if n_jobs := _limit.get():
        return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(setting) if setting.isdecimal() else 0) or _cores()


def map_threads(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """The result of `function` for each task, in the tasks' order.

    A task may call this again. It then works alone, and stops if a fellow task has failed.
    """
    if (failures := _failures.get()) is not None:
        return [function(_unless_failed(failures, task)) for task in tasks]
    if len(tasks) == 1:
        return [function(tasks[0])]
    results: list[Any] = [None] * len(tasks)
    waiting = deque(enumerate(tasks))
    failures = []

    def work() -> None:
        token = _failures.set(failures)
        try:
            for index, task in _drain(waiting):
                results[index] = function(task)
        except BaseException as failure:
            waiting.clear()
            failures.append(failure)
        finally:
            _failures.reset(token)

    busy = _pool().enlist(work, min(thread_count(), len(tasks)) - 1)
    work()
    try:
        for lock in busy:
            lock.acquire()  # Waits for a helper at work, and turns away one that has not begun.
    except KeyboardInterrupt as interrupt:
        failures.insert(0, interrupt)
    if failures:
        raise failures[0]
    return results


def call_all(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    return map_threads(lambda task: task(), tasks)


def reduce_threads(
    function: Callable[[Task], Result],
    combine: Callable[[Result, Result], Result],
    tasks: Sequence[Task],
    stage: str,
    in_turn: bool = False,
) -> Result:
    """Combine the tasks' results in the tasks' order, each as soon as its turn has come.

    Tasks that run `in_turn` have all threads to themselves.
    """
    finished: dict[int, Result] = {}
    turn, lock = 0, threading.Lock()

    def run(index: int) -> None:
        nonlocal turn
        result = function(tasks[index])
        with lock:
            finished[index] = result
            while turn in finished and turn + 1 in finished:
                finished[turn + 1] = combine(finished.pop(turn), finished[turn + 1])
                turn += 1
        report(stage, turn + 1, len(tasks))

    if in_turn:
        for index in range(len(tasks)):
            run(index)
    else:
        map_threads(run, range(len(tasks)))
    return finished[turn]


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Keep NumPy's linear algebra from rounding by the number of its threads, if we may.

    The limit is the whole process's, and threadpoolctl lets only one thread change it. So whoever
    sets it also lifts it, and other callers leave it alone.
    """
    lock = _pool().blas_lock
    if not lock.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        lock.release()


def _unless_failed(failures: list[BaseException], task: Task) -> Task:
    if failures:
        raise CancelledError
    return task


def _drain(waiting: deque[Task]) -> Iterator[Task]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


class _Pool:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], None], threading.Lock]] = SimpleQueue()
        self._size = 0
        self.blas_lock = threading.Lock()

    def enlist(self, work: Callable[[], None], helpers: int) -> list[threading.Lock]:
        """Offer `work` to some helpers. Each holds its lock while it is at work."""
        while self._size < helpers:
            self._size += 1
            threading.Thread(target=self._serve, name="klastra", daemon=True).start()
        locks = [threading.Lock() for _ in range(helpers)]
        for lock in locks:
            self._jobs.put((work, lock))
        return locks

    def _serve(self) -> None:
        while True:
            work, lock = self._jobs.get()
            if lock.acquire(blocking=False):
                work()
                lock.release()
            del work  # An idle thread must not keep the last job's arrays alive.


_pool = cache(_Pool)
_libraries = cache(ThreadpoolController)
_cores: Callable[[], int] = cache(joblib.cpu_count)

if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
