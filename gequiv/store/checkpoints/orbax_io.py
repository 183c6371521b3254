"""The one stored form: named arrays and a JSON note, saved by Orbax, with a checksum."""

import hashlib
import json
import logging
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from gequiv import hosts
from gequiv.errors import InputError, StorageError
from gequiv.store.checkpoints.arrays import Arrays
from gequiv.store.checkpoints.receipts import sign
from gequiv.store.files import Json, reading, unreadable, writing
from gequiv.store.migrations import upgraded
from gequiv.store.version import FORMAT_VERSION

_BAD_BYTES = re.compile("^(DATA_LOSS|OUT_OF_RANGE|NOT_FOUND): |Error decoding|^TypeHandler lookup")
"""What Orbax and TensorStore say if a file is altered, cut short or gone."""

_orbax_lock = threading.Lock()


class DamagedCheckpoint(InputError):
    """A checkpoint that cannot be read, or is not what was written."""


def _orbax() -> ModuleType:
    try:
        import_module("orbax.checkpoint")
        return import_module("gequiv.store.checkpoints.orbax_calls")
    except Exception as error:  # a version that does not suit JAX's raises more than ImportError
        raise StorageError(
            f"Checkpoints need Orbax, which cannot be imported: {error!r:.200}. Mend that, as with "
            "`pip install --upgrade orbax-checkpoint`, and retry."
        ) from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Orbax's threads log the error that its save then raises."""
    log = logging.getLogger("absl")
    log.addFilter(_is_no_error)
    try:
        yield
    finally:
        log.removeFilter(_is_no_error)


def _is_no_error(record: logging.LogRecord) -> bool:
    return record.levelno < logging.ERROR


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
    orbax = _orbax()
    with _orbax_lock, ExitStack() as cleanup, writing(path), _quietly():
        if hosts.is_primary():
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True)
            cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        orbax.save(scratch / "new", {**stored, "checksum": _checksum(stored)})
        if hosts.is_primary():
            sign(scratch / "new", path.name)
            (scratch / "new").rename(path)


def read(path: Path) -> tuple[Arrays, Json]:
    """Raises `DamagedCheckpoint` if the stored bytes are at fault, and else a `StorageError`."""
    orbax = _orbax()
    try:
        with _orbax_lock:
            arrays = {name: np.asarray(array) for name, array in orbax.load(path).items()}
    except Exception as error:
        _require_readable(path)
        if _shows_damage(error):
            raise DamagedCheckpoint(f"{path} is damaged, or was not saved by gequiv.") from error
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


def _shows_damage(error: BaseException) -> bool:
    """Only known signs count, since a damaged checkpoint's work is done again."""
    chain = [error]
    while cause := chain[-1].__cause__:
        chain.append(cause)
    if isinstance(chain[-1], OSError | ImportError | MemoryError):
        return isinstance(chain[-1], FileNotFoundError | NotADirectoryError)
    garbled = json.JSONDecodeError, UnicodeDecodeError, KeyError
    return any(isinstance(link, garbled) or _BAD_BYTES.search(str(link)) for link in chain)
