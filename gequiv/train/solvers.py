"""Optax's optimisers as steps of the loop, and the choice of a solver by name."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from gequiv.ops.types import Params
from gequiv.train.objective import Job, Objective

FIRST_ORDER = ("adam", "adamw", "sgd")
SECOND_ORDER = ("lbfgs", "lm")
SCHEDULES = ("cosine", "constant")
LBFGS_MEMORY = 30


class Step(NamedTuple):
    params: Params
    rest: Any
    memory: Any
    """The solver's own state."""
    loss: jax.Array
    """Without the penalty."""
    converged: Any = False


def default_learning_rate(mean_field: bool) -> float:
    """A net that divides by its width needs larger steps, and the same ones at every width."""
    return 0.03 if mean_field else 0.01


def output_gain(optimizer: Any) -> float:
    """An averaged net's `a` must travel much further than `w` and `b`, so solvers work on a / 8.

    That is a power of 2, so the change of variable is exact. A user's own optimiser is left alone,
    and so is SGD, whose steps would grow by the square.
    """
    return 8.0 if optimizer in ("adam", "adamw", *SECOND_ORDER) else 1.0


def step_size(optimizer: Any, learning_rate: float | None, width: int | None) -> float:
    """The rate that Optax is given. `width` is that of a net that divides by it, or else None."""
    rate = default_learning_rate(width is not None) if learning_rate is None else learning_rate
    return rate * width if optimizer == "sgd" and width is not None else rate


@dataclass(frozen=True)
class Gradient:
    """A first-order optimiser by name, with the job's learning rate, or a user's own as it is."""

    optimizer: str | optax.GradientTransformation
    schedule: str = "cosine"
    is_stochastic: ClassVar[bool] = True

    def _built(self, job: Job, step: Any) -> optax.GradientTransformationExtraArgs:
        if not isinstance(self.optimizer, str):
            return optax.with_extra_args_support(self.optimizer)
        rate = job.learning_rate
        if self.schedule == "cosine":
            rate = rate * (1 + jnp.cos(jnp.pi * step.astype(rate.dtype) / job.steps)) / 2
        if self.optimizer == "sgd":
            return optax.sgd(rate, momentum=0.9)
        if self.optimizer == "adamw":
            return optax.adamw(rate, weight_decay=job.weight_decay)
        return optax.adam(rate)

    def init(self, params: Params, job: Job) -> Any:
        return self._built(job, jnp.zeros((), int)).init(params)

    def step(self, objective: Objective, params: Params, memory: Any, step: jax.Array) -> Step:
        (value, (loss, rest)), grads = jax.value_and_grad(objective.with_aux, has_aux=True)(params)
        updates, memory = self._built(objective.job, step).update(
            grads, memory, params, value=value, grad=grads, value_fn=objective
        )
        return Step(optax.apply_updates(params, updates), rest, memory, loss)


@dataclass(frozen=True)
class Lbfgs:
    """L-BFGS with a zoom line search. It has converged when two searches in a row gain nothing."""

    is_stochastic: ClassVar[bool] = False

    def init(self, params: Params, job: Job) -> Any:
        fresh = optax.lbfgs(memory_size=LBFGS_MEMORY).init(ravel_pytree(params)[0])
        return fresh, jnp.zeros((), bool)

    def step(self, objective: Objective, params: Params, memory: Any, step: jax.Array) -> Step:
        (flat, unravel), (state, failed_before) = ravel_pytree(params), memory

        def value_fn(flat: jax.Array) -> jax.Array:
            return objective(unravel(flat))

        value, grad = optax.value_and_grad_from_state(value_fn)(flat, state=state)
        updates, state = optax.lbfgs(memory_size=LBFGS_MEMORY).update(
            grad, state, flat, value=value, grad=grad, value_fn=value_fn
        )
        reached = optax.tree.get(state, "value")
        failed = ~(reached < value)
        # After a failed search, stay put and forget the curvature, which kinks can spoil.
        new, state, value = jax.tree.map(
            lambda old, moved: jnp.where(failed, old, moved),
            (flat, self.init(params, objective.job)[0], value),
            (flat + updates, state, reached),
        )
        loss = value - objective.penalty(unravel(new))
        return Step(unravel(new), objective.rest, (state, failed), loss, failed & failed_before)
