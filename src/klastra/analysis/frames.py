"""The explanations as flat Polars frames. Each has its columns even without a row."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

import polars as pl

from klastra.analysis.explanation.values import Value
from klastra.analysis.profiles import Explanation, Profile
from klastra.tables import unused_name


def profile_frame(profiles: Sequence[Profile]) -> pl.DataFrame:
    names = "cluster", "size", "share", "traits", "means", "medians", "name", "rule_recall"
    records = [
        {name: getattr(one, name) for name in names} | {"traits": [*map(asdict, one.traits)]}
        for one in profiles
    ]
    return pl.DataFrame(records, names, infer_schema_length=None)


def rule_frame(profiles: Sequence[Profile]) -> pl.DataFrame:
    schema = {"cluster": int, "rule": str, "rows": int, "precision": float, "coverage": float}
    records = [
        (profile.cluster, rule.text, rule.rows, rule.precision, rule.coverage)
        for profile in profiles
        for rule in profile.rules
    ]
    return pl.DataFrame(records, schema, orient="row")


def importance_frame(explanation: Explanation) -> pl.DataFrame:
    schema = {"column": str, "kind": str, "is_used": bool, "importance": float}
    records = [[getattr(one, name) for name in schema] for one in explanation.columns]
    return pl.DataFrame(records, schema, orient="row")


def median_frame(explanation: Explanation) -> pl.DataFrame:
    measures = [one for one in explanation.columns if one.kind != "category"]
    columns = [
        _series(one.column, one.kind, [each.median for each in (*one.clusters, one.overall)])
        for one in measures
    ]
    rows = [(*one.clusters, one.overall) for one in explanation.columns[:1]]
    return _beside({"cluster": [one.cluster for own in rows for one in own]}, columns)


def share_frame(explanation: Explanation) -> pl.DataFrame:
    schema = {"cluster": int, "column": str, "category": str, "share": float, "overall": float}
    records = [
        (own.cluster, column.column, category, share, column.overall.shares[category])
        for column in explanation.columns
        for own in column.clusters
        for category, share in own.shares.items()
    ]
    return pl.DataFrame(records, schema, orient="row")


def typical_frame(profiles: Sequence[Profile], explanation: Explanation) -> pl.DataFrame:
    rows = [row for profile in profiles for row in profile.typical_rows]
    kinds = {one.column: one.kind for one in explanation.columns}
    columns = [
        _series(name, kinds[name], [row.values[name] for row in rows])
        for name in (rows[0].values if rows else ())
    ]
    clusters = [one.cluster for one in profiles for _ in one.typical_rows]
    indices, lines = [row.row for row in rows], [row.line for row in rows]
    if any(files := [row.file for row in rows]):
        columns.insert(0, pl.Series(unused_name("file", kinds), files))
    return _beside({"cluster": clusters, "row": indices, "line": lines}, columns)


def _series(name: str, kind: str, values: list[Value]) -> pl.Series:
    if kind != "date":
        return pl.Series(name, values, pl.Float64 if kind == "number" else pl.String)
    dates = [None if one is None else datetime.fromisoformat(str(one)) for one in values]
    return pl.Series(name, dates, pl.Datetime("us"))


def _beside(keys: dict[str, Sequence[int | None]], columns: list[pl.Series]) -> pl.DataFrame:
    """The table's columns keep their names, even one such as "row"."""
    taken = [column.name for column in columns]
    own = [pl.Series(unused_name(name, taken), values, pl.Int64) for name, values in keys.items()]
    return pl.DataFrame([*own, *columns])
