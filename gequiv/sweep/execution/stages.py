"""Train a sweep. One with searches goes in stages, each of which is planned from the last.

A resumed directory reads its stage from the manifest, so a release may change the candidates and
the rules that choose among them. It may not change the folds, which are drawn again.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gequiv import hosts
from gequiv.config.tables import Config
from gequiv.memory import within_memory
from gequiv.models.kinds import Models
from gequiv.store.files import Location
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.writers import Writer
from gequiv.sweep.execution.continuation import continued_manifest
from gequiv.sweep.execution.engine import Engine
from gequiv.sweep.execution.manifest import planned_manifest
from gequiv.sweep.execution.run_directory import SavedPack, claimed, read_saved
from gequiv.sweep.execution.searching import Searcher
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.plan import plan
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.records.events import Callback
from gequiv.train.runtime.signals import stop_requests


def train_directory(
    config: Config,
    directory: Location,
    data: object,
    *,
    models: Models | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = False,
    imports: Sequence[Callable[[], object]] = (),
    afterwards: Callable[[], None] = lambda: None,
) -> None:
    """Train what the directory lacks of a config, and call `afterwards` while it is still held.

    `imports` are as in `Engine.run`.
    """
    sweep = plan(config, data, models, directory)
    writer = Writer(directory)
    starts = StartingWeights(sweep, writer)
    with within_memory(), claimed(writer, sweep) as (manifest, saved):
        starts.save()
        for note in [*sweep.dataset.notes, *sweep.notes, *manifest.alarms]:
            warnings.warn(note, stacklevel=3)
        with stop_requests() as stop:
            while True:
                engine = Engine(sweep, writer, manifest, saved, starts, callbacks, stop)
                engine.run(progress, imports)
                if all(saved[name].outcomes for name in sweep.searches):
                    break
                manifest = _advanced(sweep, writer, manifest, saved)
                saved = read_saved(writer, manifest, saved)
        with hosts.together():
            writer.require_newest()
            afterwards()


def _advanced(
    sweep: Sweep, writer: Writer, manifest: Manifest, saved: Mapping[str, SavedPack]
) -> Manifest:
    """Finish each open search, or record its next stage before any of that is trained.

    Every host does the work, so that all know which searches are finished.
    """
    stages, directory = {}, writer.directory
    with np.errstate(over="ignore", invalid="ignore"):
        for run in (run for run in sweep.runs if run.kind == "auto" and not saved[run.id].outcomes):
            searcher = Searcher(sweep, run, saved)
            if sweep.searches[run.id].stage == "chosen":
                searcher.finish()
            else:
                stages[run.id] = searcher.next_stage()
    with hosts.together():
        if stages and hosts.is_primary():
            sweep.adopt(stages)
            planned = planned_manifest(directory, sweep, manifest, None)
            writer.require_newest()
            planned.write(directory)
    return continued_manifest(directory, sweep)
