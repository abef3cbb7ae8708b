"""A piece of a delimited text file: a range of bytes that ends between records.

Compressed files can be unpacked only in sequence, so their pieces are given their bytes in turn.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import cast

import numpy as np

from klastra.tables import delimited, text
from klastra.tables.delimited import DelimitedFile, Grid
from klastra.tables.records import Dialect
from klastra.tables.streams.edges import Edge
from klastra.tables.streams.pieces import Piece
from klastra.tables.table import Table


@dataclass(frozen=True)
class ByteRange(Piece):
    start: Edge
    stop: Edge
    is_last: bool
    encoding: str
    dialect: Dialect
    grid: Grid | None = None
    unpacked: bytes | None = None

    def content(self) -> bytes:
        content = self.unpacked
        if content is None:
            with self.part.path.open("rb") as raw, text.unpacked(self.part.path, raw) as file:
                file.seek(self.start.offset)
                content = file.read(self.stop.offset - self.start.offset)
        return text.as_utf8(content, self.encoding, self.start.lines + 1)

    def read(self, has_cells: bool = True) -> Table:
        grid, first_line = cast(Grid, self.grid), self.start.lines + 1
        return delimited.read_stretch(self.content(), grid, first_line, self.is_last, has_cells)

    def places(self, table: Table) -> np.ndarray:
        original = cast(DelimitedFile, table.original)
        records = original.records["line"].search_sorted(original.data_lines).to_numpy()
        return records.astype(np.int64) - (self.stop.records - self.start.records - self.size)


def by_file(pieces: list[ByteRange]) -> list[list[ByteRange]]:
    return [list(own) for _, own in groupby(pieces, lambda piece: piece.part.path)]


def loaded(pieces: list[ByteRange]) -> Iterator[ByteRange]:
    for own in by_file(pieces):
        path = own[0].part.path
        if len(own) == 1 or not text.is_packed(path):
            yield from own
            continue
        with path.open("rb") as raw, text.unpacked(path, raw) as file:
            file.seek(own[0].start.offset)
            for piece in own:
                yield replace(piece, unpacked=file.read(piece.stop.offset - piece.start.offset))
