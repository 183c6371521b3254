"""What a solver may ask of a problem at one step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.jax_tools.types import Array, Params, PyTree
from gequiv.pure.network import penalised
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.jacobian import Squares, squares, tile_size, total_loss
from gequiv.train.problem.job import Job
from gequiv.train.problem.problem import Mode, Problem, RowSum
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

    @property
    def penalty(self) -> Array:
        return jnp.zeros(()) if self.job.penalty is None else self.job.penalty

    def with_aux(self, params: Params) -> tuple[jax.Array, tuple[jax.Array, PyTree]]:
        """The objective; then the loss and its named terms, and the model's new state."""
        losses, state = self.problem.losses(self.weights(params), self.batch, self.mode)
        return self.with_penalty(losses[0], params), (losses, state)

    def losses(self, params: Params, value: jax.Array) -> jax.Array:
        """The loss and its named terms, where the objective is known to be `value`."""
        return self.with_terms(params, value - self.with_penalty(jnp.zeros_like(value), params))

    def with_terms(self, params: Params, loss: jax.Array) -> jax.Array:
        """The same, where the loss itself is known."""
        return self.with_aux(params)[1][0] if self.problem.terms else loss[None]

    def quadratic(self, params: Params) -> tuple[jax.Array, Quadratic]:
        """The objective, and its Gauss-Newton model in the order of `ravel_pytree`.

        It needs a named loss.
        """
        problem, batch, form = self.problem, self.batch, self._form
        penalty = self._penalty_squares(params)
        rows = self._tile_size(params)
        ones = self.weights(jax.tree.map(jnp.ones_like, params)).params
        shared = self.weights(params), ravel_pytree(ones)[0]

        def of_tile(shared: tuple, tile: Batch) -> tuple[Squares, jax.Array]:
            weights, scales = shared
            (root, residuals), loss = squares(problem, form, weights, tile)
            return Squares(root * scales[None], residuals), loss

        def in_variables(shared: tuple, tile: Batch) -> tuple[InVariables, jax.Array]:
            tile_squares, loss = of_tile(shared, tile)
            return InVariables.of(tile_squares), loss

        model: Quadratic
        if batch.size * problem.row_residuals + len(penalty.root) < penalty.root.shape[1]:
            tiles, size = batch.even_tiles(rows)
            by_tile, losses = jax.lax.map(
                lambda number: of_tile(shared, batch.tile(number, size)), jnp.arange(tiles)
            )
            share = jnp.sqrt(batch.per_row(jnp.ones(())))
            loss = batch.per_row(losses.sum())
            parts = zip(map(jnp.concatenate, by_tile), penalty, strict=True)
            model = InRows.of(
                Squares(*(jnp.concatenate([data * share, extra]) for data, extra in parts))
            )
        else:
            means, loss = self._mean(in_variables, shared, rows)
            model = jax.tree.map(jnp.add, means, InVariables.of(penalty))
        if form is None:  # a module of the user's may mix its rows, so that no one row knows it
            value, gradient = jax.value_and_grad(self)(params)
            return value, model._replace(gradient=ravel_pytree(gradient)[0])
        return self.with_penalty(loss, params), model

    def trial(self, params: Params) -> jax.Array:
        """The objective alone, rounded as `quadratic` rounds it."""
        if (form := self._form) is None:
            return self(params)
        units = form.units(self.weights(params).params)
        rows = self._tile_size(params)
        loss = self._mean(partial(total_loss, self.problem, form), units, rows)
        return self.with_penalty(loss, params)

    def regression(self) -> Regression:
        """For a net that has no `obstacle`, under the loss "mse"."""
        if (form := self._form) is None:
            raise InputError(
                "'exchange' needs x as real rows and y as real targets, and with gradients x as "
                "(rows, inputs). For other data, use the optimizer 'lm' or 'adam'."
            )
        return Regression(self.problem, form, self.batch)

    @property
    def _form(self) -> Shallow | None:
        net, batch = self.problem.model.network, self.batch
        is_complex = any(map(jnp.iscomplexobj, jax.tree.leaves((batch.x, batch.y))))
        if is_complex or not self.problem.tiles(batch) or obstacle(net):
            return None
        return shallow(net)

    def _tile_size(self, params: Params) -> int:
        return tile_size(self.problem, self._form, sum(map(jnp.size, jax.tree.leaves(params))))

    def _mean(self, function: RowSum, shared: PyTree, rows: int) -> PyTree:
        """Over the batch, from the sums that `function` gives for tiles of at most `rows` rows."""

        def total(shared: PyTree, batch: Batch) -> PyTree:
            return batch.sum_tiles(partial(function, shared), rows)

        problem, batch = self.problem, self.batch
        sums = problem.summed(total, shared, batch) if problem.is_tiled else total(shared, batch)
        return jax.tree.map(batch.per_row, sums)

    def _penalty_squares(self, params: Params) -> Squares:
        flat, unravel = ravel_pytree(params)
        parts = [Squares(jnp.zeros((0, len(flat))), jnp.zeros(0))]
        for weight, terms in self._penalties(params):
            factor = jnp.sqrt(2 * weight)
            root = jax.jacrev(lambda flat, terms=terms: terms(self.weights(unravel(flat))))(flat)
            values = terms(self.weights(params)).astype(flat.dtype)
            parts.append(Squares(factor * root, factor * values))
        return Squares(*map(jnp.concatenate, zip(*parts, strict=True)))

    def _penalties(self, params: Params) -> list[tuple[ArrayLike, Callable[[Weights], jax.Array]]]:
        """Each one's weight, and the terms whose squares it multiplies."""
        penalties: list[tuple[ArrayLike, Callable]] = []
        if self.job.penalty is not None:
            penalties.append((self.job.penalty, self.problem.path_terms))
        if self.problem.standing_terms(self.weights(params)).size:
            penalties.append((1.0, self.problem.standing_terms))
        return penalties

    def weights(self, params: Params) -> Weights:
        """The model's own."""
        return self.job.effective(Weights(params, self.model_state))

    def with_penalty(self, loss: jax.Array, params: Params) -> jax.Array:
        for weight, terms in self._penalties(params):
            loss = penalised(loss, weight, terms(self.weights(params)))
        return loss
