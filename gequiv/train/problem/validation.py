"""The loss on held-out rows, in about the memory of a training step."""

import math

import jax
import jax.numpy as jnp

from gequiv.jax_tools.types import Array, PyTree
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.problem import Mode, Problem

MIN_INPUT_VALUES = 2**12
"""A batch of short rows grows to hold this many, since a loop over tiny batches is slow."""


def validation_losses(
    problem: Problem, weights: Weights, rows: Batch, batch_size: int | None
) -> jax.Array:
    """What `problem.losses` gives for all the rows, though the model sees a batch at a time."""
    row_values = sum(math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(rows.x))
    most = max(batch_size or rows.size, MIN_INPUT_VALUES // row_values)
    if most >= rows.size or problem.tiles(rows):
        return problem.losses(weights, rows, Mode())[0]
    if isinstance(problem.loss, str):
        return rows.per_row(
            rows.sum_tiles(lambda tile: tile.size * problem.losses(weights, tile, Mode())[0], most)
        )

    # A user's loss need not be a mean over rows, so it gets the outputs of them all at once.
    tiles, size = rows.even_tiles(most)

    def results(number: Array) -> PyTree:
        return problem.differentiated(weights, rows.tile(number, size), training=False)[:2]

    by_tile = jax.lax.map(results, jnp.arange(tiles))
    if any(leaf.shape[1:2] != (size,) for leaf in jax.tree.leaves(by_tile)):  # not one for each row
        return problem.losses(weights, rows, Mode())[0]
    outputs, jacobian = jax.tree.map(
        lambda leaf: jax.lax.collapse(leaf, 0, 2)[: rows.size], by_tile
    )
    return problem.losses_of(weights, outputs, jacobian, rows)
