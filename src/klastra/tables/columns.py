"""Give each column a role, with the reason, and gather the values of those that matter."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import polars as pl

from klastra.compute.progress import report
from klastra.tables import screening
from klastra.tables.categories import parse_categories
from klastra.tables.duplicates import find_duplicates
from klastra.tables.kinds import kind_of
from klastra.tables.names import listing, resolve_names
from klastra.tables.placeholders import blanked, find_placeholders
from klastra.tables.scaling import as_numbers
from klastra.tables.table import Table, excerpt
from klastra.tables.values import Conventions, Role, ValueReader, sample_cells, unit_in

# In fewer rows, a measurement can have two values by chance.
_ROWS_FOR_TWO_VALUES = 10
_LEAST_COLUMNS = 2


@dataclass(frozen=True)
class Column:
    """What became of a column, and why. `filled` counts the blanks of one that is used."""

    role: Role
    reason: str
    filled: int = 0
    treatment: str | None = None


@dataclass(frozen=True)
class Notation:
    """How a column's values were written, by which those of new rows are read."""

    unit: str = ""
    placeholders: tuple[float, ...] = ()
    """Values that count as blank. Dates are in days."""


@dataclass(frozen=True)
class ChosenColumns:
    """The frames have Float64 numbers, String categories, Datetime dates and null for a blank."""

    roles: dict[str, Column]
    typed: pl.DataFrame
    """The columns in use."""
    described: pl.DataFrame
    """Columns that are left out, but worth describing for each cluster. There may be none."""
    decimal: str | None
    date_order: str | None
    notations: dict[str, Notation]


class _Plan(NamedTuple):
    """What is known of a column before all its cells are read."""

    kind: Role
    may_be_category: bool
    may_have_placeholders: bool
    is_asked_for: bool
    why_no_measure: str | None
    why_set_aside: str | None


class _Settled(NamedTuple):
    column: Column
    values: pl.Series | None = None
    """If the column is to be used or described."""
    notation: Notation = Notation()


