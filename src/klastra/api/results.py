"""Where results go, and how they get there whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from klastra.tables import Files, find_files, output_suffix

MODEL = "model.klastra"
_ROWS, _SUMMARY = "clustered", "summary.json"


def check_folder(
    folder: str | os.PathLike[str] | None, source: Any, *, overwrite: bool
) -> tuple[Path, ...]:
    """The paths of the rows, summary, model and page; an error if they may not be written."""
    files = find_files(source)
    folder = new_path(files, "clusters") if folder is None else Path(folder).expanduser()
    names = rows_file(files), _SUMMARY, MODEL, "report.html"
    targets = tuple(folder / name for name in names)
    check_files([*targets, *earlier_rows(folder)], inputs(files), overwrite=overwrite)
    return targets


def inputs(files: Files | None) -> list[Path]:
    return files.paths if files else []


def rows_suffix(files: Files | None) -> str:
    return output_suffix(files.paths[0] if files else None)


def rows_file(files: Files | None) -> str:
    return _ROWS + rows_suffix(files)


def earlier_rows(folder: Path) -> list[Path]:
    """The rows of the run that `folder` holds, if its summary names them. Others are the user's."""
    try:
        name = json.loads((folder / _SUMMARY).read_bytes())["rows_file"]
        is_of_a_run = name == _ROWS + output_suffix(Path(name))
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return []
    return [folder / name] if is_of_a_run and (folder / name).is_file() else []


def check_files(
    targets: Sequence[Path], sources: Sequence[Path | None], *, overwrite: bool
) -> None:
    """An error if the `targets`, which are in one folder, may not be written."""
    folder = targets[0].parent
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise NotADirectoryError(f"cannot write into {nearest}: it is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write into {nearest}: choose another folder with --out")
    for target in filter(Path.exists, targets):
        if target.is_dir():
            raise IsADirectoryError(f"{target} is a folder: choose another --out")
        if any(source and source.exists() and target.samefile(source) for source in sources):
            raise FileExistsError(f"{target} is the input itself: choose another --out")
        if not overwrite:
            raise FileExistsError(f"{target} exists: pass --overwrite, or choose another --out")


def new_path(files: Files | None, word: str, suffix: str = "") -> Path:
    """An unused one in the current directory, named after the source."""
    base = f"{files.stem if files else 'table'}-{word}"
    names = (f"{base}-{number}{suffix}" if number > 1 else base + suffix for number in count(1))
    return Path(next(name for name in names if not os.path.lexists(name)))


@contextmanager
def staging(folder: Path, obsolete: Sequence[Path] = ()) -> Iterator[Path]:
    """Give a hidden folder to write in, and move its files to `folder` once all are complete.

    The `obsolete` files of `folder` go with those that are replaced.
    """
    exists = folder.exists()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # On the same file system as the destination, so that a move is a rename.
    hidden = Path(mkdtemp(prefix=".klastra-", dir=folder if exists else folder.parent))
    stage, earlier = hidden / "results", hidden / "earlier"
    try:
        stage.mkdir()  # unlike `hidden`, it gets the usual permissions
        yield stage
        for file in stage.iterdir():
            _flush(file)
        if exists:
            _swap(stage, folder, earlier, obsolete)
        else:
            stage.rename(folder)
    finally:
        if not earlier.exists():  # or else it holds the only copy of some earlier results
            shutil.rmtree(hidden, ignore_errors=True)


def _flush(path: Path) -> None:
    """A full disk may show only now, while the earlier results are still untouched."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _swap(stage: Path, folder: Path, earlier: Path, obsolete: Sequence[Path]) -> None:
    """Move all old files out, then all new ones in; on any failure, undo each move.

    Even a killed process so never leaves a mixture of two runs. The summary goes out first and
    comes in last: a folder that has one is complete.
    """
    names = sorted((file.name for file in stage.iterdir()), key=lambda name: name == _SUMMARY)
    taken = [name for name in reversed(names) if os.path.lexists(folder / name)]
    taken += [path.name for path in obsolete if path.name not in names]
    if folders := [name for name in taken if (folder / name).is_dir()]:
        raise IsADirectoryError(f"{folder / folders[0]} is a folder: choose another --out")
    if len(names) == 1 and not obsolete:  # which one step replaces
        (stage / names[0]).replace(folder / names[0])
        return
    moves = [(folder / name, earlier / name) for name in taken]
    moves += [(stage / name, folder / name) for name in names]
    earlier.mkdir()
    try:
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if not os.path.lexists(source):
                destination.rename(source)
        earlier.rmdir()
        raise
    shutil.rmtree(earlier, ignore_errors=True)
