"""Which directories are checkpoints that gequiv wrote, and so may be deleted."""

import shutil
from contextlib import suppress
from pathlib import Path

from gequiv.store.files import lines_of
from gequiv.store.migrations import is_unsigned_checkpoint, unsigned_entries

RECEIPT = "gequiv-checkpoint"
"""Its lines are the checkpoint's name and then its entries. A renamed copy is thus a user's own."""


def sign(draft: Path, name: str) -> None:
    """Give a finished draft its receipt, before it gets its name."""
    entries = sorted(entry.name for entry in draft.iterdir())
    (draft / RECEIPT).write_text("\n".join([name, *entries]))


def is_checkpoint(path: Path) -> bool:
    """Whether gequiv wrote it, under this name."""
    if receipt := lines_of(path / RECEIPT):
        if receipt[0] == path.name:
            return True
        if receipt[0].isdecimal() and len(receipt[0]) == len(path.name):
            return False
    return is_unsigned_checkpoint(path)


def remove(path: Path) -> None:
    """Delete what gequiv wrote of a checkpoint. Links, and files put into it, are a user's."""
    written = lines_of(path / RECEIPT)[1:] or unsigned_entries(path)
    if path.is_symlink() or not written:
        return
    for entry in list(path.iterdir()):
        if entry.name in written and entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        elif entry.name in written:
            entry.unlink()
    (path / RECEIPT).unlink(missing_ok=True)
    with suppress(OSError):
        path.rmdir()
