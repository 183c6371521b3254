"""What a solver may ask of a problem at one step."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from gequiv.errors import InputError
from gequiv.ops.types import Params, PyTree
from gequiv.pure.network import penalised
from gequiv.store.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.jacobian import Squares, squares, tile_size
from gequiv.train.problem.job import Job
from gequiv.train.problem.problem import Mode, Problem
from gequiv.train.problem.quadratic import InRows, InVariables, Quadratic
from gequiv.train.problem.regression import Regression
from gequiv.train.problem.shallow import Shallow, obstacle, shallow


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
        losses, state = self.problem.losses(self.weights(params), self.batch, self.mode)
        return self.with_penalty(losses[0], params), (losses, state)

    def losses(self, params: Params, value: jax.Array) -> jax.Array:
        """The loss and its named terms, where the objective is known to be `value`."""
        if self.problem.terms:
            return self.with_aux(params)[1][0]
        return (value - self.with_penalty(jnp.zeros_like(value), params))[None]

    def quadratic(self, params: Params) -> Quadratic:
        """The Gauss-Newton model, in the order of `ravel_pytree`. It needs a named loss."""
        (flat, unravel), problem, batch = ravel_pytree(params), self.problem, self.batch
        form, penalty = self._form, self._penalty_squares(params)
        rows, shared = (
            tile_size(problem, form, len(flat)),
            (flat, self.job.scales, self.model_state),
        )

        def of_tile(shared: tuple, tile: Batch) -> Squares:
            def weights(flat: jax.Array) -> Weights:
                return self.job._replace(scales=scales).effective(Weights(unravel(flat), state))

            flat, scales, state = shared
            return squares(problem, form, weights, flat, tile)

        def total(shared: tuple, batch: Batch) -> Quadratic:
            return batch.sum_tiles(lambda tile: InVariables.of(of_tile(shared, tile)), rows)

        model: Quadratic
        if batch.size * problem.row_outputs + len(penalty.root) < len(flat):
            tiles, size = batch.even_tiles(rows)
            each = jax.lax.map(lambda n: of_tile(shared, batch.tile(n, size)), jnp.arange(tiles))
            share = jnp.sqrt(batch.per_row(jnp.ones(())))
            parts = zip(map(jnp.concatenate, each), penalty, strict=True)
            model = InRows.of(Squares(*(jnp.concatenate([own * share, p]) for own, p in parts)))
        else:
            sums = (
                problem.summed(total, shared, batch) if problem.is_tiled else total(shared, batch)
            )
            model = jax.tree.map(
                lambda own, p: batch.per_row(own) + p, sums, InVariables.of(penalty)
            )
        if form is None:  # a module of the user's may mix its rows, so that no one row knows it
            return model._replace(gradient=ravel_pytree(jax.grad(self)(params))[0])
        return model

    def regression(self) -> Regression:
        """For a net that has no `obstacle`, under the loss "mse"."""
        if (form := self._form) is None:
            raise InputError(
                "'exchange' needs x as real rows and y as real targets. For other data, use the "
                "optimizer 'lm' or 'adam'."
            )
        return Regression(self.problem, form, self.batch)

    @property
    def _form(self) -> Shallow | None:
        net, sides = self.problem.model.network, jax.tree.leaves(self.batch[:2])
        is_usable = not (obstacle(net) or any(map(jnp.iscomplexobj, sides))) and sides[0].ndim > 1
        return shallow(net) if is_usable else None

    def _penalty_squares(self, params: Params) -> Squares:
        flat, unravel = ravel_pytree(params)
        if self.job.penalty is None:
            return Squares(jnp.zeros((0, len(flat))), jnp.zeros(0))
        factor = jnp.sqrt(2 * self.job.penalty)
        root = jax.jacrev(lambda flat: self._path_terms(unravel(flat)))(flat)
        return Squares(factor * root, factor * self._path_terms(params).astype(flat.dtype))

    def weights(self, params: Params) -> Weights:
        """The model's own."""
        return self.job.effective(Weights(params, self.model_state))

    def _path_terms(self, params: Params) -> jax.Array:
        return self.problem.path_terms(self.weights(params))

    def with_penalty(self, loss: jax.Array, params: Params) -> jax.Array:
        if self.job.penalty is None:
            return loss
        return penalised(loss, self.job.penalty, self._path_terms(params))
