"""Tell which columns say nothing about what a row is like: ids, codes, free text and the like."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from klastra.tables.kinds import why_not_numbers, why_padded
from klastra.tables.numbers import looks_numeric
from klastra.tables.table import Table, excerpt

YEAR_OF_RECORDING = "the year of recording"

# These match a name's words, in lower case and with single spaces.
_NUMBERED = "number|num|no|nr"
_ID = re.compile(r"(.* )?(id|uuid|guid)( \d+)?|id .*|unnamed 0")
_OWNERS = "cust|customer|user|client|order|account|member|patient|row"
_SERIAL = re.compile(rf"(.* )?({_NUMBERED}|key|ref|reference|serial|identifier|({_OWNERS})id)")
_PHONE = re.compile(rf"(.* )?((tele|cell)?phone|tel|telefon|mobile|cell|fax)( ?({_NUMBERED}))?")
_POSTCODE = re.compile(r"(.* )?((zip|post|postal|pin) ?code|zip|postal|plz|fips)")
_CODE = re.compile(r"(?!.* of code)(.* )?(code|barcode|sku|ssn|isbn|ean|upc|iban)")
_QUANTITY = re.compile(
    r"time|date|epoch|\b(revenue|sale|turnover|income|profit|earning|amount|price|cost|spend|budget"
    r"|asset|debt|balance|value|valuation|cap|capital|total|volume|size|byte|population|gdp|cent"
    r"|usd|eur|gbp|jpy)s?\b"
)
_PERSON = re.compile(r"(.* )?((first|last|full|sur|fore|user|nick)?name|e ?mail|address)")
_YEAR = "year|yr|jahr|année|año|anno|ano|rok|год"
_RECORDING = (
    "survey|study|sampl(e|ed|ing)|record(ed|ing)?|report(ed|ing)?|observ(ed|ation)|collect(ed|ion)"
    "|measure(d|ment)|census|data|fiscal|financial|calendar|wave"
)
_RECORDING_YEAR = re.compile(rf"({_RECORDING}) ({_YEAR})|({_YEAR}) (of )?({_RECORDING})|fy")
_LABEL = re.compile(r"(?i)cluster(_\d+)?")
_SCORE = re.compile(r"(?i)(confidence|anomaly_score)(_\d+)?")

_PHONE_DIGITS, _SERIAL_DIGITS = 7, 10
_YEARS = (1800, 2200)
_RECENT_YEARS = (1950, 2050)
_MOST_RECORDING_YEARS = 10
_MOST_NAMED_KINDS = 20
_COMMON_CATEGORIES = 100
_WORDS_IN_A_NAME = 5


def earlier_scores(names: list[str]) -> Iterator[str]:
    """The scores that follow a column of clusters. Elsewhere, `confidence` is a measure."""
    follows_labels = False
    for name in names:
        if follows_labels and _SCORE.fullmatch(name):
            yield name
        else:
            follows_labels = bool(_LABEL.fullmatch(name))


def why_code(sample: pl.Series, kind: str) -> str | None:
    """What shows in a sample of the cells, so that a code need never be read as a number."""
    words = _words(sample.name)
    if sample.is_empty() or kind == "date":
        return None
    if _PHONE.fullmatch(words) and _has_digits(sample, _PHONE_DIGITS):
        has_fractions = sample.str.contains(r"^\W*[\d.,]*\d[.,](\d\d|[1-9])\W*$").any()
        return None if has_fractions else "phone numbers"
    if _POSTCODE.fullmatch(words) and _has_digits(sample, 1):
        return "postcodes"
    return why_padded(sample) if kind == "number" else None


def _has_digits(sample: pl.Series, least: int) -> bool:
    return _share(sample.str.strip_suffix(".0").str.count_matches(r"\d") >= least) > 0.8


def why_empty(values: pl.Series) -> str | None:
    if not values.count():
        return "blank"
    return "constant" if values.min() == values.max() else None


def why_sparse(values: pl.Series) -> str | None:
    if values.count() < len(values) / 2:
        return f"mostly blank ({values.null_count():,} of {len(values):,} rows)"
    return None


def why_no_measure(values: pl.Series, has_unit: bool) -> str | None:
    filled, words = values.drop_nulls(), _words(values.name)
    if filled.dtype == pl.String:
        return _why_no_category(filled, words)
    if filled.dtype != pl.Float64 or (filled != filled.floor()).any():
        return None
    if _ID.fullmatch(words):
        return "an identifier"
    if _LABEL.fullmatch(values.name):
        return "labels of an earlier clustering"
    if _is_year_of_recording(filled, words):
        return YEAR_OF_RECORDING
    if _is_row_number(filled):
        return "a row number"
    if not has_unit and _is_serial(filled, words):
        return "an identifier"
    return "codes, not quantities" if _CODE.fullmatch(words) and filled.n_unique() > 2 else None


def why_counting(values: pl.Series, table: Table) -> str | None:
    """Row numbers that start again in each file, or that lie too far apart in a sample to tell."""
    if values.dtype != pl.Float64 or (table.files is None and table.indices is None):
        return None
    steps = np.diff(values.to_numpy()) == np.diff(table.row_indices)
    if table.files is not None:
        steps = steps[(table.files[1:] == table.files[:-1]).to_numpy()]
    return "a row number" if len(steps) >= 10 and steps.all() else None


def why_all_different(sample: pl.Series) -> str | None:
    """Whether text hardly ever repeats. A large sample that shows it saves reading the column."""
    is_evident = len(sample) >= 1_000 and sample.n_unique() > 0.9 * len(sample)
    return _name_of_text(sample) if is_evident else None


def _why_no_category(filled: pl.Series, words: str) -> str | None:
    counts = filled.unique_counts()
    if _ID.fullmatch(words):
        return "an identifier"
    sample = filled.head(1_000)
    is_unrepeated = len(counts) > max(len(filled) / 2, 2) or len(counts) == len(filled)
    is_open_ended = len(counts) > _MOST_NAMED_KINDS and (
        _PERSON.fullmatch(words) or _is_prose(sample) or _is_half_numbers(sample)
    )
    if is_unrepeated or is_open_ended:
        return _name_of_text(sample)
    if counts.top_k(_COMMON_CATEGORIES).sum() < len(filled) / 2:
        return f"text of too many different values ({len(counts):,})"
    return None


def _name_of_text(sample: pl.Series) -> str:
    if _is_half_numbers(sample) and (mixed := why_not_numbers(sample)):
        return mixed
    kind = "free text" if _is_prose(sample) else "names or identifiers"
    return f"{kind}, such as {excerpt(sample[0])}"


def _is_half_numbers(sample: pl.Series) -> bool:
    return _share(looks_numeric(sample)) > 0.5


def _share(holds: pl.Series) -> float:
    return int(holds.sum()) / len(holds)


def _is_prose(sample: pl.Series) -> bool:
    return sample.str.count_matches(r"\S+").sum() > _WORDS_IN_A_NAME * len(sample)


def _words(name: str) -> str:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no "))
    return " ".join(re.findall(r"[^\W_]+", parted.casefold()))


def _is_year_of_recording(values: pl.Series, words: str) -> bool:
    """A bare `year` over many unevenly filled years, as of cars or films, describes the row."""
    is_named_so = bool(_RECORDING_YEAR.fullmatch(words))
    is_unnamed = re.fullmatch(r"column \d+", words)
    if not (is_named_so or is_unnamed or re.fullmatch(_YEAR, words)):
        return False
    if not values.is_between(*(_RECENT_YEARS if is_unnamed else _YEARS)).all():
        return False
    counts = values.unique_counts().to_numpy()
    if is_unnamed:  # with no name to go by, only a short run of years that each recur
        is_run = np.ptp(values.to_numpy()) < len(counts) <= _MOST_RECORDING_YEARS
        return bool(is_run and counts.min() > 1)
    is_panel = counts.max() <= 1.25 * np.median(counts)
    return is_named_so or len(counts) <= _MOST_RECORDING_YEARS or bool(is_panel)


def _is_row_number(values: pl.Series) -> bool:
    """Whether whole numbers are too close together for chance to have kept them all distinct."""
    count, extent = len(values), np.ptp(values.to_numpy())
    is_dense = (count >= 10 and extent < count) or (count >= 40 and count**2 > 20 * extent)
    return bool(is_dense) and values.n_unique() == count


def _is_serial(values: pl.Series, words: str) -> bool:
    """Whether nearly all differ, and are named as serial numbers or are of one great length."""
    least, most = np.min(values.to_numpy()), np.max(values.to_numpy())
    if len(values) < 20 or least < 0:
        return False
    shortest, longest = len(f"{least:.0f}"), len(f"{most:.0f}")
    is_quantity = _QUANTITY.search(words) or (values % 10 == 0).all()
    is_long = shortest == longest >= _SERIAL_DIGITS and not is_quantity
    is_named_so = bool(_SERIAL.fullmatch(words)) and shortest >= 4
    return (is_long or is_named_so) and values.n_unique() > 0.9 * len(values)
