"""What every reader returns, whatever the format."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl

from klastra.tables.remarks import Remarks


class Original(Protocol):
    """The input as it came, kept so that it can be written back."""

    def write(self, path: Path, added: pl.DataFrame) -> None:
        """Write the input with `added`, which has a row for each data row, at its right.

        A null or NaN in `added` leaves its cell empty. Its names must be new to the table.
        """


@dataclass(frozen=True)
class Table:
    """The data rows under unique column names; each column is text, numbers or datetimes.

    `lines` gives each row's line in its file, or its row in a sheet, as `line_word` says.
    `likely_decimal` is the decimal mark to assume
    when no cell settles it. `notes` tell the user how the input was read. `categorical` names
    the columns that the source declares to be categories, whatever their cells look like.
    `nested` names those of lists, records or bytes, whose cells are given as blank.

    Rows of several files have the name of theirs in `files`. A sample or a piece of a table of
    `total_rows` has the `indices` of its own rows in it.
    """

    cells: pl.DataFrame
    original: Original
    lines: pl.Series | None = None
    likely_decimal: str | None = "."
    notes: tuple[str, ...] = ()
    categorical: Collection[str] = ()
    nested: Collection[str] = ()
    line_word: str = "line"
    remarks: Remarks = field(default_factory=Remarks)
    files: pl.Series | None = None
    indices: np.ndarray | None = None
    total_rows: int | None = None

    def quote_cell(self, column: str, row: int) -> str:
        """Name a cell and its value in a message."""
        is_indexed = self.lines is None and self.indices is not None
        place = place_of(self.row_indices[row] if is_indexed else row, self.lines, self.line_word)
        file = "" if self.files is None else f" of {self.files[row]}"
        return f"column {column!r} has {excerpt(self.cells[row, column])} {place}{file}"

    @property
    def row_indices(self) -> np.ndarray:
        return np.arange(self.cells.height) if self.indices is None else self.indices

    def excerpt(self, rows: np.ndarray) -> pl.DataFrame:
        """Those rows as a frame to pass around and join: `cells`, `index`, and where they are."""
        places = {"line": self.lines, "file": self.files}
        return pl.DataFrame(
            {"cells": detached(self.cells[rows]).to_struct(), "index": self.row_indices[rows]}
            | {name: one.gather(rows) for name, one in places.items() if one is not None}
        )

    def with_rows(self, rows: pl.DataFrame) -> "Table":
        """With an excerpt in place of its own rows."""
        return replace(
            self,
            cells=rows["cells"].struct.unnest(),
            lines=rows.get_column("line", default=None),
            files=rows.get_column("file", default=None),
            indices=rows["index"].to_numpy(),
        )


def detached(rows: pl.DataFrame) -> pl.DataFrame:
    """With a copy of their text, which would else keep alive all that they were taken from."""
    return pl.DataFrame([one + "" if one.dtype == pl.String else one for one in rows])


def place_of(row: int, lines: pl.Series | None, line_word: str) -> str:
    return f"at row index {row}" if lines is None else f"on {line_word} {lines[row]}"


def excerpt(value: object, length: int = 30) -> str:
    text = str(value).strip()
    return repr(text if len(text) <= length else f"{text[:length]}...")


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, or else `name_2`, `name_3`... Letter case is ignored, as spreadsheets ignore it."""
    folded = {other.casefold() for other in taken}
    candidate, number = name, 1
    while candidate.casefold() in folded:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def valid_text(text: str) -> str:
    """With ? for half an emoji, or a byte of a file's name that is no character."""
    return text.encode(errors="replace").decode()


def literal_name(name: str) -> str:
    """With a closing `_` if Polars would take it for a pattern, as even a series' methods do."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return f"{name}_" if is_pattern else name


def unique_names(headings: Iterable[str | None]) -> list[str]:
    """Trim the headings, name the blank ones by position and number the repeated ones."""
    names: dict[str, None] = {}
    for position, heading in enumerate(headings, start=1):
        name = literal_name(valid_text(heading or "").strip().strip('"') or f"column_{position}")
        names[unused_name(name, names) if name in names else name] = None
    return list(names)
