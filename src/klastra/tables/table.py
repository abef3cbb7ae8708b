"""What every reader returns, whatever the format."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl


class Original(Protocol):
    """The input as it came, kept so that it can be written back."""

    def write(self, path: Path, added: pl.DataFrame) -> None:
        """Write the input with `added`, which has a row for each data row, at its right."""


@dataclass(frozen=True)
class Table:
    """The data rows under unique column names; each column is text or numbers.

    `lines` gives each row's line in its file. `likely_decimal` is the decimal mark to assume
    when no cell settles it. `notes` tell the user how the input was read. `categorical` names
    the columns that the source declares to be categories, whatever their cells look like.
    """

    cells: pl.DataFrame
    original: Original
    lines: pl.Series | None = None
    likely_decimal: str | None = "."
    notes: tuple[str, ...] = ()
    categorical: Collection[str] = ()

    def quote_cell(self, column: str, row: int) -> str:
        """Name a cell and its value in a message."""
        place = f"at row index {row}" if self.lines is None else f"on line {self.lines[row]}"
        return f"column {column!r} has {excerpt(self.cells[row, column])} {place}"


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


def unique_names(headings: Iterable[str | None]) -> list[str]:
    """Trim the headings, name the blank ones by position and number the repeated ones."""
    names: dict[str, None] = {}
    for position, heading in enumerate(headings, start=1):
        name = (heading or "").strip().strip('"') or f"column_{position}"
        names[unused_name(name, names) if name in names else name] = None
    return list(names)
