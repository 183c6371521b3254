"""The one stored form: named arrays and a JSON note, saved by Orbax, with a checksum."""

import hashlib
import json
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import jax
import numpy as np

from gequiv.errors import InputError, StorageError
from gequiv.store.checkpoints.arrays import Arrays
from gequiv.store.files import Json, Location, on_disk, reading, unreadable
from gequiv.store.migrations import upgraded
from gequiv.store.version import FORMAT_VERSION

_BAD_BYTES = re.compile("^(DATA_LOSS|OUT_OF_RANGE|NOT_FOUND): |Error decoding|^TypeHandler lookup")
"""What Orbax and TensorStore say if a file is altered, cut short or gone."""

_orbax_lock = threading.Lock()


class DamagedCheckpoint(InputError):
    """A checkpoint that cannot be read, or is not what was written."""


def import_orbax() -> ModuleType:
    try:
        from orbax.checkpoint import v1 as ocp
    except Exception as error:  # a version that does not suit JAX's raises more than ImportError
        raise StorageError(
            f"Checkpoints need Orbax, which cannot be imported: {error!r:.200}. Mend that, as with "
            "`pip install --upgrade orbax-checkpoint`, and retry."
        ) from error
    return ocp


@contextmanager
def _orbax(*, alone: bool) -> Iterator[ModuleType]:
    """Orbax, for all processes or for this one alone. Its saves are always collective."""
    ocp = import_orbax()
    context = ocp.Context()
    if alone and jax.process_count() > 1:
        context.multiprocessing.primary_host = jax.process_index()
        context.multiprocessing.active_processes = {jax.process_index()}
    with _orbax_lock, context:
        yield ocp


@contextmanager
def _quiet_tasks() -> Iterator[None]:
    """Each of Orbax's threads and tasks would log the error that its save or load then raises."""
    orbax_log, task_log = logging.getLogger("absl"), logging.getLogger("asyncio")
    orbax_log.addFilter(_is_no_error)
    was_filtered = _is_not_abandoned in task_log.filters
    task_log.addFilter(_is_not_abandoned)
    try:
        yield
    finally:
        orbax_log.removeFilter(_is_no_error)
    if not was_filtered:  # it stays after a failure, since tasks that were under way report later
        task_log.removeFilter(_is_not_abandoned)


def _is_no_error(record: logging.LogRecord) -> bool:
    return record.levelno < logging.ERROR


def _is_not_abandoned(record: logging.LogRecord) -> bool:
    """Such a task's error names Orbax's database, or the folder of a `Draft`."""
    error = str(record.exc_info[1]) if record.exc_info else ""
    return "OCDBT database" not in error and ".partial/new" not in error


def _checksum(arrays: Arrays) -> np.ndarray:
    sha = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        sha.update(f"{name} {array.dtype.name} {array.shape}".encode())
        sha.update(array.tobytes())
    return np.frombuffer(sha.digest(), np.uint8)


def write(path: Path, arrays: Arrays, note: Json) -> None:
    """Save to a new directory. Empty arrays are left out.

    Every process must call this, with the same path and arrays. The primary alone touches its disk.
    """
    text = json.dumps({"format_version": FORMAT_VERSION, **note})
    stored = {name: np.asarray(array) for name, array in arrays.items() if np.size(array)}
    stored["note"] = np.frombuffer(text.encode(), np.uint8)
    with _orbax(alone=False) as ocp, _quiet_tasks():
        ocp.save(path, {**stored, "checksum": _checksum(stored)})


def read(path: Location) -> tuple[Arrays, Json]:
    """Raises `DamagedCheckpoint` if the stored bytes are at fault, and else a `StorageError`."""
    with on_disk(path) as folder, _orbax(alone=True) as ocp:
        try:
            with _quiet_tasks():
                arrays = {name: np.asarray(array) for name, array in ocp.load(folder).items()}
        except Exception as error:
            _require_readable(folder)
            if _shows_damage(error, ocp):
                raise DamagedCheckpoint(
                    f"{path} is damaged, or was not saved by gequiv."
                ) from error
            raise StorageError(
                f"{unreadable(path, error)} If only this checkpoint fails, move it away."
            ) from error
    if not np.array_equal(arrays.pop("checksum", ()), _checksum(arrays)):
        raise DamagedCheckpoint(f"{path} is damaged: its checksum does not match.")
    note = upgraded("note", json.loads(arrays.pop("note").tobytes()), path)
    del note["format_version"]
    return arrays, note


def _require_readable(path: Path) -> None:
    """Read every byte, since Orbax reports a file that it cannot read as one that is not there."""
    with reading(path):
        if path.is_dir():
            for entry in path.iterdir():
                _require_readable(entry)
        elif path.is_file():
            with path.open("rb") as file:
                while file.read(2**24):
                    pass


def _shows_damage(error: BaseException, ocp: ModuleType) -> bool:
    """Only known signs count, since a damaged checkpoint's work is done again."""
    chain = [error]
    while cause := chain[-1].__cause__:
        chain.append(cause)
    if isinstance(chain[-1], OSError | ImportError | MemoryError):
        return isinstance(chain[-1], FileNotFoundError | NotADirectoryError)
    garbled = ocp.errors.InvalidLayoutError, json.JSONDecodeError, UnicodeDecodeError, KeyError
    return any(isinstance(link, garbled) or _BAD_BYTES.search(str(link)) for link in chain)
