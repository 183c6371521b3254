"""One run's training as a pure function. Where it is paused never changes what it computes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gequiv.groups import Rep
from gequiv.ops.actions import element_table
from gequiv.ops.types import Params
from gequiv.train.learners import Learner
from gequiv.train.levenberg import LevenbergMarquardt
from gequiv.train.objective import Job, Objective
from gequiv.train.solvers import Gradient, Lbfgs

RUNNING, DONE, DIVERGED = 0, 1, 2
RECORDS = 50
BLOW_UP = 1e4

Solver = Gradient | Lbfgs | LevenbergMarquardt


def solver_for(optimizer: Any, schedule: str) -> Solver:
    if optimizer == "lm":
        return LevenbergMarquardt()
    return Lbfgs() if optimizer == "lbfgs" else Gradient(optimizer, schedule)


class Best(NamedTuple):
    """The model with the lowest validation loss so far."""

    params: Params
    rest: Any
    loss: jax.Array
    step: jax.Array


class State(NamedTuple):
    params: Params
    rest: Any
    memory: Any
    step: jax.Array
    status: jax.Array
    first_loss: jax.Array
    losses: jax.Array
    """(2,): the sum and number of the training losses since the last record."""
    history_steps: jax.Array
    """(RECORDS,); 0 where nothing was recorded."""
    history: jax.Array
    """(RECORDS, 2): training and validation loss."""
    best: Best | None


@dataclass(frozen=True)
class Trainer:
    """The part of a run's settings that is compiled in."""

    learner: Learner
    solver: Solver
    batch_size: int | None = None
    early_stopping: bool = False
    augmentation: tuple[Rep, Rep] | None = None
    """Each row of a minibatch is moved by a random element, under these representations."""

    def start(self, params: Params, rest: Any, job: Job) -> State:
        real, zero = job.learning_rate.dtype, jnp.zeros((), jnp.int32)
        return State(
            params,
            rest,
            self.solver.init(params, job),
            step=zero,
            status=jnp.where(job.steps > 0, RUNNING, DONE).astype(jnp.int32),
            first_loss=jnp.zeros((), real),
            losses=jnp.zeros(2, real),
            history_steps=jnp.zeros(RECORDS, jnp.int32),
            history=jnp.full((RECORDS, 2), jnp.nan, real),
            best=Best(params, rest, jnp.asarray(jnp.inf, real), zero)
            if self.early_stopping
            else None,
        )

    def advance(self, state: State, job: Job, until: jax.Array) -> State:
        """Train up to step `until`, or to the run's end."""
        every = -(-job.steps // jnp.clip(job.steps // 25, 10, RECORDS))
        if self.batch_size and job.validation:  # validate on no more rows than are trained on
            every = jnp.maximum(every, len(job.validation[0]) // self.batch_size)
        every = jnp.where(job.patience > 0, jnp.minimum(every, -(-job.patience // 4)), every)

        def running(state: State, limit: jax.Array) -> jax.Array:
            return (state.status == RUNNING) & (state.step < limit)

        def stretch(state: State) -> State:
            due = jnp.minimum((state.step // every + 1) * every, job.steps)
            limit = jnp.minimum(due, until)
            state = jax.lax.while_loop(
                lambda s: running(s, limit), lambda s: self._step(s, job), state
            )
            recorded = (state.step == due) | (state.status != RUNNING)
            return jax.lax.cond(recorded, self._record, lambda state, _: state, state, job)

        return jax.lax.while_loop(lambda state: running(state, until), stretch, state)

    def _batch(self, job: Job, step: jax.Array) -> tuple:
        if self.batch_size is None:
            return job.x, job.y, job.count
        key = jax.random.fold_in(jax.random.key(job.seed, impl="threefry2x32"), step)
        count = len(job.x) if job.count is None else job.count
        order = 1 if self.augmentation is None else self.augmentation[0].group.order
        limits = jnp.array([[count], [order]], jnp.int32)
        rows, elements = jax.random.randint(key, (2, self.batch_size), 0, limits, jnp.int32)
        batch = [job.x[rows], job.y[rows]]
        for side, rep in enumerate(self.augmentation or ()):
            maps = jax.tree.map(jnp.asarray, element_table(rep)).take(elements)
            batch[side] = jax.vmap(lambda table, row: table.on_rows(row))(maps, batch[side])
        return *batch, None

    def _step(self, state: State, job: Job) -> State:
        x, y, count = self._batch(job, state.step)
        objective = Objective(self.learner, job, state.rest, x, y, count, self.solver.is_stochastic)
        step = self.solver.step(objective, state.params, state.memory, state.step)
        loss = step.loss.astype(state.losses.dtype)
        losses = jnp.stack([loss, jnp.ones_like(loss)])
        return state._replace(
            params=step.params,
            rest=step.rest,
            memory=jax.tree.map(
                lambda new, old: jnp.asarray(new, old.dtype), step.memory, state.memory
            ),
            step=state.step + 1,
            status=jnp.where(step.converged, DONE, state.status),
            first_loss=jnp.where(state.step == 0, loss, state.first_loss),
            losses=state.losses + losses if self.solver.is_stochastic else losses,
        )

    def _record(self, state: State, job: Job) -> State:
        """Note the losses, and decide whether the run is over."""
        loss = state.losses[0] / state.losses[1]
        held_out = jnp.full_like(loss, jnp.nan)
        if job.validation is not None:
            model = job.effective(state.params), state.rest
            held_out = self.learner.mean_loss(*model, *job.validation, None, False)[0]
            held_out = held_out.astype(loss.dtype)
        over = (state.status != RUNNING) | (state.step >= job.steps)
        leaves = jax.tree.leaves((loss, state.params))
        failed = ~jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all()
        if (best := state.best) is not None:
            here = Best(state.params, state.rest, held_out, state.step)
            best = _where(held_out < best.loss, here, best)
            over |= state.step - best.step >= job.patience
            kept = _where(over, best[:2], here[:2])
            state = state._replace(params=kept[0], rest=kept[1], best=best)
        failed |= over & (loss > BLOW_UP * jnp.maximum(abs(state.first_loss), 1))
        slot = jnp.ceil(state.step.astype(loss.dtype) / job.steps * RECORDS).astype(jnp.int32) - 1
        return state._replace(
            status=jnp.where(failed, DIVERGED, jnp.where(over, DONE, RUNNING)).astype(jnp.int32),
            losses=jnp.zeros_like(state.losses),
            history_steps=state.history_steps.at[slot].set(state.step),
            history=state.history.at[slot].set(jnp.stack([loss, held_out])),
        )


def _where(condition: jax.Array, chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)
