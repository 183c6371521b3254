"""A stored kernel as (inputs, outputs) matrices, which initialisers and optimisers expect."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.chunks import chunks
from gequiv.ops.indexing.reorder import take, undone
from gequiv.ops.linear.layout import Grid, Piece

AxisNames = tuple[str | tuple[str, ...] | None, ...]
"""For each axis of an array, the axes of a mesh that it is split along."""


class Matrices(ABC):
    @property
    @abstractmethod
    def shapes(self) -> list[tuple[int, ...]]: ...

    @abstractmethod
    def split(self, stored: jax.Array) -> list[jax.Array]: ...

    @abstractmethod
    def join(self, matrices: Sequence[jax.Array]) -> jax.Array:
        """The inverse of `split`."""

    @abstractmethod
    def stored_axes(self, names: AxisNames) -> AxisNames:
        """The stored array's partitioning, from that of a matrix."""


@dataclass(frozen=True)
class Transposed(Matrices):
    """Stored as (outputs, inputs)."""

    shape: tuple[int, ...]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [self.shape[::-1]]

    def split(self, stored: jax.Array) -> list[jax.Array]:
        return [stored.T]

    def join(self, matrices: Sequence[jax.Array]) -> jax.Array:
        return matrices[0].T

    def stored_axes(self, names: AxisNames) -> AxisNames:
        return (*names, None, None)[1::-1]


@dataclass(frozen=True)
class Stacked(Matrices):
    """Stored as (matrices, inputs, outputs)."""

    shape: tuple[int, ...]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [self.shape[1:]] * self.shape[0]

    def split(self, stored: jax.Array) -> list[jax.Array]:
        return list(jnp.unstack(stored))

    def join(self, matrices: Sequence[jax.Array]) -> jax.Array:
        return jnp.stack(list(matrices))

    def stored_axes(self, names: AxisNames) -> AxisNames:
        return names if len(names) == 3 else (None, *names)


@dataclass(frozen=True)
class Layered(Matrices):
    """One parameter of several like layers, stored along a first axis."""

    shape: tuple[int, ...]
    each: Matrices | None
    """Those of one layer, or None to show it as it is. A stack of biases is then no matrix."""

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return (self.each.shapes if self.each else [self.shape[1:]]) * self.shape[0]

    def split(self, stored: jax.Array) -> list[jax.Array]:
        layers = list(jnp.unstack(stored))
        return [part for x in layers for part in self.each.split(x)] if self.each else layers

    def join(self, matrices: Sequence[jax.Array]) -> jax.Array:
        if self.each is None:
            return jnp.stack(list(matrices))
        layers = chunks(len(matrices), len(self.each.shapes))
        return jnp.stack([self.each.join(matrices[layer]) for layer in layers])

    def stored_axes(self, names: AxisNames) -> AxisNames:
        return (None, *(self.each.stored_axes(names) if self.each else names))


@dataclass(frozen=True, eq=False)
class Shared(Matrices):
    """A flat vector of free weights, as one matrix for each block of the outputs.

    A column is an output channel, and a row is one basis map from one input channel. Each basis map
    keeps the variance, so the number of rows is the fan-in. A mask removes rows, and leaves zeros
    in those that only some channels have.
    """

    grid: Grid
    kept: np.ndarray | None

    @cached_property
    def _columns(self) -> list[tuple[Sequence[Piece], np.ndarray]]:
        """The pieces of each matrix that has weights, and which of their rows have any."""
        columns = []
        for column in zip(*self.grid, strict=True):
            used = [
                np.ones(piece.shape[:2], bool) if self.kept is None else piece.of(self.kept).any(2)
                for piece in column
            ]
            columns.append((column, np.concatenate([rows.ravel() for rows in used])))
        return [(column, used) for column, used in columns if used.any()]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(int(used.sum()), column[0].shape[2]) for column, used in self._columns]

    def split(self, stored: jax.Array) -> list[jax.Array]:
        if self.kept is not None:
            stored = take(stored, undone(np.flatnonzero(self.kept), len(self.kept)), 0)
        matrices = []
        for column, used in self._columns:
            rows = [jax.lax.collapse(jnp.asarray(piece.of(stored)), 0, 2) for piece in column]
            matrices.append(take(jnp.vstack(rows), np.flatnonzero(used), 0))
        return matrices

    def join(self, matrices: Sequence[jax.Array]) -> jax.Array:
        parts: dict[Piece, jax.Array] = {}
        for (column, used), matrix in zip(self._columns, matrices, strict=True):
            flat = take(matrix, undone(np.flatnonzero(used), len(used)), 0).ravel()
            ends = np.cumsum([piece.stop - piece.start for piece in column[:-1]], dtype=int)
            parts |= zip(column, jnp.split(flat, ends), strict=True)
        stored = jnp.concatenate(
            [
                parts[piece] if piece in parts else jnp.zeros(piece.stop - piece.start, flat.dtype)
                for row in self.grid
                for piece in row
            ]
        )
        return stored if self.kept is None else take(stored, np.flatnonzero(self.kept), 0)

    def stored_axes(self, names: AxisNames) -> AxisNames:
        every = tuple(jax.tree.leaves(names))
        return (every if len(every) > 1 else every[0] if every else None,)
