"""Arguments and options, handed on to `klastra.api`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

import klastra
from klastra.analysis.algorithms import COMPARED, NAMES, TIME_LIMIT
from klastra.cli.options import (
    Counts,
    File,
    Json,
    Scheduler,
    Target,
    option,
    parse_counts,
    parse_names,
    parse_settings,
    reads_file,
    reads_table,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help appears several times sooner
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
@reads_table
def run(
    file: File,
    out: Annotated[
        Path | None, option("--out", "DIR", "Folder for the results. By default a new one.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace earlier results in --out.")
    ] = False,
    k: Counts = None,
    algorithm: Annotated[
        str, option("--algorithm", "NAME", f"One of {', '.join(NAMES)}. auto chooses.")
    ] = "auto",
    settings: Annotated[
        list[str] | None,
        option("--set", "NAME=VALUE", "A parameter of the algorithm, such as eps=0.3. Repeatable."),
    ] = None,
    target: Target = None,
    align: Annotated[
        Path | None, option("--align", "MODEL", "Number the clusters as this older model does.")
    ] = None,
    scheduler: Scheduler = None,
    **table: Any,
) -> None:
    """Cluster a table's rows; write clustered.csv, model.klastra, summary.json and report.html.

    Encoding, delimiter, decimal mark and header are detected unless given.
    """
    from klastra.cli import terminal

    with terminal.plain_errors():
        counts, parameters = parse_counts(k), parse_settings(settings or [])
        with terminal.showing_progress():
            from klastra import api

            api.check_folder(out, file, overwrite=overwrite)
            analysis = api.analyze(
                file,
                k=counts,
                algorithm=algorithm,
                parameters=parameters,
                target=target,
                align=align,
                scheduler=scheduler,
                **table,
            )
            written = analysis.save(out, overwrite=overwrite)
        terminal.show_result(analysis.summary, written)


@app.command()
@reads_file
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.klastra that run wrote.")],
    file: File,
    out: Annotated[
        Path | None, option("--out", "FILE", "File for the labelled rows. By default a new one.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the drift as JSON.")] = False,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Label new rows with a saved model, and report how they have drifted."""
    from klastra.cli import terminal

    with terminal.plain_errors():
        with terminal.showing_progress():
            from klastra import api

            loaded = api.load(model)
            api.check_output(out, file, loaded._path, overwrite=overwrite)
            found = loaded.assign(file, scheduler=scheduler, **reading)
            written = found.save(out, overwrite=overwrite)
        terminal.show_drift(found.drift, found.notes, written, json)


@app.command()
@reads_table
def compare(
    file: File,
    algorithms: Annotated[
        list[str] | None,
        option("--algorithms", "A,B", f"Names as for run. By default {', '.join(COMPARED)}."),
    ] = None,
    k: Counts = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="A slower fit is made on a sample of the rows.")
    ] = TIME_LIMIT,
    json: Json = False,
    out: Annotated[
        Path | None,
        option("--out", "PAGE", "The page to write. By default a new one, or none with --json."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the page in --out.")
    ] = False,
    **table: Any,
) -> None:
    """Run several algorithms; show times and scores side by side, and write a page."""
    from klastra.cli import terminal

    with terminal.plain_errors():
        counts, names = parse_counts(k), parse_names(algorithms) if algorithms else None
        with terminal.showing_progress():
            from klastra import api

            if out:
                api.check_page(out, file, overwrite=overwrite)
            comparison = api.compare(file, names, k=counts, time_limit=time_limit, **table)
        terminal.show_comparison(comparison.summary, json)
        # With no page asked for, a folder that is read-only is no failure.
        if out or (not json and os.access(".", os.W_OK)):
            page = comparison.save(out, overwrite=overwrite)
            if not json:
                terminal.show_written([page])


@app.command()
@reads_table
def score(
    file: File,
    labels: Annotated[str, option("--labels", "COL", "The column of clusters; -1 is noise.")],
    target: Target = None,
    json: Json = False,
    **table: Any,
) -> None:
    """Judge cluster labels that were made elsewhere."""
    from klastra.cli import terminal

    with terminal.plain_errors():
        with terminal.showing_progress():
            from klastra import api

            judgement = api.score(file, labels, target=target, **table)
        terminal.show_judgement(judgement, json)


@app.command()
def warmup() -> None:
    """Compile every kernel now, so that later runs start fast."""
    from klastra.cli import terminal

    with terminal.plain_errors(), terminal.showing_progress():
        from klastra import api

        api.warmup()
    print("The kernels are compiled.")
