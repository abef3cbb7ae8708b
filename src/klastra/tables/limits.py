"""The sizes beyond which a file is refused, before it can use up time or memory."""

from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from typing import IO

import polars as pl

from klastra.tables.table import place_of

MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 100_000
MAX_CELLS = 1_000_000_000
MAX_SHEET_CELLS = 20_000_000
_FREELY_UNPACKED_BYTES = 64 * 2**20
_MAX_UNPACKING_RATIO = 100
_CHUNK_BYTES = 2**22
_FREELY_PADDED_CELLS = 10_000_000
_MOST_CELLS_PER_BYTE = 1_000


def check_shape(rows: int, columns: int, most_cells: int = MAX_CELLS) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"the file has {columns:,} columns: the limit is {MAX_COLUMNS:,}")
    if rows * columns > most_cells:
        raise ValueError(
            f"the file spans {rows:,} rows by {columns:,} columns: the limit for this file is "
            f"{most_cells:,} cells, empty ones included"
        )


def most_cells_in_text(size: int) -> int:
    """A cell that is written out takes a byte at least. Any more are padding for short rows."""
    return max(size + 1, _FREELY_PADDED_CELLS)


def most_streamed_cells(size: int) -> int:
    """Streaming takes no more memory for more cells, but a tiny file could claim days of work."""
    return max(MAX_CELLS, _MOST_CELLS_PER_BYTE * size)


def check_cells(cells: pl.DataFrame, lines: pl.Series | None, line_word: str = "line") -> None:
    for position, column in enumerate(cells, start=1):
        if column.dtype == pl.String and (long := column.str.len_bytes() > MAX_CELL_BYTES).any():
            place = place_of(long.arg_true()[0], lines, line_word)
            raise ValueError(
                f"the cell in column {position} {place} is too long: "
                f"the limit is {MAX_CELL_BYTES:,} bytes"
            )


def unpack(
    files: Iterable[IO[bytes] | BufferedIOBase], packed: int, remedy: str, size: int = _CHUNK_BYTES
) -> Iterator[bytes]:
    """Read compressed files in chunks, and stop at the limit for `packed` bytes of them."""
    allowed = max(_FREELY_UNPACKED_BYTES, _MAX_UNPACKING_RATIO * packed)
    for file in files:
        with file:
            while chunk := file.read(size):
                if (allowed := allowed - len(chunk)) < 0:
                    raise ValueError(
                        f"the file unpacks to over {_MAX_UNPACKING_RATIO} times its size, which "
                        f"is the limit: if you trust it, {remedy}"
                    )
                yield chunk
