"""Levenberg-Marquardt. The squared path norm is a sum of squares, so it joins the residuals."""

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_factor, cho_solve

from gequiv.errors import InputError, LimitError
from gequiv.ops.losses import Loss
from gequiv.ops.types import Array, Params, PyTree
from gequiv.store.state import Weights
from gequiv.train.problem.curvature import ACCELERATOR_RESIDUALS
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.solvers.base import Cost, Solver, Step, unless_stuck

MAX_PARAMETERS = 8000
FIRST_DAMPING, MIN_DAMPING, MAX_DAMPING = 1e-3, 1e-18, 1e10


class LevenbergMarquardt(Solver):
    """Damped Gauss-Newton steps. It has converged when no damping lowers the objective."""

    needs_float64 = True

    def init(self, params: Params, job: Job) -> jax.Array:
        return jnp.asarray(FIRST_DAMPING, job.learning_rate.dtype)

    def step(self, objective: Objective, params: Params, state: PyTree, rate: Array) -> Step:
        flat, unravel = ravel_pytree(params)
        value, grad = jax.value_and_grad(lambda flat: objective(unravel(flat)))(flat)
        curvature = objective.curvature(params)

        def keep_trying(search: tuple) -> jax.Array:
            damping, _, reached = search
            return ~(reached < value) & (damping < MAX_DAMPING)

        def attempt(search: tuple) -> tuple:
            damping = search[0]
            move = cho_solve(cho_factor(curvature + damping * jnp.eye(len(flat))), -grad)
            reached = objective(unravel(flat + move))
            # Nielsen's rule: damp less, the better the quadratic model foretold the gain.
            fit = (value - reached) / (move @ (damping * move - grad) / 2)
            factor = jnp.where(reached < value, jnp.maximum(1 / 3, 1 - (2 * fit - 1) ** 3), 3.0)
            return jnp.maximum(damping * factor, MIN_DAMPING), flat + move, reached

        damping, moved, reached = jax.lax.while_loop(keep_trying, attempt, (state, flat, value))
        gained = reached < value
        weights = Weights(unravel(jnp.where(gained, moved, flat)), objective.model_state)
        losses = objective.losses(weights.params, jnp.where(gained, reached, value))
        return Step(weights, damping, unless_stuck(losses, grad, jnp.diagonal(curvature)), ~gained)

    def check(self, loss: Loss, parameters: int) -> None:
        if not isinstance(loss, str):
            raise InputError(
                "'lm' needs the loss 'mse' or 'cross_entropy', whose residuals it knows. For a "
                "loss of your own, with named terms or without, use 'lbfgs'."
            )
        if parameters > MAX_PARAMETERS:
            raise LimitError(
                f"Levenberg-Marquardt factors a square matrix of the {parameters:,} parameters, "
                f"which would need {8 * self.cost(parameters, 1).scratch / 2**30:,.1f} GiB; the "
                f"limit is {MAX_PARAMETERS:,}. Use a narrower net, or the optimizer 'lbfgs'."
            )

    def cost(self, parameters: int, residuals: int) -> Cost:
        return Cost(
            passes=4,
            multiplications=(residuals + parameters / 3) * parameters**2,
            scratch=(4 * parameters + 2 * min(residuals, ACCELERATOR_RESIDUALS)) * parameters,
        )
