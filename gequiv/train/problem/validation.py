"""The loss and the metrics on held-out rows, in about the memory of a training step."""

import math

import jax
import jax.numpy as jnp

from gequiv.jax_tools.types import Array, PyTree
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.metrics import metric_means
from gequiv.train.problem.problem import Mode, Problem

MIN_INPUT_VALUES = 2**12
"""A batch of short rows grows to hold this many, since a loop over tiny batches is slow."""


def validation_losses(
    problem: Problem, weights: Weights, rows: Batch, batch_size: int | None
) -> jax.Array:
    """What `problem.losses` gives for all the rows, and then each metric's mean.

    The model sees a batch at a time.
    """

    def of_outputs(outputs: PyTree, jacobian: jax.Array, batch: Batch) -> jax.Array:
        losses = problem.losses_of(weights, outputs, jacobian, batch)
        if not problem.metrics:
            return losses
        means = metric_means(problem, weights, outputs, batch)
        return jnp.concatenate([losses.astype(means.dtype), means])

    def of_batch(batch: Batch) -> jax.Array:
        if not problem.metrics:
            return problem.losses(weights, batch, Mode())[0]
        outputs, jacobian, _ = problem.differentiated(weights, batch, training=False)
        return of_outputs(outputs, jacobian, batch)

    row_values = sum(math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(rows.x))
    most = max(batch_size or rows.size, MIN_INPUT_VALUES // row_values)
    if most >= rows.size or (problem.tiles(rows) and not problem.metrics):
        return of_batch(rows)
    if isinstance(problem.loss, str):
        return rows.per_row(rows.sum_tiles(lambda tile: tile.size * of_batch(tile), most))

    # A user's loss need not be a mean over rows, so it gets the outputs of them all at once.
    tiles, size = rows.even_tiles(most)

    def results(number: Array) -> PyTree:
        return problem.differentiated(weights, rows.tile(number, size), training=False)[:2]

    by_tile = jax.lax.map(results, jnp.arange(tiles))
    if any(leaf.shape[1:2] != (size,) for leaf in jax.tree.leaves(by_tile)):  # not one for each row
        return of_batch(rows)
    outputs, jacobian = jax.tree.map(
        lambda leaf: jax.lax.collapse(leaf, 0, 2)[: rows.size], by_tile
    )
    return of_outputs(outputs, jacobian, rows)
