"""Split a delimited text file into records and cells, keeping each record's own text."""

import re
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path

import chardet
import clevercsv
import polars as pl

MAX_COLUMNS = 5_000
HEAD_RECORDS = 200

_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1250 cp1251 cp1252".split()  # noqa: SIM905
_DELIMITERS = ",;\t|"
_BOM = "\ufeff"


@dataclass(frozen=True)
class Dialect:
    encoding: str
    bom: str
    """A byte order mark that `encoding` would not write by itself."""
    delimiter: str
    line_end: str
    quoted: bool


def read_records(
    path: Path, encoding: str | None, delimiter: str | None
) -> tuple[pl.DataFrame, pl.DataFrame, Dialect]:
    """Return the records (`line`, `text`, `fields`, `is_blank`), their cells and the dialect.

    Cells are all text. A record with fewer fields than the widest near the top is padded.
    """
    content, encoding = _read_as_utf8(path, encoding)
    bom = _BOM if content.startswith(_BOM.encode()) else ""
    content = content.removeprefix(bom.encode())
    if not content or content.isspace():
        raise ValueError("the file is empty: it has no rows")
    dialect = _find_dialect(content, encoding, bom, delimiter)
    records = _split_records(content, dialect)
    return records, _split_cells(content, records, dialect), dialect


def _read_as_utf8(path: Path, encoding: str | None) -> tuple[bytes, str]:
    content = path.read_bytes()
    encoding = encoding or _detect_encoding(content)
    try:
        content = content.decode(encoding).encode()
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known text encoding") from None
    except UnicodeError:
        raise ValueError(
            f"the file is not valid {encoding} text: name its encoding with --encoding"
        ) from None
    return content, encoding


def _detect_encoding(content: bytes) -> str:
    # Plain ASCII lines say nothing of the encoding, and would drown the few that do.
    telling = (line for line in BytesIO(content) if not line.isascii() or line.count(0) > 1)
    sample = b"".join(islice(telling, 2_000))
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise ValueError("the file is not delimited text: save it as CSV, or pass --encoding")
    return found


def _find_dialect(content: bytes, encoding: str, bom: str, delimiter: str | None) -> Dialect:
    if delimiter is None:
        delimiter = _detect_delimiter(content)
    elif len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise ValueError(f"--delimiter must be one character, such as ';', not {delimiter!r}")
    line_end = re.search(rb"\r?\n", content)
    # Where no field opens with a quote, a quote is just a character, as in 5" nail.
    opening = (f'{before}"'.encode() for before in (delimiter, "\n", "\r"))
    return Dialect(
        encoding,
        bom,
        delimiter,
        line_end=line_end[0].decode() if line_end else "\r",
        quoted=b'"' in content and (content[:1] == b'"' or any(o in content for o in opening)),
    )


def _detect_delimiter(content: bytes) -> str:
    lines = content[:50_000].decode(errors="ignore").replace("\0", "").splitlines()
    sample = "\n".join(lines[:-1][:50] if len(lines) > 50 else lines)
    dialect = clevercsv.Detector().detect(sample, delimiters=list(_DELIMITERS))
    # Detection gives up on ragged rows; the checks that follow then name the line at fault.
    return (dialect and dialect.delimiter) or max(_DELIMITERS, key=sample.count)


def _split_records(content: bytes, dialect: Dialect) -> pl.DataFrame:
    lines = pl.read_lines(
        content.replace(b"\r", b"\n") if dialect.line_end == "\r" else content,
        name="text",
        row_index_name="line",
        row_index_offset=1,
    )
    text = pl.col("text")
    if dialect.quoted:
        lines = _join_quoted_lines(lines, content, dialect)
        _check_quotes(lines, dialect.delimiter)
        text = text.str.replace_all('"[^"]*"', "_")
    return lines.with_columns(
        fields=text.str.count_matches(dialect.delimiter, literal=True) + 1,
        is_blank=pl.col("text").str.contains(rf'^[\s"\x1a{_pattern(dialect.delimiter)}]*$'),
    )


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


def _split_cells(content: bytes, records: pl.DataFrame, dialect: Dialect) -> pl.DataFrame:
    head = records.filter(~pl.col("is_blank")).head(HEAD_RECORDS)
    width = max(head["fields"], default=1)
    if width > MAX_COLUMNS:
        raise ValueError(f"the file has {width:,} columns: the limit is {MAX_COLUMNS:,}")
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
