"""What a file's extension says of its format."""

from pathlib import Path
from typing import Literal

Format = Literal["text", "json lines", "workbook", "parquet", "npy", "unread"]

_DELIMITED = (".csv", ".tsv")
_EXTENSIONS: dict[Format, tuple[str, ...]] = {
    "text": (*_DELIMITED, ".tab", ".txt", ".dat", ".data"),
    "json lines": (".jsonl", ".ndjson", ".json"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "npy": (".npy",),
}
_FORMATS = {suffix: kind for kind, suffixes in _EXTENSIONS.items() for suffix in suffixes}
_UNREAD = (".feather", ".arrow", ".npz", ".pkl", ".xml", ".html", ".bz2", ".xz", ".zst", ".zip")


def format_of(path: Path) -> Format:
    """An unknown extension is taken for delimited text."""
    suffix, packing = suffixes(path)
    kind = _FORMATS.get(suffix, "text")
    is_binary = kind in ("workbook", "parquet", "npy") or suffix == ".tar"
    return "unread" if suffix in _UNREAD or (packing and is_binary) else kind


def table_rank(path: Path) -> int:
    """How surely a file in a folder is a part of its table: from 0, not at all, to 2."""
    suffix, _ = suffixes(path)
    if format_of(path) == "parquet" or suffix in _DELIMITED:
        return 2
    return int(suffix in _EXTENSIONS["text"])


def output_suffix(source: Path | None) -> str:
    """The extension under which a source's rows are written back, such as .tsv or .csv.gz."""
    suffix, packing = suffixes(source) if source else ("", "")
    if _FORMATS.get(suffix) == "workbook":
        return ".xlsx"
    return (suffix if suffix in _FORMATS else ".csv") + packing


def suits_output(target: Path, source: Path | None) -> bool:
    """Whether a file of that name would be read in the format that the source is written in."""
    (suffix, packing), (own, own_packing) = (
        suffixes(Path(f"_{output_suffix(path)}")) for path in (target, source)
    )
    return _FORMATS[suffix] == _FORMATS[own] and packing == own_packing


def source_stem(source: Path) -> str:
    """The file's name without its extension, or without both of .csv.gz."""
    return Path(source.stem).stem if suffixes(source)[1] else source.stem


def suffixes(path: Path) -> tuple[str, str]:
    """That of the format, and .gz or nothing."""
    suffix = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), suffix) if suffix == ".gz" else (suffix, "")
