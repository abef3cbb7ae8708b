"""Read a delimited text file as a table, and write it back with columns added."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from klastra.tables.layout import count_totals, find_header, labelled_as_totals
from klastra.tables.records import HEAD_RECORDS, Dialect, read_records
from klastra.tables.table import Table, unique_names

_RECORDS_PER_WRITE = 50_000


@dataclass(frozen=True)
class DelimitedFile:
    """Each record's own text, so that cells, quotes and spacing go back out untouched."""

    records: pl.DataFrame
    dialect: Dialect
    header_line: int
    data_lines: pl.Series
    width: int

    def write(self, path: Path, added: pl.DataFrame) -> None:
        with path.open("w", encoding=self.dialect.encoding, newline="") as file:
            file.write(self.dialect.bom)
            for batch in self._with_ending(added).iter_slices(_RECORDS_PER_WRITE):
                file.write(batch.select((pl.col("text") + pl.col("ending")).str.join()).item())

    def _with_ending(self, added: pl.DataFrame) -> pl.DataFrame:
        """The records, each with the `ending` that follows its own text."""
        delimiter = self.dialect.delimiter
        values = added.select(
            line=self.data_lines, added=pl.concat_str(pl.all(), separator=delimiter)
        )
        is_header = pl.col("line") == self.header_line
        cells = (
            pl.when(is_header)
            .then(pl.lit(delimiter.join(added.columns)))
            .otherwise(pl.col("added").fill_null(delimiter * (added.width - 1)))
        )
        padding = (self.width + 1 - pl.col("fields").cast(pl.Int64)).clip(1)
        ending = pl.lit(delimiter).repeat_by(padding).list.join("") + cells
        # Titles and empty lines are no part of the grid, and gain no cell.
        in_grid = is_header | pl.col("added").is_not_null() | (pl.col("fields") > 1)
        ending = pl.when(in_grid).then(ending).otherwise(pl.lit("")) + self.dialect.line_end
        joined = self.records.join(values, on="line", how="left", maintain_order="left")
        return joined.select("text", ending=ending)


def read_delimited(
    path: Path, *, encoding: str | None, delimiter: str | None, header: int | None
) -> Table:
    """Read `path`. `header` is the line of the column names, 0 for none, or None to find it."""
    records, cells, dialect = read_records(path, encoding, delimiter)
    is_filled = ~records["is_blank"]
    if not is_filled.any():
        raise ValueError("the file has no rows, only delimiters")
    if header is None:
        head = is_filled.arg_true().head(HEAD_RECORDS)
        row = find_header(cells[head])
        header = 0 if row is None else records[head[row], "line"]
    headings = _headings(records, cells, header)

    is_data = is_filled & (records["line"] > header)
    if not is_data.any():
        raise ValueError("the file has column names but no rows")
    rows, cells = records.filter(is_data), cells.filter(is_data)
    end = rows.height - count_totals(cells)
    notes = (*_notes(records, dialect, header, headings), *_totals_notes(rows["line"], cells, end))
    rows, cells = rows[:end], cells[:end]
    width = _check_widths(rows, cells, headings, header)

    cells = cells[:, :width]
    cells.columns = unique_names([*headings, *[None] * width][:width])
    return Table(
        cells,
        DelimitedFile(records, dialect, header, rows["line"], max(width, len(headings))),
        lines=rows["line"],
        # Commas between the fields all but rule out commas as decimal marks.
        likely_decimal="." if dialect.delimiter == "," else None,
        notes=notes,
    )


def _headings(records: pl.DataFrame, cells: pl.DataFrame, header: int) -> tuple[str | None, ...]:
    if header == 0:
        return ()
    row = records["line"].index_of(header) if 0 < header <= records[-1, "line"] else None
    if row is None:
        raise ValueError(f"--header {header}: no row of the file starts on that line")
    return cells.row(row)[: records[row, "fields"]]


def _check_widths(
    rows: pl.DataFrame, cells: pl.DataFrame, headings: tuple[str | None, ...], header: int
) -> int:
    """Return the rows' common width. Any other would put values under the wrong names."""
    width = rows["fields"].head(HEAD_RECORDS // 2).mode().sort()[-1]
    if headings:
        # A delimiter that ends only the header, or only the rows, is harmless.
        unnamed = cells[:, len(headings) : width]
        if any(headings[width:]) or any(text.str.strip_chars().ne("").any() for text in unnamed):
            width = len(headings)
    ragged = rows.filter(pl.col("fields") != width)
    if ragged.height:
        expected = f"the header on line {header} has" if len(headings) == width else "most have"
        raise ValueError(
            f"line {ragged[0, 'line']} has {ragged[0, 'fields']} field(s) where {expected} "
            f"{width}: correct that line, or set --delimiter or --header"
        )
    return width


def _notes(
    records: pl.DataFrame, dialect: Dialect, header: int, headings: tuple[str | None, ...]
) -> Iterator[str]:
    """Say whatever was decided that a plain CSV file would not have needed."""
    if not dialect.encoding.startswith("utf-8"):
        yield f"The file was read as {dialect.encoding} text (--encoding changes that)."
    if header == 0:
        yield "There is no header, so columns are named by position (--header LINE sets one)."
    elif header > 1:
        yield f"The header is on line {header}; what stands above it was not clustered."
    if any(re.fullmatch(r"\s*[-+]?\d[\d.,]*\s*", heading or "") for heading in headings):
        yield f"The numbers on line {header} were taken as names (--header 0 makes them data)."
    if blank := records.filter(pl.col("is_blank"), pl.col("line") > header).height:
        yield f"Blank rows, which were not clustered: {blank:,}."


def _totals_notes(lines: pl.Series, cells: pl.DataFrame, end: int) -> Iterator[str]:
    for line in lines[end:]:
        yield f"Line {line} holds totals and was not clustered."
    if len(doubtful := lines[:end].filter(labelled_as_totals(cells[:end]))):
        yield (
            f"Rows labelled as totals but clustered like any other: {len(doubtful):,}, "
            f"the first on line {doubtful[0]}. Remove them if they are sums."
        )
