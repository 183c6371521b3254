"""The data files that no output may overwrite."""

from contextlib import suppress

from gequiv.config.reading import PATH_KEYS
from gequiv.config.tables import Config
from gequiv.errors import InputError, StorageError
from gequiv.models.finished.loading import read_recorded
from gequiv.store.files import PathLike, location


def data_files(config: Config) -> list[str]:
    """Those that a config names."""
    return [file for key in PATH_KEYS if (file := getattr(config.data, key))]


def trained_on(directory: PathLike) -> list[str]:
    """Where a run directory's data files were when it was last trained, and those of init_from."""
    config = read_recorded(location(directory)).config
    files = data_files(config)
    for start in filter(None, config.grid()["init_from"]):
        with suppress(InputError, StorageError):  # it may be gone
            files += data_files(read_recorded(location(start)).config)
    return files
