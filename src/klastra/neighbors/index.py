"""What every search structure offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from klastra.compute.blocks import map_blocks, split
from klastra.compute.progress import report
from klastra.compute.rows import Rows
from klastra.neighbors.metric import Metric
from klastra.neighbors.task import SLOTS, Task, padded

MOST_ROWS = 2**31 - 2**8
UNLABELLED = np.iinfo(np.int32).max


class Labels(NamedTuple):
    """By position, and padded; with their ranges by node."""

    values: np.ndarray
    ranges: np.ndarray


class Index(ABC):
    """Rows arranged for searching. Tasks know a row by its *position* in the arrangement."""

    metric: Metric
    order: np.ndarray
    """The row at each position."""
    node_count: int = 0
    is_quadratic: bool = True
    """Whether a query meets a good share of all rows, so that fewer, wider searches pay."""

    def __len__(self) -> int:
        return len(self.order)

    def arrange(self, X: Rows) -> Self:
        """Other rows, as queries for this index."""
        raise NotImplementedError

    @abstractmethod
    def search(
        self,
        stage: str,
        *tasks: Task,
        chosen: np.ndarray | None = None,
        queries: Any = None,
        looks_back: bool = False,
    ) -> Any:
        """Run the tasks for the queries at the rising positions `chosen`: by default all own rows.

        A task meets a query only after the tasks before it have met that and all earlier ones.
        `looks_back` promises that no task wants a row after its query. A tree returns the
        number of multiply-adds that its tiles took.
        """

    def label_ranges(self, labels: np.ndarray) -> np.ndarray:
        """The lowest and the highest label under each node, for a task's `sift`."""
        return np.empty((0, 2), np.int32)

    def labels(self, values: np.ndarray) -> Labels:
        if len(values) == len(self):
            values = np.concatenate([values, padded(0, UNLABELLED)], dtype=np.int32)
        return Labels(values, self.label_ranges(values))

    @cached_property
    def row_numbers(self) -> Labels:
        return self.labels(self.order)

    def start_lists(self, positions: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """List each own row's nearest in one run of rows, if that pays; return the runs' starts."""
        return np.empty(0, np.int32)

    def cells(self, limit: float) -> np.ndarray:
        """Nodes whose rows are all within the limit of each other: (node, start, stop), in order.

        A cell's descendants follow it.
        """
        return np.empty((0, 3), np.int32)

    def limit(self, radius: float) -> float:
        """The limit that takes the rows within `radius`, or at it."""
        return self.metric.limit(radius)

    def by_position(self, values: np.ndarray) -> np.ndarray:
        """Values given by row. An empty array, such as `UNWEIGHTED`, stays empty."""
        return values.take(self.order, axis=0) if values.size else np.empty(0, values.dtype)

    def by_row(self, values: np.ndarray, dtype: Any = None) -> np.ndarray:
        """Values given by position."""
        moved = np.empty((len(self), *values.shape[1:]), dtype or values.dtype)
        moved[self.order] = values[: len(self)]
        return moved


def share_out(
    stage: str,
    search: Callable[[np.ndarray, int, Task], int | None],
    tasks: Sequence[Task],
    edges: np.ndarray,
    chosen: np.ndarray | None,
    query_work: float,
) -> int:
    """Run `search(positions, part, task)` on blocks of the chosen queries, a task at a time.

    `edges` cuts all queries into parts, such as leaves, and `part` is that of the first position.
    Returns the sum of the searches' results.
    """
    blocks = split(int(edges[-1]) if chosen is None else len(chosen), query_work, SLOTS, SLOTS)

    def run(task: Task, start: int, stop: int) -> int:
        positions = np.arange(start, stop) if chosen is None else chosen[start:stop]
        part = int(edges.searchsorted(np.int32(positions[0]), "right")) - 1
        work = search(positions, part, task.for_block())
        report(stage, stop, blocks.rows)
        return work or 0

    return sum(sum(map_blocks(partial(run, task), blocks)) for task in tasks)
