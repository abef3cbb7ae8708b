"""A NumPy array file as ranges of rows. Each maps the file anew, so that its pages are let go."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from klastra.tables import npy
from klastra.tables.files import Part
from klastra.tables.sources import FileReading
from klastra.tables.streams.pieces import Cutting, Piece, even_cuts, numbered
from klastra.tables.streams.runners import Runner
from klastra.tables.table import Table, unique_names


@dataclass(frozen=True)
class ArrayRange(Piece):
    start: int

    def array(self) -> np.ndarray:
        return np.array(npy.map_array(self.part.path)[self.start :][: self.size])

    def read(self) -> Table:
        return npy.table_of(self.array(), numbered(self.start, self.size))


class ArrayCutting(Cutting):
    def __init__(
        self, parts: tuple[Part, ...], share: float, runner: Runner, reading: FileReading
    ) -> None:
        (part,) = parts
        mapped = npy.map_array(part.path)
        self._rows, self._kind = len(mapped), mapped.dtype.kind
        self.names = self.names_in(part.path, reading)
        cuts = even_cuts(self._rows, share * self._rows)
        self.pieces = [ArrayRange(part, size, start) for start, size in cuts]

    @staticmethod
    def names_in(path: Path, reading: FileReading) -> list[str]:
        mapped = npy.map_array(path)
        return unique_names(mapped.dtype.names or [None] * npy.width_of(mapped))

    def learn(self, cells: pl.DataFrame) -> None:
        telling = self.pieces if self._kind in "iu" else self.pieces[:1]
        self._as_floats = all(npy.mixes_with_floats(piece.array()) for piece in telling)

    def beside(self, piece: ArrayRange, added: pl.DataFrame) -> np.ndarray:
        return npy.ArrayFile(piece.array(), self.names).beside(added, self._as_floats)

    def write(self, path: Path, pieces: Iterator[np.ndarray]) -> None:
        first = next(pieces)
        np.lib.format.open_memmap(path, "w+", first.dtype, (self._rows, *first.shape[1:]))
        with path.open("rb+") as file:
            file.seek(path.stat().st_size - self._rows * first[:1].nbytes)
            file.writelines(array.tobytes() for array in chain([first], pieces))
