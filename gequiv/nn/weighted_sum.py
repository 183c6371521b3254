"""The module of a finished run of the kind "auto"."""

from collections.abc import Sequence

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.ops.numerics import weighted_sum


class WeightedSum(nnx.Module):
    """`shift` plus the sum of the `members`, each times its entry of `shares`.

    Those two are no parameters: training would move the shift off the invariant outputs.
    """

    def __init__(self, members: Sequence[nnx.Module], shares: jax.Array, shift: jax.Array) -> None:
        self.members = nnx.List(members)
        self.shares, self.shift = nnx.Variable(shares), nnx.Variable(shift)

    def __call__(self, x: ArrayLike) -> jax.Array:
        outputs = [member(x) for member in self.members]  # type: ignore[operator]
        return weighted_sum(outputs, self.shares[...], self.shift[...])
