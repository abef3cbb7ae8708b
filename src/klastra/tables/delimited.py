"""Read a delimited text file as a table, and write it back with columns added."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import polars as pl

from klastra.tables.delimiters import WHITESPACE
from klastra.tables.kinds import kind_of
from klastra.tables.layout import HEAD_ROWS, find_data, find_header, header_notes, require_rows
from klastra.tables.numbers import evident_decimal
from klastra.tables.records import Dialect, find_dialect, read_records, split_records
from klastra.tables.sources import FileReading
from klastra.tables.table import Table, unique_names
from klastra.tables.text import Storage, read_as_utf8
from klastra.tables.values import sample_cells

_RECORDS_PER_WRITE = 50_000
_TELLING_COLUMNS = 50
_GRID_RECORDS = 2 * HEAD_ROWS
_PLAIN = Storage("utf-8", "", False)


@dataclass(frozen=True)
class Grid:
    """What holds for all rows of a file. Its top settles all but the last field."""

    dialect: Dialect
    header: int
    """The line of the column names, or 0."""
    above: int
    """The last line that is header or comment,"""
    skipped: int
    """and the number of records up to it."""
    headings: tuple[str | None, ...]
    width: int
    written_width: int
    """A header may end with a delimiter that the rows lack."""
    notes: tuple[str, ...]
    sums_line: int = 0
    """That of a closing row of sums, if it took all pieces to tell it."""

    @property
    def names(self) -> list[str]:
        return unique_names([*self.headings, *[None] * self.width][: self.width])


@dataclass(frozen=True)
class DelimitedFile:
    """Each record's own text, so that cells, quotes and spacing go back out untouched."""

    records: pl.DataFrame
    grid: Grid
    data_lines: pl.Series
    storage: Storage = _PLAIN
    decimal: str = "."

    def write(self, path: Path, added: pl.DataFrame) -> None:
        self.storage.write(path, self.beside(added))

    def beside(self, added: pl.DataFrame) -> Iterator[str]:
        whole = (pl.col("text") + pl.col("ending")).str.join()
        for batch in self._with_ending(added).iter_slices(_RECORDS_PER_WRITE):
            yield batch.select(whole).item()

    def _with_ending(self, added: pl.DataFrame) -> pl.DataFrame:
        """The records, each with the `ending` that follows its own text."""
        delimiter = self.grid.dialect.delimiter
        fields = pl.DataFrame([self._as_fields(column) for column in added])
        values = fields.select(
            line=self.data_lines, added=pl.concat_str(pl.all(), separator=delimiter)
        )
        is_header = pl.col("line") == self.grid.header
        cells = (
            pl.when(is_header)
            .then(pl.lit(delimiter.join(self._as_fields(pl.Series(added.columns)))))
            .otherwise(pl.col("added").fill_null(delimiter * (added.width - 1)))
        )
        padding = (self.grid.written_width + 1 - pl.col("fields").cast(pl.Int64)).clip(1)
        ending = pl.lit(delimiter).repeat_by(padding).list.join("") + cells
        # Titles, comments and empty lines are no part of the grid, and gain no cell.
        is_grid_row = (pl.col("fields") > 1) & ~pl.col("is_comment") & (delimiter != WHITESPACE)
        in_grid = is_header | pl.col("added").is_not_null() | is_grid_row
        ending = pl.when(in_grid).then(ending).otherwise(pl.lit("")) + self.grid.dialect.line_end
        joined = self.records.join(values, on="line", how="left", maintain_order="left")
        return joined.select("text", ending=ending)

    def _as_fields(self, column: pl.Series) -> pl.Series:
        delimiter = self.grid.dialect.delimiter
        if column.dtype.is_float():
            column = column.fill_nan(None).cast(pl.String).str.replace(r"\.", self.decimal)
        text = column.cast(pl.String)
        needs_quotes = text.str.contains_any([delimiter, '"', "\r", "\n"])
        if needs_quotes.any():
            quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
            text = quoted.zip_with(needs_quotes, text).rename(column.name)
        return text.fill_null("NA" if delimiter == WHITESPACE else "")


def read_delimited(path: Path, reading: FileReading) -> Table:
    content, storage = read_as_utf8(path, reading.get("encoding"))
    dialect = find_dialect(content, reading.get("delimiter"))
    records, cells = read_records(content, dialect)
    del content
    if _is_skipped(records).all():
        raise ValueError("the file has no rows, only delimiters or comments")
    grid = _grid(records, cells, dialect, reading.get("header"), True)
    table = _table(records, cells, grid, True)
    require_rows(table.cells.height)
    decimal = reading.get("decimal") or own_decimal(table.cells)
    notes = *storage.notes, *header_notes(grid.header, grid.headings, "line")
    return replace(
        table,
        original=replace(cast(DelimitedFile, table.original), storage=storage, decimal=decimal),
        notes=(*notes, *table.remarks.notes(), *grid.notes),
    )


def find_grid(
    top: bytes, dialect: Dialect, header: int | None, is_end: bool, like: Grid | None = None
) -> Grid:
    """For one of several files, whose header, if it has one, should be `like` another's."""
    records, cells = read_records(top, dialect)
    if like and like.header and header is None:
        names = unique_names(like.headings)
        rows = zip(records.head(HEAD_ROWS).iter_rows(named=True), cells.iter_rows(), strict=False)
        alike = (one["line"] for one, row in rows if unique_names(row[: one["fields"]]) == names)
        header = next(alike, None)
    elif like and header is None:
        header = 0
    grid = _grid(records, cells, dialect, header, is_end)
    is_continued = like and not grid.header and (grid.width == like.width or not grid.width)
    return (
        replace(grid, headings=like.headings, width=like.width) if like and is_continued else grid
    )


