"""Pick a format's cutting, which is imported on demand with its libraries."""

from pathlib import Path

from klastra.tables.formats import format_of
from klastra.tables.streams.pieces import Cutting


def cutting_of(path: Path) -> type[Cutting]:
    kind = format_of(path)
    if kind == "parquet":
        from klastra.tables.streams.parquet import ParquetCutting

        return ParquetCutting
    if kind == "npy":
        from klastra.tables.streams.npy import ArrayCutting

        return ArrayCutting
    from klastra.tables.streams.delimited import TextCutting

    return TextCutting
