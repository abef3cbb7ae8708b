"""Progress of long work: drivers call `report`, and whoever is `listening` shows it."""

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


def print_progress(progress: Progress) -> None:
    """The listener behind `verbose`."""
    print(f"{progress.stage}: {progress.done} of at most {progress.total}")


def is_verbose() -> bool:
    """Whether every step is to be printed, even at some cost in speed."""
    return _listener.get() is print_progress
