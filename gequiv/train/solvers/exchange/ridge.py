"""Ridge regression on a set of units: its optimum, and which units to add or to delete."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve

from gequiv.train.problem.regression import Equations

FLOOR = 1e-13
"""The least ridge, relative to a unit's power. It keeps the matrix positive definite, and the
output weights small enough to survive rounding to float32."""


class Ridge(NamedTuple):
    """Minimise `a . matrix a - 2 a . moments`, in the shapes of `Equations`."""

    matrix: jax.Array
    moments: jax.Array

    @classmethod
    def of(cls, equations: Equations, ridge: jax.Array, projectors: jax.Array | None) -> Self:
        """Weights outside the range of a unit's projector do nothing, and so come out as 0."""
        gram, moments = equations.gram, equations.moments
        if projectors is not None:
            gram = jnp.einsum("iab,ibjc,jcd->iajd", projectors, gram, projectors)
            moments = projectors @ moments
        diagonal = jnp.repeat(ridge + FLOOR * equations.power, moments.shape[1])
        return cls(gram + jnp.diag(diagonal).reshape(gram.shape), moments)

    def optimum(self, live: jax.Array) -> jax.Array:
        """(units, outputs), with 0 for the units that are not live."""
        return self._solved(live, self.moments).reshape(len(live), -1)

    def additions(self, live: jax.Array, count: jax.Array, most: int) -> jax.Array:
        """(most,): the first `count` are the candidates that gain most, each given those before.

        The units after the first `len(live)` are the candidates, and are numbered from 0.
        """
        held = len(live)
        present = Ridge(self.matrix[:held, :, :held], self.moments[:held])
        cross = self.matrix[:held, :, held:]
        explained = present._solved(live, cross)
        rest = Ridge(
            self.matrix[held:, :, held:] - jnp.tensordot(explained, cross, ((0, 1), (0, 1))),
            self.moments[held:] - jnp.tensordot(explained, present.moments, ((0, 1), (0, 1))),
        )

        def add(number: jax.Array, search: tuple) -> tuple:
            rest, free, chosen = search
            best = jnp.where(free, rest._worth(), -1).argmax()
            return rest._without(best), free.at[best].set(False), chosen.at[number].set(best)

        start = rest, jnp.ones(len(rest.moments), bool), jnp.zeros(most, int)
        return jax.lax.fori_loop(0, count, add, start)[-1]

    def survivors(
        self, live: jax.Array, types: jax.Array, surplus: jax.Array, bias: jax.Array
    ) -> jax.Array:
        """`live`, less `surplus[t]` units of each type: those worth least, times `bias`."""
        size = self.moments[..., 0].size
        inverse = self._solved(live, jnp.eye(size).reshape(self.matrix.shape))
        # Deleting a unit is eliminating it from the inverse, with the optimum as the moments.
        dual = Ridge(inverse, jnp.tensordot(inverse, self.moments, 2))

        def delete(search: tuple) -> tuple:
            dual, live, surplus = search
            cost = jnp.minimum(dual._worth() * bias, jnp.finfo(float).max)
            least = jnp.where(live & (surplus[types] > 0), cost, jnp.inf).argmin()
            return dual._without(least), live.at[least].set(False), surplus.at[types[least]].add(-1)

        return jax.lax.while_loop(lambda s: (s[-1] > 0).any(), delete, (dual, live, surplus))[1]

    def _solved(self, live: jax.Array, right: jax.Array) -> jax.Array:
        kept = jnp.repeat(live, self.moments.shape[1])[:, None]
        matrix = jnp.where(kept & kept.T, self.matrix.reshape(len(kept), -1), jnp.eye(len(kept)))
        solution = cho_solve(cho_factor(matrix), jnp.where(kept, right.reshape(len(kept), -1), 0))
        return solution.reshape(right.shape)

    def _worth(self) -> jax.Array:
        """(units,): what each would gain alone. It is 0 where rounding has left no answer."""
        blocks = jnp.einsum("iaib->iab", self.matrix)
        worth = (self.moments * _divided(blocks, self.moments)).sum(axis=(1, 2))
        return jnp.where(worth > 0, worth, 0)

    def _without(self, unit: jax.Array) -> "Ridge":
        """The Schur complement: what is left for the others once this unit takes its best."""
        row = self.matrix[unit]
        shares = _divided(row[:, unit], row.reshape(len(row), -1)).reshape(row.shape)
        return Ridge(*(side - jnp.tensordot(shares, side[unit], (0, 0)) for side in self))


def _divided(blocks: jax.Array, right: jax.Array) -> jax.Array:
    return right / blocks if blocks.shape[-1] == 1 else jnp.linalg.solve(blocks, right)
