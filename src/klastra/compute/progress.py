"""What work tells its caller: drivers `report` progress to whoever is `listening`, and `warn`."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    """`done` of at most `total` units of `stage` are finished; a stage may end early."""

    stage: str
    done: int
    total: int


COMPILING = "compiling"
"""The stage reported when a kernel is not in the cache."""

Listener = Callable[[Progress], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)


def report(stage: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(Progress(stage, done, total))


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of all work inside the block to `listener`; None silences it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def warn(message: str, category: type[Warning] = UserWarning, stacklevel: int = 1) -> None:
    if not _is_quiet.get():
        warnings.warn(message, category, stacklevel=stacklevel + 1)


@contextmanager
def quietly() -> Iterator[None]:
    """For fits with settings that the user did not choose. Filters would not be thread-safe."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def print_progress(progress: Progress) -> None:
    """The listener behind `verbose`."""
    print(f"{progress.stage}: {progress.done} of at most {progress.total}")


def say(message: str, *values: object) -> None:
    """A line for `verbose` alone, with the values put into its braces."""
    if is_verbose():
        print(message.format(*values))


def is_verbose() -> bool:
    """Whether every step is to be printed, even at some cost in speed."""
    return _listener.get() is print_progress
