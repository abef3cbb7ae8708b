"""The typed columns as a matrix, by a treatment that is fixed once and can be saved."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from klastra.tables.filling import Filling
from klastra.tables.indicators import Indicators
from klastra.tables.patterns import Patterns
from klastra.tables.scaling import SPREADS, Scaling
from klastra.tables.values import Role

_MOST_INDICATORS, _PATTERN_ROWS = 2_000, 20_000
_BLOCK_VALUES, _LEAST_BLOCK_ROWS = 2**19, 2**10


@dataclass(frozen=True, eq=False)
class Encoding:
    """The matrix has a column for each number or date, and then the categories' indicators."""

    scalings: tuple[Scaling, ...]
    indicators: tuple[Indicators, ...]
    filling: Filling | None
    patterns: Patterns | None = None

    @classmethod
    def fit(
        cls,
        typed: pl.DataFrame,
        scale: str,
        keeps_zero: bool = False,
        is_drawn: np.ndarray | None = None,
    ) -> "Encoding":
        """Without `keeps_zero`, even unscaled numbers are centred. See `Scaling.fit`."""
        if scale not in SPREADS:
            raise ValueError(f"--scale must be one of {', '.join(SPREADS)}, not {scale!r}")
        measures = [column for column in typed if column.dtype != pl.String]
        scalings = tuple(Scaling.fit(column, scale, keeps_zero, is_drawn) for column in measures)
        filling = Filling.fit(cls(scalings, (), None).encode(typed)) if scalings else None
        return cls(scalings, _indicators_of(typed), filling)

    def with_patterns_of(self, typed: pl.DataFrame) -> "Encoding | None":
        """With what the categories have in common, if that is anything."""
        indicators = _indicators_of(typed)
        widths = [len(one.keys) for one in indicators]
        if len(widths) < 2 or sum(widths) > _MOST_INDICATORS:
            return None
        some = typed.gather_every(-(-typed.height // _PATTERN_ROWS))
        patterns = Patterns.fit(Encoding((), indicators, None).encode(some), widths)
        return replace(self, indicators=indicators, patterns=patterns) if patterns else None

    def only(self, columns: Collection[str]) -> "Encoding":
        """For these columns. Patterns blend all categories, which stay or go together."""
        kept = [place for place, one in enumerate(self.scalings) if one.column in columns]
        filling = None
        if kept and (whole := self.filling):
            filling = replace(whole, centres=whole.centres[:, kept], spreads=whole.spreads[kept])
        scalings = tuple(self.scalings[place] for place in kept)
        indicators = tuple(one for one in self.indicators if one.column in columns)
        if self.patterns and indicators:
            return Encoding(scalings, self.indicators, filling, self.patterns)
        return Encoding(scalings, indicators, filling)

    @property
    def roles(self) -> dict[str, Role]:
        """Of the table's columns that it needs."""
        measures: dict[str, Role] = {
            one.column: "date" if one.is_date else "number" for one in self.scalings
        }
        return measures | {one.column: "category" for one in self.indicators}

    @property
    def sources(self) -> list[str]:
        """For each column of the matrix, the table's column that it comes from."""
        repeated = [one.column for one in self.indicators for _ in one.keys]
        return [one.column for one in self.scalings] + repeated

    def encode(
        self,
        typed: pl.DataFrame,
        *,
        is_bounded: bool = True,
        random: np.random.Generator | None = None,
    ) -> np.ndarray:
        """A row's values depend on that row alone, unless `random` fills blanks and spreads ties.

        Outliers keep their true distance unless `is_bounded`.
        """
        matrix, at = np.empty((typed.height, len(self.sources))), len(self.scalings)
        for place, scaling in enumerate(self.scalings):
            matrix[:, place] = scaling.apply(typed[scaling.column], is_bounded)
        if self.filling:
            self.filling.fill(matrix[:, :at], random)
        for one in self.indicators:
            matrix[:, at : at + len(one.keys)] = one.apply(typed[one.column])
            at += len(one.keys)
        if self.patterns:
            block = matrix[:, len(self.scalings) :]
            for start in range(0, len(block), _PATTERN_ROWS):
                rows = block[start : start + _PATTERN_ROWS]
                rows[:] = self.patterns.apply(rows, random)
        return matrix

    def blocks(self, typed: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        """Runs of rows whose matrix is small, each with its start."""
        size = max(_BLOCK_VALUES // len(self.sources), _LEAST_BLOCK_ROWS)
        return zip(range(0, typed.height, size), typed.iter_slices(size), strict=True)

    def to_plain(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """What JSON can hold, and arrays by name."""
        plain = {
            "scalings": [*map(asdict, self.scalings)],
            "indicators": [*map(asdict, self.indicators)],
        }
        parts = [asdict(part) for part in (self.filling, self.patterns) if part]
        return plain, {name: array for part in parts for name, array in part.items()}

    @classmethod
    def of_plain(cls, plain: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Encoding":
        def part(kind: Any) -> Any:
            return kind(*(arrays[field.name] for field in fields(kind)))

        return cls(
            tuple(Scaling(**one) for one in plain["scalings"]),
            tuple(Indicators(**one) for one in plain["indicators"]),
            part(Filling) if plain["scalings"] else None,
            part(Patterns) if "axes" in arrays else None,
        )


def _indicators_of(typed: pl.DataFrame) -> tuple[Indicators, ...]:
    return tuple(Indicators.fit(column) for column in typed if column.dtype == pl.String)
