"""`gequiv resume`: the config that continues a run directory."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gequiv.config.reading import read_config
from gequiv.config.tables import Config
from gequiv.errors import InputError
from gequiv.models.finished.loading import read_recorded
from gequiv.store.files import Location, PathLike, lines_of, location
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.paths import CONFIG, restoring_config
from gequiv.store.text import read_toml


def stored_config(directory: PathLike, data: str | None, overrides: Sequence[str]) -> Config:
    """The config that resumes a run directory. `data` says where its data file is now."""
    path = location(directory)
    recorded = read_recorded(path).manifest.config
    moved = [] if data is None else [f"data.path={json.dumps(data, ensure_ascii=False)}"]
    is_written = lines_of(path / CONFIG)
    config = read_config(str(path / CONFIG) if is_written else recorded, [*moved, *overrides])
    if (file := config.data.path) and not Path(file).exists():
        raise InputError(f"The data file {file} is not there. Say where it is with --data FILE.")
    return config


@contextmanager
def suspecting_config(directory: PathLike) -> Iterator[None]:
    """If a refusal may come from a config.toml that was edited or damaged, say how to undo that."""
    try:
        yield
    except InputError as error:
        if not _has_changed_config(path := location(directory)):
            raise
        raise type(error)(f"{error} {restoring_config(path)}") from None


def _has_changed_config(directory: Location) -> bool:
    try:
        trained = Manifest.read(directory).config
    except InputError:
        return False
    with suppress(InputError):
        return read_toml(directory / CONFIG) != trained
    return (directory / CONFIG).is_file()
