"""Which directories are checkpoints that gequiv wrote, and so may be deleted."""

import shutil
from contextlib import suppress
from pathlib import Path

from gequiv.store.files import reading

RECEIPT = "gequiv-checkpoint"
"""Its lines are the checkpoint's name and then its entries. A renamed copy is thus a user's own."""

_UNLISTED = ["state", "_CHECKPOINT_METADATA", "commit_success.txt", "orbax.checkpoint"]
"""The entries of a checkpoint from release 0.1, which wrote no receipt."""


def sign(draft: Path, name: str) -> None:
    """Give a finished draft its receipt, before it gets its name."""
    entries = sorted(entry.name for entry in draft.iterdir())
    (draft / RECEIPT).write_text("\n".join([name, *entries]))


def is_own(path: Path) -> bool:
    """Without a receipt, a checkpoint is known by two arrays that gequiv adds to every one."""
    if receipt := _lines(path / RECEIPT):
        if receipt[0] == path.name:
            return True
        if receipt[0].isdecimal() and len(receipt[0]) == len(path.name):
            return False
    names = "".join(_lines(path / "state" / "_METADATA"))
    return "('checksum',)" in names and "('note',)" in names


def remove(path: Path) -> None:
    """Delete what gequiv wrote of a checkpoint. Links, and files put into it, are a user's."""
    receipt = _lines(path / RECEIPT)
    # Without a receipt, one that is named like a date may be a user's copy.
    if path.is_symlink() or not (receipt or path.name.startswith("0")):
        return
    written = receipt[1:] or _UNLISTED
    for entry in list(path.iterdir()):
        if entry.name in written and entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        elif entry.name in written:
            entry.unlink()
    (path / RECEIPT).unlink(missing_ok=True)
    with suppress(OSError):
        path.rmdir()


def _lines(path: Path) -> list[str]:
    with reading(path), suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return path.read_text(errors="replace").splitlines()
    return []
