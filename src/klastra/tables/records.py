"""Split a delimited text file into records and cells, keeping each record's own text."""

import re
from dataclasses import dataclass

import polars as pl

from klastra.tables import limits
from klastra.tables.delimiters import COMMENT, SPACED_FIELD, WHITESPACE, choose_delimiter
from klastra.tables.layout import HEAD_ROWS

_RECORDS_PER_SPLIT = 100_000


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    line_end: str
    quoted: bool


def read_records(
    content: bytes, dialect: Dialect, first_line: int = 1, least_width: int = 1
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the records of UTF-8 text, and their cells.

    Cells are all text. A record with fewer fields than the widest near the top is padded.
    """
    records = split_records(content, dialect, first_line)
    head = records.filter(~pl.col("is_blank"), ~pl.col("is_comment")).head(HEAD_ROWS)
    width = max([least_width, *head["fields"]])
    limits.check_shape(
        1, records.select(pl.col("fields").filter(~pl.col("is_comment")).max()).item() or 1
    )
    limits.check_shape(records.height, width, limits.most_cells_in_text(len(content)))
    if dialect.delimiter == WHITESPACE:
        cells = _split_spaced(records, width)
    else:
        cells = _split_cells(content, width, dialect)
    limits.check_cells(cells, records["line"])
    return records, cells


def find_line_end(content: bytes) -> str:
    line_end = re.search(rb"\r?\n", content)
    return line_end[0].decode() if line_end else "\r" if b"\r" in content else "\n"


def split_lines(content: bytes, line_end: str, first_line: int = 1) -> pl.DataFrame:
    return pl.read_lines(
        content.replace(b"\r", b"\n") if line_end == "\r" else content,
        name="text",
        row_index_name="line",
        row_index_offset=first_line,
    )


def find_dialect(content: bytes, given: str | None) -> Dialect:
    delimiter = choose_delimiter(content, given)
    # Where no field opens with a quote, a quote is just a character, as in 5" nail.
    opening = (f'{before}"'.encode() for before in (delimiter, "\n", "\r"))
    quoted = b'"' in content and (content[:1] == b'"' or any(o in content for o in opening))
    return Dialect(delimiter, find_line_end(content), quoted)


def split_records(content: bytes, dialect: Dialect, first_line: int) -> pl.DataFrame:
    """They have `line`, `text`, `fields`, `is_blank` and `is_comment`."""
    lines, text = split_lines(content, dialect.line_end, first_line), pl.col("text")
    is_comment = text.str.contains(COMMENT)
    if dialect.delimiter == WHITESPACE:
        is_comment = text.str.contains(r"^\s*#")
        fields = text.str.replace(r"^\s*#", "").str.count_matches(SPACED_FIELD)
    elif dialect.quoted:
        lines = _join_quoted_lines(lines, content, dialect)
        _check_quotes(lines, dialect.delimiter)
        outside_quotes = text.str.replace_all('"[^"]*"', "_")
        fields = outside_quotes.str.count_matches(dialect.delimiter, literal=True) + 1
    else:
        fields = text.str.count_matches(dialect.delimiter, literal=True) + 1
    is_blank = text.str.contains(rf'^[\s"\x1a{_pattern(dialect.delimiter)}]*$')
    is_above_table = (~(is_comment | is_blank)).cum_sum() == 0
    is_comment = is_comment & is_above_table if first_line == 1 else pl.lit(False)
    return lines.with_columns(fields=fields, is_blank=is_blank, is_comment=is_comment)


def _join_quoted_lines(lines: pl.DataFrame, content: bytes, dialect: Dialect) -> pl.DataFrame:
    """A line that ends inside quotes goes on in the next, after the line break that it had."""
    ends_open = lines["text"].str.count_matches('"', literal=True).cum_sum() % 2 == 1
    if not ends_open.any():
        return lines
    found = re.findall(rb"\r" if dialect.line_end == "\r" else rb"\r?\n", content)
    breaks = pl.Series([*found, b""]).head(lines.height).cast(pl.String).set(~ends_open, "")
    lines = lines.with_columns(pl.col("text") + breaks)
    record = (~ends_open.shift(1, fill_value=False)).cum_sum().alias("record")
    joined = lines.group_by(record, maintain_order=True).agg(
        pl.col("line").first(), pl.col("text").str.join()
    )
    return joined.drop("record")


def _check_quotes(records: pl.DataFrame, delimiter: str) -> None:
    """An unpaired quote would swallow the rows after it."""
    separator = _pattern(delimiter)
    plain = rf'[^"\n{separator}]'
    field = rf'("([^"]|"")*"|{plain}+("{plain}*"{plain}*)*|)'
    broken = records.filter(~pl.col("text").str.contains(rf"^{field}({separator}{field})*$"))
    if broken.height:
        raise ValueError(
            f'line {broken[0, "line"]} has a stray " mark: put the whole cell in quotes, with '
            "no space outside them, and double each quote inside it"
        )


def _split_spaced(records: pl.DataFrame, width: int) -> pl.DataFrame:
    text = pl.col("text")
    text = pl.when("is_comment").then(text.str.replace(r"^\s*#", "")).otherwise(text)
    fields = [pl.col("text").list.get(n, null_on_oob=True).alias(str(n)) for n in range(width)]
    cells = pl.concat(
        batch.select(text.str.extract_all(SPACED_FIELD)).select(fields)
        for batch in records.iter_slices(_RECORDS_PER_SPLIT)
    )
    if not records["text"].str.contains('"', literal=True).any():
        return cells
    unquoted = pl.all().str.replace('^"(.*)"$', "${1}").str.replace_all('""', '"', literal=True)
    return cells.select(unquoted)


def _split_cells(content: bytes, width: int, dialect: Dialect) -> pl.DataFrame:
    return pl.read_csv(
        content,
        has_header=False,
        schema=dict.fromkeys(map(str, range(width)), pl.String),
        separator=dialect.delimiter,
        quote_char='"' if dialect.quoted else None,
        eol_char=dialect.line_end[-1],
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,  # `fields` still shows them
    )


def _pattern(character: str) -> str:
    return rf"\x{ord(character):02x}"
