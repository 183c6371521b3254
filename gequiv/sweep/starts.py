"""`init_from`: weights of earlier runs, copied into the new directory so that it stands alone."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gequiv.errors import InputError
from gequiv.sweep import outcomes
from gequiv.sweep.outcomes import Weights
from gequiv.sweep.predictor import Predictor
from gequiv.sweep.runs import Run
from gequiv.sweep.study import Study
from gequiv.train.checkpoints import Checkpoints

Loader = Callable[[str, str | None], Predictor]


class Starts:
    def __init__(self, study: Study, directory: Path | None, load: Loader) -> None:
        self._weights: dict[tuple[str | None, str | None], Weights] = {}
        self._unsaved: list[tuple[Checkpoints, Weights, dict]] = []
        for key in dict.fromkeys((r.init_from, r.init_run) for r in study.runs if r.init_from):
            users = [run for run in study.runs if (run.init_from, run.init_run) == key]
            name = (
                "start-"
                + hashlib.sha256(f"{Path(str(key[0])).name} {key[1]}".encode()).hexdigest()[:10]
            )
            copy = directory and Checkpoints(directory / "checkpoints" / name)
            if copy and (saved := copy.latest()):
                source = saved[1]
                self._weights[key] = outcomes.weights_at(saved[0], 0)
                if source["path"] != key[0] and Path(str(key[0])).exists():
                    _require_same_weights(load(str(key[0]), source["run"]), self._weights[key])
            else:
                predictor = load(str(key[0]), key[1])
                source = _description(predictor, study) | {"path": key[0], "run": predictor.run}
                self._weights[key] = predictor._weights
                self._unsaved += [(copy, self._weights[key], source)] if copy else []
            for run in users:
                _require_same_net(source, run)

    def __call__(self, run: Run) -> Weights | None:
        return self._weights.get((run.init_from, run.init_run))

    def save(self) -> None:
        for copy, weights, source in self._unsaved:
            copy.save(outcomes.stored([weights]), source)


def _description(predictor: Predictor, study: Study) -> dict:
    if (predictor.rep_in, predictor.rep_out) != (study.spaces.rep_in, study.spaces.rep_out):
        raise InputError("init_from was trained under another symmetry. Declare the same one.")
    ours, theirs = study.dataset.schema, predictor._schema
    if (ours.features, ours.target_columns) != (theirs.features, theirs.target_columns):
        raise InputError("init_from was trained on other columns. Use the same, in the same order.")
    return {key: getattr(predictor._settings, key) for key in _SAME}


def _require_same_weights(predictor: Predictor, weights: Weights) -> None:
    if not np.array_equal(predictor._weights.flat, weights.flat):
        raise InputError("init_from now holds other weights than before. Choose a new --out.")


def _require_same_net(source: dict, run: Run) -> None:
    for key in _SAME:
        pair = {source[key], getattr(run, key)}
        if len(pair) > 1 and pair != {"plain", "augmented"}:
            raise InputError(
                f"init_from holds a net with {key} = {source[key]!r}, and this run has "
                f"{getattr(run, key)!r}. Make them agree, or pick another run with init_run."
            )


_SAME = ("kind", "width", "depth", "orbits", "activation")
