"""Pick the reader for a source."""

from pathlib import Path
from typing import Any

from klastra.tables.delimited import read_delimited
from klastra.tables.frames import read_frame
from klastra.tables.table import Table

_TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".txt"}
_OTHER_SUFFIXES = {
    *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".feather", ".npy", ".npz"),
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".gz", ".bz2", ".xz", ".zst", ".zip"),
}


def read_table(
    source: Any,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: int | None = None,
) -> Table:
    """Read a file's `Path`, a data frame or an array. The options concern files alone."""
    if not isinstance(source, Path):
        return read_frame(source)
    if source.suffix.lower() in _OTHER_SUFFIXES and source.exists():
        raise ValueError(
            f"cannot read {source.suffix} files, only delimited text: save {source.name} as CSV"
        )
    return read_delimited(source, encoding=encoding, delimiter=delimiter, header=header)


def output_suffix(source: Path | None) -> str:
    """The extension under which a source's rows are written back."""
    suffix = source.suffix.lower() if source else None
    return suffix if suffix in _TEXT_SUFFIXES else ".csv"
