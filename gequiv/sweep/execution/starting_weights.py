"""`init_from`: weights of earlier runs, copied into the new directory so that it stands alone."""

import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from gequiv.errors import InputError, StorageError
from gequiv.models.finished.loading import FinishedRun, read_recorded, read_run
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.checkpoints.outcomes import Trained, trained_arrays, trained_at
from gequiv.store.files import Json, location
from gequiv.store.run_directory.paths import start_path
from gequiv.store.run_directory.results import best_run, read_results
from gequiv.store.run_directory.runs import Run
from gequiv.store.writers import Writer
from gequiv.sweep.planning.sweep import Sweep

_SAME = ("kind", "width", "depth", "orbits", "activation", "range")


class StartingWeights:
    """The weights that a sweep's runs start from, if they name any.

    They are read and checked when it is made, and written by `save`. The `writer`'s directory
    may hold earlier copies.
    """

    def __init__(self, sweep: Sweep, writer: Writer | None) -> None:
        self._sweep = sweep
        self._models: dict[tuple[str | None, str | None], Trained] = {}
        self._unsaved: list[tuple[Checkpoints, Trained, Json]] = []
        users = defaultdict(list)
        for trial in sweep.trials.values():
            if trial.init_from:
                users[trial.init_from, trial.init_run].append(trial)
        for (path, name), trials in users.items():
            copy = Checkpoints(start_path(writer.directory, path, name), writer) if writer else None
            self._models[path, name], source = self._read(path, name, copy)
            for trial in trials:
                self._require_same_net(source, trial)

    def of(self, run: Run) -> Trained | None:
        return self._models.get((run.init_from, run.init_run))

    def save(self) -> None:
        for copy, trained, source in self._unsaved:
            copy.save(trained_arrays([trained]), source)

    def _read(self, path: str, name: str | None, copy: Checkpoints | None) -> tuple[Trained, Json]:
        """The weights, and a description of where they came from."""
        if copy and (saved := copy.latest()):
            trained, source = trained_at(saved[0], 0), saved[1]
            self._require_same_weights(path, name, source["run"], trained)
            return trained, source
        finished = read_run(location(path), name, self._sweep.kinds)
        source = self._description(finished) | {"path": path, "run": finished.name}
        if copy:
            self._unsaved.append((copy, finished.trained, source))
        return finished.trained, source

    def _require_same_weights(self, path: str, name: str | None, used: str, copy: Trained) -> None:
        """The copy serves while its source is gone or unreadable, but not if that has changed."""
        try:
            results = read_results(source := location(path))
            is_listed = (results["run"] == used).any() or used in read_recorded(source).members
            now = read_run(source, used, self._sweep.kinds).trained if is_listed else None
        except (InputError, StorageError):
            return
        if now is None or not all(map(np.array_equal, _numbers(now), _numbers(copy))):
            raise InputError(
                f"init_from, {path}, holds other weights than this directory started from. Choose "
                "a new --out to start from those, or move it away to go on from the first ones."
            )
        if name is None and (best := _best_or(used, results)) != used:
            warnings.warn(
                f"The best run of init_from is {best} by now. This directory goes on from "
                f"{used}, which it started from.",
                stacklevel=6,
            )

    def _description(self, finished: FinishedRun) -> Json:
        ours, theirs = self._sweep.cases.first.symmetry, finished.symmetry
        if ours.reps != theirs.reps:
            raise InputError("init_from was trained under another symmetry. Declare the same one.")
        if not self._sweep.dataset.schema.has_columns_of(finished.schema):
            raise InputError(
                "init_from was trained on other columns. Use the same, in the same order."
            )
        settings = finished.run.as_dict()
        here = replace(self._sweep.runs[0], range=finished.run.range)  # whose rows probe it
        return {key: settings[key] for key in _SAME} | {
            "signature": self._sweep.signature(finished.architecture, here)
        }

    def _require_same_net(self, source: Json, run: Run) -> None:
        kinds, settings = self._sweep.kinds, run.as_dict()
        if kinds[source["kind"]].build is kinds[run.kind].build:
            settings["kind"] = source["kind"]
        for key in _SAME:
            if source.get(key) != settings[key]:
                raise InputError(
                    f"init_from holds a net with {key} = {source.get(key)!r}, and this run has "
                    f"{settings[key]!r}. Make them agree, or pick another run with init_run."
                )
        architecture = self._sweep.architecture(run)
        architecture.require_same(source.get("signature"), run.kind, other_run=True)


def _numbers(trained: Trained) -> list[np.ndarray]:
    return [trained.params, *trained.state, *trained.scaling]


def _best_or(default: str, results: pd.DataFrame) -> str:
    with suppress(InputError):
        return best_run(results)
    return default
