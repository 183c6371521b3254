"""Reorder an axis by a gather whose gradient is a gather too.

That of a plain one is a scatter, which on a CPU can take thirty times as long.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gequiv.ops.types import Array

GAP = -1
"""In an order, a place that gets a zero."""


def take(array: Array, order: np.ndarray, axis: int) -> jax.Array:
    """`jnp.take`, for an `order` that has no position twice, and may have a `GAP`."""
    array = jnp.asarray(array)
    size, axis = array.shape[axis], axis % array.ndim
    stride = int(order[1]) if len(order) == size > 1 else 1
    if len(order) == size > 0 and stride > 0 and size % stride == 0:  # a transposition needs no table
        grid = np.arange(size).reshape(-1, stride)
        if np.array_equal(order, grid.T.ravel()):
            split = array.reshape(*array.shape[:axis], *grid.shape, *array.shape[axis + 1 :])
            return split.swapaxes(axis, axis + 1).reshape(array.shape)
    back = undone(order, size)
    gaps = bool((order == GAP).any()), bool((back == GAP).any())
    return _take.bind(
        array, *map(jnp.asarray, (order.astype(np.int32), back)), axis=axis, gaps=gaps
    )


def undone(order: np.ndarray, size: int) -> np.ndarray:
    """The order that puts each of `size` positions back."""
    back = np.full(size, GAP, np.int32)
    back[order[order != GAP]] = np.flatnonzero(order != GAP)
    return back


def _gather(
    array: jax.Array, order: jax.Array, back: jax.Array, *, axis: int, gaps: tuple[bool, bool]
) -> jax.Array:
    if not array.shape[axis]:
        return jnp.zeros(_resized(array.shape, axis, len(order)), array.dtype)
    taken = jnp.take(array, order, axis, mode="clip")
    if not gaps[0]:
        return taken
    is_gap = jax.lax.broadcast_in_dim(order == GAP, taken.shape, (axis,))
    return jnp.where(is_gap, jnp.zeros((), taken.dtype), taken)


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _transposed(
    cotangent: jax.Array, _: object, order: Array, back: Array, *, axis: int, gaps: tuple
) -> list[jax.Array | None]:
    cotangent = ad.instantiate_zeros(cotangent)
    return [_take.bind(cotangent, back, order, axis=axis, gaps=gaps[::-1]), None, None]


def _batched(operands: tuple, axes: tuple, *, axis: int, gaps: tuple) -> tuple[jax.Array, int]:
    return _take.bind(*operands, axis=axis + (axes[0] <= axis), gaps=gaps), axes[0]


_take = Primitive("reorder")
_take.def_impl(jax.jit(_gather, static_argnames=("axis", "gaps")))
_take.def_abstract_eval(
    lambda array, order, _, *, axis, gaps: array.update(
        shape=_resized(array.shape, axis, order.shape[0])
    )
)
ad.defjvp(_take, lambda tangent, _, *tables, **how: _take.bind(tangent, *tables, **how), None, None)
ad.primitive_transposes[_take] = _transposed
batching.primitive_batchers[_take] = _batched
mlir.register_lowering(_take, mlir.lower_fun(_gather, multiple_results=False))
