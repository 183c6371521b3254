"""The one stored form: named arrays and a JSON note, saved by Orbax, with a checksum."""

import hashlib
import json
import logging
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType

import jax
import numpy as np

from gequiv import hosts
from gequiv.errors import InputError, StorageError
from gequiv.ops.types import PyTree
from gequiv.store.files import Json, writing
from gequiv.store.ownership import sign
from gequiv.store.version import FORMAT_VERSION, require_known_format

Arrays = dict[str, np.ndarray]

_NOT_DAMAGE = ("Permission denied", "Too many open files", "Stale file", "Cannot allocate")

_orbax_lock = threading.Lock()


class Damaged(InputError):
    """A checkpoint that cannot be read, or is not what was written."""


@contextmanager
def _orbax(*, alone: bool) -> Iterator[ModuleType]:
    """Orbax, for all processes or for this one alone. Its saves are always collective."""
    from orbax.checkpoint import v1 as ocp

    context = ocp.Context()
    if alone and jax.process_count() > 1:
        context.multiprocessing.primary_host = jax.process_index()
        context.multiprocessing.active_processes = {jax.process_index()}
    with _orbax_lock, context:
        yield ocp


def _is_no_abandoned_write(record: logging.LogRecord) -> bool:
    """Such a write's error names a file in the scratch directory of `write`."""
    return not (record.exc_info and ".partial/new" in str(record.exc_info[1]))


@contextmanager
def _quiet_writers() -> Iterator[None]:
    """Each of Orbax's threads and tasks would print the error that its save then raises."""
    logger, tasks = logging.getLogger("absl"), logging.getLogger("asyncio")
    report = sys.unraisablehook

    def is_news(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR

    def unraisable(event: "sys.UnraisableHookArgs") -> None:
        if event.object is not None or str(event.exc_value) != "Event loop is closed":
            report(event)

    logger.addFilter(is_news)
    tasks.addFilter(_is_no_abandoned_write)
    sys.unraisablehook = unraisable
    try:
        yield
    finally:
        logger.removeFilter(is_news)
    # These stay after a failure, since the writes that were under way report later.
    tasks.removeFilter(_is_no_abandoned_write)
    sys.unraisablehook = report


@contextmanager
def _scratch_directory(scratch: Path) -> Iterator[None]:
    """An empty directory that is gone afterwards, though a failed save's writes make it again.

    Orbax raises the first error, and has no way to wait for the writes that are under way.
    """
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield
    except BaseException:
        for _ in range(10):
            shutil.rmtree(scratch, ignore_errors=True)
            time.sleep(0.5)
            if not scratch.exists():
                break
        raise
    shutil.rmtree(scratch, ignore_errors=True)


def _checksum(arrays: Arrays) -> np.ndarray:
    sha = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        sha.update(f"{name} {array.dtype.name} {array.shape}".encode())
        sha.update(array.tobytes())
    return np.frombuffer(sha.digest(), np.uint8)


def write(path: Path, arrays: Arrays, note: Json) -> None:
    """Save to a new directory, which appears whole or not at all. Empty arrays are left out.

    Every process must call this, with the same arrays.
    """
    text = json.dumps({"format_version": FORMAT_VERSION, **note})
    stored = {name: np.asarray(array) for name, array in arrays.items() if np.size(array)}
    stored["note"] = np.frombuffer(text.encode(), np.uint8)
    scratch = path.with_name(f".{path.name}.partial")
    with ExitStack() as cleanup, writing(path), _orbax(alone=False) as ocp, _quiet_writers():
        if hosts.is_primary():
            cleanup.enter_context(_scratch_directory(scratch))
        ocp.save(scratch / "new", {**stored, "checksum": _checksum(stored)})
        if hosts.is_primary():
            sign(scratch / "new", path.name)
            (scratch / "new").rename(path)


def read(path: Path) -> tuple[Arrays, Json]:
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


def named(tree: PyTree, prefix: str) -> Arrays:
    """A tree's leaves under their paths, such as "state.params.w"."""
    return {
        jax.tree_util.keystr((prefix, *path), simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def filled(template: PyTree, arrays: Arrays, prefix: str) -> PyTree:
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
