"""A series of checkpoints, of which the last two are kept."""

import shutil
import warnings
from contextlib import suppress
from pathlib import Path

from gequiv import hosts
from gequiv.store.arrays import Arrays, Damaged, read, write
from gequiv.store.files import Json


class Checkpoints:
    """Numbered subdirectories of `directory`. With several processes, all save together."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._good: Path | None = None
        self._unreadable: set[Path] = set()

    def _saved(self) -> list[Path]:
        found = self.directory.glob("[0-9]" * 8)
        return sorted(found, reverse=True)

    def latest(self) -> tuple[Arrays, Json] | None:
        """The newest one that is intact."""
        saved = self._saved()
        for path in saved:
            try:
                contents = read(path)
            except Damaged as error:
                self._unreadable.add(path)
                fallback = "the start" if path == saved[-1] else "the one before"
                warnings.warn(f"The checkpoint {error} Falling back to {fallback}.", stacklevel=2)
            else:
                self._good = path
                return contents
        return None

    def save(self, arrays: Arrays, note: Json) -> None:
        earlier = self._saved() if hosts.is_primary() else []
        number = hosts.gather(int(earlier[0].name) + 1 if earlier else 1)[0, 0]
        path = self.directory / f"{number:08d}"
        write(path, arrays, note)
        for old in earlier:
            if old in self._unreadable:  # set aside, in case the fault was the reader's
                with suppress(OSError):
                    old.rename(old.with_suffix(".damaged"))
            elif old != self._good:
                shutil.rmtree(old, ignore_errors=True)
        self._good = path
