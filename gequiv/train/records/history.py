"""A run's recorded losses. Each of its slots keeps the last record of a range of steps."""

from types import ModuleType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.jax_tools.types import Array
from gequiv.store.checkpoints.state import RUNNING, TrainState
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import GRADIENTS
from gequiv.train.problem.job import Job
from gequiv.train.problem.problem import Problem

SLOTS = 50, 1000, 10_000
"""The sizes that a state's history comes in. They are few, since each has its own program."""
STEPS_A_RECORD = 100
"""In a run that is too long for the fewest slots."""
TRAINED_PER_VALIDATED = 8
"""Rows, at the least, so that a long run's further records cost a few per cent of its time."""


class Cadence(NamedTuple):
    """When one run records, and where. It is worked out alike in a program and on the host."""

    steps: Array
    slots: Array
    """How many of the state's it uses."""
    period: Array
    """The steps of an epoch, or else all of them. Each period ends with a record."""
    gap: Array
    """The steps between two records of a period."""

    @classmethod
    def of(cls, job: Job, batch_size: int | None) -> Self:
        xp = _library(job.steps)
        steps = xp.maximum(job.steps, 1)  # a sweep may ask for none
        gap = -(-steps // xp.clip(steps // 25, 10, SLOTS[0]))
        fine = -(-steps // _slots_for_steps(steps))
        if job.validation:
            if batch_size:  # validate on no more rows than are trained on
                gap = xp.maximum(gap, job.validation.size // batch_size)
            cost = job.validation.size // (batch_size or job.rows.real)
            fine = xp.maximum(fine, TRAINED_PER_VALIDATED * xp.minimum(cost, 2**27))
        # Under patience every record bears on the result, so a long run takes no further ones.
        usual = xp.where(_slots_for_steps(steps) > SLOTS[0], xp.minimum(gap, fine), gap)
        gap = xp.where(job.patience > 0, xp.minimum(gap, -(-job.patience // 4)), usual)
        if job.epochs is None:
            return cls(steps, _slots(job), steps, gap)
        period = steps // job.epochs
        parts = -(-period // gap)
        return cls(steps, _slots(job), period, -(-period // parts))

    def due(self, step: Array) -> Array:
        """The step of the first record after this one."""
        done = step % self.period
        ahead = _library(self.steps).minimum(self.gap - done % self.gap, self.period - done)
        return step + ahead

    def slot(self, step: Array) -> Array:
        """`ceil(slots * step / steps) - 1`, exactly, and without leaving 32 bits."""
        xp, steps, slots = _library(self.steps), self.steps, self.slots
        at, whole, count = (xp.asarray(number, np.float32) for number in (step, steps, slots))
        guess = (at / whole * count).astype(np.int32)
        near = guess - 1, guess, guess + 1
        ends = xp.stack([steps // slots * n + steps % slots * n // slots for n in near])
        return guess - 2 + (step[None] > ends).sum(dtype=np.int32)

    def final_slots(self, state: TrainState) -> np.ndarray:
        """Those of the run's state that hold a record which no later one is due to replace."""
        end = int(self.slot(self.due(state.step))) if state.status == RUNNING else None
        return np.flatnonzero(state.history_steps[:end])


def slots_for(jobs: Job) -> int:
    """The size of the history that a pack's runs share."""
    return next(size for size in SLOTS if size >= _slots(jobs).max())


def _slots(job: Job) -> Array:
    """Every epoch has the same number, so that its last record is the last of a slot."""
    slots = _slots_for_steps(job.steps)
    if job.epochs is None:
        return slots
    xp = _library(job.steps)
    each = xp.minimum(-(-slots // job.epochs), SLOTS[-1] // job.epochs)
    return xp.where(each > 0, each * job.epochs, SLOTS[-1])


def _slots_for_steps(steps: Array) -> Array:
    return _library(steps).clip(steps // STEPS_A_RECORD, SLOTS[0], SLOTS[-1])


def _library(array: Array) -> ModuleType:
    return jnp if isinstance(array, jax.Array) else np


def respaced(state: TrainState, cadence: Cadence) -> TrainState:
    """A pack's state, with its records in the slots that they have under this cadence."""
    numbers = np.zeros_like(state.history_steps)
    losses = np.full_like(state.history, np.nan)
    for run, old in np.argwhere(state.history_steps):
        step = state.history_steps[run, old]
        new = cadence.slot(step)
        numbers[run, new], losses[run, new] = step, state.history[run, old]
    return state._replace(history_steps=numbers, history=losses)


def columns(problem: Problem, validation: Batch | None) -> dict[str, int]:
    """The place of each number that is measured, among the 2 + 2 terms + metrics of a record."""
    names = [("train_loss", "val_loss"), *((name, f"val_{name}") for name in problem.terms)]
    places = {
        pair[side]: 2 * number + side
        for number, pair in enumerate(names)
        for side in range(1 if validation is None else 2)
    }
    if problem.row_derivatives and validation and not validation.derivatives:
        del places[f"val_{GRADIENTS}"]
    metrics = enumerate(problem.metrics, 2 * len(names))
    return places | {f"val_{name}": place for place, (name, _) in metrics}
