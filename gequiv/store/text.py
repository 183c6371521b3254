"""From a path to text, or to the tables of a TOML file."""

import bz2
import gzip
import lzma
import tomllib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

from gequiv.errors import InputError, LimitError
from gequiv.memory import require_bytes
from gequiv.store.files import Json, Location, PathLike
from gequiv.store.urls import Url

MAX_FILE_BYTES = 2**33
PACKINGS: dict[str, Callable[[Path], BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}

_PLAIN_BYTES = b"\t\n\r" + bytes(range(32, 127))
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "cp1252",
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
)


def check_bytes(size: int, source: str, copies: int = 1) -> None:
    """Refuse unpacked content that is past the limit, or whose `copies` do not fit in memory."""
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"{source} holds at least {size / 2**30:,.1f} GiB unpacked, and the limit is "
            f"{MAX_FILE_BYTES / 2**30:.0f} GiB. Use a part of its rows."
        )
    require_bytes(copies * size, f"Reading {source}", "Use a part of its rows.")


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Refuse a file that is missing, too large or unreadable, in the same words for any format."""
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give the path of a file.")
    try:
        check_bytes(path.stat().st_size, path.name, copies=0)
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"{error}. It may be damaged: save it again"
        raise InputError(f"{path} cannot be read: {reason}.") from None


def read_text(path: PathLike | Url) -> str:
    return read_utf8(path).decode()


def read_utf8(path: PathLike | Url, encoding: str | None = None) -> bytes:
    """A file's text, unpacked, with no byte-order marks and with "\\n" at the ends of lines.

    Without `encoding`, it is taken for UTF-8, UTF-16, UTF-32 or Windows-1252.
    """
    path = path if isinstance(path, Url) else Path(path)
    raw = _unpacked(path).removesuffix(b"\x1a")  # DOS's end of file
    codec = encoding or _encoding_of(raw)
    damaged = f"{path} is not a text file, or is damaged. Save it again as UTF-8 text."
    try:
        if codec and (encoding or codec != "ascii"):  # which is UTF-8 already
            raw = raw.decode(codec).replace("\ufeff", "").encode()
    except UnicodeError as error:
        if encoding:
            raise InputError(f"{path} is not {encoding} text. Correct data.encoding.") from None
        if b"\0" in raw:
            raise InputError(damaged) from None
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path}, line {line} is neither UTF-8 nor Windows-1252 text. Save the file as UTF-8 "
            'or, for a table to train on, name its code page, as in data.encoding = "cp1250".'
        ) from None
    if not codec or b"\0" in raw:
        raise InputError(damaged)
    return raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw


def _encoding_of(raw: bytes) -> str | None:
    """None if it is no text. The detector is slow to start, and most files do not need it."""
    if not raw.translate(None, _PLAIN_BYTES):
        return "ascii"
    import chardet

    return chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=MAX_FILE_BYTES)["encoding"]


def _unpacked(path: Location) -> bytes:
    if isinstance(path, Url):
        with suppress(FileNotFoundError):
            return path.read_bytes()
        raise InputError(f"{path} does not exist. Check the URL.")
    unpack = PACKINGS.get(path.suffix.lower())
    with opening(path), unpack(path) if unpack else path.open("rb") as stream:
        size = stream.seek(MAX_FILE_BYTES + 1) if unpack else path.stat().st_size
        check_bytes(size, path.name, copies=3)
        if unpack:
            stream.seek(0)
        return stream.read()


def read_toml(path: Location) -> Json:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Use straight quotes, write paths with /, and "
            "delete any backticks or no-break spaces. `gequiv init` prints an example."
        ) from None
