"""Who runs a pass over Dask's partitions: a cluster's workers, or else Dask's local scheduler.

On a cluster the partitions are computed once and stay with the workers. A task costs the scheduler
about a millisecond, as much as many a pass over a partition, so each task takes a bundle of those
that one worker holds. If that worker dies, Dask computes them again elsewhere and repeats the task.

Without a cluster nothing is kept, since nothing could spill to disk: each pass computes its
partitions anew, a few at a time.
"""

import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_BUNDLE_BYTES = 2**29  # A task needs all of its partitions in memory at once.
_SHARED_BYTES = 2**16  # Larger arguments are sent once, and the workers pass them on.

Own = Mapping[int, tuple[Any, ...]]
"""The partitions to visit, each with the arguments that are its own."""


def current_client() -> Any:
    """The `distributed.Client` that `dask.compute` would use, or None."""
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "who_has") else None


def schedule(partitions: Sequence[Any]) -> "Local | Cluster":
    """A runner for partitions that are given as `dask.delayed` objects."""
    client = current_client()
    return Local(partitions) if client is None else Cluster(client, partitions)


class Local:
    def __init__(self, partitions: Sequence[Any]) -> None:
        self.partitions = partitions

    def run(self, visit: Callable[..., Any], own: Own, sizes: Mapping[int, int]) -> list[Any]:
        import dask

        tasks = (_Call(visit, [arguments]) for arguments in own.values())
        delayed = (
            dask.delayed(task, traverse=False)(self.partitions[index])
            for index, task in zip(own, tasks, strict=True)
        )
        return [result for (result,) in dask.compute(*delayed)]


class Cluster:
    def __init__(self, client: Any, partitions: Sequence[Any]) -> None:
        self.client, self.partitions = client, client.compute(list(partitions))
        self._homes: dict[int, str | None] = {}
        self._threads: dict[str | None, int] = {}

    def run(self, visit: Callable[..., Any], own: Own, sizes: Mapping[int, int]) -> list[Any]:
        """`visit(partition, *arguments)` for each of `own`, in order. `sizes` are in bytes."""
        shared: Any = _dumps(visit)
        if len(shared) > _SHARED_BYTES:
            shared = self._submit(bytes, shared)
        bundles = self._bundle(list(own), sizes)
        futures = [
            self._submit(
                _run_bundle,
                shared,
                _dumps([own[index] for index in bundle]),
                *(self.partitions[index] for index in bundle),
                home=self._homes[bundle[0]],
            )
            for bundle in bundles
        ]
        found: dict[int, Any] = {}
        for bundle, results in zip(bundles, self.client.gather(futures), strict=True):
            found.update(zip(bundle, results, strict=True))
        return [found[index] for index in own]

    def _submit(self, function: Callable[..., Any], *arguments: Any, home: Any = None) -> Any:
        import dask

        placing = {} if home is None else {"workers": [home], "allow_other_workers": True}
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2 GB"}):
            key = f"klastra-{uuid.uuid4().hex}"
            return self.client.submit(function, *arguments, key=key, **placing)

    def _bundle(self, indices: list[int], sizes: Mapping[int, int]) -> list[list[int]]:
        """A bundle for each thread of each worker, or more if they would be too large."""
        holders = self.client.who_has([self.partitions[index] for index in indices])
        by_home = defaultdict(list)
        for index in indices:
            workers = holders.get(self.partitions[index].key, ())
            if self._homes.get(index) not in workers:  # Else its memo is there.
                self._homes[index] = next(iter(workers), None)
            by_home[self._homes[index] if index in sizes else None].append(index)
        bundles = [[index] for index in by_home.pop(None, [])]
        if by_home.keys() - self._threads.keys():
            self._threads = self.client.nthreads()
        for home, held in by_home.items():
            threads = self._threads.get(home, 1)
            rounds = 1 + sum(sizes[index] for index in held) // (threads * _BUNDLE_BYTES)
            count = min(threads * rounds, len(held))
            bundles += [held[first::count] for first in range(count)]
        return bundles


class _Call:
    """Opaque to Dask, which would search plain arguments for tasks and keys."""

    def __init__(self, visit: Callable[..., Any], own: Sequence[tuple[Any, ...]]) -> None:
        self.visit, self.own = visit, own

    def __call__(self, *partitions: Any) -> list[Any]:
        pairs = zip(partitions, self.own, strict=True)
        return [self.visit(partition, *arguments) for partition, arguments in pairs]


def _dumps(value: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(value)


def _run_bundle(visit: bytes, own: bytes, *partitions: Any) -> list[Any]:
    return _Call(pickle.loads(visit), pickle.loads(own))(*partitions)
