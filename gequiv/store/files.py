"""Paths, locks, and writes that never leave half a file."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from gequiv.errors import InputError, StorageError

PathLike = str | os.PathLike[str]
Json = dict[str, Any]

_NO_ROOM = ("No space", "quota", "too large", "EXHAUSTED")
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def expanded(path: PathLike) -> Path:
    """With the home directory for a leading `~`, which a shell leaves alone in `--out=~/p.csv`."""
    # Path.expanduser would raise for a file named "~data.csv".
    return Path(os.path.expanduser(path))  # noqa: PTH111


def local_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, as text or a Path, and got {path!r:.80}.")
    if "://" in (text := os.fspath(path)) or text.startswith(("gs:/", "s3:/")):
        raise InputError(
            f"{text} is a URL, and this needs a directory. With several hosts, use one that they "
            "all share (NFS, Lustre, Filestore), and copy it to the bucket afterwards."
        )
    return expanded(path).absolute()


def is_disk_full(error: Exception) -> bool:
    return any(word in str(error) for word in _NO_ROOM)


def damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged: {cause}. Restore it from a copy, or train again in a new directory."
    )


def unreadable(path: Path, error: BaseException) -> StorageError:
    cause = getattr(error, "strerror", None) or f"{error!r:.200}"
    return StorageError(f"Could not read {path}: {cause}. Mend that, and retry.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failed read as a `StorageError`, so that nothing takes it for damage or absence."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise unreadable(path, error) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failed write as a `StorageError`. Orbax raises a `ValueError` for one."""
    try:
        yield
    except (InputError, StorageError):
        raise
    except (OSError, ValueError) as error:
        full = is_disk_full(error)
        cause = "the disk is full" if full else getattr(error, "strerror", None) or str(error)[:200]
        raise StorageError(
            f"Could not write {path}: {cause}. What was saved before is intact. Free some space or "
            "mend the cause, then run the same command again."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then replaces `path`. A reader sees one of the two, whole."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def lines_of(path: Path) -> list[str]:
    """Of a file that gequiv may have written, for telling if it did. Empty if it is not there."""
    with reading(path), suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return path.read_text("utf-8", "replace").splitlines()
    return []


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Create the directory and hold it. The system lets go if the process dies."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        # Locking empties the file, so one with anything in it belongs to someone else.
        path = directory / ".lock"
        is_taken = path.is_symlink() or (path.exists() and path.stat().st_size)
        # A soft lock is a file with text in it, and one left on another host would block for good.
        name = directory / ".gequiv.lock" if is_taken else path
        lock = filelock.FileLock(name, fallback_to_soft=False)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another process is working in {directory}. Wait for it, or use another directory."
        ) from None
    except OSError as error:
        if error.errno in _NO_LOCKS:
            raise InputError(
                f"The file system of {directory} has no locks, so two jobs could overwrite each "
                "other's work there. Choose a directory on another, or have it mounted with locks "
                "(on Lustre, with the option flock)."
            ) from None
        if is_disk_full(error):
            raise StorageError(f"Could not write in {directory}: the disk is full.") from None
        raise InputError(
            f"Cannot write in {directory}: {error.strerror}. Choose another."
        ) from None
    try:
        yield
    finally:
        lock.release()
