"""The checkpoints of a `fit`: whose they are, and how a longer fit goes on from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gequiv.errors import InputError
from gequiv.signature.probes import Sketch, agree, sketch
from gequiv.signature.signature import Signature
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.checkpoints.state import DONE, RUNNING, TrainState, restored_state, state_arrays
from gequiv.store.files import Json
from gequiv.train.fitting.pack import FitPack
from gequiv.train.fitting.signature import fit_signature
from gequiv.train.records.history import respaced
from gequiv.train.runtime.program import Program
from gequiv.train.sources.hashing import hash_long_sources, hash_values


@dataclass(frozen=True)
class Checkpointing:
    directory: Path
    every: float
    """In seconds."""
    is_trusted: bool
    """Whether the caller vouches for the functions and the first weights."""

    @cached_property
    def series(self) -> Checkpoints:
        if (folder := self.directory / "fit").exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Move it, or use another checkpoint_dir.")
        return Checkpoints(folder)

    def solver(self) -> str | None:
        """That of the saved fit, if there is one."""
        saved = self.series.latest()
        return saved[1]["fit"]["optimizer"] if saved else None


def resume(
    pack: FitPack, checkpointing: Checkpointing
) -> tuple[Program, TrainState, int, Callable[[TrainState], None]]:
    """The program, the saved or else the first states, the `steps` of their fit, and a way to save.

    What another fit saved is refused.
    """
    series = checkpointing.series
    arrays, earlier = series.latest() or ({}, None)
    record = _record(pack)
    if earlier:
        _require_same_record(checkpointing.directory, earlier["fit"], record)
    # A fit whose optimiser began on the stored layout, and not on matrices, ends on it.
    began_flat = earlier and not earlier["matrices"]
    optimizer = pack.arguments.optimizer if began_flat else pack.optimizer_for_matrices()
    signature = fit_signature(pack, optimizer)
    if earlier:
        _require_same_signature(checkpointing, Signature(**earlier["signature"]), signature)

    program, states = pack.start(optimizer)
    steps = pack.arguments.steps
    start = sketch(pack.model.first_weights)
    starts = [start]
    if earlier:
        states = restored_state(states, arrays)
        steps = int(earlier["fit"]["steps"])
        if any(agree(known, start) for known in earlier["starts"]):
            starts = earlier["starts"]
        elif earlier["starts"]:
            if not checkpointing.is_trusted:
                _require_result(pack, checkpointing.directory, start, states, steps)
            starts = [*earlier["starts"], start]

    note = {
        "fit": record,
        "signature": signature.to_json(),
        "matrices": optimizer is not pack.arguments.optimizer,
        "starts": starts,
        "paths": pack.model.pure.paths,
    }
    return program, states, steps, lambda states: series.save(state_arrays(states), note)


def _record(pack: FitPack) -> Json:
    """The arguments, and hashes of the data. They never depend on the machine."""
    problem = pack.problem
    parts = [rows for rows in pack.data if rows is not None]
    return pack.arguments.to_json() | {
        "data": hash_values(parts, problem.targets if problem.is_tiled else lambda y: y),
        "source": hash_long_sources(parts),
        "loss terms": list(problem.terms),
    }


def _require_same_record(directory: Path, then: Json, now: Json) -> None:
    if (then.get("epochs") is None) != (now["epochs"] is None):
        raise _other_arguments(directory, "epochs")
    for key, value in now.items():
        if key not in ("steps", "epochs") and then.get(key, value) != value:
            raise _other_arguments(directory, "data" if key == "source" else key)
    length = "steps" if now["epochs"] is None else "epochs"
    if now[length] < then[length]:
        raise InputError(
            f"{directory} holds a fit with a different `{length}`, {then[length]:,.0f}. Ask for "
            "that many or more to continue it, or use a new checkpoint_dir."
        )


def _require_same_signature(checkpointing: Checkpointing, then: Signature, now: Signature) -> None:
    changes = then.changes(now, resuming=True)
    if "symmetry" in changes:
        raise _other_arguments(checkpointing.directory, "symmetry")
    if changes and not checkpointing.is_trusted:
        name, cause = next(iter(changes.items()))
        raise _other_function(checkpointing.directory, name, cause)


def _require_result(
    pack: FitPack, directory: Path, start: Sketch, states: TrainState, steps: int
) -> None:
    """New first weights must be the saved fit's own result, given back to it for more steps."""
    _, best = pack.best_run(states)
    if not agree(sketch(pack.model.weights_of(best.result)), start):
        cause = "its first weights, batch statistics or random streams are others"
        raise _other_function(directory, "model", cause)
    if pack.arguments.steps == steps:
        epochs = pack.arguments.epochs
        raise InputError(
            f"This `model` is the result of the fit in {directory}, and "
            f"`{'epochs' if epochs else 'steps'}` counts from the start of that fit. Ask for more "
            f"than {epochs or steps:,.0f} to continue it, or use a new checkpoint_dir to begin "
            "another."
        )


def _other_arguments(directory: Path, name: str) -> InputError:
    return InputError(
        f"{directory} holds a fit with a different `{name}`. Use the same arguments to resume it, "
        "or a new checkpoint_dir."
    )


def _other_function(directory: Path, name: str, cause: str) -> InputError:
    return InputError(
        f"{directory} holds a fit with a different `{name}`: {cause}. Use the same {name} to "
        "resume it, or a new checkpoint_dir. To go on from the saved state all the same, pass "
        "trust_checkpoint=True."
    )


def continued(state: TrainState, before: int, pack: FitPack) -> TrainState:
    """A state for more steps than `before`. Runs go on if only the lack of steps had ended them."""
    reopened = (state.status == DONE) & (state.step == before)
    if state.best is not None:
        reopened &= state.step - state.best.step < pack.job.patience
    status = np.where(reopened, RUNNING, state.status).astype(state.status.dtype)
    return respaced(state._replace(status=status), pack.cadence)
