"""Which directories are checkpoints that gequiv wrote, and so may be read and deleted."""

from contextlib import suppress
from pathlib import Path

from gequiv.store.files import Location, entries, lines_of, remove, replace_file
from gequiv.store.migrations import is_unsigned_checkpoint, unsigned_entries

OPENING, RECEIPT = "gequiv-begun", "gequiv-checkpoint"
"""A checkpoint's first file and its last.

The lines of each are its name and then its entries. A renamed copy is thus a user's own.
"""


def sign(path: Location, marker: str, names: list[str]) -> None:
    """Write one of those two, for a checkpoint with these entries."""
    replace_file(path / marker, "\n".join([path.name, *names]).encode())


def is_checkpoint(path: Location) -> bool:
    """Whether gequiv wrote it to its end, under this name."""
    if receipt := lines_of(path / RECEIPT):
        if receipt[0] == path.name:
            return True
        if receipt[0].isdecimal() and len(receipt[0]) == len(path.name):
            return False
    elif is_begun(path):
        return False
    return is_unsigned_checkpoint(path)


def is_begun(path: Location) -> bool:
    return lines_of(path / OPENING)[:1] == [path.name]


def discard(path: Location) -> None:
    """Delete what gequiv wrote of a checkpoint. Links, and files put into it, are a user's."""
    written = (lines_of(path / RECEIPT) or lines_of(path / OPENING))[1:] or unsigned_entries(path)
    if path.is_symlink() or not written:
        return
    present = {entry.name for entry in entries(path)}
    for name in (name for name in (*written, RECEIPT, OPENING) if name in present):
        remove(path / name)
    if isinstance(path, Path):
        with suppress(OSError):
            path.rmdir()
