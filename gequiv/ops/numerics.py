"""The number format of a layer's arithmetic."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.device.profile import profile
from gequiv.jax_tools.types import DType, Precision

_FULL_PRECISION = {
    "highest",
    "float32",
    "F32_F32_F32",
    jax.lax.Precision.HIGHEST,
    jax.lax.DotAlgorithmPreset.F32_F32_F32,
}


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

    @property
    def is_reduced(self) -> bool:
        """Whether an accelerator may round the operands of a product to 16 or 19 bits."""
        bits = jnp.finfo(self.dtype).bits
        asked = self.precision or jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
        return bits < 32 or (bits == 32 and not set(jax.tree.leaves(asked)) & _FULL_PRECISION)


def exact(array: jax.Array) -> Numerics:
    """For deriving weights from parameters, where a lower precision would break the symmetry."""
    return Numerics(array.dtype, "highest")


def common_dtype(*values: ArrayLike | DType) -> DType:
    """What JAX's usual rules promote these to, for an explicit cast under its strict ones."""
    with jax.numpy_dtype_promotion("standard"):
        return jnp.result_type(*values)


def widened(array: jax.Array) -> jax.Array:
    """In float32 at least, as losses and statistics need."""
    return array.astype(common_dtype(array.dtype, jnp.float32))


def floating(array: jax.Array) -> jax.Array:
    """Integers and booleans as the default float, and anything else as it is."""
    return array.astype(common_dtype(array, 1.0))


def phased(array: jax.Array, is_needed: bool) -> jax.Array:
    """In a complex dtype, if it `is_needed`."""
    return array.astype(common_dtype(array, jnp.complex64)) if is_needed else array


def unrounded(x: jax.Array) -> jax.Array:
    """Integers as the default float, unless they are so short that half precision holds them."""
    return floating(x) if x.dtype.kind in "iu" and x.dtype.itemsize > 1 else x


def squared(x: jax.Array, form: Callable[[jax.Array], jax.Array] = jnp.square) -> jax.Array:
    """|x|^2, or another real quadratic `form` of `x`. It is real and smooth for complex `x` too."""
    return form(x.real) + form(x.imag) if jnp.iscomplexobj(x) else form(x)


def magnitude(x: jax.Array) -> jax.Array:
    """|x|, with slope 0 at 0. A real `jnp.abs` has slope 1, which pushes zero weights down."""
    return jnp.abs(x) if jnp.iscomplexobj(x) else x * jnp.sign(x)


@jax.custom_jvp
def mended(formula: jax.Array, values: jax.Array) -> jax.Array:
    """`values`, with the derivatives of a `formula` that equals them wherever all is finite.

    Unlike a `where`, it leaves no mask for the backward pass to keep.
    """
    return values


mended.defjvps(lambda tangent, *_: tangent, None)


def added(arrays: Sequence[jax.Array]) -> jax.Array:
    """Their sum, in their common dtype."""
    dtype = common_dtype(*arrays)
    return reduce(jnp.add, (array.astype(dtype) for array in arrays))


def per_feature(values: ArrayLike, x: jax.Array) -> jax.Array:
    """One value for each feature of (..., features), in its dtype and with as many axes."""
    return jax.lax.broadcast_to_rank(jnp.asarray(values, x.dtype), x.ndim)


def weighted_sum(outputs: Sequence[jax.Array], shares: ArrayLike, shift: ArrayLike) -> jax.Array:
    """Of (..., features) arrays with a share each, plus a shift for each feature."""
    factors = jnp.asarray(shares, outputs[0].dtype)
    total = added([factor * output for factor, output in zip(factors, outputs, strict=True)])
    return total + per_feature(shift, total)


def product_rate(numerics: Numerics) -> float:
    """How fast matrix products are here, as a multiple of their rate in full float32."""
    bits = max(16, jnp.finfo(numerics.dtype).bits)
    is_plain = bits == 32 and not numerics.is_reduced
    return 1 if is_plain else profile().product_rates[bits]
