"""Find where a text file's records end, from its bytes alone: at line ends outside quotes.

One pass in sequence, since only the count of quotes so far tells whether a line end is inside.
"""

import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from klastra.tables import limits, text
from klastra.tables.delimiters import WHITESPACE
from klastra.tables.records import Dialect, find_line_end

_TOP_BYTES = 2**16
_LONGEST_RECORD = 2**25
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_UNMARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


class Top(NamedTuple):
    """The first bytes of a file."""

    content: bytes
    """In UTF-8, or with stand-ins for what is not ASCII while the encoding is unknown."""
    encoding: str | None
    """One that can start anywhere, if these bytes or the user settle it."""
    mark: int
    """The length of the byte order mark."""


def read_top(path: Path, given: str | None, size: int = _TOP_BYTES) -> Top:
    with path.open("rb") as raw, text.unpacked(path, raw) as file:
        content = file.read(size)
    mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
    encoding = _MARKS.get(mark) or given
    if not encoding and content.count(0) > 1:
        found = text.detect_encoding(b"".join(text.telling_lines(content)))
        encoding = found if found.startswith("utf-16") else None
    if encoding:
        name = text.codec_name(encoding)
        encoding = _UNMARKED.get(name, name)
    return Top(
        content[len(mark) :].decode(encoding or "utf-8", "replace").encode(), encoding, len(mark)
    )


class Edge(NamedTuple):
    """A place between two records, with what lies before it."""

    offset: int
    lines: int
    records: int


@dataclass(frozen=True)
class Edges:
    edges: list[Edge]
    """The start, about one in each block, and the end."""
    dialect: Dialect
    telling: bytes
    """Lines that show the encoding, if that is open."""


def find_edges(path: Path, top: Top, delimiter: str, block_bytes: int) -> Edges:
    line_end, encoding = find_line_end(top.content), top.encoding or "ascii"
    unit = np.dtype(f"u{len(' '.encode(encoding))}")
    end, quote, *openers = np.frombuffer(f'{line_end[-1]}"\n\r{delimiter}'.encode(encoding), unit)
    edges, tail, telling = [Edge(top.mark, 0, 0)], b"", list[bytes]()
    offset, lines, records, quotes, before, is_quoted = top.mark, 0, 0, 0, end, False
    with path.open("rb") as raw, text.unpacked(path, raw) as file:
        file.read(top.mark)
        size = 4 * max(block_bytes // 4, 1)
        for block in limits.unpack([file], path.stat().st_size, "unpack it first", size):
            units = np.frombuffer(block, unit, len(block) // unit.itemsize)
            closing = ends = np.flatnonzero(units == end)
            marks = np.flatnonzero(units == quote)
            preceding = np.where(marks > 0, units[marks - 1], before)
            is_quoted = is_quoted or bool(np.isin(preceding, openers).any())
            if is_quoted and delimiter != WHITESPACE:
                closing = ends[(quotes + marks.searchsorted(ends)) % 2 == 0]
                quotes += len(marks)
            if not closing.size and offset - edges[-1].offset > _LONGEST_RECORD:
                if not ends.size:
                    raise ValueError(f"line {edges[-1].lines + 1} is too long for a table")
                closing, quotes = ends[-1:], 0  # The reader will name the stray quote.
            records += len(closing)
            for last in closing[-1:].tolist():
                stop = offset + (last + 1) * unit.itemsize
                edges.append(Edge(stop, lines + int(ends.searchsorted(last, "right")), records))
            if not top.encoding and len(telling) < text.TELLING_LINES:
                whole, _, tail = (tail + block).rpartition(line_end[-1].encode())
                telling += text.telling_lines(whole + b"\n")
            offset, lines, before = offset + len(block), lines + len(ends), units[-1:].sum()
    if offset > edges[-1].offset:
        edges.append(Edge(offset, lines + 1, records + 1))
    telling = [*telling, *text.telling_lines(tail)][: text.TELLING_LINES]
    return Edges(edges, Dialect(delimiter, line_end, is_quoted), b"".join(telling))
