"""Read each piece of a long table as a sample of all its rows was read.

By itself a piece could settle on another decimal mark, order of dates, unit or spelling.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from klastra.tables.categories import category_key
from klastra.tables.columns import Notation
from klastra.tables.names import resolve_names
from klastra.tables.placeholders import blanked
from klastra.tables.table import Table
from klastra.tables.values import MISFIT, Conventions, ValueReader, refuse, role_of, unit_in


@dataclass(frozen=True)
class _Column:
    own_name: str
    role: str
    placeholders: tuple[float, ...]
    unit: str | None
    """None where the sample does not tell."""
    spellings: dict[str, str]
    """By the key of each category."""


@dataclass(frozen=True)
class PieceReader:
    _reader: ValueReader
    _columns: dict[str, _Column]
    _remedy: str

    @classmethod
    def like(
        cls,
        sample: Table,
        typed: Iterable[pl.Series],
        notations: Mapping[str, Notation],
        given: Conventions,
        usual: Conventions,
        remedy: str,
    ) -> "PieceReader":
        """`typed` is what became of the sample's columns. Conventions are as for `ValueReader`."""
        columns = {}
        for values in typed:
            (own,) = resolve_names([values.name], sample.cells.columns, MISFIT)
            role = role_of(values)
            seen = values.drop_nulls().unique() if role == "category" else values.clear()
            columns[values.name] = _Column(
                own,
                role,
                notations.get(values.name, Notation()).placeholders,
                unit_in(sample.cells[own]) if role == "number" and values.count() else None,
                dict(zip(category_key(seen), seen, strict=True)),
            )
        roles = {one.own_name: one.role for one in columns.values()}
        return cls(ValueReader(sample, roles, given, usual), columns, remedy)

    def read(self, piece: Table, names: Iterable[str]) -> pl.DataFrame:
        return pl.DataFrame({name: self._values(piece, self._columns[name]) for name in names})

    def _values(self, piece: Table, column: _Column) -> pl.Series:
        name = column.own_name
        values = self._reader.read(piece, name, column.role, self._remedy)
        if column.unit is not None and values.count() and unit_in(piece.cells[name]) != column.unit:
            problem = f"whose unit is not that of the other rows: {self._remedy}"
            refuse(piece, name, values.is_not_null(), problem)
        if column.role != "category":
            return blanked(values, column.placeholders)
        seen = values.drop_nulls().unique()
        pairs = zip(category_key(seen), seen, strict=True)
        return values.replace({own: column.spellings.get(key, own) for key, own in pairs})
