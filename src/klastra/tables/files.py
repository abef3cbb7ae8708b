"""Find the files that a source names: one, a folder's, a pattern's or a list's."""

import errno
import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from klastra.tables.formats import format_of, source_stem, table_rank
from klastra.tables.names import listing
from klastra.tables.table import unique_names, valid_text

_PATTERN = re.compile(r"[*?[]")
_KEY = re.compile(r"([^=]+)=(.*)")
_HIVE_BLANK = "__HIVE_DEFAULT_PARTITION__"
_DELTA_LOG = "_delta_log"
_MARKS_OF_RESULTS = ("summary.json", "model.klastra")
_OF_RESULTS = re.compile(r"clustered\..*|summary\.json|model\.klastra|report\.html")


@dataclass(frozen=True)
class Part:
    path: Path
    """Absolute, so that it holds in another process."""
    name: str | None
    """Within the folder of all parts; None for a lone file."""
    keys: dict[str, str | None]
    """The cells that folders such as year=2024 give all its rows."""


@dataclass(frozen=True)
class Files:
    parts: tuple[Part, ...]
    stem: str
    """What results are named after."""
    lone: Path | None = None
    """As it was given, if one file is the whole table."""
    notes: tuple[str, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [part.path for part in self.parts]

    def keys_beside(self, names: list[str]) -> dict[str, str]:
        """The column's name for each key of key=value folders that is none of the files' own."""
        keys = self.parts[0].keys
        pairs = zip(keys, unique_names(keys), strict=True)
        return {key: name for key, name in pairs if name not in names}


def find_files(source: Any) -> Files | None:
    """None for a frame or an array. A name that exists is never taken for a pattern."""
    if isinstance(source, Files):
        return source
    given = source if isinstance(source, list | tuple) else [source]
    if not (given and all(isinstance(one, str | os.PathLike) for one in given)):
        return None
    named = [Path(one).expanduser() for one in given]
    # A shell puts part-10 before part-2. Any other order is the user's own.
    if _is_in_shell_order(named):
        named.sort(key=_natural)
    found = [match for path in named for match in _matches(path)]
    if len(found) == 1 and not found[0].is_dir():
        return _lone(found[0], source_stem(found[0]))
    return _of_several(found, listing([*map(str, named)], limit=3))


def _lone(path: Path, stem: str, notes: tuple[str, ...] = ()) -> Files:
    return Files((Part(path.absolute(), None, {}),), stem, path, notes)


def _is_in_shell_order(paths: list[Path]) -> bool:
    names = list(map(str, paths))
    folded = [name.casefold() for name in names]
    bare = [re.sub(r"[\W_]", "", name) for name in folded]
    return any(order == sorted(order) for order in (names, folded, bare))


def _natural(path: Path) -> tuple[list[list[Any]], str]:
    def runs(name: str) -> list[Any]:
        return [int(run) if at % 2 else run for at, run in enumerate(re.split("([0-9]+)", name))]

    return [runs(name.casefold()) for name in path.parts], str(path)


def _matches(path: Path) -> list[Path]:
    if os.path.lexists(path) or not _PATTERN.search(str(path)):
        return [path]
    home = next(folder for folder in path.parents if folder.is_dir())
    names = glob.glob(str(path.relative_to(home)), root_dir=home, recursive=True)  # noqa: PTH207
    if not names:
        raise FileNotFoundError(errno.ENOENT, "no file has or matches this name", str(path))
    return sorted((home / name for name in names), key=_natural)


def _of_several(found: list[Path], shown: str) -> Files:
    for path in found:
        path.stat()  # which refuses a missing one
    found = [Path(os.path.abspath(path)) for path in found]  # noqa: PTH100 (links keep their names)
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in found]))
    # A shell's pattern brings these along. If there is nothing else, they are what was meant.
    passed = [path for path in found if _is_by_product(path, root)]
    passed = passed if len(passed) < len(found) else []
    every: dict[Path, Path] = {}
    for path in filterfalse(set(passed).__contains__, found):
        for file in _walk(path):
            every.setdefault(file.resolve(), file)  # A link to a part is no further part.
    paths, others = _tables_among([path for path in every.values() if path.stat().st_size], shown)
    others += filter(table_rank, passed)
    while _KEY.fullmatch(root.name):
        root = root.parent
    names = listing([path.relative_to(root).as_posix() for path in others], limit=5)
    notes = (f"Files that were not read, as no parts of the table: {names}.",) if others else ()
    parts = [_part(path, root) for path in paths]
    for part in parts:
        if list(part.keys) != list(parts[0].keys):
            raise ValueError(
                f"{part.name} and {parts[0].name} are not in the same kinds of key=value folders: "
                "give the folder or pattern of one table"
            )
    if len(parts) == 1 and not parts[0].keys:
        return _lone(paths[0], root.name or "table", notes)
    return Files(tuple(parts), root.name or "table", None, notes)


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (path / _DELTA_LOG).is_dir():
        raise ValueError(
            f"{path.name} is a Delta Lake table, whose files also hold deleted and replaced rows: "
            "export it to Parquet"
        )
    elif not (path.is_symlink() and path.resolve() in map(Path.resolve, path.parents)):
        for child in sorted(path.iterdir(), key=_natural):
            if not (child.name.startswith(".") or _is_by_product(child, path)):
                yield from _walk(child)


def _is_by_product(path: Path, root: Path) -> bool:
    """Whether a program left it for itself, as _SUCCESS or _temporary/, or it is a run's result."""
    steps = path.relative_to(root).parts
    own = steps[:-1] if table_rank(path) else steps
    if any(step.startswith("_") and "=" not in step for step in own):
        return True
    marks = (path.with_name(name).exists() for name in _MARKS_OF_RESULTS)
    return bool(_OF_RESULTS.fullmatch(path.name)) and all(marks)


def _tables_among(paths: Sequence[Path], shown: str) -> tuple[list[Path], list[Path]]:
    """The parts, and the other files. Beside CSV or Parquet, a README.txt is no part."""
    if not (best := max(map(table_rank, paths), default=0)):
        raise ValueError(
            f"there is no Parquet or CSV file with content in {shown}: "
            "files of other formats are read one at a time"
        )
    parts = [path for path in paths if table_rank(path) == best]
    if odd := [path for path in parts if format_of(path) != format_of(parts[0])]:
        raise ValueError(
            f"{parts[0].name} and {odd[0].name} are of different formats: "
            f"choose one with a pattern such as '*{parts[0].suffix}'"
        )
    return parts, [path for path in paths if table_rank(path) != best]


def _part(path: Path, root: Path) -> Part:
    name = Path(valid_text(str(path.relative_to(root))))
    pairs = filter(None, map(_KEY.fullmatch, name.parent.parts))
    keys = {unquote(one[1]): None if one[2] == _HIVE_BLANK else unquote(one[2]) for one in pairs}
    return Part(path, name.as_posix(), keys)
