"""A named loss as a sum of squares, linear in the parameters, for one tile of rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from gequiv.device.profile import profile
from gequiv.errors import InputError
from gequiv.jax_tools.types import Array, PyTree
from gequiv.losses.terms import as_targets, named_loss, output_arrays
from gequiv.pure import GroupAveragedMLP
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.closed_forms import closed_form, closed_form_along, points_of
from gequiv.train.problem.derivatives import Derivatives
from gequiv.train.problem.problem import Problem
from gequiv.train.problem.shallow import Shallow, Units

MAX_TILE_ENTRIES = 2**25
CACHED_RESIDUALS, CPU_RESIDUALS, ACCELERATOR_RESIDUALS = 128, 512, 8192

Linear = list[tuple[jax.Array, jax.Array]]
"""For each array of outputs: its values (rows, ..., k), and their Jacobian (rows, ..., k, p)."""


class Squares(NamedTuple):
    """The gradient is `root.T @ residuals`, and the Gauss-Newton matrix `root.T @ root`."""

    root: jax.Array
    residuals: jax.Array


def squares(
    problem: Problem, form: Shallow | None, weights: Weights, tile: Batch
) -> tuple[Squares, jax.Array]:
    """For the weighted sum of the rows' losses.

    A `form` spares the autodiff, and gives that sum as well. Without one, 0 stands for it.
    """
    if form is None:
        parts = _by_rows(problem, weights, tile)
        total = jnp.zeros(())
    else:
        units = form.units(weights.params)
        parts = [closed_form(form, units, tile.x)]
        if tile.derivatives:
            parts.append(closed_form_along(form, units, tile.x, tile.derivatives))
        total = _total(problem, tile, *(values for values, _ in parts))
    assert tile.weight is not None
    if tile.derivatives is None:
        return _value_squares(problem, parts, tile, tile.weight), total
    values = _value_squares(problem, parts[:-1], tile, tile.weight)
    return _stacked(values, _derivative_squares(*parts[-1], tile.derivatives, tile.weight)), total


def _value_squares(problem: Problem, parts: Linear, tile: Batch, weight: Array) -> Squares:
    loss = named_loss(str(problem.loss))
    averaged = sum(map(loss.averages, problem.output_shapes))
    roots, residuals = [], []
    targets = zip(jax.tree.leaves(tile.y), problem.output_shapes, strict=True)
    for (outputs, jacobian), (y, shape) in zip(parts, targets, strict=True):
        y = jnp.asarray(as_targets(y, (tile.size, *shape), str(problem.loss)))
        y = _paired(y) if outputs.ndim > y.ndim else y.real
        roots.append(loss.root(outputs, jacobian).reshape(tile.size, -1, jacobian.shape[-1]))
        residuals.append(loss.residuals(outputs, y.astype(outputs.dtype)).reshape(tile.size, -1))
    factors = jnp.sqrt(weight / averaged)[:, None]
    root = jnp.concatenate(jnp.concatenate(roots, axis=1) * factors[..., None])
    return Squares(root, (jnp.concatenate(residuals, axis=1) * factors).ravel())


def _derivative_squares(
    along: jax.Array, jacobian: jax.Array, derivatives: Derivatives, weight: Array
) -> Squares:
    """From (rows, outputs, directions) and their Jacobian. Rows vary fastest, as in memory."""
    factors = jnp.sqrt(2 * weight * derivatives.weight.astype(float))[:, None, None]
    residuals = factors * (along - derivatives.joined.astype(float))
    root = jnp.moveaxis(factors[..., None] * jacobian, 0, 2)
    return Squares(root.reshape(-1, root.shape[-1]), jnp.moveaxis(residuals, 0, 2).ravel())


def _stacked(first: Squares, second: Squares) -> Squares:
    root = jnp.concatenate([first.root.T, second.root.T], axis=1).T
    return Squares(root, jnp.concatenate([first.residuals, second.residuals]))


def total_loss(problem: Problem, form: Shallow, units: Units, tile: Batch) -> jax.Array:
    """The sum that `squares` gives, alone and by the same operations."""
    outputs = form.outputs(units, form.respond(units.inner, points_of(tile.x)))
    parts = [outputs.T.reshape(*tile.x.shape[:-1], -1)]
    if tile.derivatives:
        parts.append(form.along(units, points_of(tile.x), tile.derivatives))
    return _total(problem, tile, *parts)


def most_residuals(variables: int, is_shallow: bool) -> int:
    """In any tile."""
    if not profile().tiles_fit_cache:
        return ACCELERATOR_RESIDUALS
    # A closed form stays in the cache, unless adding the tiles' matrices costs more.
    return (
        min(CPU_RESIDUALS, max(CACHED_RESIDUALS, variables // 2)) if is_shallow else CPU_RESIDUALS
    )


def tile_size(problem: Problem, form: Shallow | None, variables: int) -> int:
    """The most rows to give `squares`."""
    budget = most_residuals(variables, form is not None)
    if form is None:  # a LEN's Jacobian holds a set of its expanded matrices for each residual
        layers = getattr(problem.model.network, "layers", ())
        entries = sum(layer.rep_in.dim * layer.rep_out.dim for layer in layers)
    else:
        units = len(form.types)
        inputs = form.net.rep_in.dim
        elements = len(form.elements)
        entries = units * (inputs + form.net.rep_out.dim) + elements * (units + inputs)
    residuals = min(budget, MAX_TILE_ENTRIES // max(variables, entries))
    return max(1, residuals // problem.row_residuals)


def _total(problem: Problem, tile: Batch, outputs: jax.Array, *along: jax.Array) -> jax.Array:
    losses = named_loss(str(problem.loss)).per_row(outputs, jnp.asarray(problem.targets(tile.y)))
    losses = losses.reshape(tile.size, -1).mean(axis=1)
    if tile.derivatives:
        losses += tile.derivatives.losses_of(*along)
    return losses @ jnp.asarray(tile.weight)


def _by_rows(problem: Problem, weights: Weights, tile: Batch) -> Linear:
    """If the rows have derivatives, those are the last part."""
    if problem.sharing and problem.sharing.explicit:
        raise InputError(
            "Levenberg-Marquardt differentiates one row at a time, which a module that passes "
            "out_sharding= cannot do. Use a mesh with automatic axes, or the optimizer 'lbfgs'."
        )

    def outputs(flat: jax.Array, row: tuple) -> tuple[list, list]:
        x, derivatives = jax.tree.map(lambda leaf: leaf[None], row)
        call = partial(_row_outputs, problem, weights._replace(params=unravel(flat)))
        if derivatives:
            values, jacobian, _ = derivatives.of(lambda x: (call(x), None), x)
            along = [derivatives.along(jacobian)]
        else:
            values, along = call(x), []
        parts = [_paired(p) if jnp.iscomplexobj(p) else p for p in output_arrays(values, True)]
        parts = [part[0].astype(flat.dtype) for part in parts + along]
        return parts, parts

    flat, unravel = ravel_pytree(weights.params)
    rows = tile.x, tile.derivatives
    jacobians, parts = jax.vmap(jax.jacrev(outputs, has_aux=True), (None, 0))(flat, rows)
    return list(zip(parts, jacobians, strict=True))


def _paired(rows: jax.Array) -> jax.Array:
    """A complex residual counts as two real ones."""
    return jnp.stack([rows.real, rows.imag], axis=1)


def _row_outputs(problem: Problem, weights: Weights, x: PyTree) -> PyTree:
    if (net := problem.model.network) is None:
        return problem.outputs(weights, x, False)[0]
    if isinstance(net, GroupAveragedMLP):  # moving one row is far cheaper than moving the weights
        net = replace(net, implementation="reference")
    return net.apply(net.as_parameter_tree(weights.params), x)
