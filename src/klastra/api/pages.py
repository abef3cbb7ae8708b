"""Where a page goes, and how it is written."""

import os
from pathlib import Path
from typing import Any

from klastra.api import results
from klastra.tables import find_files


def check_page(path: str | os.PathLike[str] | None, source: Any, *, overwrite: bool) -> Path:
    """The path of a comparison's page, by default a new one; an error if it may not be written."""
    files = find_files(source)
    if path is None:
        path = results.new_path(files, "comparison", ".html")
    page = Path(path).expanduser()
    results.check_files([page], results.inputs(files), overwrite=overwrite)
    return page


def write_page(path: Path, text: str) -> None:
    """As bytes, to be the same on every system. A file's name may not be valid Unicode."""
    path.write_bytes(text.encode("utf-8", "replace"))
