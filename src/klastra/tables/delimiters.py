"""Find what separates the fields of a text file."""

import re
from collections import Counter
from itertools import dropwhile

WHITESPACE = " "
"""As a delimiter, it stands for any run of spaces and tabs."""
SPACED_FIELD = r'(?:"[^"]*"|[^ \t\r])+'
COMMENT = r"^\s*#([\s#]|$)"

_DELIMITERS = ",;\t|"
_QUOTED = '"[^"]*"'
_SAMPLE_BYTES = 50_000
_SAMPLE_LINES = 50
# CleverCSV takes time in proportion to the square of a line's length.
_LONGEST_LINE = 3_000
_USUAL_SHARE = 0.6
_PLAIN_FIELD = re.compile(r'"([^"]|"")*"|[^,;|]*|[-+]?[\d.]+,\d+')


def choose_delimiter(content: bytes, given: str | None) -> str:
    if given is None:
        return _detect(_first_lines(content))
    if len(given) != 1 or not given.isascii() or given in '"\r\n':
        raise ValueError(f"--delimiter must be one character, such as ';', not {given!r}")
    return given


def _first_lines(content: bytes) -> list[str]:
    lines = re.split(r"\r\n?|\n", content[:_SAMPLE_BYTES].decode(errors="ignore").replace("\0", ""))
    whole = lines[:-1] if len(content) > _SAMPLE_BYTES and len(lines) > 1 else lines
    filled = [line for line in whole if line.strip()]
    return list(dropwhile(re.compile(COMMENT).match, filled))[:_SAMPLE_LINES] or filled


def _detect(lines: list[str]) -> str:
    if _is_spaced(lines):
        return WHITESPACE
    if rival := _delimiter_of_decimal_commas(lines):
        return rival
    counts = {one: sum(line.count(one) for line in lines) for one in _DELIMITERS}
    commonest = max(counts, key=counts.__getitem__)
    short = [line for line in lines if len(line) <= _LONGEST_LINE]
    if counts[commonest] == sum(counts.values()) or len(short) < len(lines) / 2:
        return commonest
    import clevercsv  # here, since that takes longer than reading most files

    dialect = clevercsv.Detector().detect("\n".join(short), delimiters=list(_DELIMITERS))
    # Detection gives up on ragged rows; the checks that follow then name the line at fault.
    return (dialect and dialect.delimiter) or commonest


def _delimiter_of_decimal_commas(lines: list[str]) -> str | None:
    """The delimiter of rows such as 3,6 €;7,9 €, which commas too would cut evenly."""
    body = [re.sub(_QUOTED, "", line) for line in lines[len(lines) // 2 :]]
    if not body or any(re.search(r"(?<!\d),|,(?!\d)", line) for line in body):
        return None
    counts = {rival: {line.count(rival) for line in body} for rival in ";\t|"}
    even = (rival for rival, seen in counts.items() if len(seen) == 1 and seen != {0})
    return None if _is_split_by_commas(lines) else next(even, None)


def _is_spaced(lines: list[str]) -> bool:
    """Whether white space makes a grid of the lines, and no other delimiter does."""
    body = lines[len(lines) // 2 :]
    rows = [re.findall(SPACED_FIELD, line) for line in body]
    widths = Counter(map(len, rows))
    width = max(widths, key=widths.__getitem__, default=0)
    if width < 2 or widths[width] < _USUAL_SHARE * len(body):
        return False
    if any("\t" in line for line in body):
        # Tabs that align the columns vary in number. Those of a TSV file do not.
        return len(widths) == 1 and len({line.count("\t") for line in body}) > 1
    # One name above values such as "12 kg" is a single column.
    if len(lines) > 1 and len(lines[0].split()) == 1 and re.search(r"(^|\s)\W?\d", lines[1]):
        return False
    is_plain = all(_PLAIN_FIELD.fullmatch(field) for row in rows for field in row)
    return is_plain and not _is_split_by_commas(lines)


def _is_split_by_commas(lines: list[str]) -> bool:
    """Whether a header has as many commas as the rows, which are then not decimal commas."""
    commas = re.sub(_QUOTED, "", lines[-1]).count(",")
    return commas > 0 and any(
        line.count(",") == commas and re.search(r"[^\d\s],|,[^\d\s]", line) for line in lines
    )
