"""A text file's bytes, in and out: compression, encoding and byte order mark."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase, BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path

import chardet

from klastra.tables import limits

BOM = "\ufeff"
TELLING_LINES = 2_000

_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1250 cp1251 cp1252".split()  # noqa: SIM905
# The higher levels take several times as long, for a tenth less.
_COMPRESSION_LEVEL = 1


@dataclass(frozen=True)
class Storage:
    encoding: str
    bom: str
    """A byte order mark that `encoding` would not write by itself."""
    is_compressed: bool

    @property
    def notes(self) -> tuple[str, ...]:
        if self.encoding.startswith("utf-8"):
            return ()
        return (f"The file was read as {self.encoding} text (--encoding changes that).",)

    def write(self, path: Path, pieces: Iterable[str]) -> None:
        with (
            # Without a time stamp, the same result is the same bytes.
            gzip.GzipFile(path, "wb", _COMPRESSION_LEVEL, mtime=0)
            if self.is_compressed
            else path.open("wb") as binary,
            TextIOWrapper(binary, self.encoding, newline="") as file,
        ):
            file.write(self.bom)
            file.writelines(pieces)


def read_as_utf8(path: Path, encoding: str | None) -> tuple[bytes, Storage]:
    with path.open("rb") as raw, unpacked(path, raw) as file:
        chunks = limits.unpack([file], path.stat().st_size, "unpack it first")
        content = b"".join(chunks) if is_packed(path) else file.read()
    encoding = encoding or detect_encoding(b"".join(telling_lines(content)))
    content = as_utf8(content, encoding)
    bom = BOM if content.startswith(BOM.encode()) else ""
    content = content.removeprefix(bom.encode())
    if not content or content.isspace():
        raise ValueError("the file is empty: it has no rows")
    return content, Storage(encoding, bom, is_packed(path))


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def unpacked(path: Path, raw: BufferedIOBase) -> Iterator[BufferedIOBase]:
    """The content of the file at `path`, which is open as `raw`."""
    try:
        yield gzip.GzipFile(fileobj=raw) if is_packed(path) else raw
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"the file is damaged, or is not gzip ({error})") from None


def as_utf8(content: bytes, encoding: str, first_line: int = 1) -> bytes:
    try:
        return content.decode(codec_name(encoding)).encode()
    except UnicodeError as error:
        line = first_line + content[: getattr(error, "start", 0)].count(b"\n")
        raise ValueError(
            f"the file is not valid {encoding} text on line {line}: "
            "name its encoding with --encoding"
        ) from None


def is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def codec_name(encoding: str) -> str:
    try:
        " ".encode(encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known text encoding") from None
    return codecs.lookup(encoding).name


def telling_lines(content: bytes) -> list[bytes]:
    """Plain ASCII lines say nothing of the encoding, and would drown the few that do."""
    if content.isascii() and 0 not in content:
        return []
    telling = (line for line in BytesIO(content) if not line.isascii() or line.count(0) > 1)
    return list(islice(telling, TELLING_LINES))


def detect_encoding(telling: bytes) -> str:
    found = chardet.detect(telling, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise ValueError(
            "the file is not delimited text: give it its format's extension, or pass --encoding"
        )
    return found
