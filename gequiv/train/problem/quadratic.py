"""The Gauss-Newton model of an objective, held in whichever of two spaces is smaller."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve

from gequiv.train.problem.jacobian import Squares


class InVariables(NamedTuple):
    gradient: jax.Array
    matrix: jax.Array
    """(variables, variables)."""

    @classmethod
    def of(cls, squares: Squares) -> "InVariables":
        # On a CPU, the product is twice as fast if the residuals lie next to each other in memory.
        columns = jax.lax.optimization_barrier(squares.root.T)
        return cls(columns @ squares.residuals, columns @ columns.T)

    def move(self, damping: jax.Array) -> jax.Array:
        """To the model's minimum, with `damping` added to its curvature in every direction."""
        return -_damped(self.matrix, damping, self.gradient)


class InRows(NamedTuple):
    gradient: jax.Array
    matrix: jax.Array
    """(residuals, residuals)."""
    squares: Squares

    @classmethod
    def of(cls, squares: Squares) -> "InRows":
        return cls(squares.residuals @ squares.root, squares.root @ squares.root.T, squares)

    def move(self, damping: jax.Array) -> jax.Array:
        """The same move, by Woodbury's identity.

        That divides by the damping, so it serves only for the part of the gradient that the
        residuals do not explain. There is none, unless the model mixes its rows.
        """
        root, residuals = self.squares
        rest = (self.gradient - residuals @ root) / damping
        return -_damped(self.matrix, damping, residuals - root @ rest) @ root - rest


Quadratic = InVariables | InRows


def _damped(matrix: jax.Array, damping: jax.Array, right: jax.Array) -> jax.Array:
    return cho_solve(cho_factor(matrix + damping * jnp.eye(len(matrix))), right)
