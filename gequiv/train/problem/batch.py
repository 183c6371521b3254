"""Rows as the loss sees them, and the ways in which a step gets its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gequiv.groups import Rep
from gequiv.jax_tools.types import Array, PyTree
from gequiv.ops.averaging.actions import element_table
from gequiv.ops.numerics import widened
from gequiv.train.problem.derivatives import Derivatives
from gequiv.train.problem.streams import deal, draw, rows_left


class Batch(NamedTuple):
    """Every array but `used` has a leading axis of rows."""

    x: PyTree
    y: PyTree
    weight: Array | None = None
    """With a mean of 1 over the whole training set. None if all rows count alike."""
    used: Array | None = None
    """How many rows are real, the rest being padding. None if all are."""
    derivatives: Derivatives | None = None

    @property
    def size(self) -> int:
        """The number of rows, with the padding."""
        return len(jax.tree.leaves(self.x)[0])

    @property
    def real(self) -> Array | int:
        return self.size if self.used is None else self.used

    def map_rows(self, function: Callable[[Array], PyTree]) -> "Batch":
        """The same function of every array of rows, as a batch with no `used`."""
        return jax.tree.map(function, self._replace(used=None))

    def moved(self, elements: Array, rep_in: Rep, rep_out: Rep) -> "Batch":
        """Each row of a table under its own element of the group, given by its number."""

        def move(rep: Rep, side: Array) -> jax.Array:
            maps = jax.tree.map(jnp.asarray, element_table(rep)).take(elements)
            return jax.vmap(lambda table, row: table.on_rows(row))(maps, side)

        derivatives = self.derivatives and self.derivatives.moved(move, rep_in, rep_out)
        return self._replace(
            x=move(rep_in, self.x), y=move(rep_out, self.y), derivatives=derivatives
        )

    def mean(self, values: jax.Array) -> jax.Array:
        """The weighted mean of (rows, ...) values. Without weights or padding, any shape does."""
        values = widened(values)
        if self.weight is None and self.used is None:
            return values.mean()
        means = values.reshape(self.size, -1).mean(axis=1)
        if self.weight is not None:
            means *= self.weight.astype(means.dtype)
        return self.per_row(jnp.where(jnp.arange(self.size) < self.real, means, 0).sum())

    def per_row(self, total: jax.Array) -> jax.Array:
        """A sum over the real rows, as a mean."""
        return total / jnp.asarray(self.real, total.dtype)

    def tile(self, number: Array | int, size: int) -> "Batch":
        """Rows from `number * size` on. Past the real ones, the last is repeated with weight 0."""
        rows = jnp.asarray(number, jnp.int32) * size + jnp.arange(size, dtype=jnp.int32)
        places = jnp.clip(rows, 0, jnp.asarray(self.real, jnp.int32) - 1)
        tile = self.map_rows(lambda leaf: jnp.take(leaf, places, axis=0, mode="clip"))
        weight = 1.0 if tile.weight is None else tile.weight
        return tile._replace(weight=jnp.where(rows < self.real, weight, 0).astype(float))

    def even_tiles(self, most: int) -> tuple[int, int]:
        """The number and the size of the fewest equal tiles, of at most `most` rows."""
        tiles = -(-self.size // most)
        return tiles, -(-self.size // tiles)

    def sum_tiles(self, function: Callable[["Batch"], PyTree], most: int) -> PyTree:
        """The sum of `function` over the tiles that hold real rows."""
        tiles, size = self.even_tiles(most)
        if tiles == 1:
            return function(self.tile(0, size))
        visit = jax.jit(lambda number: function(self.tile(number, size)))

        def add(number: jax.Array, total: PyTree) -> PyTree:
            return jax.tree.map(jnp.add, total, visit(number))

        first = jnp.int32(0)
        count = jnp.asarray((self.real + size - 1) // size, jnp.int32)
        return jax.lax.fori_loop(
            first, count, add, jax.tree.map(jnp.zeros_like, visit.eval_shape(first))
        )


@dataclass(frozen=True)
class FullBatch:
    size: None = None

    def __call__(self, rows: Batch, seed: Array, step: Array) -> Batch:
        return rows


@dataclass(frozen=True)
class Minibatches:
    """Drawn from rows that are all on the device."""

    size: int
    augmentation: tuple[Rep, Rep] | None = None
    """Each row is moved by a random element, under these representations."""
    in_epochs: bool = False
    """Whether each row comes once an epoch. Otherwise they are drawn with replacement."""

    def __call__(self, rows: Batch, seed: Array, step: Array) -> Batch:
        order = 1 if self.augmentation is None else self.augmentation[0].group.order
        numbers, elements = draw(seed, step, self.size, rows.real, order)
        used = None
        if self.in_epochs:
            numbers = deal(seed, step, self.size, rows.real)
            used = rows_left(step, self.size, rows.real)
        batch = rows.map_rows(lambda leaf: leaf[numbers])._replace(used=used)
        return batch.moved(elements, *self.augmentation) if self.augmentation else batch


@dataclass(frozen=True)
class FedMinibatches:
    """The same minibatches, drawn by the host, which sends rows as (a few steps, size, ...)."""

    size: int
    epoch_rows: int | None = None
    """How many the host holds, if each comes once an epoch."""

    def __call__(self, rows: Batch, seed: Array, step: Array) -> Batch:
        used = rows_left(step, self.size, self.epoch_rows) if self.epoch_rows else None
        return rows.map_rows(lambda leaf: leaf[step % len(leaf)])._replace(used=used)


Batches = FullBatch | Minibatches | FedMinibatches
"""A step's rows follow from the seed and the step's number, and from nothing else."""
