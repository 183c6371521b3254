"""The checkpoints of a `fit`: whose they are, and how a longer fit goes on from them."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from gequiv.errors import InputError
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.files import Json
from gequiv.store.state import DONE, RUNNING, TrainState, Weights, restored_state, state_arrays
from gequiv.store.traces import environment
from gequiv.train.arguments import Arguments
from gequiv.train.history import respaced
from gequiv.train.identity import Identity, Sketch, is_same_start, sketch

_CHANGES = {
    "model": "it computes something else, as another activation, size or train() mode would",
    "loss": "it computes something else, or closes over other constants",
    "optimizer": "it takes other steps, as another rule, rate or schedule would",
}


class FitCheckpoints:
    """With `trusted`, the caller vouches for the functions and the first weights."""

    def __init__(self, directory: Path, identity: Identity, trusted: bool) -> None:
        self._directory, self._identity, self._trusted = directory, identity, trusted
        self._series = Checkpoints(directory / "fit")
        self._starts = [identity.start]
        if (series := self._series.directory).exists() and not series.is_dir():
            raise InputError(f"{series} is a file. Move it, or use another checkpoint_dir.")

    def save(self, state: TrainState) -> None:
        own = self._identity
        traced = {"functions": own.functions, "environment": environment(), "starts": self._starts}
        self._series.save(state_arrays(state), {"fit": own.plain | {"model": own.layers}} | traced)

    def latest(
        self, template: TrainState, returned: Callable[[TrainState], Weights]
    ) -> tuple[TrainState, int] | None:
        """The last state saved, and the `steps` of the fit that saved it.

        `returned` gives the weights that a fit returns from a state. A longer fit may get those.
        """
        if not (saved := self._series.latest()):
            return None
        arrays, note = saved
        self._require_same_arguments(note["fit"])
        if not self._trusted:
            self._require_same_functions(note)
        state, steps = restored_state(template, arrays), int(note["fit"]["steps"])
        self._starts = self._accepted_starts(note, partial(returned, state))
        return state, steps

    def _accepted_starts(self, note: Json, result: Callable[[], Weights]) -> list[Sketch]:
        """The first weights that stand for this fit: its own, and results given back to it."""
        own, starts = self._identity, note.get("starts", [])
        if any(is_same_start(start, own.start) for start in starts):
            return starts
        if self._trusted or (not starts and note["fit"]["model"] == own.layers):
            return [*starts, own.start]
        if not is_same_start(sketch(result()), own.start):
            cause = "its first weights, batch statistics or random streams are others"
            raise self._refusal("model", cause, note)
        if own.plain["steps"] == (steps := note["fit"]["steps"]):
            raise InputError(
                f"This `model` is the result of the fit in {self._directory}, and `steps` counts "
                f"from the start of that fit. Ask for more than {steps:,.0f} to continue it, or "
                "use a new checkpoint_dir to begin another."
            )
        return [*starts, own.start]

    def _require_same_arguments(self, then: Json) -> None:
        now = self._identity.plain
        if changed := [
            key for key in now if key != "steps" and then.get(key, now[key]) != now[key]
        ]:
            raise InputError(
                f"{self._directory} holds a fit with a different `{changed[0]}`. Use the same "
                "arguments to resume it, or a new checkpoint_dir."
            )
        if now["steps"] < then["steps"]:
            raise InputError(
                f"{self._directory} holds a fit with a different `steps`, {then['steps']:,.0f}. "
                "Ask for that many or more to continue it, or use a new checkpoint_dir."
            )

    def _require_same_functions(self, note: Json) -> None:
        own = self._identity
        if "functions" not in note:  # release 0.1 knew layers by their names, and nothing else
            if note["fit"]["model"][:-1] != own.layers[:-1]:
                raise self._refusal("model", "it has other layers or activations", note)
            if unseen := " and ".join(sorted(own.functions.keys() - {"model"})):
                warnings.warn(
                    f"{self._directory} is from release 0.1, which did not record the {unseen}. "
                    "Resuming as if nothing has changed; otherwise use a new checkpoint_dir.",
                    stacklevel=5,
                )
        for name, then in note.get("functions", {}).items():
            if then != own.functions.get(name):
                raise self._refusal(name, _CHANGES[name], note)

    def _refusal(self, name: str, cause: str, note: Json) -> InputError:
        now = environment()
        moves = [
            f"{key} {then} (now {now[key]})"
            for key, then in note.get("environment", {}).items()
            if then != now.get(key, then)
        ]
        excuse = f" It was saved under {', '.join(moves)}, which may be the only cause."
        return InputError(
            f"{self._directory} holds a fit with a different `{name}`: {cause}."
            f"{excuse if moves else ''} Use the same {name} to resume it, or a new checkpoint_dir. "
            "To go on from the saved state all the same, pass trust_checkpoint=True."
        )


def was_saved_by(directory: Path, template: TrainState, given: str) -> bool:
    """Whether the optimiser with the fingerprint `given`, and not the template's, saved here."""
    series = Checkpoints(directory / "fit")
    if not (series.directory.is_dir() and (saved := series.latest())):
        return False
    arrays, note = saved
    try:  # the shapes tell, even where an upgrade has changed the fingerprints
        restored_state(template, arrays)
    except InputError:
        return True
    return note.get("functions", {}).get("optimizer", given) == given


def continued(state: TrainState, before: int, arguments: Arguments) -> TrainState:
    """A state for more steps than `before`. Runs go on if only the lack of steps had ended them."""
    reopened = (state.status == DONE) & (state.step == before)
    if state.best is not None:
        reopened &= state.step - state.best.step < (arguments.patience or 0)
    status = np.where(reopened, RUNNING, state.status).astype(state.status.dtype)
    return respaced(state._replace(status=status), arguments.steps)
