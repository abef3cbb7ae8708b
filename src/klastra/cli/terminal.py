"""What a command shows while it works, when it succeeds and when it fails."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich import progress as bars
from rich.console import Console, RenderableType

from klastra.compute.progress import COMPILING, Progress, listening
from klastra.report import (
    printable,
    render_comparison,
    render_drift,
    render_judgement,
    render_summary,
)

if TYPE_CHECKING:
    from klastra.analysis.comparison import ComparisonSummary
    from klastra.analysis.judgement import Judgement
    from klastra.analysis.model.drift import Drift
    from klastra.analysis.summary import Summary

_INTERRUPTED = 130
_COMPILING_NOTICE = "klastra compiles its kernels once, on first use; later runs are fast."


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line for what the user can put right, and with none for Ctrl-C."""
    try:
        yield
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    except (ValueError, OSError, MemoryError) as error:
        print(f"klastra: error: {printable(_explain(error))}", file=sys.stderr)
        raise typer.Exit(1) from None


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "not enough memory for this table"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"cannot write the results: {error.strerror}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the latest stage in one bar, if stderr is a terminal, and announce compiling."""
    display = bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description:<26}"),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    task = display.add_task("starting", total=None)
    announced = False

    def show(progress: Progress) -> None:
        nonlocal announced
        if progress.stage == COMPILING and not announced:
            announced = True
            print(_COMPILING_NOTICE, file=sys.stderr, flush=True)
        # A full bar would stop Rich's clock and spinner, though more stages follow.
        done = min(progress.done / max(progress.total, 1), 0.99)
        display.update(task, description=progress.stage, completed=done, total=1)

    with display if sys.stderr.isatty() else nullcontext(), listening(show):
        yield


def show_result(summary: Summary, written: list[Path]) -> None:
    _show(render_summary(summary))
    show_written(written)


def show_drift(drift: Drift, notes: Sequence[str], written: Path, as_json: bool) -> None:
    _show(drift.to_json(ascii_only=True) if as_json else render_drift(drift, notes))
    if not as_json:
        show_written([written])


def show_written(paths: list[Path]) -> None:
    *others, last = (printable(str(path)) for path in paths)
    _show(f"\nWrote {', '.join(others)}{' and ' * bool(others)}{last}\n")


def show_comparison(summary: ComparisonSummary, as_json: bool) -> None:
    _show(summary.to_json(ascii_only=True) if as_json else render_comparison(summary))


def show_judgement(judgement: Judgement, as_json: bool) -> None:
    _show(judgement.to_json(ascii_only=True) if as_json else render_judgement(judgement))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        _stop_printing()


def _stop_printing() -> None:
    """A reader such as `head` has seen enough. That is no failure, and the work goes on."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show(result: RenderableType) -> None:
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit its code.
        if isinstance(result, str):
            print(result, end="", flush=True)
        else:  # Into a pipe or a file, lines stay whole.
            _Console(width=None if sys.stdout.isatty() else 1_000).print(result)
    except BrokenPipeError:
        _stop_printing()
