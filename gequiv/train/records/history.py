"""A run's recorded losses. Each of a fixed number of slots keeps the last record of its steps."""

import numpy as np

from gequiv.jax_tools.types import Array
from gequiv.store.checkpoints.state import RUNNING, TrainState
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import GRADIENTS
from gequiv.train.problem.problem import Problem

RECORDS = 50


def slot_of(step: Array, steps: Array) -> Array:
    """`ceil(RECORDS * step / steps) - 1`, exactly, and without leaving 32 bits."""
    number = np.arange(1, RECORDS + 1, dtype=np.int32)
    ends = steps[None] // RECORDS * number + steps[None] % RECORDS * number // RECORDS
    return (step[None] > ends).sum()


def final_slots(state: TrainState, steps: Array) -> np.ndarray:
    """The slots of one run that hold a record which no later one can replace."""
    is_running = state.status == RUNNING
    end = int(slot_of(np.asarray(state.step + 1), np.asarray(steps))) if is_running else RECORDS
    return np.flatnonzero(state.history_steps[:end])


def respaced(state: TrainState, steps: int) -> TrainState:
    """A pack's state, with its records in the slots that they have in a run of `steps`."""
    numbers = np.zeros_like(state.history_steps)
    losses = np.full_like(state.history, np.nan)
    for run, old in np.argwhere(state.history_steps):
        step = state.history_steps[run, old]
        new = slot_of(np.asarray(step), np.asarray(steps))
        numbers[run, new], losses[run, new] = step, state.history[run, old]
    return state._replace(history_steps=numbers, history=losses)


def columns(problem: Problem, validation: Batch | None) -> dict[str, int]:
    """The place of each loss that is measured, among the 2 + 2 terms of a record."""
    names = [("train_loss", "val_loss"), *((name, f"val_{name}") for name in problem.terms)]
    places = {
        pair[side]: 2 * number + side
        for number, pair in enumerate(names)
        for side in range(1 if validation is None else 2)
    }
    if problem.row_derivatives and validation and not validation.derivatives:
        del places[f"val_{GRADIENTS}"]
    return places
