"""One run's training as a pure function. Where it is paused never changes what it computes."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp

from gequiv.jax_tools.types import Array
from gequiv.store.checkpoints.state import DIVERGED, DONE, RUNNING, Best, TrainState, Weights
from gequiv.train.problem.augmentation import Augment, augmented
from gequiv.train.problem.batch import Batches
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Problem
from gequiv.train.problem.validation import validation_losses
from gequiv.train.records.history import Cadence
from gequiv.train.runtime.averaging import first_average, next_average
from gequiv.train.settings import scheduled_rate
from gequiv.train.solvers.base import Solver, either

BLOW_UP = 1e4
"""A run has diverged if it ends at this many times its first loss, or times 1 if that is more."""


@dataclass(frozen=True)
class Trainer:
    """The part of a run's settings that is compiled in."""

    problem: Problem
    solver: Solver
    batches: Batches
    schedule: str
    early_stopping: bool
    augment: Augment | None = None

    def start(self, weights: Weights, job: Job, slots: int) -> TrainState:
        real = job.learning_rate.dtype
        zero = jnp.zeros((), jnp.int32)
        terms = len(self.problem.terms)
        return TrainState(
            weights,
            self.solver.init(self.problem, weights.params, job),
            step=zero,
            status=jnp.where(job.steps > 0, RUNNING, DONE).astype(jnp.int32),
            first_loss=jnp.zeros((), real),
            pending=jnp.zeros(2 + terms, real),
            history_steps=jnp.zeros(slots, jnp.int32),
            history=jnp.full((slots, 2 + 2 * terms + len(self.problem.metrics)), jnp.nan, real),
            best=Best(weights, jnp.asarray(jnp.inf, real), zero) if self.early_stopping else None,
            average=None if job.average_rate is None else first_average(weights),
        )

    def advance(self, state: TrainState, job: Job, until: Array) -> TrainState:
        """Train up to step `until`, or to the run's end."""
        cadence = self.cadence(job)
        record = partial(self._record, job=job, cadence=cadence)

        def running(state: TrainState, limit: Array) -> Array:
            return (state.status == RUNNING) & (state.step < limit)

        def stretch(state: TrainState) -> TrainState:
            due = cadence.due(state.step)
            limit = jnp.minimum(due, until)
            step = partial(self._step, job=job)
            state = jax.lax.while_loop(partial(running, limit=limit), step, state)
            recorded = (state.step == due) | (state.status != RUNNING)
            return jax.lax.cond(recorded, record, lambda state: state, state)

        return jax.lax.while_loop(lambda state: running(state, until), stretch, state)

    def cadence(self, job: Job) -> Cadence:
        return Cadence.of(job, self.batches.size)

    def _step(self, state: TrainState, job: Job) -> TrainState:
        solver, real = self.solver, state.pending.dtype
        batch = self.batches(job.rows, job.seed, state.step)
        if self.augment is not None:
            batch = augmented(self.augment, batch, job.seed, state.step)
        objective = Objective(self.problem, job, state.weights.state, batch, solver.mode)
        rate = scheduled_rate(self.schedule, job, state.step)
        step = solver.step(objective, state.weights.params, state.solver_state, rate)
        losses = step.losses.astype(real)
        counted = jnp.concatenate([losses[:1], jnp.ones(1, real), losses[1:]])
        if self.batches.size and batch.used is not None:  # an epoch's last batch counts for less
            counted *= batch.used.astype(real) / batch.size
        if (average := state.average) is not None and job.average_rate is not None:
            average = next_average(average, step.weights, job.average_rate, state.step + 1)
        return state._replace(
            weights=step.weights,
            average=average,
            solver_state=jax.tree.map(
                lambda new, old: jnp.asarray(new, old.dtype), step.solver_state, state.solver_state
            ),
            step=state.step + 1,
            status=jnp.where(step.converged, DONE, state.status),
            first_loss=jnp.where(state.step == 0, losses[0], state.first_loss),
            pending=state.pending + counted if solver.takes_minibatches else counted,
        )

    def _record(self, state: TrainState, job: Job, cadence: Cadence) -> TrainState:
        """Note the losses, and decide whether the run is over."""
        losses = jnp.concatenate([state.pending[:1], state.pending[2:]]) / state.pending[1]
        held_out = jnp.full_like(losses, jnp.nan)
        if job.validation is not None:
            weights = job.effective(state.current)
            measured = validation_losses(self.problem, weights, job.validation, self.batches.size)
            held_out = measured.astype(losses.dtype)
        over = (state.status != RUNNING) | (state.step >= job.steps)
        leaves = jax.tree.leaves((losses[0], state.weights.params))
        failed = ~jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all()
        if (best := state.best) is not None:
            here = Best(state.current, held_out[0], state.step)
            best = either(here.loss < best.loss, here, best)
            over |= state.step - best.step >= job.patience
        failed |= over & (losses[0] > BLOW_UP * jnp.maximum(jnp.abs(state.first_loss), 1))
        slot = cadence.slot(state.step)
        held_out, metrics = jnp.split(held_out, [len(losses)])
        record = jnp.concatenate([jnp.stack([losses, held_out], axis=1).ravel(), metrics])
        return state._replace(
            status=jnp.where(failed, DIVERGED, jnp.where(over, DONE, RUNNING)).astype(jnp.int32),
            pending=jnp.zeros_like(state.pending),
            history_steps=jnp.asarray(state.history_steps).at[slot].set(state.step),
            history=jnp.asarray(state.history).at[slot].set(record),
            best=best,
        )