def read_stretch(
    content: bytes, grid: Grid, first_line: int, is_end: bool, has_cells: bool = True
) -> Table:
    """Some whole records of a file. Without `has_cells`, they only serve to be written back."""
    if has_cells or is_end:
        return _table(*read_records(content, grid.dialect, first_line, grid.width), grid, is_end)
    records = split_records(content, grid.dialect, first_line)
    lines = records["line"].filter(~_is_skipped(records) & (records["line"] > grid.above))
    return Table(pl.DataFrame(), DelimitedFile(records, grid, lines))


def _is_skipped(records: pl.DataFrame) -> pl.Series:
    return records["is_blank"] | records["is_comment"]


def _grid(
    records: pl.DataFrame, cells: pl.DataFrame, dialect: Dialect, header: int | None, is_end: bool
) -> Grid:
    """`header` is the line of the column names, 0 for none, or None to find it."""
    is_skipped, lines = _is_skipped(records), records["line"]
    if header is None:
        head = (~is_skipped).arg_true().head(HEAD_ROWS)
        header = _header_line(records, cells, dialect, head) if len(head) else 0
    headings, notes = _headings(records, cells, header), []
    above = max([header, *records.filter("is_comment")["line"]])
    top = (~is_skipped & (lines > above)).arg_true()
    is_end, top = is_end and len(top) <= _GRID_RECORDS, top.head(_GRID_RECORDS)
    is_data, _ = find_data(cells[top], lines[top], is_skipped[top], above, "line", is_end)
    fields = records["fields"][top].filter(is_data)
    is_one_short = len(fields) and headings and (fields == len(headings) + 1).all()
    if dialect.delimiter == WHITESPACE and is_one_short:
        headings = (None, *headings)  # as R and pandas write row names
        notes.append("The header is one name short, so the first column was taken as unnamed.")
    width = max(fields.head(HEAD_ROWS // 2).mode(), default=len(headings))
    skipped, written_width = int((lines <= above).sum()), max(width, len(headings))
    return Grid(dialect, header, above, skipped, headings, width, written_width, tuple(notes))


def _table(records: pl.DataFrame, cells: pl.DataFrame, grid: Grid, is_end: bool) -> Table:
    lines = records["line"]
    is_data, remarks = find_data(
        cells, lines, _is_skipped(records), grid.above, "line", is_end, grid.sums_line
    )
    rows, cells = records.filter(is_data), cells.filter(is_data)
    _check_widths(rows, cells, grid, is_end)
    cells = cells[:, : grid.width]
    cells.columns = grid.names
    return Table(
        cells,
        DelimitedFile(records, grid, rows["line"]),
        lines=rows["line"],
        # Commas between the fields all but rule out commas as decimal marks.
        likely_decimal="." if grid.dialect.delimiter == "," else None,
        remarks=remarks,
    )


def _header_line(
    records: pl.DataFrame, cells: pl.DataFrame, dialect: Dialect, head: pl.Series
) -> int:
    fields = records["fields"].gather(head)
    width = fields.mode().max()
    # Split at its spaces, a title would look like the fullest row of names.
    fitting = [head.filter(fields == width)] if dialect.delimiter == WHITESPACE else []
    for rows in (*fitting, head):
        if (row := find_header(cells[rows])) is not None:
            return records[rows[row], "line"]
    # NumPy, among others, writes the names as the last comment.
    comments = records.filter("is_comment").tail(1)
    return max(comments.filter(fields=width)["line"], default=0)


def own_decimal(cells: pl.DataFrame) -> str:
    samples = (sample_cells(column) for column in cells[:, :_TELLING_COLUMNS])
    marked = (sample for sample in samples if sample.str.contains(r"\d[.,]\d").any())
    return evident_decimal([sample for sample in marked if kind_of(sample) == "number"]) or "."


def _headings(records: pl.DataFrame, cells: pl.DataFrame, header: int) -> tuple[str | None, ...]:
    if header == 0:
        return ()
    row = records["line"].index_of(header) if 0 < header <= records[-1, "line"] else None
    if row is None:
        raise ValueError(f"--header {header}: no row of the file starts on that line")
    return cells.row(row)[: records[row, "fields"]]


def _check_widths(rows: pl.DataFrame, cells: pl.DataFrame, grid: Grid, is_end: bool) -> None:
    """A row of another width than the common one would put values under the wrong names."""
    width, headings, header = grid.width, grid.headings, grid.header
    if header:
        # A delimiter that ends only the header, or only the rows, is harmless.
        unnamed = cells[:, len(headings) : width]
        if any(headings[width:]) or any(text.str.strip_chars().ne("").any() for text in unnamed):
            width = len(headings)
    ragged = rows.filter(pl.col("fields") != width)
    if ragged.height:
        expected = f"the header on line {header} has" if len(headings) == width else "most have"
        is_last = is_end and (
            ragged[0, "line"] == rows[-ragged.height, "line"] and 2 * ragged.height < rows.height
        )
        remedy = (
            "remove it if it is a footer, or else correct it"
            if is_last
            else "correct that line, or set --delimiter or --header"
        )
        raise ValueError(
            f"line {ragged[0, 'line']} has {ragged[0, 'fields']} field(s) where {expected} "
            f"{width}: {remedy}"
        )
