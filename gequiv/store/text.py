"""From a path to text, or to the tables of a TOML file."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gequiv.errors import InputError, LimitError
from gequiv.store.files import Json, PathLike

MAX_FILE_BYTES = 2**33


def check_bytes(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"{source} holds {size / 2**30:.1f} GiB, and the limit is "
            f"{MAX_FILE_BYTES / 2**30:.0f} GiB. Use a part of its rows."
        )


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Refuse a file that is missing, too large or unreadable, in the same words for any format."""
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give the path of a file.")
    try:
        check_bytes(path.stat().st_size, path.name)
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """A file's text, with no byte-order mark and with "\\n" at the ends of lines.

    Without `encoding`, that is UTF-8, UTF-16 or UTF-32, or failing those Windows-1252.
    """
    path = Path(path)
    with opening(path):
        raw = path.read_bytes()
    try:
        text = raw.decode(encoding or json.detect_encoding(raw))
    except UnicodeError:
        if encoding:
            raise InputError(f"{path} is not {encoding} text. Correct data.encoding.") from None
        text = raw.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text file, or is damaged. Save it again as UTF-8 text.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> Json:
    try:
        return tomllib.loads(text := read_text(path))
    except tomllib.TOMLDecodeError as error:
        advice = "`gequiv init` prints an example"
        if any(mark in text for mark in "\u201c\u201d\u2018\u2019"):
            advice = 'Use straight quotes, "like these"'
        elif "\u00a0" in text:
            advice = "It holds no-break spaces: replace them with plain ones"
        elif "\\" in str(error) or "hex value" in str(error):
            advice = "Write paths with / or in 'single quotes'"
        raise InputError(f"{path} is not valid TOML: {error}. {advice}.") from None
