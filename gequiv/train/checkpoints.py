"""A series of checkpoints, of which the last two are kept."""

import shutil
import warnings
from pathlib import Path
from typing import Any

from gequiv.train import hosts, storage
from gequiv.train.storage import Arrays


class Checkpoints:
    """Numbered subdirectories of `directory`. Every process reads them, and the first writes."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._good: Path | None = None

    def _saved(self) -> list[Path]:
        found = self.directory.glob("[0-9]" * 8)
        return sorted(found, reverse=True)

    def latest(self) -> tuple[Arrays, dict[str, Any]] | None:
        """The newest one that is intact."""
        saved = self._saved()
        for path in saved:
            try:
                contents = storage.read(path)
            except storage.Damaged as error:
                fallback = "the start" if path == saved[-1] else "the one before"
                warnings.warn(f"The checkpoint {error} Falling back to {fallback}.", stacklevel=2)
            else:
                self._good = path
                return contents
        return None

    def save(self, arrays: Arrays, note: dict[str, Any]) -> None:
        if not hosts.is_primary():
            return
        earlier = self._saved()
        path = self.directory / f"{int(earlier[0].name) + 1 if earlier else 1:08d}"
        storage.write(path, arrays, note)
        for old in earlier:
            if old != self._good:
                shutil.rmtree(old, ignore_errors=True)
        self._good = path
