"""Where results go, and how they get there whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from klastra.tables import output_suffix


def check_folder(
    folder: str | os.PathLike[str] | None, source: Path | None, *, overwrite: bool
) -> tuple[Path, Path]:
    """The paths of the labelled rows and the summary; an error if they may not be written."""
    folder = _new_folder(source) if folder is None else Path(folder).expanduser()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise NotADirectoryError(f"cannot write into {nearest}: it is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write into {nearest}: choose another folder with --out")
    targets = folder / f"clustered{output_suffix(source)}", folder / "summary.json"
    for target in filter(Path.exists, targets):
        if target.is_dir():
            raise IsADirectoryError(f"{target} is a folder: choose another --out")
        if source and source.exists() and target.samefile(source):
            raise FileExistsError(f"{target} is the input itself: choose another --out")
        if not overwrite:
            raise FileExistsError(f"{target} exists: pass --overwrite, or choose another --out")
    return targets


def _new_folder(source: Path | None) -> Path:
    base = f"{source.stem if source else 'table'}-clusters"
    names = (base if number == 1 else f"{base}-{number}" for number in count(1))
    return Path(next(name for name in names if not os.path.lexists(name)))


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Give a hidden folder to write in, and move its files to `folder` once all are complete."""
    exists = folder.exists()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # On the same file system as the destination, so that a move is a rename.
    with TemporaryDirectory(prefix=".klastra-", dir=folder if exists else folder.parent) as hidden:
        stage = Path(hidden, "results")  # unlike `hidden`, it gets the usual permissions
        stage.mkdir()
        yield stage
        if exists:
            for file in sorted(stage.iterdir()):
                file.replace(folder / file.name)
        else:
            stage.rename(folder)
