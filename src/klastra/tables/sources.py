"""Pick the reader for a source, by its type or its file's extension."""

from pathlib import Path
from typing import Any, TypedDict, Unpack

from klastra.tables.formats import format_of, suffixes
from klastra.tables.table import Table
from klastra.tables.values import Conventions


class FileReading(TypedDict, total=False):
    """The keywords of `analyze` that say how a file is read. Each concerns only some formats."""

    encoding: str | None
    delimiter: str | None
    decimal: str | None
    date_order: str | None
    header: int | None
    sheet: str | int | None
    memory: str | int | None


def check_reading(reading: FileReading, path: Path | None) -> None:
    if unknown := reading.keys() - FileReading.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    Conventions(reading.get("decimal"), reading.get("date_order")).check()
    if reading.get("sheet") is not None and not (path and format_of(path) == "workbook"):
        raise ValueError("--sheet is for Excel and OpenDocument files, and this is neither")


def read_table(source: Any, **reading: Unpack[FileReading]) -> Table:
    """Read all of a file's `Path`, a data frame or an array.

    Readers are imported on demand, with their libraries.
    """
    check_reading(reading, source if isinstance(source, Path) else None)
    if not isinstance(source, Path):
        from klastra.tables.frames import read_frame

        return read_frame(source)
    kind = format_of(source)
    if kind == "unread" and source.exists():
        raise ValueError(
            f"cannot read {''.join(suffixes(source))} files: unpack or convert {source.name} to "
            "CSV, Excel, Parquet, JSON Lines or .npy"
        )
    if kind == "workbook":
        from klastra.tables.sheets import read_sheet

        return read_sheet(source, sheet=reading.get("sheet"), header=reading.get("header"))
    if kind == "parquet":
        from klastra.tables.parquet import read_parquet

        return read_parquet(source)
    if kind == "npy":
        from klastra.tables.npy import read_npy

        return read_npy(source)
    if kind == "json lines":
        from klastra.tables.json_lines import read_json_lines

        return read_json_lines(source, encoding=reading.get("encoding"))
    from klastra.tables.delimited import read_delimited

    return read_delimited(source, reading)
