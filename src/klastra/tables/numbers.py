"""Turn text into numbers as people write them: 1,234.5 or 1.234,5, $12, 40%, 39.1 mm, 1:23:00."""

import re
from itertools import islice

import polars as pl

DECIMAL_MARKS = (".", ",")

_BLANK = (
    r"(?i)^(|[-–—?.]+|n\.?/?a\.?|<na>|nan|(?-i:NaT)"
    r"|0000-00-00( 00:00:00)?|null|none|nil|missing|unknown|\\n"
    r"|#(n/a|div/0!|value!|ref!|num!|name\?|null!))$"
)
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF"
_UNIT = rf"^([-+(]?)\s*(?:{_CURRENCY})\s*|\s*[\p{{L}}\p{{Sc}}%°][^\d()]{{0,7}}$"
# What follows the number in "1st", or in "1 Main" beside "22 Oak", is no unit.
_ORDINALS = ("st", "nd", "rd", "th")
_PROPER_NAME = "[A-Z][a-z]{2}"
_TELLING_COLUMNS = 50
_EXPONENT = r"([eE][-+]?\d+)?"
_SIGN_MATE = rf"\s*(?:{_CURRENCY}|%)"
_DASHES = {
    # The accounting format's zero.
    rf"^({_CURRENCY})\s*[-–]$|^[-–]\s*({_CURRENCY})$": "${1}0${2}",
    # 12,- is twelve and no cents.
    r"(\d[.,])[-–]+(\D*)$": "${1}00${2}",
    rf"^([^-+(]*\d(?:{_SIGN_MATE})?)\s*-({_SIGN_MATE})?$": "-${1}${2}",
}
_SAME_UNITS = {"EUR": "€", "USD": "$", "US$": "$", "GBP": "£", "JPY": "¥"}
_PLAIN = r"^[-+]?[0-9.,]*([0-9][eE][-+]?[0-9]+)?$"
# With two parts, 1:23 could be in hours or in minutes.
_DURATION = (
    r"^(?:(?P<days>-?[0-9]{1,6}) days?,? \+?|(?P<minus>-))?(?P<hours>[0-9]{1,7})"
    r":(?P<minutes>[0-5][0-9]):(?P<seconds>[0-5][0-9](?:[.,][0-9]+)?)$"
)
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def tidy(text: pl.Series) -> pl.Series:
    """Trim the cells, and make every spelling of a blank null."""
    if text.cast(pl.Float64, strict=False).is_finite().sum() == text.count():
        return text
    trimmed = text.str.strip_chars()
    return trimmed.set(trimmed.str.contains(_BLANK).fill_null(False), None)


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """The numbers in tidy text, with null for a cell that holds none."""
    plain = text.cast(pl.Float64, strict=False)
    if decimal == "." and plain.null_count() == text.null_count():
        return plain
    # Infinity is kept as a number, so that it is refused by name.
    return _parse_digits(_digits(text), decimal).zip_with(plain.is_finite().fill_null(True), plain)


def looks_numeric(text: pl.Series) -> pl.Series:
    """Which cells of tidy text are numbers under either decimal mark."""
    if not text.str.contains(r"\d|(?i)inf").any():
        return pl.repeat(False, len(text), eager=True)
    with_point = parse_numbers(text, ".").is_not_null()
    if with_point.sum() == text.count():
        return with_point
    return with_point | parse_numbers(text, ",").is_not_null()


def evident_decimal(columns: list[pl.Series]) -> str | None:
    """The decimal mark under which more cells are numbers; None if it makes no difference."""
    marked = (text for text in columns if text.str.contains("[.,]").any())
    telling = list(islice(marked, _TELLING_COLUMNS))
    point, comma = (
        sum(parse_numbers(text, mark).count() for text in telling) for mark in DECIMAL_MARKS
    )
    return None if point == comma else "." if point > comma else ","


def is_ambiguous(text: pl.Series) -> pl.Series:
    """Which cells, like 1.234, differ a thousandfold between the two decimal marks."""
    return _digits(text).str.contains(_AMBIGUOUS)


def unit_of(text: pl.Series) -> str:
    """That of tidy text's numbers, with a currency as its sign. It is empty if there is none."""
    unit = "" if text.str.contains(_PLAIN).all() else _usual_unit(_units(_normalised(text)))
    return _SAME_UNITS.get(unit, unit)


def _normalised(text: pl.Series) -> pl.Series:
    """With each minus sign in front, digits for a dash that stands for zeros, and no durations."""
    text = text.str.normalize("NFKC").str.replace("−", "-", literal=True)
    if text.str.contains(r"[-–]\D*$").any():
        for pattern, replacement in _DASHES.items():
            text = text.str.replace(pattern, replacement)
    return _in_seconds(text) if text.str.contains(_DURATION).any() else text


def _in_seconds(text: pl.Series) -> pl.Series:
    """Durations as 4980000000e-6, which is the same under either decimal mark."""
    days, hours, minutes, seconds = (
        pl.col(part).str.replace(",", ".").cast(pl.Float64)
        for part in ("days", "hours", "minutes", "seconds")
    )
    total = ((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds
    micro = (total * 1e6).round().cast(pl.Int64)
    spelled = pl.format("{}{}e-6", pl.col("minus").fill_null(""), micro)
    parts = text.str.extract_groups(_DURATION).struct.unnest()
    return parts.select(spelled.alias(text.name)).to_series().fill_null(text)


def _units(text: pl.Series) -> pl.Series:
    return text.str.replace_all(r"\d[eE][-+]?\d|[-+()\d.,'\u2019\s]", "")


def _usual_unit(units: pl.Series) -> str:
    usual, is_varied = str(units.drop_nulls().mode().min()), units.drop_nulls().n_unique() > 1
    return "" if usual in _ORDINALS or (is_varied and re.match(_PROPER_NAME, usual)) else usual


def _digits(text: pl.Series) -> pl.Series:
    """Strip the column's unit. A cell in another unit becomes null: 5k is not 5 among 900s."""
    if text.str.contains(_PLAIN).all():
        return text
    units = _units(text := _normalised(text))
    digits = text.str.replace_all(_UNIT, "${1}").str.replace(r"^\((.+)\)$", "-${1}")
    return digits.set(units.ne_missing(_usual_unit(units)), None)


def _parse_digits(digits: pl.Series, decimal: str) -> pl.Series:
    group = "[, '\u2019]" if decimal == "." else "[. '\u2019]"
    # Groups of two before the last three digits are the Indian lakh and crore.
    whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
    is_valid = digits.str.contains(rf"^[-+]?({whole})([{decimal}]\d*)?{_EXPONENT}$")
    plain = digits.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~is_valid.fill_null(True), None)
