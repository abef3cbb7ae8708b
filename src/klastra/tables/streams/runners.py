"""Who visits the pieces: this process's threads, or the workers of a Dask cluster.

Either takes a few pieces at a time and gives the results in order, so memory is bounded, the
first fault is the one reported, and nothing depends on who ran what.
"""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from klastra.compute.threads import single_blas_thread, thread_limit

_PATIENCE = 5  # seconds
_TASKS_PER_THREAD = 2

Tasks = Iterable[tuple[Any, ...]]


@dataclass(frozen=True)
class Threads:
    count: int

    def map(self, function: Callable[..., Any], tasks: Tasks) -> Iterator[Any]:
        with single_blas_thread(), ThreadPoolExecutor(self.count, "klastra") as pool:
            yield from _in_order(
                lambda task: pool.submit(_alone, function, task), tasks, self.count + 1
            )


@dataclass(frozen=True)
class Workers:
    client: Any

    def map(self, function: Callable[..., Any], tasks: Tasks) -> Iterator[Any]:
        """Tasks travel as bytes, in which Dask cannot look for tasks and keys of its own."""
        from distributed import KilledWorker

        submit = partial(self.client.submit, pure=False)
        try:
            shared = submit(bytes, pickle.dumps(function))
            window = _TASKS_PER_THREAD * max(sum(self.client.nthreads().values()), 1)
            packed = ((shared, pickle.dumps(task)) for task in tasks)
            yield from _in_order(lambda task: submit(_unpacked, *task), packed, window)
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"a worker cannot find {error.filename}: the input must be on a shared file "
                "system, under the same path"
            ) from None
        except (CancelledError, KilledWorker) as error:
            raise ConnectionError(f"the cluster gave up: {error}") from None


Runner = Threads | Workers


def _in_order(submit: Callable[[Any], Any], tasks: Tasks, window: int) -> Iterator[Any]:
    running: deque[Any] = deque()
    try:
        for task in tasks:
            running.append(submit(task))
            if len(running) >= window:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def _alone(function: Callable[..., Any], task: tuple[Any, ...]) -> Any:
    with thread_limit(1):
        return function(*task)


def _unpacked(function: bytes, task: bytes) -> Any:
    return _alone(pickle.loads(function), pickle.loads(task))


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """The `distributed.Client` for an address, a cluster or a client; None for None."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            '--scheduler needs Dask: in klastra\'s folder, run pip install ".[dask]"'
        ) from None
    if isinstance(scheduler, Client):
        yield _ready(scheduler)
        return
    try:
        client = Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ConnectionError(
            f"no Dask scheduler answers at {scheduler}: give the address that `dask scheduler` "
            f"prints, such as tcp://127.0.0.1:8786 ({error})"
        ) from None
    try:
        yield _ready(client)
    finally:
        client.close()


def _ready(client: Any) -> Any:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
    except TimeoutError:
        raise ConnectionError("the cluster has no workers: start one with `dask worker`") from None
    own = version("klastra")
    for worker, found in client.run(version, "klastra", on_error="return").items():
        if found != own:
            raise ValueError(f"the worker at {worker} needs klastra {own} installed")
    return client
