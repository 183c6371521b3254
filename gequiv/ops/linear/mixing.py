"""A constant matrix, applied along the first axis of an array."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gequiv.ops.numerics import Numerics, added, widened

MAX_TERMS = 8


def is_fused(terms: int) -> bool:
    """Whether `mixed` adds up so many terms one by one, and not in a matrix product."""
    return 0 < terms <= MAX_TERMS


def mixed(matrix: np.ndarray, array: jax.Array, numerics: Numerics) -> jax.Array:
    """`tensordot(matrix, array, 1)`.

    A small matrix makes too thin a product. It is applied as a sum of elementwise terms, which fuse
    with their neighbours, such as an activation.
    """
    if not all(map(is_fused, matrix.shape)):
        return numerics.einsum("qs,s...->q...", matrix, array)
    return _mix.bind(array.astype(numerics.dtype), rows=tuple(map(tuple, matrix.tolist())), axis=0)


def summed(array: jax.Array, *, rows: tuple, axis: int) -> jax.Array:
    """What the primitive computes. JAX's own gradient of this would be sums along a short axis."""
    terms = jnp.split(widened(array), array.shape[axis], axis)
    others = [i for i in range(array.ndim) if i != axis]
    pairs = zip(np.array(rows, terms[0].dtype).T, terms, strict=True)
    total = added([np.expand_dims(column, others) * term for column, term in pairs])
    return total.astype(array.dtype)


def _batched(operands: tuple, axes: tuple, *, rows: tuple, axis: int) -> tuple[jax.Array, int]:
    return _mix.bind(*operands, rows=rows, axis=axis + (axes[0] <= axis)), axes[0]


_mix = Primitive("mix")
_mix.def_impl(jax.jit(summed, static_argnames=("rows", "axis")))
_mix.def_abstract_eval(
    lambda array, *, rows, axis: array.update(
        shape=(*array.shape[:axis], len(rows), *array.shape[axis + 1 :])
    )
)
ad.deflinear2(
    _mix,
    lambda cotangent, _, *, rows, axis: [
        _mix.bind(cotangent, rows=tuple(zip(*rows, strict=True)), axis=axis)
    ],
)
batching.primitive_batchers[_mix] = _batched
mlir.register_lowering(_mix, mlir.lower_fun(summed, multiple_results=False))
