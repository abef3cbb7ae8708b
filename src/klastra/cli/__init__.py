"""The `klastra` command. Nothing heavy is imported until a command runs."""

import atexit
import gc
import signal
import sys

from klastra.cli.commands import app


def main() -> None:
    # As an exit, so that unfinished files are cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    atexit.register(gc.freeze)  # Searching the libraries for garbage at the end takes 0.2 s.
    app(prog_name="klastra")
