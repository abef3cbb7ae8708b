"""Arguments and options, handed on to `klastra.api`."""

import csv
import re
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import klastra
from klastra.analysis.algorithms import NAMES

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help appears several times sooner
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Scale(StrEnum):
    auto = "auto"
    standard = "standard"
    robust = "robust"
    minmax = "minmax"
    none = "none"


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"klastra {klastra.__version__}")
        raise typer.Exit


@app.callback()
def program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find the groups in a table."""


@app.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV or other delimited file.")],
    out: Annotated[
        Path | None, _option("--out", "DIR", "Folder for the results. By default a new one.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace earlier results in --out.")
    ] = False,
    k: Annotated[
        str | None,
        _option("--k", "N|A..B", "Number of clusters, or a range to choose from (default 2..10)."),
    ] = None,
    algorithm: Annotated[
        str, _option("--algorithm", "NAME", f"One of {', '.join(NAMES)}. auto is k-means.")
    ] = "auto",
    settings: Annotated[
        list[str] | None,
        _option(
            "--set", "NAME=VALUE", "A parameter of the algorithm, such as eps=0.3. Repeatable."
        ),
    ] = None,
    columns: Annotated[
        list[str] | None, _option("--columns", "A,B", "Use exactly these columns.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _option("--exclude", "A,B", "Leave these columns out.")
    ] = None,
    scale: Annotated[Scale, typer.Option(help="How columns are made comparable.")] = Scale.auto,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of the random starts.")] = 0,
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "Text encoding, such as cp1252.")
    ] = None,
    delimiter: Annotated[
        str | None, _option("--delimiter", "CHAR", "Field delimiter, such as ';' or tab.")
    ] = None,
    decimal: Annotated[str | None, _option("--decimal", ".|,", "Decimal mark.")] = None,
    header: Annotated[
        int | None, _option("--header", "LINE", "Line of the column names; 0 if there is none.")
    ] = None,
) -> None:
    """Cluster a table's rows; write clustered.csv and summary.json.

    Encoding, delimiter, decimal mark and header are detected unless given.
    """
    from klastra.cli import terminal

    with terminal.plain_errors():
        counts, parameters = _parse_counts(k), _parse_settings(settings or [])
        with terminal.showing_progress():
            from klastra import api

            api.check_folder(out, file, overwrite=overwrite)
            analysis = api.analyze(
                file,
                k=counts,
                algorithm=algorithm,
                parameters=parameters,
                columns=_parse_names(columns) if columns else None,
                exclude=_parse_names(exclude or []),
                scale=scale.value,
                seed=seed,
                encoding=encoding,
                delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
                decimal=decimal,
                header=header,
            )
            written = analysis.save(out, overwrite=overwrite)
        terminal.show_result(analysis.summary, written)


@app.command()
def warmup() -> None:
    """Compile every kernel now, so that later runs start fast."""
    from klastra.cli import terminal

    with terminal.plain_errors(), terminal.showing_progress():
        from klastra import api

        api.warmup()
    print("The kernels are compiled.")


def _parse_counts(text: str | None) -> range | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+)(?:\.\.(\d+))?", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise ValueError(f"--k must be a number from 1 up, or a range such as 2..8, not {text!r}")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _parse_settings(settings: list[str]) -> dict[str, Any]:
    """Of two values for one name the later counts, as with any other option."""
    parameters = {}
    for setting in settings:
        name, _, value = (part.strip() for part in setting.partition("="))
        if not (name and value):
            raise ValueError(f"--set takes NAME=VALUE, such as eps=0.3, not {setting!r}")
        parameters[name] = _parse_value(value)
    return parameters


def _parse_value(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _parse_names(lists: list[str]) -> list[str]:
    """Split at commas; a name that holds one goes in double quotes."""
    return [name for row in csv.reader(lists, skipinitialspace=True) for name in row if name]
