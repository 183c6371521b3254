"""Reorder an axis by a gather whose gradient is a gather too.

That of a plain one is a scatter, which on a CPU can take thirty times as long.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gequiv.device.profile import profile
from gequiv.jax_tools.types import Array
from gequiv.ops.numerics import added

GAP = -1
"""In an order, a place that gets a zero."""
MAX_AXES = 6


def take(array: Array, order: np.ndarray, axis: int) -> jax.Array:
    """`jnp.take`, for an `order` that has no position twice, and may have a `GAP`."""
    array = jnp.asarray(array)
    size, axis = array.shape[axis], axis % array.ndim
    if len(order) == size and (transposition := _as_transposition(order)):
        shape, axes = transposition
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        inner = tuple(range(axis, axis + len(shape)))
        split = array.reshape(*before, *shape, *after)
        return jnp.moveaxis(split, [axis + i for i in axes], inner).reshape(array.shape)
    back = undone(order, size)
    gaps = bool((order == GAP).any()), bool((back == GAP).any())
    forth = jnp.asarray(order.astype(np.int32))
    return _take.bind(array, forth, jnp.asarray(back), axis=axis, gaps=gaps)


def joined(parts: Sequence[jax.Array], axis: int) -> jax.Array:
    """`jnp.concatenate`, for parts that may repeat their entries.

    On a CPU, XLA can miscompile three or more of those side by side: LLVM merges their divisions
    into one, and vectorises that wrongly. A sum of padded parts keeps the divisions apart.
    """
    if len(parts) < 3 or not profile().miscompiles_joins:
        return jnp.concatenate(parts, axis)
    ends = np.cumsum([0, *(part.shape[axis] for part in parts)]).tolist()

    def padded(part: jax.Array, start: int, stop: int) -> jax.Array:
        widths = [(0, 0)] * part.ndim
        widths[axis] = start, ends[-1] - stop
        return jnp.pad(part, widths)

    return added(list(map(padded, parts, ends, ends[1:])))


def undone(order: np.ndarray, size: int) -> np.ndarray:
    """The order that puts each of `size` positions back."""
    back = np.full(size, GAP, np.int32)
    back[order[order != GAP]] = np.flatnonzero(order != GAP)
    return back


def _as_transposition(order: np.ndarray) -> tuple[list[int], list[int]] | None:
    """A shape and an order of its axes that give `order`, which then needs no table."""
    strides, sides, starts = list[int](), list[int](), order
    while len(starts) > 1:
        steps = np.diff(starts)
        sides.insert(0, int(np.append(steps != steps[0], True).argmax()) + 1)
        strides.insert(0, -steps[0])
        starts = starts[:: sides[0]]
        if len(sides) > MAX_AXES:
            return None
    shape = [sides[i] for i in np.argsort(strides)]
    axes = np.argsort(np.argsort(strides)).tolist()
    if math.prod(shape) != len(order):
        return None
    is_same = np.array_equal(order, np.arange(len(order)).reshape(shape).transpose(axes).ravel())
    return (shape, axes) if is_same else None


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


def _batched(
    operands: tuple, axes: tuple, *, axis: int, gaps: tuple
) -> tuple[jax.Array, int | None]:
    # The tables are constants, but a mapped loop or branch may repeat them along its batch.
    tables = (
        table if mapped is None else jax.lax.index_in_dim(table, 0, mapped, keepdims=False)
        for table, mapped in zip(operands[1:], axes[1:], strict=True)
    )
    if axes[0] is not None and axes[0] <= axis:
        axis += 1
    return _take.bind(operands[0], *tables, axis=axis, gaps=gaps), axes[0]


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
