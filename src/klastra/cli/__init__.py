"""The `klastra` command. Nothing heavy is imported until a command runs."""

import signal
import sys

from klastra.cli.commands import app


def main() -> None:
    # As an exit, so that unfinished files are cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="klastra")
