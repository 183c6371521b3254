"""What a run directory's checkpoints hold of its packs."""

from collections.abc import Iterable
from pathlib import Path

from gequiv.store.checkpoints import Checkpoints
from gequiv.store.directory import pack_path
from gequiv.store.manifest import Pack
from gequiv.store.outcomes import Outcome, outcomes_in


class SavedWork:
    """Each pack's checkpoints, by its name, and the outcomes of finished runs, by their ids."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.checkpoints: dict[str, Checkpoints] = {}
        self.outcomes: dict[str, Outcome] = {}

    def read(self, packs: Iterable[Pack]) -> None:
        """Add those of the packs that have not been read yet."""
        for pack in packs:
            if pack.name not in self.checkpoints:
                self.checkpoints[pack.name] = Checkpoints(pack_path(self._directory, pack.name))
                if latest := self.checkpoints[pack.name].latest():
                    self.outcomes |= outcomes_in(latest[1])
