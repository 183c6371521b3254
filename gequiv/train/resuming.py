"""The checkpoints of a `fit`: whose they are, and how a longer fit goes on from them."""

import hashlib
import re
from pathlib import Path

import jax
import numpy as np
from flax import nnx

from gequiv.errors import InputError
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.files import Json
from gequiv.store.models import fingerprints
from gequiv.store.state import DONE, RUNNING, TrainState, Weights, restored_state, state_arrays
from gequiv.train.arguments import Arguments
from gequiv.train.history import respaced
from gequiv.train.problem.problem import Problem
from gequiv.train.sources.rows import Rows


def identity(
    arguments: Arguments, module: nnx.Module, first: Weights, problem: Problem, data: list[Rows]
) -> Json:
    """Of the first weights, only the signs count: their last bits differ between devices."""
    layers = [
        f"{type(own).__name__} {getattr(activation, '__name__', activation)}"
        for _, own in nnx.iter_modules(module)
        for activation in [getattr(own, "activation", "")]
    ]
    signs, values = hashlib.sha256(), hashlib.sha256()
    for leaf in jax.tree.leaves(first.params):
        signs.update(str(leaf.shape).encode() + (leaf > 0).tobytes())
    for rows in data:
        rows.add_to(values, problem.targets if problem.is_tiled else lambda y: y)
    named = [re.sub(r"0x\w+", "", layer) for layer in layers]  # an address is no name
    return arguments.to_json() | {
        "data": values.hexdigest(),
        "symmetry": fingerprints(module),
        "model": [*named, signs.hexdigest()],
        "loss terms": list(problem.terms),
    }


class FitCheckpoints:
    def __init__(self, directory: Path, identity: Json) -> None:
        self._directory, self._identity = directory, identity
        self._series = Checkpoints(directory / "fit")

    def save(self, state: TrainState) -> None:
        self._series.save(state_arrays(state), {"fit": self._identity})

    def latest(self, template: TrainState) -> tuple[TrainState, int] | None:
        """The last state saved, and the `steps` of the fit that saved it."""
        if not (saved := self._series.latest()):
            return None
        arrays, (then, now) = saved[0], (saved[1]["fit"], self._identity)
        if changed := [key for key in then if key != "steps" and then[key] != now[key]]:
            raise InputError(
                f"{self._directory} holds a fit with a different `{changed[0]}`. Use the same "
                "arguments to resume it, or a new checkpoint_dir."
            )
        if now["steps"] < then["steps"]:
            raise InputError(
                f"{self._directory} holds a fit with a different `steps`, {then['steps']:,.0f}. "
                "Ask for that many or more to continue it, or use a new checkpoint_dir."
            )
        return restored_state(template, arrays), int(then["steps"])


def continued(state: TrainState, before: int, arguments: Arguments) -> TrainState:
    """A state for more steps than `before`. Runs go on if only the lack of steps had ended them."""
    reopened = (state.status == DONE) & (state.step == before)
    if state.best is not None:
        reopened &= state.step - state.best.step < (arguments.patience or 0)
    status = np.where(reopened, RUNNING, state.status).astype(state.status.dtype)
    return respaced(state._replace(status=status), arguments.steps)
