"""The one check of a file that a user asks to have written, and of the files that a run reads."""

import os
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
        for file in [*map(expanded, inputs), *former] if path.exists() else ():
            # Path.exists would raise for a run from someone whose folders cannot be entered.
            is_there = os.path.exists(file)  # noqa: PTH110
            if is_there and path.samefile(file):
                raise InputError(
                    f"Writing {path} would overwrite the input {file}. Choose another file."
                )
            if not is_there and file in former and file.name == path.name:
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
