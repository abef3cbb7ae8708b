"""The `klastra` command. Nothing heavy is imported until a command runs."""

from klastra.cli.commands import app


def main() -> None:
    app(prog_name="klastra")
