"""The group average of any module or function."""

from typing import Any

import jax
from flax import nnx

from gequiv import pure
from gequiv.jax_tools.types import PyTree
from gequiv.nn.base import declared_by, forwarded


class Symmetrize(nnx.Module):
    """Make any module or function equivariant by averaging it over the group.

    Use it for a model that you cannot build from the other layers. It costs one call of the module
    for each element of the group, so for a plain multilayer perceptron prefer `LEN` or
    `GroupAveragedMLP`. It computes::

        f(x) = 1/|G| sum_g rep_out(g)^-1 module(g x)

    A call takes and returns the shapes that the module does, and averaging adds no parameters.
    Every element sees the same dropout masks. The module's own state, such as batch statistics,
    changes as in one call on `x`. Where an element exchanges two unequal sides of a grid, the
    module must take both shapes.

    `rep_in` must describe every array in a call. For `f(x, c)`, give `(rep_x, rep_c)` if `c` moves
    too, as a mask of legal moves does, and `(rep_x, None)` if it stays. For `f(x, mask=m)`, give
    `(rep_x, {"mask": None})`. In that way `Symmetrize(cell, (state, x), (state, y))` is an
    equivariant recurrent cell, which `nnx.RNN` takes.

    Args:
        module: An NNX module, or a function of arrays of shape `(..., inputs)`.
        rep_in: The group's action on the inputs, as a `Rep`, a `Field` for a grid, or a pytree of
            those that matches them, with None for a part that stays as it is. A tuple matches one
            argument that is a tuple, or as many separate arguments.
        rep_out: The same for the outputs. By default they are invariant, and may be any pytree. An
            output of one feature may leave out its last axis.
        chunk_size: How many elements of the group are evaluated together, which bounds the memory
            of both the forward and the backward pass. By default it is as many as make a few
            thousand rows on a CPU, and more on an accelerator or outside `jit`. On a `Field` of a
            group of up to 48 elements, the default is for speed, and bounds no gradient's memory.
        reduction: "mean" (the default), or "logmeanexp" if the module gives logarithms, which may
            have any size. Then it is `exp(f)` that is averaged and equivariant. A sign or a phase
            in `rep_out` makes the result complex, and an amplitude that cancels is 0 up to
            rounding, with a finite logarithm.

    Raises:
        LimitError: If the group is too large to list.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> averaged = gq.nn.Symmetrize(lambda x: x[..., 0], pair)
        >>> averaged(jnp.array([[1.0, 3.0], [3.0, 1.0]])).tolist()
        [2.0, 2.0]
    """

    rep_in = forwarded("rep_in")
    rep_out = forwarded("rep_out")

    @declared_by(pure.Symmetrize)
    def __init__(self, layer: pure.Symmetrize) -> None:
        self.pure = layer.averaging
        """How the average is taken, apart from the module that is averaged."""
        self.module: Any = layer.module
        """The module or function that is averaged."""

    def __call__(self, x: PyTree, *args: Any, **kwargs: Any) -> PyTree:
        """Average the module's outputs over all images of the input.

        Args:
            x: An array of shape `(..., features)`, or a pytree that matches `rep_in`.
            *args: Further arguments for the module. A tuple `rep_in` must describe those that
                hold arrays.
            **kwargs: Keyword arguments for the module. A dict at the end of that tuple must
                describe those that hold arrays.

        Returns:
            The average, with the structure and the shapes of the module's output.
        """
        if not isinstance(self.module, nnx.Module):
            return self.pure.average(self.module, x, args, kwargs)

        graph, *states = nnx.split(self.module, nnx.Param, ...)

        def call_a_copy(*given: Any, **named: Any) -> PyTree:
            streams = {k: nnx.clone(v) for k, v in named.items() if isinstance(v, nnx.Rngs)}
            return nnx.merge(graph, *states, copy=True)(*given, **named | streams)

        out = self.pure.average(call_a_copy, x, args, kwargs)
        has_state = jax.tree.leaves(states[1])
        if has_state or any(isinstance(value, nnx.Rngs) for value in kwargs.values()):
            x, call = self.pure.bound(x, args, kwargs)
            call(self.module, x)  # under jit, only its changes of state remain
        return out

    def initialize_carry(self, *args: Any, **kwargs: Any) -> PyTree:
        """Return the initial state of a wrapped recurrent cell, passing all arguments on to it.

        That state must be invariant, as Flax's default of zeros is.
        """
        return self.module.initialize_carry(*args, **kwargs)

    @property
    def num_feature_axes(self) -> int:
        """The number of feature axes in the input of a wrapped recurrent cell."""
        return self.module.num_feature_axes
