"""The last line of the page, which tells whether the report is that of the directory as it is."""

import hashlib
from collections.abc import Iterable

from gequiv.report.figures.files import figure_paths
from gequiv.store.files import Location, reading
from gequiv.store.run_directory.paths import CONFIG, HISTORY, MANIFEST, PARITY, REPORT, RESULTS
from gequiv.version import __version__

_SEAL = b"\n<!-- sha256 "


def sources_digest(directory: Location) -> str:
    """Of all that a report is made from. Take it before reading, since a sweep may be going on."""
    files = (directory / name for name in (MANIFEST, CONFIG, RESULTS, HISTORY, PARITY))
    return ascii([__version__, directory.resolve().name, _digests(files)])


def sealed(page: bytes, directory: Location, sources: str) -> bytes:
    """The page, and then a checksum of it, of its `sources` and of the figures now beside it."""
    beside = ascii([sources, _digests(figure_paths(directory))]).encode()
    return page + _SEAL + hashlib.sha256(page + beside).hexdigest().encode() + b" -->\n"


def is_up_to_date(directory: Location) -> bool:
    """Whether the report is whole, and nothing that it shows has changed since it was written."""
    with reading(path := directory / REPORT):
        content = path.read_bytes() if path.is_file() else b""
    return content == sealed(content.rpartition(_SEAL)[0], directory, sources_digest(directory))


def _digests(paths: Iterable[Location]) -> dict[str, str]:
    digests = {}
    for path in paths:
        with reading(path):
            if path.is_file():
                with path.open("rb") as file:
                    digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests
