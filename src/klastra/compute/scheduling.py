"""Who runs a pass over Dask's partitions: a cluster's workers, or else Dask's local scheduler.

On a cluster the partitions are computed once and stay with the workers. A task costs the scheduler
about a millisecond, as much as many a pass over a partition, so each task takes a bundle of those
that one worker holds. If that worker dies, Dask computes them again elsewhere and repeats the task.

Without a cluster no rows are kept, since nothing could spill to disk: each pass computes its
partitions anew, a few at a time.
"""

import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from klastra.compute.exchange import Graph, current_client
from klastra.compute.lazy import configured

# A task needs all of its partitions in memory at once, where Dask cannot spill them.
_BUNDLE_BYTES = 2**29
_BUNDLE_SHARE = 1 / 16  # of a worker's memory, for all of its threads
_SHARED_BYTES = 2**16  # Larger arguments are sent once, and the workers pass them on.

Own = Mapping[int, tuple[Any, ...]]
"""The partitions to visit, each with the arguments that are its own."""


def schedule(objects: Any) -> "Local | Cluster":
    """A runner for partitions that are given as `Graph.objects`."""
    client = current_client()
    return Local(objects) if client is None else Cluster(client, objects)


class Local:
    def __init__(self, objects: Any) -> None:
        import dask

        (self.objects,) = dask.optimize(objects)

    def run(self, visit: Callable[..., Any], own: Own, sizes: Mapping[int, int]) -> list[Any]:
        graph = Graph()
        partitions = graph.use(self.objects)
        tasks = [graph.call(_run_one, visit, partitions[index], own[index]) for index in own]
        return list(graph.compute(tasks))


class Cluster:
    def __init__(self, client: Any, objects: Any) -> None:
        self.client, self.objects = client, client.persist(objects)
        self._partitions = sorted(client.futures_of(self.objects), key=lambda future: future.key)
        self._homes: dict[int, str | None] = {}
        self._workers: dict[str | None, dict[str, Any]] = {}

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
                *(self._partitions[index] for index in bundle),
                home=self._homes[bundle[0]],
            )
            for bundle in bundles
        ]
        found: dict[int, Any] = {}
        for bundle, results in zip(bundles, self._gather(futures), strict=True):
            found.update(zip(bundle, results, strict=True))
        return [found[index] for index in own]

    def _submit(self, function: Callable[..., Any], *arguments: Any, home: Any = None) -> Any:
        placing = {} if home is None else {"workers": [home], "allow_other_workers": True}
        with configured({"distributed.admin.large-graph-warning-threshold": "2 GB"}):
            key = f"klastra-{uuid.uuid4().hex}"
            return self.client.submit(function, *arguments, key=key, **placing)

    def _gather(self, futures: list[Any]) -> list[Any]:
        from distributed import as_completed

        try:
            with _seceded():
                for future in as_completed(futures):  # An interrupted gather logs each future.
                    if future.status != "finished":
                        future.result()
                return self.client.gather(futures)
        except BaseException:  # A notebook keeps the traceback, which would keep all of these.
            for future in futures + self._partitions:
                future.release()
            raise

    def _bundle(self, indices: list[int], sizes: Mapping[int, int]) -> list[list[int]]:
        """A bundle for each thread of each worker, or more if they would be too large."""
        holders = self.client.who_has([self._partitions[index] for index in indices])
        by_home = defaultdict(list)
        for index in indices:
            workers = holders.get(self._partitions[index].key, ())
            if self._homes.get(index) not in workers:  # Else its memo is there.
                self._homes[index] = next(iter(workers), None)
            by_home[self._homes[index] if index in sizes else None].append(index)
        bundles = [[index] for index in by_home.pop(None, [])]
        if by_home.keys() - self._workers.keys():
            self._workers = self.client.scheduler_info(n_workers=-1)["workers"]
        for home, held in by_home.items():
            worker = self._workers.get(home, {})
            threads, memory = worker.get("nthreads", 1), worker.get("memory_limit") or float("inf")
            at_once = min(threads * _BUNDLE_BYTES, memory * _BUNDLE_SHARE)
            rounds = 1 + int(sum(sizes[index] for index in held) / at_once)
            count = min(threads * rounds, len(held))
            bundles += [held[first::count] for first in range(count)]
        return bundles


@contextmanager
def _seceded() -> Iterator[None]:
    """A fit within a worker's task lends its thread while it waits, or the pass might never run."""
    from distributed import rejoin, secede

    with ExitStack() as stack:
        with suppress(ValueError, KeyError):  # This is no task, or it has seceded before.
            secede()
            stack.callback(rejoin)
        yield


def _dumps(value: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(value)


def _run_one(visit: Callable[..., Any], partition: Any, arguments: tuple[Any, ...]) -> Any:
    return visit(partition, *arguments)


def _run_bundle(shared: bytes, own: bytes, *partitions: Any) -> list[Any]:
    visit, pairs = pickle.loads(shared), zip(partitions, pickle.loads(own), strict=True)
    return [visit(partition, *arguments) for partition, arguments in pairs]