def choose_columns(
    table: Table,
    *,
    include: Iterable[str] | None = None,
    exclude: Iterable[str] | None = None,
    roles: Mapping[str, str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    aside: Mapping[str, str] | None = None,
    keep_numbers: bool = False,
    keep_placeholders: bool = False,
) -> ChosenColumns:
    """Decide what each column is, and read it so.

    `aside` gives the columns that have another use, with the reason for leaving each out. With
    `keep_numbers`, numbers of two values stay numbers. With `keep_placeholders`, -999 is a value.
    """
    if table.cells.height == 1:
        raise ValueError("the table has only one row: clustering needs at least two")
    plans = _plan(
        table, include, exclude, roles or {}, aside or {}, keep_numbers, keep_placeholders
    )
    kinds = {
        name: plan.kind
        for name, plan in plans.items()
        if not (plan.why_no_measure or plan.why_set_aside)
    }
    reader = ValueReader(table, kinds, Conventions(decimal, date_order), Conventions())
    columns, values, notations = {}, {}, {}
    for done, (name, plan) in enumerate(plans.items()):
        report("reading columns", done, len(plans))
        columns[name], kept, notations[name] = _settle(table, name, plan, reader)
        if kept is not None:
            values[name] = kept
    used = [name for name in values if columns[name].role != "left out"]
    if not used:
        found = [f"{excerpt(name)}: {column.reason}" for name, column in columns.items()]
        raise ValueError(f"no column to cluster on ({listing(found, '; ')})")
    if include is None:
        for name, why in find_duplicates(pl.DataFrame([values[name] for name in used])):
            if len(used) > _LEAST_COLUMNS and not plans[name].is_asked_for:
                used.remove(name)
                columns[name] = Column("left out", why)
    typed = pl.DataFrame([values.pop(name) for name in used])
    return ChosenColumns(columns, typed, pl.DataFrame(values), *reader.settled, notations)


def check_choices(
    names: list[str],
    include: Iterable[str] | None,
    exclude: Iterable[str] | None,
    roles: Mapping[str, str],
) -> tuple[dict[str, Role], dict[str, str]]:
    """By the table's own names: the roles that are given, and why columns are to be left out."""
    asked = dict(
        zip(resolve_names(roles, names, "--role"), map(_role, roles.values()), strict=True)
    )
    given: dict[str, Role] = {name: role for name, role in asked.items() if role != "left out"}
    included = set(names if include is None else resolve_names(include, names, "--columns"))
    excluded = resolve_names(() if exclude is None else exclude, names, "--exclude")
    excluded += [name for name in asked if name not in given]
    reasons = dict.fromkeys(set(names) - included, "not among the chosen columns")
    return given, reasons | dict.fromkeys(excluded, "excluded on request")


def _plan(
    table: Table,
    include: Iterable[str] | None,
    exclude: Iterable[str] | None,
    roles: Mapping[str, str],
    aside: Mapping[str, str],
    keep_numbers: bool,
    keep_placeholders: bool,
) -> dict[str, _Plan]:
    names = table.cells.columns
    given, reasons = check_choices(names, include, exclude, roles)
    reasons |= aside
    scores = set(screening.earlier_scores(names))
    plans = {}
    for name in names:
        sample = sample_cells(table.cells[name])
        kind = given.get(name) or ("category" if name in table.categorical else kind_of(sample))
        is_asked_for = name in given or (include is not None and name not in reasons)
        why = "scores of an earlier clustering" if name in scores else _why_unread(sample, kind)
        if name in table.nested:
            why, is_asked_for = "lists, records or bytes", False
        may_be_category = kind == "number" and not (name in given or keep_numbers)
        plans[name] = _Plan(
            kind,
            may_be_category,
            kind != "category" and not (name in given or keep_placeholders),
            is_asked_for,
            None if is_asked_for else why,
            reasons.get(name),
        )
    return plans


def _role(text: str) -> Role:
    spelled = str(text).strip().lower().replace("-", " ").replace("_", " ")
    for role in get_args(Role):
        if role == spelled:
            return role
    raise ValueError(f"--role must be number, category, date or left-out, not {text!r}")


def _why_unread(sample: pl.Series, kind: Role) -> str | None:
    why = screening.why_code(sample, kind)
    return why or (screening.why_all_different(sample) if kind == "category" else None)


def _settle(table: Table, name: str, plan: _Plan, reader: ValueReader) -> _Settled:
    def left_out(why: str, remark: str = "") -> Column:
        return Column("left out", (plan.why_set_aside or why) + remark)

    cells = table.cells[name]
    if plan.why_no_measure:
        return _Settled(left_out(plan.why_no_measure))
    try:
        values = reader.read(table, name, plan.kind)
    except ValueError:
        # A column that is left out in any case is no reason to stop.
        as_text = parse_categories(cells)
        why = None if plan.is_asked_for else screening.why_sparse(as_text)
        if why := plan.why_set_aside or screening.why_empty(as_text) or why:
            return _Settled(left_out(why))
        raise
    placeholders = find_placeholders(values) if plan.may_have_placeholders else values.clear()
    unit = unit_in(cells) if plan.kind == "number" else ""
    notation = Notation(unit, tuple(as_numbers(placeholders).tolist()))
    values, remark = blanked(values, notation.placeholders), _as_blank(placeholders)
    why = screening.why_empty(values)
    if not (why or plan.is_asked_for):
        why = None if plan.why_set_aside else screening.why_sparse(values)
        why = why or screening.why_no_measure(values, bool(unit))
        why = why or screening.why_counting(values, table)
    if why:
        is_described = why == screening.YEAR_OF_RECORDING
        return _Settled(left_out(why, remark), values if is_described else None)
    if plan.may_be_category and not remark and _has_two_values(values):
        categories = parse_categories(cells)
        # A number that is spelled in two ways would make two categories.
        values = categories if categories.n_unique() == values.n_unique() else values
    column = _as_used(cells, values)
    column = replace(column, reason=column.reason + remark, filled=values.null_count())
    return _Settled(left_out("", remark) if plan.why_set_aside else column, values, notation)


def _as_blank(placeholders: pl.Series) -> str:
    if placeholders.is_empty():
        return ""
    shown = [
        one.date().isoformat() if placeholders.dtype.is_temporal() else f"{one:.15g}"
        for one in placeholders
    ]
    return f"; placeholder {' and '.join(shown)} read as blank"


def _has_two_values(values: pl.Series) -> bool:
    filled = values.drop_nulls()
    ends = filled.min(), filled.max()
    is_telling = len(filled) >= _ROWS_FOR_TWO_VALUES or ends == (0, 1)
    return is_telling and ((filled == ends[0]) | (filled == ends[1])).all()


def _as_used(cells: pl.Series, values: pl.Series) -> Column:
    """The reason shows one reading of cells that were not plain, so that a wrong one is noticed."""
    if values.dtype == pl.String:
        return Column("category", f"{values.drop_nulls().n_unique():,} categories")
    if values.dtype == pl.Float64:
        dressed = cells.cast(pl.Float64, strict=False).ne_missing(values) & values.is_not_null()
        return Column("number", f"numbers{_one_reading(cells, values, dressed, '.15g')}")
    if cells.dtype == values.dtype:
        return Column("date", "dates")
    dressed = ~cells.cast(pl.String).str.contains(r"^\s*\d{4}-") & values.is_not_null()
    return Column("date", f"dates{_one_reading(cells, values, dressed, '%Y-%m-%d')}")


def _one_reading(cells: pl.Series, values: pl.Series, dressed: pl.Series, layout: str) -> str:
    if not dressed.any():
        return ""
    row = dressed.arg_true()[0]
    return f", with {excerpt(cells[row])} read as {values[row]:{layout}}"
