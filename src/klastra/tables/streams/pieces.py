"""What each format provides, and what all of them share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from klastra.tables.files import Part
from klastra.tables.sources import FileReading
from klastra.tables.streams.runners import Runner
from klastra.tables.table import Table


@dataclass(frozen=True)
class Piece:
    """Light and picklable: it says where some rows are."""

    part: Part
    size: int
    """Its places for rows, of which empty lines and the like leave some unfilled."""

    def read(self) -> Table:
        raise NotImplementedError

    def places(self, table: Table) -> np.ndarray:
        """That of each row, which does not depend on where the file was cut."""
        return np.arange(self.size)


class Cutting:
    """A table's files as pieces, and the way to write them back as one file."""

    pieces: list[Any]
    names: list[str]
    notes: tuple[str, ...] = ()

    def __init__(
        self, parts: tuple[Part, ...], share: float, runner: Runner, reading: FileReading
    ) -> None:
        """A piece is about that `share` of the table."""
        raise NotImplementedError

    @staticmethod
    def names_in(path: Path, reading: FileReading) -> list[str] | None:
        """Those of the columns, if they can be told at once."""
        raise NotImplementedError

    def loaded(self) -> Iterator[Piece]:
        """The pieces, ready to be read in any order."""
        return iter(self.pieces)

    def learn(self, cells: pl.DataFrame) -> None:
        """Take what writing needs to know from a sample."""

    def beside(self, piece: Any, added: pl.DataFrame) -> Any:
        """A piece as it is to be written, with `added` at its right."""
        raise NotImplementedError

    def write(self, path: Path, pieces: Iterator[Any]) -> None:
        """Join what `beside` gave."""
        raise NotImplementedError


@contextmanager
def naming(part: Part) -> Iterator[None]:
    """Say which of several files a fault is in."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{part.name}: {error}") if part.name else error from None


def even_cuts(rows: int, most: float) -> list[tuple[int, int]]:
    """The start and the size of each piece."""
    count = -(-rows // max(int(min(rows, most)), 1))
    starts = [rows * at // count for at in range(count)]
    return [(start, stop - start) for start, stop in zip(starts, [*starts[1:], rows], strict=False)]


def numbered(start: int, size: int) -> pl.Series:
    return pl.int_range(start + 1, start + size + 1, eager=True)
