"""The one check of a file that a user asks to have written, and of the files that a run reads."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gequiv.errors import InputError
from gequiv.store.files import PathLike, expanded, local_path, writing
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.paths import (
    CHECKPOINTS,
    CONFIG,
    HISTORY,
    MANIFEST,
    PARITY,
    REPORT,
    RESULTS,
)

_RESERVED = (CHECKPOINTS, CONFIG, HISTORY, MANIFEST, PARITY, REPORT, RESULTS)


def output_path(
    out: PathLike, inputs: Iterable[PathLike] = (), recorded: Iterable[PathLike] = ()
) -> Path:
    """`out` as an absolute path, unless writing there would lose an input or spoil a run directory.

    `recorded` says where some more inputs once were. One that has moved is known by its name.
    """
    path = local_path(out)
    former = list(map(expanded, recorded))
    with writing(path):
        for file in [*map(expanded, inputs), *former]:
            if _is_same(path, file):
                raise InputError(
                    f"Writing {path} would overwrite the input {file}. Choose another file."
                )
        for file in former:
            if file.name == path.name and path.exists() and not _is_there(file):
                raise InputError(
                    f"Writing {path} may overwrite the run's data, which have moved from {file}. "
                    "Choose another file."
                )
        if directory := owner(path):
            raise InputError(
                f"{path} is reserved for the run directory {directory}, whose results it could "
                "overwrite. Choose another file."
            )
    return path


def owner(path: Path) -> Path | None:
    """The run directory that writes at `path`, or may later. Some file systems ignore case."""
    for place in (path, path.resolve()):
        for entry in (place, *place.parents):
            if entry.name.lower() in _RESERVED:
                with suppress(InputError):
                    Manifest.read(entry.parent)
                    return entry.parent
    return None


def _is_same(path: Path, other: Path) -> bool:
    """Also through a link or a second mount."""
    return path.exists() and _is_there(other) and path.samefile(other)


def _is_there(file: Path) -> bool:
    """A run may come from someone whose folders cannot be entered."""
    with suppress(OSError):
        return file.exists()
    return False
