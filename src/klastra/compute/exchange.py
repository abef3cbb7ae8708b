"""Dask graphs whose tasks send each other letters, for work that must move rows between partitions.

A *stage* has a task for each *place*. Sending from every place to every other directly would take
places² tasks, so letters travel through a butterfly network: each hop settles three bits of the
address. With 512 places that is 3 hops and 14,000 tasks, in place of 262,000. All tasks are pure,
so Dask can repeat any of them after the loss of a worker.

Each place prefers one worker. Left alone, Dask would queue long tasks where their input happens to
lie, while other workers idle.
"""

import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from klastra.compute.threads import current_limit, thread_count, thread_limit

_HOP_BITS = 3

Mail = dict[tuple[int, int], Any]
"""Letters by (sender, receiver). They arrive in the senders' order."""

Stage = list[Any]
"""References to the results of tasks."""


class Graph:
    """Built as a plain dict, since `dask.delayed` takes time quadratic in the number of tasks."""

    def __init__(self) -> None:
        self._tasks: dict[Any, Any] = {}
        self._sources: list[Any] = []
        self._token = uuid.uuid4().hex
        self._slots, self._workers = task_slots(), dict[Any, Any]()

    def use(self, collection: Any) -> Stage:
        """The chunks of a Dask array."""
        from dask.core import flatten
        from dask.task_spec import TaskRef

        self._sources.append(collection)
        return [TaskRef(key) for key in flatten(collection.__dask_keys__())]

    def call(self, function: Callable[..., Any], *arguments: Any, place: int | None = None) -> Any:
        """A task. References among the arguments stand for their results."""
        from dask.task_spec import Task

        # Dask expects tasks of one name to take equally long.
        key = f"{function.__name__.strip('_')}-{self._token}", len(self._tasks)
        self._tasks[key] = Task(key, partial(_run, current_limit(), function), *arguments)
        if place is not None and self._slots[0]:
            self._workers[key] = [self._slots[place % len(self._slots)]]
        return self._tasks[key].ref()

    def each(self, function: Callable[..., Any], *arguments: Any) -> Stage:
        """A task for each place. It gets its own item of a list or range, and all else whole."""
        width = max(len(one) for one in arguments if isinstance(one, list | range))
        columns = (one if isinstance(one, list | range) else [one] * width for one in arguments)
        rows = enumerate(zip(*columns, strict=True))
        return [self.call(function, *own, place=place) for place, own in rows]

    def deliver(self, mail: Stage, is_bulky: bool = False) -> Stage:
        """From what each place sends to what each receives. The places are a power of two.

        Bulky mail is sorted before it travels, which takes nine times the tasks.
        """
        for shift in range(0, len(mail).bit_length() - 1, _HOP_BITS):
            mask = ((2**_HOP_BITS - 1) << shift) % len(mail)
            sent, mail = mail, []
            for place in range(len(sent)):
                bags = []
                for sender in range(place & ~mask, (place | mask) + 1, 1 << shift):
                    bag = sent[sender]
                    bags += [self.call(_pick, mask, place, bag, place=sender) if is_bulky else bag]
                mail.append(self.call(_collect, mask, place, *bags, place=place))
        return mail

    def array(self, stage: Stage, sizes: Iterable[float], dtype: Any) -> Any:
        """A Dask array of one dimension with those results as its chunks."""
        import dask.array
        from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
        from dask.task_spec import Alias

        name, chunks = stage[0].key[0], {}
        if any(one.key != (name, at) for at, one in enumerate(stage)):
            name = f"klastra-{uuid.uuid4().hex}"
            chunks = {(name, at): Alias((name, at), one.key) for at, one in enumerate(stage)}
        wishes = {"workers": self._workers.get, "allow_other_workers": True}
        layer = MaterializedLayer(self._tasks | chunks, wishes if self._workers else None)
        graph = HighLevelGraph.from_collections(name, layer, self._sources)
        return dask.array.Array(graph, name, (tuple(sizes),), meta=np.empty(0, dtype))

    def objects(self, stage: Stage) -> Any:
        """The same for results that are no arrays. It can be persisted and used, not computed."""
        return self.array(stage, [1] * len(stage), object)

    def compute(self, stage: Stage) -> Sequence[Any]:
        from dask.base import get_scheduler

        if not stage:
            return []
        results = self.objects(stage)
        return get_scheduler(collections=[results])(results.dask, results.__dask_keys__())


def current_client() -> Any:
    """The `distributed.Client` that `dask.compute` would use, or None."""
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "who_has") else None


def task_slots() -> list[str | None]:
    """For each task that Dask can run at once, its worker if there is one. Workers take turns."""
    client = current_client()
    threads = {None: thread_count()} if client is None else client.nthreads()
    turns = range(max(threads.values(), default=0))
    return [worker for turn in turns for worker in threads if turn < threads[worker]] or [None]


def bundles(sizes: Sequence[float], count: int) -> list[slice]:
    """`count` runs of consecutive partitions, about equal in rows. Some may be empty."""
    starts = np.cumsum(sizes) - sizes
    firsts = starts.searchsorted(np.arange(count) * (sum(sizes) / count)).tolist()
    return [slice(*ends) for ends in zip(firsts, [*firsts[1:], len(sizes)], strict=True)]


def _run(n_jobs: int | None, function: Callable[..., Any], *arguments: Any) -> Any:
    with thread_limit(n_jobs):
        return function(*arguments)


def _pick(mask: int, place: int, mail: Mail) -> Mail:
    return {address: one for address, one in mail.items() if not (address[1] ^ place) & mask}


def _collect(mask: int, place: int, *bags: Mail) -> Mail:
    return dict(sorted(letter for bag in bags for letter in _pick(mask, place, bag).items()))
