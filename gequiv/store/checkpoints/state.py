"""A run's state between two steps, and its form in a checkpoint."""

from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from gequiv.errors import InputError
from gequiv.jax_tools.types import Array, Params, PyTree
from gequiv.store.checkpoints.arrays import Arrays, filled, named

RUNNING, DONE, DIVERGED = 0, 1, 2


class Weights(NamedTuple):
    """All of a model's arrays."""

    params: Params
    state: PyTree = ()
    """What is not trained by a solver: batch statistics, random keys and the like."""


class Best(NamedTuple):
    """The model with the lowest validation loss so far."""

    weights: Weights
    loss: Array
    step: Array


class TrainState(NamedTuple):
    """In a pack, every array has a leading axis of runs."""

    weights: Weights
    solver_state: PyTree
    step: Array
    status: Array
    first_loss: Array
    pending: Array
    """Since the last record: the training losses' sum, their number, and each named term's sum."""
    history_steps: Array
    """(records,); 0 where nothing was recorded."""
    history: Array
    """(records, 2 + 2 terms + metrics): the loss, and then each named term, in training and in
    validation. Then each metric."""
    best: Best | None
    """None without early stopping."""
    average: Weights | None = None
    """The running average of the weights, in at least 32 bits, if one is kept."""

    def unstacked(self) -> list["TrainState"]:
        """Each run's own, from a pack's."""
        return [jax.tree.map(itemgetter(number), self) for number in range(len(self.step))]

    @property
    def current(self) -> Weights:
        """The weights that are validated: the running average, if one is kept."""
        if self.average is None:
            return self.weights
        return jax.tree.map(lambda mean, last: mean.astype(last.dtype), self.average, self.weights)

    @property
    def result(self) -> Weights:
        """What one run ends with, or would now: under early stopping, its best weights."""
        has_best = self.best and (
            self.status == DONE or (self.status == RUNNING and self.best.step)
        )
        return self.best.weights if self.best and has_best else self.current


def state_arrays(state: TrainState) -> Arrays:
    return named(_to_tree(state), "state")


def restored_state(template: TrainState, arrays: Arrays) -> TrainState:
    """The inverse of `state_arrays`, for a pack's state shaped like `template`.

    A stored history that is shorter than the template's gains empty slots at its end.
    """
    wanted = template.history.shape[1]
    stored = arrays.get("state.history_steps", template.history_steps).shape[1]
    state = _filled(_with_slots(template, stored), arrays)
    return _with_slots(state, max(stored, wanted))


def stored_runs(weights: Weights, arrays: Arrays) -> list[TrainState]:
    """Each run's state without its solver's, where no more is known than one model's shapes."""
    runs = len(arrays["state.step"])
    weights = jax.tree.map(lambda leaf: leaf.update(shape=(runs, *leaf.shape)), weights)
    small = "step", "status", "first_loss", "losses", "history_steps", "history"
    step, status, first_loss, pending, steps, history = (arrays[f"state.{name}"] for name in small)
    has_average = any(name.startswith("state.average.") for name in arrays)
    best = Best(weights, first_loss, step) if "state.best.step" in arrays else None
    average = weights if has_average else None
    template = TrainState(
        weights, (), step, status, first_loss, pending, steps, history, best, average
    )
    unread = arrays.keys() - state_arrays(template).keys()
    if extra := sorted(name for name in unread if name.startswith(("state.params", "state.rest"))):
        raise InputError(f"The saved {extra[0]} has no place in this model. Build it as before.")
    return _filled(template, arrays).unstacked()


def _with_slots(state: TrainState, slots: int) -> TrainState:
    more = (0, max(0, slots - state.history.shape[1]))
    return state._replace(
        history_steps=np.pad(state.history_steps[:, :slots], [(0, 0), more]),
        history=np.pad(state.history[:, :slots], [(0, 0), more, (0, 0)], constant_values=np.nan),
    )


def _filled(template: TrainState, arrays: Arrays) -> TrainState:
    tree = filled(_to_tree(template), arrays, "state")
    best, average = tree["best"], tree["average"]
    return TrainState(
        weights=Weights(tree["params"], tree["rest"]),
        solver_state=tree["memory"],
        step=tree["step"],
        status=tree["status"],
        first_loss=tree["first_loss"],
        pending=tree["losses"],
        history_steps=tree["history_steps"],
        history=tree["history"],
        best=best and Best(Weights(best["params"], best["rest"]), best["loss"], best["step"]),
        average=average and Weights(average["params"], average["rest"]),
    )


def _to_tree(state: TrainState) -> PyTree:
    def weights(model: Weights) -> PyTree:
        return {"params": model.params, "rest": model.state}

    best = state.best
    return weights(state.weights) | {
        "memory": state.solver_state,
        "step": state.step,
        "status": state.status,
        "first_loss": state.first_loss,
        "losses": state.pending,
        "history_steps": state.history_steps,
        "history": state.history,
        "best": best and weights(best.weights) | {"loss": best.loss, "step": best.step},
        "average": state.average and weights(state.average),
    }
