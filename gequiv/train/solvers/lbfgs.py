"""L-BFGS with a zoom line search."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from gequiv.jax_tools.types import Array, Params, PyTree
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Problem
from gequiv.train.solvers.base import Cost, Demand, Solver, Step, either, unless_stuck

MEMORY = 30


@dataclass(frozen=True)
class Lbfgs(Solver):
    """It has converged when two searches in a row gain nothing."""

    needs_float64 = True

    def init(self, problem: Problem, params: Params, job: Job) -> PyTree:
        return optax.lbfgs(memory_size=MEMORY).init(ravel_pytree(params)[0]), jnp.zeros((), bool)

    def step(self, objective: Objective, params: Params, state: PyTree, rate: Array) -> Step:
        flat, unravel = ravel_pytree(params)
        memory, failed_before = state

        def value_fn(flat: jax.Array) -> jax.Array:
            return objective(unravel(flat))

        value, grad = optax.value_and_grad_from_state(value_fn)(flat, state=memory)
        with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
            updates, memory = optax.lbfgs(memory_size=MEMORY).update(
                grad, memory, flat, value=value, grad=grad, value_fn=value_fn
            )
        reached = optax.tree.get(memory, "value")
        failed = ~(reached < value)
        # After a failed search, stay put and forget the curvature, which kinks can spoil.
        blank = self.init(objective.problem, params, objective.job)[0]
        flat, memory, value = either(
            failed, (flat, blank, value), (flat + updates, memory, reached)
        )
        weights = Weights(unravel(flat), objective.model_state)
        losses = unless_stuck(objective.losses(weights.params, value), grad)
        return Step(weights, (memory, failed), losses, failed & failed_before)

    def cost(self, demand: Demand) -> Cost:
        return Cost(state_copies=4 * MEMORY)
