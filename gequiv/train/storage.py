"""The one stored form: named arrays and a JSON note, saved by Orbax, with a checksum."""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from gequiv.errors import InputError, StorageError
from gequiv.train import hosts

FORMAT_VERSION = 1

Arrays = dict[str, np.ndarray]

_NO_ROOM = ("No space", "quota", "too large", "EXHAUSTED")
_NOT_DAMAGE = ("Permission denied", "Too many open files", "Stale file", "Cannot allocate")

_orbax_lock = threading.Lock()


class Damaged(InputError):
    """A checkpoint that cannot be read, or is not what was written."""


def local_path(path: str | os.PathLike[str]) -> Path:
    if "://" in (text := os.fspath(path)) or text.startswith(("gs:/", "s3:/")):
        raise InputError(
            f"{text} is a URL, and this needs a directory. With several hosts, use one that they "
            "all share (NFS, Lustre, Filestore), and copy it to the bucket afterwards."
        )
    return Path(path).expanduser().absolute()


def require_known_format(version: object, where: Path) -> None:
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format version {version}, and this gequiv reads up to {FORMAT_VERSION}. "
            "Upgrade gequiv."
        )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failed write as a `StorageError`. Orbax's back end raises `ValueError`s for them."""
    try:
        yield
    except (InputError, StorageError):
        raise
    except (OSError, ValueError) as error:
        full = any(word in str(error) for word in _NO_ROOM)
        cause = "the disk is full" if full else getattr(error, "strerror", None) or str(error)[:200]
        raise StorageError(
            f"Could not write {path}: {cause}. What was saved before is intact. Free some space or "
            "mend the cause, then run the same command again."
        ) from error


def replace_file(path: Path, content: bytes) -> None:
    """Write a file so that a reader sees the old one or the new one, whole."""
    draft = path.with_name(f".{path.name}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Create the directory and hold it. The system lets go if the process dies."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(directory / ".lock")
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another process is working in {directory}. Wait for it, or use another directory."
        ) from None
    except OSError as error:
        if any(word in str(error) for word in _NO_ROOM):
            raise StorageError(f"Could not write in {directory}: the disk is full.") from None
        raise InputError(
            f"Cannot write in {directory}: {error.strerror}. Choose another."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _orbax(*, alone: bool) -> Iterator[Any]:
    """Orbax, for all processes or for this one alone. Its saves are always collective."""
    from orbax.checkpoint import v1 as ocp

    context = ocp.Context()
    if alone and jax.process_count() > 1:
        context.multiprocessing.primary_host = jax.process_index()
        context.multiprocessing.active_processes = {jax.process_index()}
    with _orbax_lock, context:
        yield ocp


def _checksum(arrays: Arrays) -> np.ndarray:
    sha = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        sha.update(f"{name} {array.dtype.name} {array.shape}".encode())
        sha.update(array.tobytes())
    return np.frombuffer(sha.digest(), np.uint8)


def write(path: Path, arrays: Arrays, note: dict[str, Any]) -> None:
    """Save to a new directory, which appears whole or not at all. Empty arrays are left out.

    Every process must call this, with the same arrays.
    """
    text = json.dumps({"format_version": FORMAT_VERSION, **note})
    stored = {name: np.asarray(array) for name, array in arrays.items() if np.size(array)}
    stored["note"] = np.frombuffer(text.encode(), np.uint8)
    scratch = path.with_name(f".{path.name}.partial")
    with ExitStack() as cleanup, writing(path), _orbax(alone=False) as ocp:
        if hosts.is_primary():
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True)
            cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        ocp.save(scratch / "new", {**stored, "checksum": _checksum(stored)})
        if hosts.is_primary():
            (scratch / "new").rename(path)


def read(path: Path) -> tuple[Arrays, dict[str, Any]]:
    try:
        with _orbax(alone=True) as ocp:
            arrays = {name: np.asarray(array) for name, array in ocp.load(path).items()}
        intact = np.array_equal(arrays.pop("checksum"), _checksum(arrays))
    except Exception as error:  # damage surfaces as almost any exception, from several libraries
        if isinstance(error, MemoryError) or any(word in str(error) for word in _NOT_DAMAGE):
            raise StorageError(
                f"Could not read {path}: {error!r:.200}. Mend that, and retry."
            ) from None
        raise Damaged(f"{path} is damaged, or was not saved by gequiv.") from error
    if not intact:
        raise Damaged(f"{path} is damaged: its checksum does not match.")
    note = json.loads(arrays.pop("note").tobytes())
    require_known_format(note.pop("format_version"), path)
    return arrays, note


def named(tree: Any, prefix: str) -> Arrays:
    """A tree's leaves under their paths, such as "state.params.w"."""
    return {
        f"{prefix}.{jax.tree_util.keystr(path, simple=True, separator='.')}": leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def filled(template: Any, arrays: Arrays, prefix: str) -> Any:
    """The inverse of `named`, for a tree shaped like `template`."""
    leaves = []
    for name, like in named(template, prefix).items():
        leaves.append(arrays.get(name) if like.size else np.zeros(like.shape, like.dtype))
        if getattr(leaves[-1], "shape", None) != like.shape:
            raise InputError(
                f"The checkpoint has no {name} of shape {like.shape}, so it comes from another "
                "model or optimiser. Use the one that saved it, or a new directory."
            )
    return jax.tree.unflatten(jax.tree.structure(template), leaves)
