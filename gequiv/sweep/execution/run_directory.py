"""Hold a run directory and record the plan there, on one host or several."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, Self

from gequiv import hosts
from gequiv.errors import InputError, StorageError
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.checkpoints.outcomes import Outcome, Trained, outcomes_in, trained_at
from gequiv.store.files import Location, lines_of
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.paths import MANIFEST, pack_path, require_free
from gequiv.store.run_directory.splits import Split
from gequiv.store.writers import TOKEN, Writer
from gequiv.sweep.execution.continuation import continued_manifest
from gequiv.sweep.execution.manifest import planned_manifest, unplanned_runs
from gequiv.sweep.planning.checks import checked_before_training
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.memory import require_room
from gequiv.sweep.planning.sweep import Sweep


class SavedPack(NamedTuple):
    checkpoints: Checkpoints
    outcomes: dict[str, Outcome]
    """By the runs' ids. Empty unless the pack is finished."""
    runs: list[str]

    @classmethod
    def read(cls, writer: Writer, name: str, runs: list[str]) -> Self:
        checkpoints = Checkpoints(pack_path(writer.directory, name), writer)
        _, note = checkpoints.latest() or ({}, {})
        outcomes = outcomes_in(note)
        if list(outcomes or note.get("runs", runs)) != runs:
            raise InputError(
                f"{checkpoints.directory} holds other runs than the manifest lists, as when two "
                "different configs begin one directory at once. Train into a new --out."
            )
        return cls(checkpoints, outcomes, runs)

    def trained(self) -> dict[str, Trained]:
        """The models of a finished pack, by the runs' ids."""
        if (saved := self.checkpoints.newest()) is None:
            raise StorageError(f"{self.checkpoints.directory} was damaged just now. Resume again.")
        return {name: trained_at(saved[0], place) for place, name in enumerate(self.runs)}


def read_saved(
    writer: Writer, manifest: Manifest, known: Mapping[str, SavedPack]
) -> dict[str, SavedPack]:
    """What is saved of each pack, by name, and of each search's result, by its run's id."""
    return {
        name: known.get(name) or SavedPack.read(writer, name, runs)
        for name, runs in manifest.stored_runs.items()
    }


@contextmanager
def claimed(writer: Writer, sweep: Sweep) -> Iterator[tuple[Manifest, dict[str, SavedPack]]]:
    """Take the directory over, and write the plan there. All hosts leave it together.

    It gives the manifest, and what is saved of each of its packs. Packs that an earlier attempt
    planned are kept as they are. A refusal changes no file, and nor does a checkpoint that cannot
    be read.
    """
    directory = writer.directory
    with ExitStack() as stack:
        saved: dict[str, SavedPack] = {}
        with hosts.together():
            if hosts.is_primary():
                contradictions = _checked(directory, sweep)
                stack.enter_context(writer.holding())
                earlier = None
                if (directory / MANIFEST).exists():  # which its last writer may just have changed
                    earlier = continued_manifest(directory, sweep)
                    saved = read_saved(writer, earlier, {})
                manifest = planned_manifest(directory, sweep, earlier, contradictions)
                writer.require_newest()
                manifest.write(directory)
                if not Split.read(directory) and (split := sweep.dataset.split()):
                    split.write(directory)
        if hosts.on_any(lines_of(directory / TOKEN) != [hosts.of_primary(writer.token)]):
            with hosts.together():
                writer.require_newest()
            raise InputError(
                f"The hosts do not see the same {directory}. Give a bucket's URL, or a directory "
                "that they all share (NFS, Lustre, Filestore)."
            )
        manifest = continued_manifest(directory, sweep)
        yield manifest, read_saved(writer, manifest, saved)
        hosts.barrier()


def _checked(directory: Location, sweep: Sweep) -> list[str] | None:
    """Refuse what cannot be trained there. Gives what the data hold against a new sweep.

    It comes before the takeover, so that a mistaken command stops no other process.
    """
    require_free(directory)
    is_begun = (directory / MANIFEST).exists()
    new_runs = unplanned_runs(sweep, continued_manifest(directory, sweep).packs if is_begun else [])
    sweep.require_sound(new_runs)
    require_room(sweep, new_runs, Hardware.here())
    if is_begun or not sweep.config.train.check_symmetry:
        return None
    return checked_before_training(sweep)
