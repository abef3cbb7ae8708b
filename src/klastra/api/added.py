"""The columns that are written beside a table's own, and where they wait until then."""

import pickle
import threading
import weakref
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from klastra.analysis.model.frozen import DECIMALS, Labelled
from klastra.tables import Original, unused_name

if TYPE_CHECKING:
    from klastra.tables.streams.stream import Stream

_NAMES = ("cluster", "confidence", "anomaly_score")
_HELD_BYTES = 2**25


def added_names(taken: Collection[str]) -> tuple[tuple[str, ...], list[str]]:
    """Names that the table does not have yet, and a note on each that is not the usual one."""
    names = tuple(unused_name(name, taken) for name in _NAMES)
    notes = [
        f"The table has a column {usual!r} already, so the new one is {name!r}."
        for usual, name in zip(_NAMES, names, strict=True)
        if name != usual
    ]
    return names, notes


def added_columns(names: Iterable[str], values: Iterable[np.ndarray]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(names, values, strict=True)))


@dataclass(frozen=True)
class Held:
    """The results of a table that is in memory."""

    found: Labelled
    original: Original

    def column(self, place: int) -> np.ndarray:
        return self.found[place]

    def write(self, path: Path, names: Iterable[str]) -> None:
        self.original.write(path, added_columns(names, self.found))


class Spooled:
    """Those of a streamed table, at about five bytes a row.

    Beyond a few million rows they go to a temporary file with no name, which even a killed process
    does not leave behind.
    """

    numbers: np.ndarray | None = None
    """The final number of each cluster, if that was not known when its rows were labelled."""

    def __init__(self, stream: "Stream") -> None:
        self._stream, self._rows, self._lock = stream, 0, threading.Lock()
        self._offsets: dict[int, int] = {}
        self._file = SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, found: Labelled) -> None:
        labels, *scores = found
        packed = [
            labels.astype(np.min_scalar_type(-1 - max(labels.max(), 0))),
            *map(_packed, scores),
        ]
        self._offsets[self._rows] = self._file.tell()
        self._rows += len(labels)
        try:
            pickle.dump(packed, self._file)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"cannot keep the labels in {gettempdir()} ({error.strerror}): "
                "set TMPDIR to a folder with more room"
            ) from None

    def column(self, place: int) -> np.ndarray:
        whole = np.empty(self._rows, np.float64 if place else np.intp)
        for start in self._offsets:
            values = self._piece(start)[place]
            whole[start : start + len(values)] = values
        return whole

    def write(self, path: Path, names: Iterable[str]) -> None:
        def added(start: int, stop: int) -> pl.DataFrame:
            return added_columns(names, self._piece(start if stop > start else 0))[: stop - start]

        self._stream.write(path, added)

    def _piece(self, start: int) -> Labelled:
        with self._lock:
            self._file.seek(self._offsets[start])
            labels, *scores = pickle.load(self._file)
        labels = labels.astype(np.intp) if self.numbers is None else self.numbers[labels]
        unpacked = (one if one.dtype.kind == "f" else one / 10**DECIMALS for one in scores)
        return Labelled(labels, *unpacked)


def _packed(scores: np.ndarray) -> np.ndarray:
    """As whole thousandths, which gives the same bits back, unless they are huge."""
    whole = np.rint(scores * 10**DECIMALS)
    return whole.astype(np.min_scalar_type(int(most))) if (most := whole.max()) < 2**32 else scores


@dataclass(frozen=True, repr=False, eq=False)
class RowResults:
    """A value for every row of the table. Of a streamed one, each array is made on first use."""

    _rows: Held | Spooled
    _added_names: tuple[str, ...]

    @cached_property
    def labels(self) -> np.ndarray:
        return self._rows.column(0)

    @cached_property
    def confidence(self) -> np.ndarray:
        return self._rows.column(1)

    @cached_property
    def anomaly_scores(self) -> np.ndarray:
        return self._rows.column(2)
