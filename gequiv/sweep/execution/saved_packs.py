"""What a run directory's checkpoints hold of a pack."""

from pathlib import Path
from typing import NamedTuple, Self

from gequiv.store.checkpoints import Checkpoints
from gequiv.store.checkpoints.outcomes import Outcome, outcomes_in
from gequiv.store.run_directory.manifest import Pack
from gequiv.store.run_directory.paths import pack_path


class SavedPack(NamedTuple):
    checkpoints: Checkpoints
    outcomes: dict[str, Outcome]
    """By the runs' ids. Empty unless the pack is finished."""

    @classmethod
    def read(cls, directory: Path, pack: Pack) -> Self:
        checkpoints = Checkpoints(pack_path(directory, pack.name))
        latest = checkpoints.latest()
        return cls(checkpoints, outcomes_in(latest[1]) if latest else {})
