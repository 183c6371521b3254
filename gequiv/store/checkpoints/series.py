"""A series of checkpoints, of which the last two are kept."""

import os
import warnings
from contextlib import suppress
from itertools import count
from pathlib import Path

from gequiv import hosts
from gequiv.store.checkpoints.arrays import Arrays
from gequiv.store.checkpoints.orbax_io import DamagedCheckpoint, read, write
from gequiv.store.checkpoints.receipts import is_checkpoint, remove
from gequiv.store.files import Json, reading


class Checkpoints:
    """Numbered subdirectories of `directory`. With several processes, all save together.

    Whatever else is there, under any name, is neither read nor changed.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._good: Path | None = None
        self._damaged: set[Path] = set()

    def _saved(self) -> list[Path]:
        # `glob` would take a directory that cannot be listed for an empty one.
        with reading(self.directory), suppress(FileNotFoundError, NotADirectoryError):
            numbered = [path for path in self.directory.iterdir() if path.match("[0-9]" * 8)]
            return sorted(filter(is_checkpoint, numbered), reverse=True)
        return []

    def _after(self, saved: list[Path]) -> int:
        return int(saved[0].name) + 1 if saved else 1

    def _path(self, number: int) -> Path:
        return self.directory / f"{number:08d}"

    def newest(self) -> tuple[Arrays, Json] | None:
        """The newest one, or None if that is damaged, for a caller that no earlier one serves."""
        with suppress(DamagedCheckpoint):
            return read(saved[0]) if (saved := self._saved()) else None
        return None

    def latest(self) -> tuple[Arrays, Json] | None:
        """The newest one that is intact. Each damaged one is mentioned once."""
        saved = self._saved()
        following = self._path(self._after(saved))
        if following not in self._damaged and following.exists():
            self._damaged.add(following)
            _warn(f"{following} is damaged, or was not saved by gequiv.", bool(saved))
        for path in saved:
            if path in self._damaged:
                continue
            try:
                contents = read(path)
            except DamagedCheckpoint as error:
                self._damaged.add(path)
                _warn(str(error), path != saved[-1])
            else:
                self._good = path
                return contents
        return None

    def save(self, arrays: Arrays, note: Json) -> None:
        earlier = self._saved() if hosts.is_primary() else []
        free = next(n for n in count(self._after(earlier)) if not os.path.lexists(self._path(n)))
        path = self._path(hosts.gather(free)[0, 0])  # the primary's
        write(path, arrays, note)
        for old in earlier:
            with suppress(OSError):
                if old not in self._damaged:
                    if old != self._good:
                        remove(old)
                elif not os.path.lexists(aside := old.with_suffix(".damaged")):
                    old.rename(aside)
        self._good = path


def _warn(fault: str, has_earlier: bool) -> None:
    fallback = "the one before" if has_earlier else "the start"
    warnings.warn(f"The checkpoint {fault} Falling back to {fallback}.", stacklevel=3)
