"""Train a sweep. One with searches goes in stages, each of which is planned from the last."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gequiv import hosts
from gequiv.store.run_directory.manifest import Manifest
from gequiv.sweep.execution.continuation import continued_manifest
from gequiv.sweep.execution.engine import Engine
from gequiv.sweep.execution.manifest import planned_manifest
from gequiv.sweep.execution.run_directory import SavedPack, read_saved
from gequiv.sweep.execution.searching import Searcher
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.records.events import Callback


def train_stages(
    sweep: Sweep,
    directory: Path,
    manifest: Manifest,
    saved: dict[str, SavedPack],
    starts: StartingWeights,
    callbacks: Sequence[Callback],
    stop: threading.Event,
    progress: bool,
    imports: Sequence[Callable[[], object]],
) -> None:
    """It needs the directory to be claimed. A stage is recorded before any of it is trained."""
    while True:
        Engine(sweep, directory, manifest, saved, starts, callbacks, stop).run(progress, imports)
        searching = [run for run in sweep.runs if run.kind == "auto" and not saved[run.id].outcomes]
        if not searching:
            return
        stages = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for run in searching:
                if sweep.searches[run.id].stage == "chosen":
                    Searcher(sweep, run, saved).finish()
                elif hosts.is_primary():
                    stages[run.id] = Searcher(sweep, run, saved).next_stage()
        if stages:
            sweep.adopt(stages)
            planned_manifest(directory, sweep, manifest, None).write(directory)
        hosts.barrier()
        manifest = continued_manifest(directory, sweep)
        saved = read_saved(directory, manifest, saved)
