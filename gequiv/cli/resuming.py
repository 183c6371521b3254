"""`gequiv resume`: the config that continues a run directory."""

import json
from collections.abc import Sequence
from pathlib import Path

from gequiv.config.reading import read_config
from gequiv.config.tables import Config
from gequiv.errors import InputError
from gequiv.models.finished.loading import read_recorded
from gequiv.store.files import PathLike, local_path
from gequiv.store.run_directory.paths import CONFIG, restoring_config


def stored_config(directory: PathLike, data: str | None, overrides: Sequence[str]) -> Config:
    """The config that resumes a run directory. `data` says where its data file is now."""
    path = local_path(directory)
    recorded = read_recorded(path).manifest.config
    moved = [] if data is None else [f"data.path={json.dumps(data, ensure_ascii=False)}"]
    is_written = (path / CONFIG).exists() and (path / CONFIG).stat().st_size
    try:
        config = read_config(path / CONFIG if is_written else recorded, [*moved, *overrides])
    except InputError as error:
        if overrides:  # the fault may be theirs
            raise
        raise type(error)(f"{error} {restoring_config(path)}") from None
    if (file := config.data.path) and not Path(file).exists():
        raise InputError(f"The data file {file} is not there. Say where it is with --data FILE.")
    return config
