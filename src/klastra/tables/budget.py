"""How much memory a table would take if it were read whole, and how much it may.

The default is a constant, so that a file gives the same result on any machine.
"""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from klastra.tables.formats import format_of
from klastra.tables.limits import MAX_CELLS

_DEFAULT, _LEAST = 10**9, 10**3
_SIZE = re.compile(r"(?i)\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*")
# Measured on whole runs: a cell is held as it came, typed, encoded and explained.
_PER_CELL, _PER_TEXT_BYTE, _PER_WORKBOOK_BYTE = 50, 2.5, 50
_WEIGHED_BYTES, _WEIGHED_PACKED_BYTES, _WEIGHED_ROWS = 2**16, 2**22, 300
_USABLE_SHARE = 0.75  # of the machine's memory, where streaming is the other choice
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Budget:
    size: int
    is_given: bool

    @classmethod
    def of(cls, memory: str | int | None) -> "Budget":
        if memory is None:
            return cls(_DEFAULT, False)
        size = 0
        if isinstance(memory, str | Integral) and (found := _SIZE.fullmatch(str(memory))):
            power = " kmgt".index((found[2] or " ").lower())
            size = int(float(found[1]) * (1024 if found[3] else 1000) ** power)
        if size < _LEAST:
            raise ValueError(f"--memory must be a size such as 500MB or 4GB, not {memory!r}")
        return cls(size, True)

    def can_yield(self, need: float) -> bool:
        """Whether nobody asked for it, and the machine has room to spare for the table."""
        room = min(_USABLE_SHARE * _machine_memory(), _PER_CELL * MAX_CELLS)
        return not self.is_given and need <= room

    def allow_whole(self, need: float, why: str, way_out: str) -> tuple[str, ...]:
        """For a table that cannot be streamed: nothing if it fits, else a note or an error.

        A budget that nobody asked for yields to the machine's memory.
        """
        if need <= self.size:
            return ()
        if self.is_given or need > _machine_memory():
            raise self.refusal(need, why, way_out)
        return (f"The table was read whole, in about {in_words(need)} of memory, since {why}.",)

    def refusal(self, need: float, why: str, way_out: str) -> ValueError:
        return ValueError(
            f"the table would take about {in_words(need)} of memory, over the budget of "
            f"{in_words(self.size)}, and {why}: {way_out}, or raise --memory"
        )


def in_words(size: float) -> str:
    power = min(int(math.log10(size) // 3), 4)
    return f"{float(f'{size / 1000**power:.2g}'):g} {' kMGT'[power]}B"


def _machine_memory() -> float:
    sizes = [math.inf]
    if "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            sizes.append(int(Path(limit).read_bytes()))
    return min(sizes)


def need_of_cells(cells: float, size: float) -> float:
    """`size` is their bytes as typed values."""
    return _PER_CELL * cells + size


def need_of_files(paths: list[Path]) -> float:
    """Judged by the largest of each extension. A pipe, or a file of no format, has none."""
    kinds: dict[str, list[tuple[int, Path]]] = {}
    for path in paths:
        if path.is_file() and (size := path.stat().st_size):
            kinds.setdefault(path.suffix, []).append((size, path))
    need = 0.0
    for files in kinds.values():
        size, largest = max(files)
        need += _need_of_file(largest, size) * sum(one for one, _ in files) / size
    return need


def _need_of_file(path: Path, size: int) -> float:
    kind = format_of(path)
    if kind == "parquet":
        from klastra.tables.parquet import measure, read_rows

        rows, schema = measure(path)
        # A column of long text is often blank in the earliest rows.
        starts = {0} if size < _WEIGHED_BYTES else {0, rows // 2, max(rows - _WEIGHED_ROWS, 0)}
        glimpses = (read_rows(path, start, _WEIGHED_ROWS) for start in starts)
        per_row = max(one.estimated_size() / max(one.height, 1) for one in glimpses)
        return need_of_cells(rows * len(schema), max(rows * per_row, size))
    if kind == "npy":
        from klastra.tables.npy import map_array, width_of

        array = map_array(path)
        return need_of_cells(len(array) * width_of(array), size)
    if kind in ("text", "json lines"):
        return _need_of_text(path, size)
    return _PER_WORKBOOK_BYTE * size if kind == "workbook" else 0


def _need_of_text(path: Path, size: int) -> float:
    from klastra.tables.text import is_packed, unpacked

    with path.open("rb") as raw, unpacked(path, raw) as file:
        top = file.read(_WEIGHED_PACKED_BYTES if is_packed(path) else _WEIGHED_BYTES)
        share = raw.tell() / size
    marks, lines = max(map(top.count, (b",", b";", b"\t", b"|"))), top.count(b"\n")
    cells = marks + lines if marks > lines / 2 else len(top.split())
    return need_of_cells(cells, _PER_TEXT_BYTE * len(top)) / share
