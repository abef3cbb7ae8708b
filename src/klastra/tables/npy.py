"""Read a NumPy array file as a table, and write it back with columns added."""

from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError

import numpy as np
import polars as pl

from klastra.tables import limits
from klastra.tables.frames import read_frame
from klastra.tables.table import Table

_EXACT_IN_FLOAT64 = 2**53


@dataclass(frozen=True)
class ArrayFile:
    array: np.ndarray
    names: list[str]

    def beside(self, added: pl.DataFrame, as_floats: bool) -> np.ndarray:
        """A plain array gains columns. Where no one type holds all values, they become fields."""
        new = [column.to_numpy() for column in added]
        if as_floats:
            return np.column_stack([self.array, *new])
        fields = self.array.dtype.names
        old = [self.array[field] for field in fields] if fields else list(self.array.T)
        named = zip([*(fields or self.names), *added.columns], old + new, strict=True)
        return np.rec.fromarrays(old + new, [(name, one.dtype) for name, one in named])

    def write(self, path: Path, added: pl.DataFrame) -> None:
        with path.open("wb") as file:
            np.save(file, self.beside(added, mixes_with_floats(self.array)), allow_pickle=False)


def mixes_with_floats(array: np.ndarray) -> bool:
    if array.dtype.kind in "iu":
        return max(-int(array.min()), int(array.max())) <= _EXACT_IN_FLOAT64
    return array.dtype.kind in "fb"


def read_npy(path: Path) -> Table:
    mapped = map_array(path)
    limits.check_shape(len(mapped), width_of(mapped))
    return table_of(np.array(mapped))


def table_of(array: np.ndarray, lines: pl.Series | None = None) -> Table:
    """`lines` count the rows in their file, from 1."""
    table = read_frame(array)
    limits.check_cells(table.cells, lines, "row")
    return replace(table, original=ArrayFile(array, table.cells.columns))


def map_array(path: Path) -> np.ndarray:
    try:
        # Mapping reads the header alone, checks it against the file's size, and never unpickles.
        mapped: np.ndarray = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(
            f"the file is damaged, is no .npy file, or holds pickled Python objects ({error})"
        ) from None
    fields = mapped.dtype.names
    if mapped.ndim not in ((1,) if fields else (1, 2)):
        raise ValueError(f"the array has shape {mapped.shape}: a table has rows and columns")
    mapped = mapped[:, None] if mapped.ndim == 1 and not fields else mapped
    most = limits.most_streamed_cells(path.stat().st_size)
    limits.check_shape(len(mapped), width_of(mapped), most)
    return mapped


def width_of(array: np.ndarray) -> int:
    return len(array.dtype.names) if array.dtype.names else array.shape[1]
