"""Cut delimited text files. The top of each settles its grid, by which the rest is read."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import cast

import polars as pl

from klastra.compute.progress import report
from klastra.tables import delimited, text
from klastra.tables.delimited import DelimitedFile, Grid
from klastra.tables.delimiters import choose_delimiter
from klastra.tables.files import Part
from klastra.tables.layout import HEAD_ROWS, header_notes
from klastra.tables.names import column_difference
from klastra.tables.records import find_dialect
from klastra.tables.sources import FileReading
from klastra.tables.streams.byte_ranges import ByteRange, loaded
from klastra.tables.streams.closing_sums import with_sums_marked
from klastra.tables.streams.edges import Edges, Top, find_edges, read_top
from klastra.tables.streams.pieces import Cutting, Piece, naming
from klastra.tables.streams.runners import Runner

_HEAD_BYTES, _HEAD_RECORDS = 2**20, 2 * HEAD_ROWS
_BLOCK_BYTES, _TELLING_BYTES = 2**20, 2**12
_TELLING_LINES = 20
_UNDECODED = "\ufffd"


class TextCutting(Cutting):
    def __init__(
        self, parts: tuple[Part, ...], share: float, runner: Runner, reading: FileReading
    ) -> None:
        given = reading.get("encoding")
        sizes = [part.path.stat().st_size for part in parts]
        least = min(_TELLING_BYTES, max(sizes))
        model = next(part for part, size in zip(parts, sizes, strict=True) if size >= least)
        with naming(model):
            delimiter = choose_delimiter(
                read_top(model.path, given).content, reading.get("delimiter")
            )
        block = int(min(share * sum(sizes), _BLOCK_BYTES))
        found: list[tuple[Part, Top, Edges]] = []
        for part, (top, edges) in zip(
            parts,
            runner.map(_cut, ((part, given, delimiter, block) for part in parts)),
            strict=True,
        ):
            report("finding the rows", len(found), len(parts))
            if top.content.strip():
                found.append((part, top._replace(content=b""), edges))
        if not found:
            raise ValueError("the file is empty: it has no rows")
        encodings = _encodings([(top, edges) for _, top, edges in found])
        heads = [
            _ranges(part, edges, encoding, 0)[0]
            for (part, _, edges), encoding in zip(found, encodings, strict=True)
        ]
        first = _grid_of(heads[0], reading.get("header"), None)
        others = ((head, reading.get("header"), (heads[0].part, first)) for head in heads[1:])
        grids = [first, *runner.map(_grid_of, others)]
        most = share * sum(edges.edges[-1].offset for _, _, edges in found)
        self.pieces = [
            replace(piece, grid=grid, size=piece.size - (0 if piece.start.lines else grid.skipped))
            for (part, _, edges), encoding, grid in zip(found, encodings, grids, strict=True)
            for piece in _ranges(part, edges, encoding, most)
        ]
        self.pieces = with_sums_marked(self.pieces, [edges.edges for _, _, edges in found], runner)
        self.names, self._decimal = first.names, reading.get("decimal")
        self._width = max(grid.written_width for grid in grids)
        self._storage = text.Storage(
            encodings[0] if len(set(encodings)) == 1 else "utf-8",
            text.BOM * bool(found[0][1].mark),
            text.is_packed(parts[0].path),
        )
        self.notes = (
            *self._storage.notes,
            *header_notes(first.header, first.headings, "line"),
            *first.notes,
        )

    @staticmethod
    def names_in(path: Path, reading: FileReading) -> list[str] | None:
        top = read_top(path, reading.get("encoding"), _BLOCK_BYTES).content
        lines = top.splitlines(keepends=True)[:-1][:_HEAD_RECORDS]
        while sum(line.count(b'"') for line in lines) % 2:
            lines.pop()
        if len(lines) < _TELLING_LINES:
            return None
        dialect = find_dialect(top, reading.get("delimiter"))
        names = delimited.find_grid(b"".join(lines), dialect, reading.get("header"), False).names
        return None if any(_UNDECODED in name for name in names) else names

    def loaded(self) -> Iterator[Piece]:
        return loaded(self.pieces)

    def learn(self, cells: pl.DataFrame) -> None:
        self._decimal = self._decimal or delimited.own_decimal(cells[:, : len(self.names)])

    def beside(self, piece: ByteRange, added: pl.DataFrame) -> str:
        own, first = cast(DelimitedFile, piece.read(has_cells=False).original), self.pieces[0]
        if piece.part != first.part:  # The first file's header serves all.
            own = replace(own, records=own.records.filter(pl.col("line") > own.grid.above))
        grid = replace(own.grid, dialect=first.dialect, written_width=self._width)
        return "".join(replace(own, grid=grid, decimal=str(self._decimal)).beside(added))

    def write(self, path: Path, pieces: Iterator[str]) -> None:
        self._storage.write(path, pieces)


def _cut(part: Part, encoding: str | None, delimiter: str, block: int) -> tuple[Top, Edges]:
    with naming(part):
        top = read_top(part.path, encoding)
        return top, find_edges(part.path, top, delimiter, block)


def _encodings(files: list[tuple[Top, Edges]]) -> list[str]:
    """Files that are not Unicode are judged together, since a short one tells little."""
    is_unicode = [text.is_utf8(edges.telling) and bool(edges.telling) for _, edges in files]
    rest = (edges.telling for (_, edges), one in zip(files, is_unicode, strict=True) if not one)
    telling = b"".join(text.telling_lines(b"".join(rest)))
    legacy = text.detect_encoding(telling) if telling else "utf-8"
    return [
        top.encoding or ("utf-8" if one else legacy)
        for (top, _), one in zip(files, is_unicode, strict=True)
    ]


def _ranges(part: Part, found: Edges, encoding: str, size: float) -> list[ByteRange]:
    """The first holds the header and enough rows to tell it by; the last, enough for a footer."""
    inner, end, kept = found.edges[1:-1], found.edges[-1], found.edges[:1]
    for edge in inner:
        is_past_head = edge.offset >= _HEAD_BYTES and edge.records >= _HEAD_RECORDS
        has_room = min(edge.offset - kept[-1].offset, 2 * (end.offset - edge.offset)) >= size
        if is_past_head and has_room:
            kept.append(edge)
    return [
        ByteRange(
            part, stop.records - start.records, start, stop, stop is end, encoding, found.dialect
        )
        for start, stop in pairwise([*kept, end])
    ]


def _grid_of(head: ByteRange, header: int | None, first: tuple[Part, Grid] | None) -> Grid:
    """A later file has the `first` one's header, or none."""
    with naming(head.part):
        like = first[1] if first else None
        grid = delimited.find_grid(head.content(), head.dialect, header, head.is_last, like)
    if first and grid.names != first[1].names:
        raise ValueError(
            column_difference(head.part.name, grid.names, first[0].name, first[1].names)
        )
    return grid
