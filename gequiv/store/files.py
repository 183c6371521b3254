"""Paths on a disk or in a bucket, and writes that never leave half a file."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gequiv.errors import InputError, StorageError
from gequiv.store.urls import Url, opened

PathLike = str | os.PathLike[str]
Location = Path | Url
Json = dict[str, Any]

_NO_ROOM = ("No space", "quota", "too large", "EXHAUSTED")


def expanded(path: PathLike) -> Path:
    """With the home directory for a leading `~`, which a shell leaves alone in `--out=~/p.csv`."""
    # Path.expanduser would raise for a file named "~data.csv".
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_url(path: object) -> bool:
    return isinstance(path, Url) or (isinstance(path, str) and "://" in path)


def location(path: PathLike | Url) -> Location:
    """A directory or file that a user has named: by a URL, or else as an absolute path."""
    if isinstance(path, Url):
        return path
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, as text or a Path, and got {path!r:.80}.")
    if is_url(text := os.fspath(path)):
        return opened(text)
    if re.match("[a-z0-9]{2,}:/", text):
        raise InputError(
            f"{text} is a URL that has lost a slash, as a Path makes it. Give it as text, as in "
            f"{text.replace(':/', '://', 1)!r}."
        )
    return expanded(path).absolute()


def local_path(path: PathLike) -> Path:
    if isinstance(place := None if is_url(path) else location(path), Path):
        return place
    raise InputError(f"{path} is a URL. Give a file on this machine, and copy it there afterwards.")


def is_disk_full(error: Exception) -> bool:
    return any(word in str(error) for word in _NO_ROOM)


def damaged(path: Location, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged: {cause}. Restore it from a copy, or train again in a new directory."
    )


def unreadable(path: Location, error: BaseException) -> StorageError:
    cause = getattr(error, "strerror", None) or f"{error!r:.200}"
    return StorageError(f"Could not read {path}: {cause}. Mend that, and retry.")


@contextmanager
def reading(path: Location) -> Iterator[None]:
    """Report a failed read as a `StorageError`, so that nothing takes it for damage or absence."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise unreadable(path, error) from error


@contextmanager
def writing(path: Location) -> Iterator[None]:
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
def replacing(path: Location) -> Iterator[Path]:
    """Gives a draft to write, which then replaces `path`. A reader sees one of the two, whole."""
    if isinstance(path, Url):
        with writing(path), TemporaryDirectory() as folder:
            yield (draft := Path(folder, "draft"))
            path.parent.upload({path.name: draft})
        return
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


def replace_file(path: Location, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def move_files(folder: Path, destination: Location) -> None:
    """Put what is in `folder` into `destination`, in no order and not at one stroke."""
    with writing(destination):
        if isinstance(destination, Url):
            files = filter(Path.is_file, folder.rglob("*"))
            destination.upload({file.relative_to(folder).as_posix(): file for file in files})
        else:
            for entry in list(folder.iterdir()):
                entry.rename(destination / entry.name)


@contextmanager
def on_disk(folder: Location) -> Iterator[Path]:
    """The folder itself, or else a copy of it, which is gone afterwards."""
    if isinstance(folder, Path):
        yield folder
        return
    with TemporaryDirectory() as copy:
        with suppress(FileNotFoundError):  # its reader finds what is lacking
            folder.download(Path(copy))
        yield Path(copy)


def remove(path: Location) -> None:
    """With all that is below it."""
    with suppress(FileNotFoundError):
        if isinstance(path, Path) and path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def entries(directory: Location) -> list[Location]:
    """Empty if it is not there. `glob` would take one that cannot be listed for an empty one."""
    with reading(directory), suppress(FileNotFoundError, NotADirectoryError):
        return list(directory.iterdir())
    return []


def is_taken(path: Location) -> bool:
    return path.is_symlink() or path.exists()


def lines_of(path: Location) -> list[str]:
    """Of a file that gequiv may have written, for telling if it did. Empty if it is not there."""
    with reading(path), suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return path.read_bytes().decode(errors="replace").splitlines()
    return []
