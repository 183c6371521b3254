"""A series of checkpoints, of which the last two are kept."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count

from gequiv import hosts
from gequiv.store.checkpoints.arrays import Arrays
from gequiv.store.checkpoints.drafts import Draft, discard_stale_drafts
from gequiv.store.checkpoints.orbax_io import DamagedCheckpoint, read
from gequiv.store.checkpoints.receipts import (
    OPENING,
    RECEIPT,
    discard,
    is_begun,
    is_checkpoint,
    sign,
)
from gequiv.store.files import Json, Location, entries, is_taken, move_files
from gequiv.store.uploads import Uploads
from gequiv.store.writers import Writer


class Checkpoints:
    """Numbered subdirectories of `directory`. With several processes, all call for a save together.

    Whatever else is there, under any name, is neither read nor changed. Nothing is saved once the
    `writer` has lost its directory to a newer one.
    """

    def __init__(self, directory: Location, writer: Writer | None = None) -> None:
        self.directory = directory
        self._require_newest = writer.require_newest if writer else lambda: None
        self._good: Location | None = None
        self._damaged: set[Location] = set()
        self._seen: list[Location] = []
        self._uploads = Uploads(directory)

    def _listed(self) -> tuple[list[Location], list[Location]]:
        """The checkpoints, from the newest on, and the other entries that are named like one."""
        numbered = [path for path in entries(self.directory) if re.fullmatch("[0-9]{8}", path.name)]
        saved = sorted(filter(is_checkpoint, numbered), key=str, reverse=True)
        return saved, [path for path in numbered if path not in saved]

    def _following(self, saved: list[Location]) -> Iterator[Location]:
        first = int(saved[0].name) + 1 if saved else 1
        return (self.directory / f"{number:08d}" for number in count(first))

    def newest(self) -> tuple[Arrays, Json] | None:
        """The newest one, or None if that is damaged, for a caller that no earlier one serves."""
        with suppress(DamagedCheckpoint):
            return read(saved[0]) if (saved := self._listed()[0]) else None
        return None

    def latest(self) -> tuple[Arrays, Json] | None:
        """The newest one that is intact. Each damaged one is mentioned once."""
        saved, others = self._listed()
        self._seen = saved
        following = next(self._following(saved))
        if following in {*others} - self._damaged and not _is_cut_short(following):
            self._damaged.add(following)
            _warn(f"{following} is damaged, or was not saved by gequiv.", bool(saved))
        for path in saved:
            if path in self._damaged:
                continue
            try:
                contents = read(path)
            except DamagedCheckpoint as error:
                if not is_checkpoint(path):  # its writer has replaced it meanwhile
                    return self.latest()
                self._damaged.add(path)
                _warn(str(error), path != saved[-1])
            else:
                self._good = path
                return contents
        return None

    def has_grown(self) -> bool:
        """Whether another writer has saved one since `latest` was called."""
        return self._listed()[0][:1] != self._seen[:1]

    def save(self, arrays: Arrays, note: Json) -> None:
        self.start_save(arrays, note)
        self.finish()

    def start_save(self, arrays: Arrays, note: Json) -> None:
        """Write a draft, which becomes a checkpoint in the background. `wait` for that.

        It raises if an earlier one failed.
        """
        draft = Draft(self.directory, arrays, note)
        with hosts.together():
            if hosts.is_primary():
                self._uploads.start(partial(self._publish, draft))

    def wait(self) -> None:
        self._uploads.wait()

    def finish(self) -> None:
        """`wait` on every process together, so that all fail if the last save did."""
        with hosts.together():
            self.wait()

    def _publish(self, draft: Draft) -> None:
        with draft:
            self._require_newest()
            earlier, others = self._listed()
            path = next(path for path in self._following(earlier) if path not in others)
            names = sorted(entry.name for entry in entries(draft.folder))
            sign(path, OPENING, names)
            self._require_newest()  # a writer that comes after this sees that the number is taken
            try:
                move_files(draft.folder, path)
            finally:  # a newer writer may have deleted what this one began
                self._require_newest()
            sign(path, RECEIPT, names)
        try:
            self._discard([*earlier, *filter(is_begun, others)])
        except OSError as error:  # the next save tries again
            warnings.warn(f"Older checkpoints stay in {self.directory}. {error}", stacklevel=2)
        self._good = path

    def _discard(self, older: list[Location]) -> None:
        """All but the last good one. A damaged one is set aside."""
        discard_stale_drafts(self.directory)
        for path in older:
            if path not in self._damaged:
                if path != self._good:
                    discard(path)
            elif not is_taken(aside := path.with_name(f"{path.name}.damaged")):
                path.rename(aside)  # type: ignore[arg-type]


def _is_cut_short(path: Location) -> bool:
    """Whether its writer never got to its end, which is no damage."""
    names = {entry.name for entry in entries(path) if not entry.name.startswith(".")}
    return RECEIPT not in names and (is_begun(path) or (path.is_dir() and not names))


def _warn(fault: str, has_earlier: bool) -> None:
    fallback = "the one before" if has_earlier else "the start"
    warnings.warn(f"The checkpoint {fault} Falling back to {fallback}.", stacklevel=3)
