"""Where things are in a run directory, and who may write there."""

import hashlib
import shlex
from pathlib import Path

from gequiv.errors import InputError
from gequiv.store.files import Location, entries, reading

CONFIG = "config.toml"
MANIFEST = "manifest.json"
RESULTS = "results.csv"
HISTORY = "history.csv"
PARITY = "parity.csv"
REPORT = "report.html"
FIGURES = "figures"
TENSORBOARD = "tensorboard"
CHECKPOINTS = "checkpoints"


def pack_path(directory: Location, pack: str) -> Location:
    return directory / CHECKPOINTS / pack


def start_path(directory: Location, init_from: str, init_run: str | None) -> Location:
    """For the copy of an earlier run's weights. Its source goes by name, so that it may move."""
    digest = hashlib.sha256(f"{Path(init_from).name} {init_run}".encode()).hexdigest()
    return directory / CHECKPOINTS / f"start-{digest[:10]}"


def required_file(path: Location) -> Location:
    with reading(path):
        if path.exists():
            return path
    if path.with_name(MANIFEST).exists():
        raise InputError(f"{path} is missing from the run directory. {_mending(path)}")
    raise InputError(
        f"{path} is missing, so {path.parent} is not a run directory, or not a whole one. "
        "Give the --out of gequiv train or gequiv sweep."
    )


def damaged_table(path: Location, cause: str) -> InputError:
    """For a file that follows from the manifest and the checkpoints."""
    return InputError(f"{path} is damaged: {cause}. {_mending(path)}")


def restoring_config(directory: Location) -> str:
    return (
        f"To go back to the config that was trained, delete {directory / CONFIG}: `gequiv resume "
        f"{shlex.quote(str(directory))}` then rewrites it."
    )


def _mending(path: Location) -> str:
    return (
        f"`gequiv resume {shlex.quote(str(path.parent))}` rewrites it, as does the same call of "
        "run_sweep. No finished run is trained again."
    )


def require_free(directory: Location) -> None:
    """Refuse a place that holds anything but a run directory."""
    if directory.is_file():
        raise InputError(f"{directory} is a file. Give a directory for the results.")
    is_foreign = not (directory / MANIFEST).exists()
    if is_foreign and any(not path.name.startswith(".") for path in entries(directory)):
        raise InputError(f"{directory} holds other files. Choose a new or empty directory.")
