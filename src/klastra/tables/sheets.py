"""Read a sheet of a workbook as a table, and write it back with columns added."""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import polars as pl
import python_calamine as calamine

from klastra.tables import limits
from klastra.tables.layout import HEAD_ROWS, find_data, find_header, header_notes, require_rows
from klastra.tables.objects import as_cells, as_text, split_values
from klastra.tables.table import Table, unique_names
from klastra.tables.workbooks import open_sheet

_LONGEST_SHEET_NAME = 31
_LAST_ROW = 1_048_576
_DATE_WIDTH = 19
_TIME_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class _Exact(float):
    """XlsxWriter formats numbers to 16 digits, and a float needs up to 17."""

    def __format__(self, layout: str) -> str:
        return repr(self).removesuffix(".0")


@dataclass(frozen=True)
class Sheet:
    """Each cell's value at its own address. Rows are counted from 1, as a spreadsheet shows."""

    name: str
    rows: list[list[Any]]
    header_row: int
    data_rows: pl.Series

    def write(self, path: Path, added: pl.DataFrame) -> None:
        import xlsxwriter

        endings = dict(zip(self.data_rows, added.iter_rows(), strict=True))
        endings[self.header_row] = tuple(added.columns)
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": str(path.parent)}
        try:
            with xlsxwriter.Workbook(path, options) as book:
                name = re.sub(r"[][:*?/\\]", "_", self.name)[:_LONGEST_SHEET_NAME].strip("'")
                sheet = book.add_worksheet(name)
                formats = {
                    kind: book.add_format({"num_format": layout})
                    for kind, layout in _TIME_FORMATS.items()
                }
                dated: set[int] = set()
                for index, row in enumerate(self.rows):
                    for column, value in enumerate((*row, *endings.get(index + 1, ()))):
                        if type(value) in formats:
                            sheet.write_datetime(index, column, value, formats[type(value)])
                            dated.add(column)
                        elif value is not None:
                            _write_plain(sheet, index, column, value)
                for column in dated:  # too narrow a column shows ### for a date
                    sheet.set_column(column, column, _DATE_WIDTH)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def _write_plain(sheet: Any, row: int, column: int, value: Any) -> None:
    """By type, since XlsxWriter's own `write` makes formulas and links of some text."""
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, str):
        sheet.write_string(row, column, value)
    elif math.isfinite(value):
        sheet.write_number(row, column, _Exact(value))


def read_sheet(path: Path, *, sheet: str | int | None, header: int | None) -> Table:
    """`header` is the row of the column names, 0 for none, or None to find it."""
    found, sheet_notes = open_sheet(path, sheet)
    rows = _values(found)
    splits = [split_values(column) for column in zip(*rows, strict=True)]
    text = pl.DataFrame({str(index): as_text(split) for index, split in enumerate(splits)})
    is_filled = text.select(pl.all().str.contains(r"\S").fill_null(False))
    used = [index for index, column in enumerate(is_filled) if column.any()]
    if not used:
        raise ValueError(f"sheet {found.name!r} has no rows")
    lines = pl.int_range(1, len(rows) + 1, eager=True)
    limits.check_cells(text, lines, "row")
    is_blank = ~is_filled.select(pl.any_horizontal(pl.all())).to_series()
    text = text[:, used]
    if header is None:
        head = (~is_blank).arg_true().head(HEAD_ROWS)
        row = find_header(text[head])
        header = 0 if row is None else lines[head[row]]
    if not 0 <= header <= len(rows):
        raise ValueError(f"--header {header}: the sheet has no such row")
    headings = text.row(header - 1) if header else (None,) * len(used)
    is_data, remarks = find_data(text, lines, is_blank, header, "row")
    require_rows(int(is_data.sum()))
    columns = {index: as_cells(splits[index].filter(is_data)) for index in used}
    # A title may stand in a column of its own, which is none of the table's.
    kept = [
        (name, cells)
        for name, cells in zip(headings, columns.values(), strict=True)
        if name or cells.count()
    ]
    names = unique_names(name for name, _ in kept)
    return Table(
        pl.DataFrame([cells.rename(name) for name, (_, cells) in zip(names, kept, strict=True)]),
        Sheet(found.name, rows, header, lines.filter(is_data)),
        lines=lines.filter(is_data),
        likely_decimal=None,
        notes=(*sheet_notes, *header_notes(header, headings, "row"), *remarks.notes()),
        line_word="row",
    )


def _values(sheet: calamine.CalamineSheet) -> list[list[Any]]:
    """From cell A1 on, with None for an empty cell and the text of an error such as #N/A."""
    last_row, last_column = sheet.end or (-1, -1)
    limits.check_shape(last_row + 1, last_column + 1, limits.MAX_SHEET_CELLS)
    if last_row >= _LAST_ROW:
        raise ValueError(f"the sheet has {last_row + 1:,} rows: the limit is {_LAST_ROW:,}")
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    error = calamine.CellError
    return [[cell.value if isinstance(cell, error) else cell for cell in row] for row in rows]
