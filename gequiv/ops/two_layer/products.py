"""Batched products with a hidden layer, whose gradients stay on a CPU's fast path.

XLA gives a product to its slower library if the left operand is transposed, and it folds any
transpose that it can see into the product. So the small operands pass through barriers.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.lax import optimization_barrier as barrier
from jax.typing import ArrayLike

from gequiv.ops.numerics import Numerics, added

Product = Callable[[jax.Array, jax.Array], jax.Array]


def spread(numerics: Numerics, x: ArrayLike, weights: jax.Array) -> jax.Array:
    """(..., rows, features) and (..., features, neurons) to (..., rows, neurons)."""
    return _bilinear(
        lambda x, weights: numerics.matmul(barrier(x), weights),
        numerics.matmul,
        lambda x, change: numerics.einsum("...it,...in->...tn", barrier(x.mT), change),
    )(jnp.asarray(x, numerics.dtype), weights)


def collect(numerics: Numerics, hidden: jax.Array, weights: jax.Array) -> jax.Array:
    """(..., rows, neurons) and (..., features, neurons) to (..., features, rows)."""
    return _bilinear(
        lambda hidden, weights: barrier(numerics.matmul(hidden, barrier(weights.mT))).mT,
        lambda change, weights: barrier(numerics.matmul(change, weights.mT)).mT,
        partial(collect_change, numerics),
    )(hidden, weights)


def collect_change(numerics: Numerics, hidden: jax.Array, change: jax.Array) -> jax.Array:
    """`collect` for a tangent of the weights. It is the transpose of this that is fast."""
    return barrier(numerics.einsum("...in,...tn->...it", change, hidden))


def _bilinear(value: Product, along_left: Product, along_right: Product) -> Product:
    """One product in three spellings: for its value, and for a tangent of each operand."""
    product = jax.custom_jvp(value)

    @partial(product.defjvp, symbolic_zeros=True)
    def one_each(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        (left, right), (left_dot, right_dot) = primals, tangents
        changes = [] if isinstance(left_dot, SymbolicZero) else [along_left(left_dot, right)]
        changes += [] if isinstance(right_dot, SymbolicZero) else [along_right(left, right_dot)]
        return product(left, right), added(changes)

    return product
