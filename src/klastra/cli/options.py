"""The options that several commands share, and the parsing of their values."""

import csv
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

_DELIMITER_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}


class Scale(StrEnum):
    auto = "auto"
    standard = "standard"
    robust = "robust"
    minmax = "minmax"
    none = "none"


def option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


File = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="A CSV, Excel, Parquet, JSON Lines or .npy file; or a folder, a pattern or a list of "
        "Parquet or CSV files.",
    ),
]
Scheduler = Annotated[
    str | None,
    option("--scheduler", "ADDRESS", "Read and label the rows on this Dask cluster."),
]
Counts = Annotated[
    str | None,
    option("--k", "N|A..B", "Number of clusters, or a range (default 2..10; for auto, 2..64)."),
]
Target = Annotated[
    str | None,
    option("--target", "COL", "Leave this column out, and see if the clusters help to predict it."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the whole result as JSON.")]


def _table_keywords(
    truth: Annotated[
        str | None,
        option("--truth", "COL", "Leave this column out, and compare the clusters with it."),
    ] = None,
    columns: Annotated[
        list[str] | None, option("--columns", "A,B", "Use exactly these columns.")
    ] = None,
    exclude: Annotated[
        list[str] | None, option("--exclude", "A,B", "Leave these columns out.")
    ] = None,
    roles: Annotated[
        list[str] | None,
        option("--role", "COL=ROLE", "number, category, date or left-out. Repeatable."),
    ] = None,
    scale: Annotated[Scale, typer.Option(help="How columns are made comparable.")] = Scale.auto,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of the random starts.")] = 0,
) -> dict[str, Any]:
    return {
        "truth": truth,
        "columns": parse_names(columns) if columns else None,
        "exclude": parse_names(exclude or []),
        "roles": parse_roles(roles or []),
        "scale": scale.value,
        "seed": seed,
    }


def _file_keywords(
    encoding: Annotated[
        str | None, option("--encoding", "NAME", "Text encoding, such as cp1252.")
    ] = None,
    delimiter: Annotated[
        str | None, option("--delimiter", "CHAR", "Field delimiter, such as ';', tab or space.")
    ] = None,
    decimal: Annotated[str | None, option("--decimal", ".|,", "Decimal mark.")] = None,
    date_order: Annotated[
        str | None, option("--date-order", "dmy|mdy|ymd", "How to read a date such as 01/02/2024.")
    ] = None,
    header: Annotated[
        int | None, option("--header", "LINE", "Line of the column names; 0 if there is none.")
    ] = None,
    sheet: Annotated[
        str | None, option("--sheet", "NAME", "A workbook's sheet, by name or by position from 1.")
    ] = None,
    memory: Annotated[
        str | None,
        option("--memory", "SIZE", "Budget (default 1GB). run and predict stream larger tables."),
    ] = None,
) -> dict[str, Any]:
    return {
        "encoding": encoding,
        "delimiter": _DELIMITER_NAMES.get(delimiter or "", delimiter),
        "decimal": decimal,
        "date_order": date_order,
        "header": header,
        "sheet": sheet,
        "memory": memory,
    }


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    return _with_options(command, _table_keywords, _file_keywords)


def reads_file(command: Callable[..., None]) -> Callable[..., None]:
    return _with_options(command, _file_keywords)


def _with_options(
    command: Callable[..., None], *groups: Callable[..., dict[str, Any]]
) -> Callable[..., None]:
    """Give a command the groups' options. Its last parameter takes them, as the API's keywords."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = {group: inspect.signature(group).parameters for group in groups}

    @wraps(command)
    def run(**given: Any) -> None:
        for group, names in shared.items():
            given |= group(**{name: given.pop(name) for name in names})
        command(**given)

    added = [option for options in shared.values() for option in options.values()]
    vars(run)["__signature__"] = inspect.Signature([*own, *added])
    return run


def parse_counts(text: str | None) -> range | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+)(?:\.\.(\d+))?", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise ValueError(f"--k must be a number from 1 up, or a range such as 2..8, not {text!r}")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def parse_settings(settings: list[str]) -> dict[str, Any]:
    """Of two values for one name the later counts, as with any other option."""
    parameters = {}
    for setting in settings:
        name, _, value = (part.strip() for part in setting.partition("="))
        if not (name and value):
            raise ValueError(f"--set takes NAME=VALUE, such as eps=0.3, not {setting!r}")
        parameters[name] = _parse_value(value)
    return parameters


def parse_roles(roles: list[str]) -> dict[str, str]:
    """A column's name may itself hold an equals sign; a role never does."""
    pairs = [role.rpartition("=") for role in roles]
    for text, (name, _, role) in zip(roles, pairs, strict=True):
        if not (name and role):
            raise typer.BadParameter(f"--role takes COL=ROLE, such as zip=category, not {text!r}")
    return {name: role for name, _, role in pairs}


def _parse_value(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def parse_names(lists: list[str]) -> list[str]:
    """Split at commas; a name that holds one goes in double quotes."""
    return [name for row in csv.reader(lists, skipinitialspace=True) for name in row if name]
