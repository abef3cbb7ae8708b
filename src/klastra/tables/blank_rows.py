"""Rows with no value at all."""

from collections.abc import Iterable

import polars as pl


def count_blank_rows(values: pl.DataFrame) -> int:
    return values.select(pl.all_horizontal(pl.all().is_null()).sum()).item()


def blank_row_notes(count: int) -> Iterable[str]:
    if count:
        yield f"Rows with no value in any column used, whose cluster means little: {count:,}."
