"""The Gauss-Newton matrix of a named loss. The Jacobian is formed a tile of rows at a time."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from gequiv.errors import InputError
from gequiv.ops.losses import named_loss, output_arrays
from gequiv.ops.platform import platform
from gequiv.ops.types import Params, PyTree
from gequiv.pure import GroupAveragedMLP
from gequiv.store.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.job import Job
from gequiv.train.problem.problem import Problem

MAX_TILE_ENTRIES = 2**25
CPU_RESIDUALS, ACCELERATOR_RESIDUALS = 512, 8192


def gauss_newton(problem: Problem, job: Job, weights: Weights, batch: Batch) -> jax.Array:
    """(variables, variables), for the mean loss as a function of the solver's variables."""
    if problem.sharing and problem.sharing.explicit:
        raise InputError(
            "Levenberg-Marquardt differentiates one row at a time, which a module that passes "
            "out_sharding= cannot do. Use a mesh with automatic axes, or the optimizer 'lbfgs'."
        )
    loss, (flat, unravel) = named_loss(str(problem.loss)), ravel_pytree(weights.params)
    averaged = sum(map(loss.averages, problem.output_shapes))

    def outputs(flat: jax.Array, scales: Params, state: PyTree, x: PyTree) -> tuple[list, list]:
        effective = job._replace(scales=scales).effective(Weights(unravel(flat), state))
        found = _row_outputs(problem, effective, jax.tree.map(lambda leaf: leaf[None], x))
        parts = [_real(part[0]).astype(flat.dtype) for part in output_arrays(found, True)]
        return parts, parts

    def root(shared: tuple, x: PyTree) -> jax.Array:
        """F, such that the Gauss-Newton matrix of the row's loss is F.T @ F."""
        jacobians, parts = jax.jacrev(outputs, has_aux=True)(*shared, x)
        roots = [
            loss.root(*pair).reshape(-1, len(flat)) for pair in zip(parts, jacobians, strict=True)
        ]
        return jnp.concatenate(roots) / averaged**0.5

    def total(shared: tuple, batch: Batch) -> jax.Array:
        size = _tile_rows(problem, batch.size, len(flat))

        def add(number: jax.Array, matrix: jax.Array) -> jax.Array:
            rows = jnp.asarray(number, jnp.int32) * size + jnp.arange(size, dtype=jnp.int32)
            tile = batch.map_rows(lambda leaf: jnp.take(leaf, rows, axis=0, mode="clip"))
            roots = jax.vmap(root, (None, 0))(shared, tile.x)
            if tile.weight is not None:
                roots *= jnp.sqrt(tile.weight.astype(flat.dtype))[:, None, None]
            roots = jnp.where((rows < batch.real)[:, None, None], roots, 0).reshape(-1, len(flat))
            return matrix + jax.lax.optimization_barrier(roots.T) @ roots

        start = jnp.zeros((len(flat), len(flat)), flat.dtype)
        return jax.lax.fori_loop(0, (batch.real + size - 1) // size, add, start)

    shared = flat, job.scales, weights.state
    if problem.is_tiled:
        return batch.per_row(problem.summed(total, shared, batch))
    return batch.per_row(total(shared, batch))


def _real(outputs: jax.Array) -> jax.Array:
    """A complex residual counts as two real ones."""
    return jnp.stack([outputs.real, outputs.imag]) if jnp.iscomplexobj(outputs) else outputs


def _row_outputs(problem: Problem, weights: Weights, x: PyTree) -> PyTree:
    if (net := problem.model.network) is None:
        return problem.outputs(weights, x, False)[0]
    if isinstance(net, GroupAveragedMLP):  # moving one row is far cheaper than moving the weights
        net = replace(net, implementation="reference")
    return net.apply(net.own_tree(weights.params), x)


def _tile_rows(problem: Problem, rows: int, variables: int) -> int:
    """A LEN's Jacobian holds a set of its expanded matrices for each residual."""
    layers = getattr(problem.model.network, "layers", ())
    entries = max(variables, sum(layer.rep_in.dim * layer.rep_out.dim for layer in layers))
    budget = CPU_RESIDUALS if platform() == "cpu" else ACCELERATOR_RESIDUALS
    residuals = min(budget, MAX_TILE_ENTRIES // entries)
    tiles = -(-rows // max(1, residuals // sum(map(math.prod, problem.output_shapes))))
    return -(-rows // tiles)
