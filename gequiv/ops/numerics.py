"""The number format of a layer's arithmetic."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.ops.types import DType, Precision


class Numerics(NamedTuple):
    """The dtype that operands are cast to, and the precision of their products."""

    dtype: DType
    precision: Precision

    def einsum(self, subscripts: str, *operands: ArrayLike) -> jax.Array:
        cast = [jnp.asarray(operand, self.dtype) for operand in operands]
        return jnp.einsum(subscripts, *cast, precision=self.precision)

    def matmul(self, left: ArrayLike, right: ArrayLike) -> jax.Array:
        left, right = jnp.asarray(left, self.dtype), jnp.asarray(right, self.dtype)
        return jnp.matmul(left, right, precision=self.precision)


def exact(array: jax.Array) -> Numerics:
    """For deriving weights from parameters, where a lower precision would break the symmetry."""
    return Numerics(array.dtype, "highest")


def widened(array: jax.Array) -> jax.Array:
    """In float32 at least, as losses and statistics need."""
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))
