"""Turn cells into categories, in which stray spaces and letter case do not matter."""

import numpy as np
import polars as pl

from klastra.tables import numbers

BLANK = -1

# Among words these are answers, as in "insurance: none".
_ANSWERS = ["none", "nil"]


def category_key(cells: pl.Series) -> pl.Series:
    """What all spellings of one category have in common."""
    folded = _spelling(cells.cast(pl.String).str.normalize("NFKC")).str.to_lowercase()
    with_point = folded.str.replace(r"^(-?\d+),(\d+)$", "${1}.${2}")
    return with_point.str.replace(r"(\p{L}{2})\.$", "${1}")


def category_codes(values: pl.Series, keys: tuple[str, ...]) -> np.ndarray:
    """Each value's place among the `keys`; one past the last for any other; or `BLANK`."""
    spellings, places = values.drop_nulls().unique(), {key: at for at, key in enumerate(keys)}
    codes = [places.get(key, len(keys)) for key in category_key(spellings)]
    if not codes:
        return np.full(len(values), BLANK)
    return values.replace_strict(spellings, codes, default=BLANK, return_dtype=pl.Int32).to_numpy()


def parse_categories(cells: pl.Series) -> pl.Series:
    """Each cell in the commonest spelling of its category, with null for a blank."""
    text = cells.cast(pl.String).rename("text")
    seen = text.drop_nulls().value_counts()
    seen = seen.with_columns(spelling=_spelling(seen["text"]), key=category_key(seen["text"]))
    seen = seen.filter(_is_filled(seen["key"]))
    commonest = (
        seen.group_by("key", "spelling")
        .agg(pl.sum("count"))
        .sort("count", "spelling", descending=[True, False])
        .unique("key", keep="first")
    )
    shown = seen.select("text", "key").join(commonest, on="key")
    values = text.replace_strict(
        shown["text"], shown["spelling"], default=None, return_dtype=pl.String
    )
    return values.rename(cells.name)


def _spelling(text: pl.Series) -> pl.Series:
    spaced = text.str.replace_all(r"[\u200b\ufeff]", "").str.replace_all(r"\s+", " ")
    trimmed = spaced.str.strip_chars()
    # Programs write the category 1 as 1.0 or 1.000000e+00. But 1.000 may be a thousand.
    scientific = trimmed.str.extract(r"^(-?\d+(?:\.\d+)?[eE][-+]\d+)$").cast(
        pl.Float64, strict=False
    )
    plain = scientific.cast(pl.String).fill_null(trimmed)
    return plain.str.replace(r"^(-?\d+)[.,](0|00|0{4,})$", "${1}")


def _is_filled(keys: pl.Series) -> pl.Series:
    filled = numbers.tidy(keys)
    has_words = not filled.str.contains(r"^(true|false|[-\d.]+)$").all()
    return filled.is_not_null() | (keys.is_in(_ANSWERS) & (has_words or not filled.count()))
