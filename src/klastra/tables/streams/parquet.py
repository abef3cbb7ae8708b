"""Parquet files as ranges of rows."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from queue import Full, Queue

import polars as pl
from polars.io.plugins import register_io_source

from klastra.tables import parquet
from klastra.tables.files import Part
from klastra.tables.names import column_difference
from klastra.tables.sources import FileReading
from klastra.tables.streams.pieces import Cutting, Piece, even_cuts, naming, numbered
from klastra.tables.streams.runners import Runner
from klastra.tables.table import Table, unique_names

_GROUP_CELLS, _LEAST_GROUP_ROWS = 2**20, 1_000
_GLANCE = 0.1  # seconds


@dataclass(frozen=True)
class RowRange(Piece):
    start: int
    schema: pl.Schema

    def frame(self) -> pl.DataFrame:
        own = parquet.read_rows(self.part.path, self.start, self.size)
        # By name, since a list of series would give an unnamed one a name.
        return pl.DataFrame({name: own[name].cast(kind) for name, kind in self.schema.items()})

    def read(self) -> Table:
        table = parquet.table_of(self.frame(), numbered(self.start, self.size))
        return table if self.part.name else replace(table, lines=None)


class ParquetCutting(Cutting):
    def __init__(
        self, parts: tuple[Part, ...], share: float, runner: Runner, reading: FileReading
    ) -> None:
        measures = zip(parts, runner.map(_measure, zip(parts)), strict=True)
        filled = [(part, rows, schema) for part, (rows, schema) in measures if rows and schema]
        schema = _common_schema([(part, schema) for part, _, schema in filled])
        self._most = share * sum(rows for _, rows, _ in filled)
        self.names = unique_names(schema)
        self.pieces = [
            RowRange(part, size, start, schema)
            for part, rows, _ in filled
            for start, size in even_cuts(rows, self._most)
        ]

    @staticmethod
    def names_in(path: Path, reading: FileReading) -> list[str] | None:
        rows, schema = parquet.measure(path)
        return unique_names(schema) if rows else None

    def beside(self, piece: RowRange, added: pl.DataFrame) -> pl.DataFrame:
        return parquet.ParquetFile(piece.frame()).beside(added)

    def write(self, path: Path, pieces: Iterator[pl.DataFrame]) -> None:
        """Polars draws the frames from a queue, so that errors and Ctrl-C stay in this thread."""
        first, waiting = next(pieces), Queue[pl.DataFrame | None](1)
        # A row group waits in memory until it is full.
        group = max(int(min(_GROUP_CELLS // first.width, self._most)), _LEAST_GROUP_ROWS)

        def drawn(*_: object) -> Iterator[pl.DataFrame]:
            while (frame := waiting.get()) is not None:
                yield frame

        def hand_over(frame: pl.DataFrame | None) -> bool:
            while not sink.done():
                try:
                    waiting.put(frame, timeout=_GLANCE)
                except Full:
                    continue
                return True
            return False

        source = register_io_source(drawn, schema=first.schema)
        with parquet.writing(), path.open("wb") as file, ThreadPoolExecutor(1) as pool:
            sink = pool.submit(source.sink_parquet, file, row_group_size=group)
            try:
                all(map(hand_over, chain([first], pieces)))
            finally:
                if not hand_over(None) and waiting.empty():
                    waiting.put(None)  # A sink that has failed may still be drawing.
            sink.result()


def _measure(part: Part) -> tuple[int, pl.Schema]:
    with naming(part):
        return parquet.measure(part.path)


def _common_schema(schemas: list[tuple[Part, pl.Schema]]) -> pl.Schema:
    """In the first part's order. A part's column of nothing but nulls may have no type."""
    common: dict[str, tuple[pl.DataType, Part]] = {}
    for part, schema in schemas:
        first, names = schemas[0]
        if schema.keys() != names.keys():
            raise ValueError(column_difference(part.name, [*schema], first.name, [*names]))
        for name, kind in schema.items():
            known, witness = common.get(name, (pl.Null(), part))
            if known == pl.Null:
                common[name] = kind, part
            elif kind not in (known, pl.Null):
                raise ValueError(
                    f"column {name!r} is {kind} in {part.name}, but {known} in {witness.name}: "
                    "write all parts with the same types"
                )
    return pl.Schema({name: kind for name, (kind, _) in common.items()})
