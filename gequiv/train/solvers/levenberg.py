"""Levenberg-Marquardt. The squared path norm is a sum of squares, so it joins the residuals."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from gequiv.errors import InputError, LimitError
from gequiv.jax_tools.types import Array, Params, PyTree
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.jacobian import most_residuals
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Problem
from gequiv.train.problem.shallow import obstacle
from gequiv.train.solvers.base import Cost, Demand, Solver, Step, unless_stuck

MAX_UNKNOWNS = 8000
FIRST_DAMPING, MIN_DAMPING, MAX_DAMPING = 1e-3, 1e-18, 1e10


@dataclass(frozen=True)
class LevenbergMarquardt(Solver):
    """Damped Gauss-Newton steps. It has converged when no damping lowers the objective."""

    needs_float64 = True
    is_tunable = False

    def init(self, problem: Problem, params: Params, job: Job) -> jax.Array:
        return jnp.asarray(FIRST_DAMPING, job.learning_rate.dtype)

    def step(self, objective: Objective, params: Params, state: PyTree, rate: Array) -> Step:
        flat, unravel = ravel_pytree(params)
        value, model = objective.quadratic(params)

        def keep_trying(search: tuple) -> jax.Array:
            damping, _, reached = search
            return ~(reached < value) & (damping < MAX_DAMPING)

        def attempt(search: tuple) -> tuple:
            damping = search[0]
            move = model.move(damping)
            reached = objective.trial(unravel(flat + move))
            # Nielsen's rule: damp less, the better the quadratic model foretold the gain.
            fit = (value - reached) / (move @ (damping * move - model.gradient) / 2)
            factor = jnp.where(reached < value, jnp.maximum(1 / 3, 1 - (2 * fit - 1) ** 3), 3.0)
            return jnp.maximum(damping * factor, MIN_DAMPING), flat + move, reached

        damping, moved, reached = jax.lax.while_loop(keep_trying, attempt, (state, flat, value))
        gained = reached < value
        weights = Weights(unravel(jnp.where(gained, moved, flat)), objective.model_state)
        losses = objective.losses(weights.params, jnp.where(gained, reached, value))
        losses = unless_stuck(losses, model.gradient, jnp.diagonal(model.matrix))
        return Step(weights, damping, losses, ~gained)

    def check(self, demand: Demand) -> None:
        if not isinstance(demand.loss, str):
            raise InputError(
                "'lm' needs the loss 'mse' or 'cross_entropy', whose residuals it knows. For a "
                "loss of your own, with named terms or without, use 'lbfgs'."
            )
        if min(demand.parameters, demand.residuals) > MAX_UNKNOWNS:
            raise LimitError(
                f"Levenberg-Marquardt factors a square matrix of the {demand.parameters:,} "
                f"parameters or of the {demand.residuals:,} residuals, which would need "
                f"{8 * self.cost(demand).scratch / 2**30:,.1f} GiB; the limit for the fewer is "
                f"{MAX_UNKNOWNS:,}. Use a narrower net, fewer rows, or 'lbfgs' or 'exchange'."
            )

    def cost(self, demand: Demand) -> Cost:
        _, network, parameters, residuals = demand
        tile = most_residuals(parameters, not obstacle(network))
        size, longer = sorted((parameters, residuals))
        held = residuals if residuals < parameters else min(residuals, tile)
        return Cost(
            passes=4,
            multiplications=(longer + size / 3) * size**2,
            scratch=4 * size**2 + 2 * held * parameters,
            factored=size,
        )
