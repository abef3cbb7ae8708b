"""Find the table in a grid of text cells: its header, and rows of totals below it."""

import math

import numpy as np
import polars as pl

from klastra.tables.numbers import DECIMAL_MARKS, looks_numeric, parse_numbers, tidy

_TOTAL_WORDS = "(grand |sub-?)?totals?|totale|totaal|sum|suma|summe|gesamt|razem|итого|всего"
_TOTAL = rf"(?i)^\s*({_TOTAL_WORDS})\s*:?\s*$"
_AVERAGE = r"(?i)^\s*(average|mean)\s*:?\s*$"
_LABEL_COLUMNS = 3
_TELLING_COLUMNS = 50


def find_header(head: pl.DataFrame) -> int | None:
    """The row of column names among a file's first non-blank rows; None if there is none.

    Names show themselves as words above columns of numbers, and a title as a sparse row.
    """
    columns = [tidy(text) for text in head[:, :_TELLING_COLUMNS]]
    is_filled = np.column_stack([text.is_not_null() for text in columns])
    is_number = np.column_stack([looks_numeric(text) for text in columns])
    is_word = is_filled & ~is_number
    lower_half = slice(head.height // 2, None)
    numeric = is_number[lower_half].sum(axis=0) > is_word[lower_half].sum(axis=0)
    names_numbers = is_word[:, numeric].any(axis=1) | ~numeric.any()
    fullness = is_filled.sum(axis=1) / max(np.median(is_filled[lower_half].sum(axis=1)), 1)
    is_data = (fullness >= 1) & ~names_numbers
    above_data = np.cumsum(is_data) == 0
    candidates = np.flatnonzero(above_data & names_numbers & (fullness > 0.5)).tolist()

    def distinct_words(row: int) -> int:
        return len({text[row] for text, word in zip(columns, is_word[row], strict=True) if word})

    if candidates:
        # Group names above the header repeat, and units below it have gaps.
        return max(candidates, key=distinct_words)
    first = int(np.argmax(fullness > 0.5))
    pair = head[first : first + 2, np.flatnonzero(numeric)]
    return first if list(map(_is_numbering, pair.rows())) == [True, False] else None


def _is_numbering(row: tuple[str | None, ...]) -> bool:
    """Whether the cells are years, or 0, 1, 2... as a data frame's default names are."""
    cells = [cell.strip() for cell in row if cell]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    are_years = len(set(numbers)) == len(numbers) and all(1900 <= n <= 2100 for n in numbers)
    return are_years or numbers == list(range(len(numbers)))


def count_totals(cells: pl.DataFrame) -> int:
    """How many rows at the end sum up the others."""
    count = 0
    while _ends_with_totals(cells[: cells.height - count]):
        count += 1
    return count


def labelled_as_totals(cells: pl.DataFrame) -> pl.Series:
    """Which rows are labelled like subtotals. Amid the data, such a label may be a true value."""
    labels = cells[:, :_LABEL_COLUMNS]
    return labels.select(pl.any_horizontal(pl.all().str.contains(_TOTAL))).to_series()


def _ends_with_totals(cells: pl.DataFrame) -> bool:
    """Whether the last row is labelled as a total, or has no number but its column's sum."""
    if cells.height < 3:
        return False
    last = pl.Series(cells.row(-1), dtype=pl.String)
    # Further along a row, "average" is a value such as a rating.
    opens_row = last.str.contains(r"\S").cum_sum() == 1
    is_label = last.str.contains(_TOTAL) | (last.str.contains(_AVERAGE) & opens_row)
    labelled = (cells[:, index] for index in is_label.arg_true())
    if any(text.str.to_lowercase().eq(text[-1].lower()).sum() == 1 for text in labelled):
        return True
    numeric = last.str.contains(r"^\W*\d").arg_true()
    # With few rows or one column, a true row can equal the sum by chance.
    if cells.height < 10 or len(numeric) < 2:
        return False
    return all(_ends_with_sum(tidy(cells[:, index])) for index in numeric)


def _ends_with_sum(text: pl.Series) -> bool:
    readings = (parse_numbers(text, mark).fill_null(0) for mark in DECIMAL_MARKS)
    return any(
        values[:-1].ne(0).sum() > 1 and math.isclose(values[-1], values[:-1].sum(), rel_tol=1e-4)
        for values in readings
    )
