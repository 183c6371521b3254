"""A run's state between two steps, and its form in a checkpoint."""

from operator import itemgetter
from typing import NamedTuple

import jax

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
    """(records, 2 + 2 terms): the loss, and then each named term, in training and in validation."""
    best: Best | None
    """None without early stopping."""

    def unstacked(self) -> list["TrainState"]:
        """Each run's own, from a pack's."""
        return [jax.tree.map(itemgetter(number), self) for number in range(len(self.step))]

    @property
    def result(self) -> Weights:
        """What one run ends with: under early stopping the best weights, and else the last."""
        return self.best.weights if self.best and self.status == DONE else self.weights


def state_arrays(state: TrainState) -> Arrays:
    return named(_to_tree(state), "state")


def restored_state(template: TrainState, arrays: Arrays) -> TrainState:
    """The inverse of `state_arrays`, for a state shaped like `template`."""
    tree = filled(_to_tree(template), arrays, "state")
    best = tree["best"]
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
    }
