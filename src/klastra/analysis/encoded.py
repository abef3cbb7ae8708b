"""The rows that were clustered, kept for drawing, and a sample of them that loses no cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from klastra.metrics.partition import Partition

DRAWN_ROWS = 5_000
"""As many points as a browser moves smoothly without WebGL."""

_ENOUGH = 30  # rows to show a cluster by


@dataclass(frozen=True, eq=False, repr=False)
class Encoded:
    matrix: Any
    """An array or a sparse matrix: what distances are measured in."""
    cells: pl.DataFrame | None = None
    """The same rows in their own units, if they came as a table. No left-out column is here."""
    lines: pl.Series | None = None
    """Each row's line in its file or sheet."""
    sources: Sequence[str] | None = None
    """The name behind each column of the matrix, if those are not just the `numbers`."""
    labels: np.ndarray | None = None
    """The clusters of an `Analysis`."""
    files: pl.Series | None = None
    """Each row's, if there are several."""
    indices: np.ndarray | None = None
    """Of a sample: its rows' own in the table, rising,"""
    total_rows: int | None = None
    """and the number of all."""

    @property
    def has_lines(self) -> bool:
        """Whether a line alone tells a row."""
        return self.lines is not None and self.files is None

    @property
    def size(self) -> int:
        """The rows of the whole table."""
        return self.total_rows or self.matrix.shape[0]

    def located(self, record: Any) -> Any:
        """A record of one `row` of these, with its place in the whole table."""
        row = record.row if self.indices is None else int(self.indices[record.row])
        return replace(record, row=row, file=None if self.files is None else self.files[record.row])

    def positions(self, indices: Sequence[int]) -> list[int]:
        """Among these rows, of some of the whole table."""
        return [*indices] if self.indices is None else self.indices.searchsorted(indices).tolist()

    @property
    def names(self) -> list[str]:
        if self.cells is not None:
            return self.cells.columns
        return [f"column {place}" for place in range(self.matrix.shape[1])]

    @property
    def numbers(self) -> list[str]:
        """The names of the numeric columns."""
        if self.cells is None:
            return self.names
        return [name for name, kind in self.cells.schema.items() if kind.is_numeric()]

    @property
    def dates(self) -> list[str]:
        schema = {} if self.cells is None else self.cells.schema
        return [name for name, kind in schema.items() if kind == pl.Datetime]

    def row_numbers(self, rows: np.ndarray) -> np.ndarray:
        """As the user would look them up: in the file, or else by index."""
        if self.lines is not None and self.has_lines:
            return self.lines.gather(rows).to_numpy()
        return rows if self.indices is None else self.indices[rows]

    def frame(self, names: Sequence[str], rows: np.ndarray) -> pl.DataFrame:
        if self.cells is not None:
            return pl.DataFrame([self.cells[name].gather(rows) for name in names])
        places = {name: place for place, name in enumerate(self.names)}
        block = self.matrix[rows][:, [places[name] for name in names]]
        values = block.toarray() if sparse.issparse(block) else block
        return pl.DataFrame(values.astype(np.float64), list(names), orient="row")


def sample_rows(
    labelings: Sequence[np.ndarray], size: int, seed: int, kept: Sequence[int] = ()
) -> np.ndarray:
    """At most `size` row numbers, rising: `kept`, a few of every cluster, and others at random."""
    if (total := len(labelings[0])) <= size:
        return np.arange(total)
    shuffled = np.random.default_rng(seed).permutation(total)
    room = size // (2 * len(labelings))
    firsts = [shuffled[_first_of_each(labels[shuffled], room)] for labels in labelings]
    wanted = np.concatenate([np.asarray(kept, np.intp), *firsts, shuffled[:size]])
    _, places = np.unique(wanted, return_index=True)
    return np.sort(wanted[np.sort(places)[:size]])


def _first_of_each(labels: np.ndarray, room: int) -> np.ndarray:
    """The places of each cluster's first rows: one at the least, even if that overruns `room`."""
    partition = Partition.of(labels)
    sizes = partition.sizes
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return partition.order()[ranks < np.clip(room // len(sizes), 1, _ENOUGH)]


def cluster_sizes(labels: np.ndarray) -> dict[int, int]:
    """By cluster number, largest first, without the noise."""
    partition = Partition.of(labels)
    pairs = zip(labels[partition.members].tolist(), partition.sizes.tolist(), strict=True)
    return dict(sorted((pair for pair in pairs if pair[0] >= 0), key=lambda pair: -pair[1]))
