"""A named loss as a sum of squares, linear in the solver's variables, for one tile of rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gequiv.errors import InputError
from gequiv.ops.losses import as_targets, named_loss, output_arrays
from gequiv.ops.platform import platform
from gequiv.ops.types import PyTree
from gequiv.pure import GroupAveragedMLP
from gequiv.store.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.problem import Problem
from gequiv.train.problem.shallow import Shallow, Units

MAX_TILE_ENTRIES = 2**25
CPU_RESIDUALS, ACCELERATOR_RESIDUALS = 512, 8192

ToWeights = Callable[[jax.Array], Weights]
"""From the solver's variables, as one vector."""
Linear = list[tuple[jax.Array, jax.Array]]
"""For each array of outputs: its values (rows, ..., k), and their Jacobian (rows, ..., k, p)."""


class Squares(NamedTuple):
    """The gradient is `root.T @ residuals`, and the Gauss-Newton matrix `root.T @ root`."""

    root: jax.Array
    residuals: jax.Array


def squares(
    problem: Problem, form: Shallow | None, weights: ToWeights, flat: jax.Array, tile: Batch
) -> Squares:
    """For the weighted sum of the rows' losses. A net's `form` spares the autodiff."""
    loss = named_loss(str(problem.loss))
    averaged = sum(map(loss.averages, problem.output_shapes))
    if form is None:
        parts = _by_rows(problem, weights, flat, tile.x)
    else:
        parts = _closed_form(form, weights, flat, tile.x)
    roots, residuals = [], []
    targets = zip(jax.tree.leaves(tile.y), problem.output_shapes, strict=True)
    for (outputs, jacobian), (y, shape) in zip(parts, targets, strict=True):
        y = jnp.asarray(as_targets(y, (tile.size, *shape), str(problem.loss)))
        y = _paired(y) if outputs.ndim > y.ndim else y.real
        roots.append(loss.root(outputs, jacobian).reshape(tile.size, -1, len(flat)))
        residuals.append(loss.residuals(outputs, y.astype(flat.dtype)).reshape(tile.size, -1))
    assert tile.weight is not None
    factors = jnp.sqrt(tile.weight / averaged)[:, None]
    return Squares(
        (jnp.concatenate(roots, axis=1) * factors[..., None]).reshape(-1, len(flat)),
        (jnp.concatenate(residuals, axis=1) * factors).ravel(),
    )


def tile_size(problem: Problem, form: Shallow | None, variables: int) -> int:
    """The most rows to give `squares`."""
    if form is None:  # a LEN's Jacobian holds a set of its expanded matrices for each residual
        layers = getattr(problem.model.network, "layers", ())
        entries = sum(layer.rep_in.dim * layer.rep_out.dim for layer in layers)
    else:
        units, inputs, elements = len(form.types), form.net.rep_in.dim, len(form.elements)
        entries = units * (inputs + form.net.rep_out.dim) + elements * (units + inputs)
    budget = CPU_RESIDUALS if platform() == "cpu" else ACCELERATOR_RESIDUALS
    residuals = min(budget, MAX_TILE_ENTRIES // max(variables, entries))
    return max(1, residuals // problem.row_outputs)


def _closed_form(form: Shallow, weights: ToWeights, flat: jax.Array, x: jax.Array) -> Linear:
    units, to_variables = jax.vjp(lambda flat: form.units(weights(flat).params), flat)
    rows, outputs = x.reshape(-1, x.shape[-1]).astype(flat.dtype), len(units.shift)
    images = form.images(rows).transpose(2, 1, 0)
    arguments = (images @ units.inner.T).transpose(1, 2, 0)
    hidden, slopes = jax.jvp(form.sigma, (arguments,), (jnp.ones_like(arguments),))
    responses, eye = form.responses(hidden), jnp.eye(outputs)
    if form.backs is None:
        pulls = jnp.einsum("gin,ngd->nid", slopes, images)
        inner = pulls[:, None] * (units.outer.T / len(hidden))[None, :, :, None]
        outer = responses[:, 0, 0].T[:, None, :, None] * eye[None, :, None]
    else:
        reach = jnp.einsum("goc,ic->goi", form.backs / len(hidden), units.outer)
        inner = jnp.einsum("gin,goi,ngd->noid", slopes, reach, images)
        outer = responses.transpose(3, 2, 0, 1)
    shift = jnp.broadcast_to(eye, (len(rows), outputs, outputs))
    (jacobian,) = jax.vmap(jax.vmap(to_variables))(Units(inner, outer, shift))
    shape = *x.shape[:-1], outputs
    return [(form.outputs(units, responses).T.reshape(shape), jacobian.reshape(*shape, -1))]


def _by_rows(problem: Problem, weights: ToWeights, flat: jax.Array, x: PyTree) -> Linear:
    if problem.sharing and problem.sharing.explicit:
        raise InputError(
            "Levenberg-Marquardt differentiates one row at a time, which a module that passes "
            "out_sharding= cannot do. Use a mesh with automatic axes, or the optimizer 'lbfgs'."
        )

    def outputs(flat: jax.Array, x: PyTree) -> tuple[list, list]:
        found = _row_outputs(problem, weights(flat), jax.tree.map(lambda leaf: leaf[None], x))
        parts = [_paired(p) if jnp.iscomplexobj(p) else p for p in output_arrays(found, True)]
        parts = [part[0].astype(flat.dtype) for part in parts]
        return parts, parts

    jacobians, parts = jax.vmap(jax.jacrev(outputs, has_aux=True), (None, 0))(flat, x)
    return list(zip(parts, jacobians, strict=True))


def _paired(rows: jax.Array) -> jax.Array:
    """A complex residual counts as two real ones."""
    return jnp.stack([rows.real, rows.imag], axis=1)


def _row_outputs(problem: Problem, weights: Weights, x: PyTree) -> PyTree:
    if (net := problem.model.network) is None:
        return problem.outputs(weights, x, False)[0]
    if isinstance(net, GroupAveragedMLP):  # moving one row is far cheaper than moving the weights
        net = replace(net, implementation="reference")
    return net.apply(net.own_tree(weights.params), x)
