"""One run's training as a pure function. Where it is paused never changes what it computes."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.ops.platform import platform
from gequiv.ops.types import Array
from gequiv.store.state import DIVERGED, DONE, RUNNING, Best, TrainState, Weights
from gequiv.train.history import RECORDS, slot_of
from gequiv.train.problem.batch import Batches, Windows
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Problem
from gequiv.train.problem.validation import validation_losses
from gequiv.train.settings import SCHEDULES
from gequiv.train.solvers.base import Solver, either

BLOW_UP = 1e4
MAX_STEPS_A_ROUND, MAX_DISCARDED = 5, 0.2


@dataclass(frozen=True)
class Trainer:
    """The part of a run's settings that is compiled in."""

    problem: Problem
    solver: Solver
    batches: Batches
    schedule: str
    early_stopping: bool

    def round_for(self, jobs: Job) -> int:
        """How many steps a pack should take between two looks at the loop's condition.

        A GPU has the host look, and stands idle meanwhile. But the steps of a round that lie past a
        record, or past a window of rows, are computed and discarded. Solvers with loops of their
        own gain nothing.
        """
        if platform() != "gpu" or not self.solver.takes_minibatches:
            return 1
        held_out = jax.tree.leaves(jobs.validation)[0].shape[1] if jobs.validation else 0
        spans = np.asarray(self._record_gap(jobs.steps, jobs.patience, held_out))
        if isinstance(self.batches, Windows):
            spans = np.append(spans, jax.tree.leaves(jobs.rows)[0].shape[1])
        lengths = range(1, MAX_STEPS_A_ROUND + 1)
        return max(n for n in lengths if (-spans % n <= MAX_DISCARDED * spans).all())

    def start(self, weights: Weights, job: Job) -> TrainState:
        real, zero = job.learning_rate.dtype, jnp.zeros((), jnp.int32)
        terms = len(self.problem.terms)
        return TrainState(
            weights,
            self.solver.init(self.problem, weights.params, job),
            step=zero,
            status=jnp.where(job.steps > 0, RUNNING, DONE).astype(jnp.int32),
            first_loss=jnp.zeros((), real),
            pending=jnp.zeros(2 + terms, real),
            history_steps=jnp.zeros(RECORDS, jnp.int32),
            history=jnp.full((RECORDS, 2 + 2 * terms), jnp.nan, real),
            best=Best(weights, jnp.asarray(jnp.inf, real), zero) if self.early_stopping else None,
        )

    def advance(
        self, state: TrainState, job: Job, until: Array, steps_a_round: int = 1
    ) -> TrainState:
        """Train up to step `until`, or to the run's end."""
        every = self._record_gap(
            job.steps, job.patience, job.validation.size if job.validation else 0
        )

        def running(state: TrainState, limit: Array) -> Array:
            return (state.status == RUNNING) & (state.step < limit)

        def round_(limit: Array, state: TrainState) -> TrainState:
            def step(_: Array, state: TrainState) -> TrainState:
                return either(running(state, limit), self._step(state, job), state)

            if steps_a_round == 1:
                return self._step(state, job)
            return jax.lax.fori_loop(0, steps_a_round, step, state)

        def stretch(state: TrainState) -> TrainState:
            due = jnp.minimum((state.step // every + 1) * every, job.steps)
            limit = jnp.minimum(due, until)
            state = jax.lax.while_loop(partial(running, limit=limit), partial(round_, limit), state)
            recorded = (state.step == due) | (state.status != RUNNING)
            return jax.lax.cond(recorded, self._record, lambda state, _: state, state, job)

        return jax.lax.while_loop(lambda state: running(state, until), stretch, state)

    def _record_gap(self, steps: Array, patience: Array, held_out: int) -> Array:
        arrays = jnp if isinstance(steps, jax.Array) else np
        every = -(-steps // arrays.clip(steps // 25, 10, RECORDS))
        if self.batches.size and held_out:  # validate on no more rows than are trained on
            every = arrays.maximum(every, held_out // self.batches.size)
        return arrays.where(patience > 0, arrays.minimum(every, -(-patience // 4)), every)

    @jax.named_scope("training_step")
    def _step(self, state: TrainState, job: Job) -> TrainState:
        solver, real = self.solver, state.pending.dtype
        batch = self.batches(job.rows, job.seed, state.step)
        objective = Objective(self.problem, job, state.weights.state, batch, solver.mode)
        clock = state.step.astype(real), job.steps.astype(real)
        rate = SCHEDULES[self.schedule](job.learning_rate, *clock)
        step = solver.step(objective, state.weights.params, state.solver_state, rate)
        losses = step.losses.astype(real)
        counted = jnp.concatenate([losses[:1], jnp.ones(1, real), losses[1:]])
        return state._replace(
            weights=step.weights,
            solver_state=jax.tree.map(
                lambda new, old: jnp.asarray(new, old.dtype), step.solver_state, state.solver_state
            ),
            step=state.step + 1,
            status=jnp.where(step.converged, DONE, state.status),
            first_loss=jnp.where(state.step == 0, losses[0], state.first_loss),
            pending=state.pending + counted if solver.takes_minibatches else counted,
        )

    def _record(self, state: TrainState, job: Job) -> TrainState:
        """Note the losses, and decide whether the run is over."""
        losses = jnp.concatenate([state.pending[:1], state.pending[2:]]) / state.pending[1]
        held_out = jnp.full_like(losses, jnp.nan)
        if job.validation is not None:
            weights = job.effective(state.weights)
            found = validation_losses(self.problem, weights, job.validation, self.batches.size)
            held_out = found.astype(losses.dtype)
        over = (state.status != RUNNING) | (state.step >= job.steps)
        leaves = jax.tree.leaves((losses[0], state.weights.params))
        failed = ~jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all()
        if (best := state.best) is not None:
            here = Best(state.weights, held_out[0], state.step)
            best = either(here.loss < best.loss, here, best)
            over |= state.step - best.step >= job.patience
        failed |= over & (losses[0] > BLOW_UP * jnp.maximum(jnp.abs(state.first_loss), 1))
        slot, record = slot_of(state.step, job.steps), jnp.stack([losses, held_out], axis=1).ravel()
        return state._replace(
            status=jnp.where(failed, DIVERGED, jnp.where(over, DONE, RUNNING)).astype(jnp.int32),
            pending=jnp.zeros_like(state.pending),
            history_steps=jnp.asarray(state.history_steps).at[slot].set(state.step),
            history=jnp.asarray(state.history).at[slot].set(record),
            best=best,
        )
