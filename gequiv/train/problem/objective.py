"""What a solver may ask of a problem at one step."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from gequiv.ops.types import Params, PyTree
from gequiv.pure.network import penalised
from gequiv.store.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.curvature import gauss_newton
from gequiv.train.problem.job import Job
from gequiv.train.problem.problem import Mode, Problem


@dataclass(frozen=True)
class Objective:
    """The mean loss on a batch plus the penalty, as a function of the solver's variables."""

    problem: Problem
    job: Job
    model_state: PyTree
    batch: Batch
    mode: Mode

    def __call__(self, params: Params) -> jax.Array:
        return self.with_aux(params)[0]

    def with_aux(self, params: Params) -> tuple[jax.Array, tuple[jax.Array, PyTree]]:
        """The objective; then the loss and its named terms, and the model's new state."""
        losses, state = self.problem.losses(self._weights(params), self.batch, self.mode)
        return self._with_penalty(losses[0], params), (losses, state)

    def losses(self, params: Params, value: jax.Array) -> jax.Array:
        """The loss and its named terms, where the objective is known to be `value`."""
        if self.problem.terms:
            return self.with_aux(params)[1][0]
        return (value - self._with_penalty(jnp.zeros_like(value), params))[None]

    def curvature(self, params: Params) -> jax.Array:
        """The Gauss-Newton matrix, in the order of `ravel_pytree`. It needs a named loss."""
        matrix = gauss_newton(self.problem, self.job, Weights(params, self.model_state), self.batch)
        if self.job.penalty is None:
            return matrix
        flat, unravel = ravel_pytree(params)
        terms = jax.jacrev(lambda flat: self._path_terms(unravel(flat)))(flat)
        return matrix + 2 * self.job.penalty * terms.T @ terms

    def _weights(self, params: Params) -> Weights:
        return self.job.effective(Weights(params, self.model_state))

    def _path_terms(self, params: Params) -> jax.Array:
        return self.problem.path_terms(self._weights(params))

    def _with_penalty(self, loss: jax.Array, params: Params) -> jax.Array:
        if self.job.penalty is None:
            return loss
        return penalised(loss, self.job.penalty, self._path_terms(params))
