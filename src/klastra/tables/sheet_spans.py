"""Refuse an .xlsx sheet that spans too many cells, before a grid of that size is made.

A sheet states its span, but that includes cells with nothing but a format. So where the statement
is missing or over the limit, the filled cells are looked at.
"""

import re
import zipfile
from functools import reduce
from xml.etree import ElementTree

from klastra.tables import limits

_CHUNK_BYTES = 2**20
_ADDRESS = rb"([A-Z]{1,3})([0-9]{1,7})"
_STATED = re.compile(rb'dimension ref="[A-Z0-9]+:' + _ADDRESS + b'"')
_FILLED = re.compile(rb' r="' + _ADDRESS + rb'"[^<>/]*>\s*<(?!/)')
_LONGEST_TAG = 200


def check_span(archive: zipfile.ZipFile, sheet: str) -> None:
    """Other formats are left to the check after loading."""
    if (member := _member_of(archive, sheet)) is None:
        return
    with archive.open(member) as file:
        chunk = file.read(_CHUNK_BYTES)
        stated = _STATED.search(chunk)
        if stated and int(stated[2]) * _column(stated[1]) <= limits.MAX_SHEET_CELLS:
            return
        rows, columns, before = 0, 0, b""
        while chunk:
            if found := _FILLED.findall(before + chunk):
                letters, numbers = map(set, zip(*found, strict=True))
                rows, columns = max(rows, *map(int, numbers)), max(columns, *map(_column, letters))
                limits.check_shape(rows, columns, limits.MAX_SHEET_CELLS)
            before, chunk = chunk[-_LONGEST_TAG:], file.read(_CHUNK_BYTES)


def _member_of(archive: zipfile.ZipFile, sheet: str) -> zipfile.ZipInfo | None:
    try:
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == sheet)
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        return archive.getinfo(target[1:] if target.startswith("/") else f"xl/{target}")
    except (LookupError, ValueError, StopIteration, ElementTree.ParseError):
        return None


def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
