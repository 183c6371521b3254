"""The group average of any module or function."""

from typing import Any

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.nn.base import declared_by, forwarded
from gequiv.ops.arrays import as_array
from gequiv.ops.types import PyTree


class Symmetrize(nnx.Module):
    """`f(x) = 1/|G| sum_g rep_out(g)^-1 module(g x)`, at |G| times the module's cost.

    Every element sees the same dropout masks. The module's own state, such as batch statistics,
    moves as in one call on `x`.

    The group moves `x` alone. In a call `f(x, c)`, every element sees the same `c`, which is right
    only if `c` is invariant. If `c` moves too, as a mask of legal moves does, join it to `x`: give
    `rep_in = rep_x + rep_c`, call with `jnp.concatenate([x, c], -1)`, and split it in the module.

    Args:
        module: An NNX module or a function of (..., inputs) arrays.
        rep_in: The group's action on the inputs.
        rep_out: Its action on the outputs. Default: they are invariant, and may be any pytree.
        chunk_size: How many elements are evaluated together, which bounds memory in both passes.
            Default: as many as make a few thousand rows on a CPU, and more on an accelerator.

    >>> import gequiv as gq
    >>> pair = gq.groups.symmetric(2).natural()
    >>> gq.nn.Symmetrize(lambda x: x[..., 0], pair)(jax.numpy.array([1.0, 3.0])).tolist()
    2.0
    """

    rep_in = forwarded("rep_in")
    rep_out = forwarded("rep_out")

    @declared_by(pure.Symmetrize)
    def __init__(self, layer: pure.Symmetrize) -> None:
        self.pure = layer.averaging
        self.module: Any = layer.module

    def __call__(self, x: ArrayLike, *args: Any, **kwargs: Any) -> PyTree:
        x = as_array(x)
        if not isinstance(self.module, nnx.Module):
            return self.pure.average(lambda x: self.module(x, *args, **kwargs), x)

        def call_a_copy(x: jax.Array) -> PyTree:
            streams = {k: nnx.clone(v) for k, v in kwargs.items() if isinstance(v, nnx.Rngs)}
            return nnx.clone(self.module)(x, *args, **kwargs | streams)

        out = self.pure.average(call_a_copy, x)
        has_state = jax.tree.leaves(nnx.state(self.module, nnx.Not(nnx.Param)))
        if has_state or any(isinstance(value, nnx.Rngs) for value in kwargs.values()):
            self.module(x, *args, **kwargs)  # under jit, only the changes of state remain of this
        return out
