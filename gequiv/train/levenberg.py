"""Levenberg-Marquardt. The squared path norm is a sum of squares, so it joins the residuals."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_factor, cho_solve

from gequiv.errors import LimitError
from gequiv.ops.platform import platform
from gequiv.ops.types import Params
from gequiv.train.learners import Count
from gequiv.train.objective import Job, Objective
from gequiv.train.solvers import Step

MAX_PARAMETERS = 8000
FIRST_DAMPING, MIN_DAMPING, MAX_DAMPING = 1e-3, 1e-18, 1e10
MAX_TILE_ENTRIES = 2**25
CPU_RESIDUALS, ACCELERATOR_RESIDUALS = 512, 8192


def require_small(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise LimitError(
            f"Levenberg-Marquardt factors a square matrix of the {parameters:,} parameters; the "
            f"limit is {MAX_PARAMETERS:,}. Use a narrower net, or the optimizer 'lbfgs'."
        )


@dataclass(frozen=True)
class LevenbergMarquardt:
    """Damped Gauss-Newton steps. It has converged when no damping lowers the objective."""

    is_stochastic: ClassVar[bool] = False

    def init(self, params: Params, job: Job) -> jax.Array:
        return jnp.asarray(FIRST_DAMPING, job.learning_rate.dtype)

    def step(self, objective: Objective, params: Params, memory: Any, step: jax.Array) -> Step:
        flat, unravel = ravel_pytree(params)
        value, grad = jax.value_and_grad(lambda flat: objective(unravel(flat)))(flat)
        curvature = _curvature(objective, params)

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

        damping, moved, reached = jax.lax.while_loop(keep_trying, attempt, (memory, flat, value))
        gained = reached < value
        new = unravel(jnp.where(gained, moved, flat))
        loss = jnp.where(gained, reached, value) - objective.penalty(new)
        return Step(new, objective.rest, damping, loss, ~gained)


def _curvature(objective: Objective, params: Params) -> jax.Array:
    """The objective's Gauss-Newton matrix. The Jacobian is formed a tile of rows at a time."""
    learner, (flat, unravel) = objective.learner, ravel_pytree(params)

    def outputs(flat: jax.Array, gain: Params, row: jax.Array) -> jax.Array:
        effective = objective.job._replace(gain=gain).effective(unravel(flat))
        return learner.outputs(effective, objective.rest, row[None])[0]

    def factor(shared: tuple, row: jax.Array) -> jax.Array:
        """F, such that the Gauss-Newton matrix of the row's loss is F.T @ F."""
        jacobian, out = jax.jacrev(lambda *a: (outputs(*a),) * 2, has_aux=True)(*shared, row)
        if learner.loss == "mse":
            return jacobian.reshape(-1, len(flat)) * (2 / out.size) ** 0.5
        p = jax.nn.softmax(out)[..., None]
        centred = jnp.sqrt(p) * (jacobian - (p * jacobian).sum(axis=-2, keepdims=True))
        return centred.reshape(-1, len(flat)) * (out.shape[-1] / out.size) ** 0.5

    def total(shared: tuple, x: jax.Array, y: jax.Array, count: Count) -> jax.Array:
        budget = CPU_RESIDUALS if platform() == "cpu" else ACCELERATOR_RESIDUALS
        budget = min(budget, MAX_TILE_ENTRIES // max(len(flat), learner.dense_size))
        tiles = -(-len(x) // max(1, budget // y[0].size))
        size, used = -(-len(x) // tiles), len(x) if count is None else count

        def add(tile: jax.Array, matrix: jax.Array) -> jax.Array:
            rows = tile * size + jnp.arange(size)
            factors = jax.vmap(factor, (None, 0))(shared, x.at[rows].get(mode="clip"))
            factors = jnp.where((rows < used)[:, None, None], factors, 0).reshape(-1, len(flat))
            return matrix + jax.lax.optimization_barrier(factors.T) @ factors

        start = jnp.zeros((len(flat), len(flat)), flat.dtype)
        return jax.lax.fori_loop(0, (used + size - 1) // size, add, start)

    x, y, count = objective.x, objective.y, objective.count
    matrix = learner.summed(total, (flat, objective.job.gain), x, y, count)
    matrix /= len(x) if count is None else count
    if objective.job.penalty is None:
        return matrix
    terms = jax.jacrev(lambda flat: objective.path_terms(unravel(flat)))(flat)
    return matrix + 2 * objective.job.penalty * terms.T @ terms
