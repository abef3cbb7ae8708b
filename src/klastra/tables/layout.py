"""Find the table in a grid of text cells: its header, and totals or a footer below it."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from klastra.tables import sums
from klastra.tables.dates import looks_like_date
from klastra.tables.numbers import looks_numeric, tidy
from klastra.tables.remarks import Remarks

HEAD_ROWS = 200

_TOTAL_WORDS = "(grand |sub-?)?totals?|totale|totaal|sum|suma|summe|gesamt|razem|итого|всего"
_TOTAL = rf"(?i)^\s*({_TOTAL_WORDS})\s*:?\s*$"
_AVERAGE = r"(?i)^\s*(average|mean)\s*:?\s*$"
_LABEL_COLUMNS = 3
_TELLING_COLUMNS, _TELLING_ROWS = 50, 2_000
_WORD = r"\S+"


def find_header(head: pl.DataFrame) -> int | None:
    """The row of column names among a file's first non-blank rows; None if there is none.

    Names show themselves as words above columns of numbers, and a title as a sparse row.
    """
    columns = [tidy(text) for text in head[:, :_TELLING_COLUMNS]]
    is_filled = np.column_stack([text.is_not_null() for text in columns])
    is_number = np.column_stack([looks_numeric(text) for text in columns])
    lower_half = slice(head.height // 2, None)
    if not is_number[lower_half].any():
        is_number = np.column_stack([looks_like_date(text) for text in columns])
    is_word = is_filled & ~is_number
    numeric = is_number[lower_half].sum(axis=0) > is_word[lower_half].sum(axis=0)
    names_numbers = is_word[:, numeric].any(axis=1) | ~numeric.any()
    fullness = is_filled.sum(axis=1) / max(np.median(is_filled[lower_half].sum(axis=1)), 1)
    is_data = (fullness >= 1) & ~names_numbers
    above_data = np.cumsum(is_data) == 0
    candidates = np.flatnonzero(above_data & names_numbers & (fullness > 0.5)).tolist()

    def distinct_words(row: int) -> int:
        return len({text[row] for text, word in zip(columns, is_word[row], strict=True) if word})

    if candidates and not numeric.any():
        return _header_of_words(columns, candidates, is_filled)
    if candidates:
        # Group names above the header repeat, and units below it have gaps.
        return max(candidates, key=distinct_words)
    first = int(np.argmax(fullness > 0.5))
    pair = head[first : first + 2, np.flatnonzero(numeric)]
    return first if list(map(_is_numbering, pair.rows())) == [True, False] else None


def _header_of_words(
    columns: list[pl.Series], rows: list[int], is_filled: np.ndarray
) -> int | None:
    """Above columns of words, names show themselves only by not coming again."""
    filled = is_filled.sum(axis=1)
    # One name may be missing, as that of a frame's index is.
    row = next(row for row in rows if filled[row] >= filled[rows].max() - 1)
    repeats = [(text[row + 1 :] == text[row]).any() for text in columns if text[row] is not None]
    return None if len(repeats) > 1 and sum(repeats) > len(repeats) / 2 else row


def _is_numbering(row: tuple[str | None, ...]) -> bool:
    """Whether the cells are years, or 0, 1, 2... as a data frame's default names are."""
    cells = [cell.strip() for cell in row if cell]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    are_years = len(set(numbers)) == len(numbers) and all(1900 <= n <= 2100 for n in numbers)
    return are_years or numbers == list(range(len(numbers)))


def _closing_rows(cells: pl.DataFrame, lines: pl.Series, sums_line: int) -> Iterator[str]:
    """What each row at the end holds that is no data, from the last one up."""
    for end in range(cells.height, 1, -1):
        is_total = lines[end - 1] == sums_line or _ends_with_totals(cells[:end])
        if not (is_total or _ends_with_footer(cells[:end])):
            return
        yield "totals" if is_total else "a footer"


def _ends_with_footer(cells: pl.DataFrame) -> bool:
    """Whether the last row has only a first cell, with more words than a row of data has there."""
    first, *others = cells.row(-1)
    is_alone = others and not any(cell and cell.strip() for cell in others)
    if not (is_alone and re.search(r"[^\W\d]{4}", first or "")):
        return False
    has_more = cells[:, 1:].select(pl.any_horizontal(pl.all().str.contains(r"\S"))).to_series()
    above = cells.to_series().filter(has_more).gather_every(1 + cells.height // _TELLING_ROWS)
    words = (
        tidy(pl.concat([above, pl.Series([first], dtype=pl.String)]))
        .str.count_matches(_WORD)
        .fill_null(0)
    )
    return len(above) > 1 and words[-1] > max(max(words[:-1]), 1)


def _labelled_as_totals(cells: pl.DataFrame) -> pl.Series:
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
    places = sums.telling_columns(cells)
    return bool(places) and all(sums.ends_with_sum(cells[:, place]) for place in places)


def header_notes(header: int, headings: tuple[str | None, ...], line_word: str) -> Iterator[str]:
    if header == 0:
        yield "There is no header, so columns are named by position (--header LINE sets one)."
    elif header > 1:
        yield f"The header is on {line_word} {header}; what stands above it was not clustered."
    if any(re.fullmatch(r"\s*[-+]?\d[\d.,]*\s*", heading or "") for heading in headings):
        yield (
            f"The numbers on {line_word} {header} were taken as names (--header 0 makes them data)."
        )


def find_data(
    cells: pl.DataFrame,
    lines: pl.Series,
    is_blank: pl.Series,
    header: int,
    line_word: str,
    is_end: bool = True,
    sums_line: int = 0,
) -> tuple[pl.Series, Remarks]:
    """Which rows are data. The header's line is 0 if there is none; only an end has a footer.

    A piece of a file cannot tell a row of sums by itself, and is given its line.
    """
    is_data, blank = ~is_blank & (lines > header), int((is_blank & (lines > header)).sum())
    if not is_data.any():
        return is_data, Remarks(blank)
    rows, row_lines = cells.filter(is_data), lines.filter(is_data)
    contents = list(_closing_rows(rows, row_lines, sums_line))[::-1] if is_end else []
    end = rows.height - len(contents)
    closing = zip((f"{line_word} {line}" for line in row_lines[end:]), contents, strict=True)
    doubtful = row_lines[:end].filter(_labelled_as_totals(rows[:end]))
    first = f"{line_word} {doubtful[0]}" if len(doubtful) else ""
    remarks = Remarks(blank, tuple(closing), len(doubtful), first)
    return is_data & (lines <= row_lines[end - 1]), remarks


def require_rows(count: int) -> None:
    if not count:
        raise ValueError("the file has column names but no rows")
