"""Turn Python values of any mixture of types, as sheets and JSON give them, into cells."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import polars as pl

from klastra.tables.numbers import looks_numeric, tidy
from klastra.tables.table import valid_text

_NOTHING = type(None)


def split_values(values: Sequence[Any]) -> pl.DataFrame:
    """A row for each value, with either its `number` or its `text`. Durations count in seconds."""
    types = set(map(type, values)) - {_NOTHING}
    numeric = {one for one in types if issubclass(one, Real | Decimal | timedelta)} - {bool}
    numbers: Sequence[float | None] = [None] * len(values)
    text: Sequence[str | None] = [None] * len(values)
    if types == {float}:
        numbers = values
    elif numeric:
        numbers = [_as_float(value) if type(value) in numeric else None for value in values]
    if types == {str}:
        text = values
    elif others := types - numeric:
        text = [str(value) if type(value) in others else None for value in values]
    return pl.DataFrame([pl.Series("number", numbers, pl.Float64).fill_nan(None), strings(text)])


def strings(text: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series("text", text, pl.String)
    except UnicodeEncodeError:
        return pl.Series("text", [one and valid_text(one) for one in text], pl.String)


def _as_float(value: Any) -> float:
    return value.total_seconds() if isinstance(value, timedelta) else float(value)


def as_text(split: pl.DataFrame) -> pl.Series:
    return split["text"].fill_null(split["number"].cast(pl.String).str.strip_suffix(".0"))


def as_cells(split: pl.DataFrame) -> pl.Series:
    """Numbers if nothing but blanks stands among them, and otherwise text."""
    if not split["number"].count():
        return split["text"]
    words = tidy(split["text"].drop_nulls()).drop_nulls()
    if words.is_empty():
        return split["number"]
    if not looks_numeric(words).any():
        return as_text(split)
    # Beside text with decimal commas, a true 1.234 would be read as 1234. Under either mark,
    # 1234e-3 is what it was.
    spelled = split["number"].cast(pl.String).str.strip_suffix(".0")
    parts = spelled.str.extract_groups(r"^(?P<whole>-?\d+)\.(?P<part>\d+)(?:e(?P<power>.+))?$")
    power = pl.col("power").cast(pl.Int64).fill_null(0) - pl.col("part").str.len_bytes()
    unmarked = parts.struct.unnest().select(pl.format("{}{}e{}", "whole", "part", power))
    return split["text"].fill_null(unmarked.to_series()).fill_null(spelled)
