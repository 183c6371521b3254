"""The checkpoints of a `fit`: whose they are, and how a longer fit goes on from them."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from gequiv.errors import InputError
from gequiv.signature.probes import agree, sketch
from gequiv.signature.signature import Signature
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.files import Json
from gequiv.store.state import DONE, RUNNING, TrainState, Weights, restored_state, state_arrays
from gequiv.train.arguments import Arguments
from gequiv.train.history import respaced
from gequiv.train.problem.problem import Problem
from gequiv.train.sources.rows import UserRows


def plain_record(arguments: Arguments, problem: Problem, data: list[UserRows]) -> Json:
    """The arguments, and hashes of the data. They never depend on the machine."""
    values, records = hashlib.sha256(), hashlib.sha256()
    for rows in data:
        rows.add_to(values, problem.targets if problem.is_tiled else lambda y: y)
        rows.add_long_sources_to(records)
    hashes = {"data": values.hexdigest(), "source": records.hexdigest()}
    return arguments.to_json() | hashes | {"loss terms": list(problem.terms)}


class FitCheckpoints:
    """With `trusted`, the caller vouches for the functions and the first weights."""

    def __init__(self, directory: Path, trusted: bool) -> None:
        self._directory, self._trusted = directory, trusted
        self._series = Checkpoints(directory / "fit")
        if (series := self._series.directory).exists() and not series.is_dir():
            raise InputError(f"{series} is a file. Move it, or use another checkpoint_dir.")
        self._saved = self._series.latest()
        self._note: Json = {}

    @property
    def began_without_matrices(self) -> bool:
        """Whether a fit is saved here whose optimiser was used as it was given."""
        return self._saved is not None and not self._saved[1]["matrices"]

    def claim(self, plain: Json, signature: Signature, first: Weights, matrices: bool) -> None:
        """Say which fit will save here, and refuse it if another one has."""
        self._start = sketch(first)
        own = {"fit": plain, "signature": signature.to_json(), "matrices": matrices}
        self._note = own | {"starts": [self._start]}
        if self._saved is None:
            return
        note = self._saved[1]
        changes = Signature(**note["signature"]).changes(signature, resuming=True)
        self._require_same_arguments(note["fit"], ["symmetry"] if "symmetry" in changes else [])
        if changes and not self._trusted:
            raise self._refusal(*next(iter(changes.items())))

    def save(self, state: TrainState) -> None:
        self._series.save(state_arrays(state), self._note)

    def latest(
        self, template: TrainState, returned: Callable[[TrainState], Weights]
    ) -> tuple[TrainState, int] | None:
        """The last state saved, and the `steps` of the fit that saved it. Call it once.

        `returned` gives the weights that a fit returns from a state. A longer fit may get those.
        """
        if self._saved is None:
            return None
        (arrays, note), self._saved = self._saved, None
        state, steps = restored_state(template, arrays), int(note["fit"]["steps"])
        if any(agree(start, self._start) for start in note["starts"]):
            self._note["starts"] = note["starts"]
        elif note["starts"]:
            self._require_result(partial(returned, state), steps)
            self._note["starts"] = [*note["starts"], self._start]
        return state, steps

    def _require_result(self, result: Callable[[], Weights], steps: int) -> None:
        """New first weights must be the fit's own result, given back to it for more steps."""
        if self._trusted:
            return
        if not agree(sketch(result()), self._start):
            cause = "its first weights, batch statistics or random streams are others"
            raise self._refusal("model", cause)
        if self._note["fit"]["steps"] == steps:
            raise InputError(
                f"This `model` is the result of the fit in {self._directory}, and `steps` counts "
                f"from the start of that fit. Ask for more than {steps:,.0f} to continue it, or "
                "use a new checkpoint_dir to begin another."
            )

    def _require_same_arguments(self, then: Json, others: list[str]) -> None:
        now = self._note["fit"]
        changed = [key for key in now if key != "steps" and then.get(key, now[key]) != now[key]]
        if changed := changed + others:
            name = "data" if changed[0] == "source" else changed[0]
            raise InputError(
                f"{self._directory} holds a fit with a different `{name}`. Use the same "
                "arguments to resume it, or a new checkpoint_dir."
            )
        if now["steps"] < then["steps"]:
            raise InputError(
                f"{self._directory} holds a fit with a different `steps`, {then['steps']:,.0f}. "
                "Ask for that many or more to continue it, or use a new checkpoint_dir."
            )

    def _refusal(self, name: str, cause: str) -> InputError:
        return InputError(
            f"{self._directory} holds a fit with a different `{name}`: {cause}. Use the same "
            f"{name} to resume it, or a new checkpoint_dir. To go on from the saved state all the "
            "same, pass trust_checkpoint=True."
        )


def continued(state: TrainState, before: int, arguments: Arguments) -> TrainState:
    """A state for more steps than `before`. Runs go on if only the lack of steps had ended them."""
    reopened = (state.status == DONE) & (state.step == before)
    if state.best is not None:
        reopened &= state.step - state.best.step < (arguments.patience or 0)
    status = np.where(reopened, RUNNING, state.status).astype(state.status.dtype)
    return respaced(state._replace(status=status), arguments.steps)
