"""Open a spreadsheet file, and pick the sheet to read."""

import sys
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import python_calamine as calamine
from python_calamine import CalamineSheet

from klastra.tables import limits
from klastra.tables.names import listing, match_name
from klastra.tables.sheet_spans import check_span

# A sheet with less than this share of the largest one's cells is a cover or a legend.
_MINOR_SHARE = 0.1
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, UnicodeError)


def open_sheet(path: Path, sheet: str | int | None) -> tuple[CalamineSheet, list[str]]:
    """The sheet of that name, or else at that position from 1, with notes on the choice."""
    with path.open("rb") as file:
        try:
            if is_zip := zipfile.is_zipfile(file):
                _check_unpacking(path)
            file.seek(0)
            with calamine.CalamineWorkbook.from_filelike(file) as book:
                load = partial(_load, book, path if is_zip else None)
                return _default(book, load) if sheet is None else (load(_name(book, sheet)), [])
        except calamine.PasswordError:
            raise ValueError("the workbook has a password: save a copy without one") from None
        except (calamine.CalamineError, *_ZIP_ERRORS) as error:
            raise ValueError(
                f"the file is damaged, too large, or not a workbook ({error})"
            ) from None


def _check_unpacking(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            member.file_size = sys.maxsize  # `zipfile` would stop at the size that the file claims
        members = map(archive.open, archive.infolist())
        for _ in limits.unpack(members, path.stat().st_size, "save the sheet as CSV"):
            pass


def _name(book: calamine.CalamineWorkbook, sheet: str | int) -> str:
    names = book.sheet_names
    by_position = {str(position): name for position, name in enumerate(names, start=1)}
    named = match_name(sheet, names) if isinstance(sheet, str) else None
    if found := named or by_position.get(str(sheet)):
        return found
    known = listing(list(map(repr, names)))
    raise ValueError(f"--sheet: there is no sheet {sheet!r}; the sheets are {known}")


def _load(book: calamine.CalamineWorkbook, zipped: Path | None, name: str) -> CalamineSheet:
    if zipped:
        with zipfile.ZipFile(zipped) as archive:
            try:
                check_span(archive, name)
            except ValueError as error:
                raise ValueError(f"sheet {name!r}: {error} (--sheet picks another)") from None
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _default(
    book: calamine.CalamineWorkbook, load: Callable[[str], CalamineSheet]
) -> tuple[CalamineSheet, list[str]]:
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        and sheet.visible == calamine.SheetVisibleEnum.Visible
    ]
    if len(names) == 1:
        return load(names[0]), []
    # One sheet in memory at a time.
    sizes = {name: (one := load(name)).height * one.width for name in names}
    filled = [name for name in names if sizes[name]]
    if not filled:
        raise ValueError("the workbook has no rows on any visible sheet")
    chosen = next(name for name in filled if sizes[name] >= _MINOR_SHARE * max(sizes.values()))
    others = listing([repr(name) for name in filled if name != chosen])
    notes = [f"Sheet {chosen!r} was read, not {others} (--sheet changes that)."] if others else []
    return load(chosen), notes
