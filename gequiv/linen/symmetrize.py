"""The group average of any module or function."""

from collections.abc import Mapping
from typing import Any

from flax import linen
from flax.core import FrozenDict

from gequiv import pure
from gequiv.jax_tools.rep_trees import Reps
from gequiv.jax_tools.types import PyTree
from gequiv.linen.base import DeclaredModule
from gequiv.pure.base import set_fields


class Symmetrize(DeclaredModule, layer=pure.Symmetrize):
    """The group average of any module or function, as a Linen module.

    Its arguments are those of `gequiv.nn.Symmetrize`, except that `module` is a Linen module or a
    function. Its only variables are those of the wrapped module. Around a recurrent cell, it is a
    cell that `linen.RNN` takes.

    `rep_in` must describe every array in a call, with None for one that stays as it is.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import linen
        >>> import gequiv as gq
        >>> net = gq.linen.Symmetrize(linen.Dense(1), gq.groups.symmetric(2).natural())
        >>> x = jnp.array([[1.0, 3.0], [3.0, 1.0]])
        >>> dense = {"kernel": jnp.eye(2, 1), "bias": jnp.zeros(1)}
        >>> y = net.apply({"params": {"module": dense}}, x)
        >>> y.tolist()  # the dense layer alone would give 1 and 3
        [[2.0], [2.0]]
    """

    def __post_init__(self) -> None:
        set_fields(self, rep_in=_frozen(self.rep_in), rep_out=_frozen(self.rep_out))
        super().__post_init__()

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
        averaging = self.pure.averaging
        if not isinstance(self.module, linen.Module):
            return averaging.average(self.module, x, args, kwargs)
        inputs, call_once = averaging.bound(x, args, kwargs)
        if self.is_initializing():
            call_once(self.module, inputs)
        module, variables = self.module.unbind()
        rngs = {name: self.make_rng(name) for name in self.scope.rngs}  # type: ignore[union-attr]

        def call(*given: Any, **named: Any) -> PyTree:
            return module.apply(variables, *given, **named, rngs=rngs, mutable=True)[0]

        out = averaging.average(call, x, args, kwargs)
        if not self.is_initializing() and any(map(self.is_mutable_collection, variables)):
            call_once(self.module, inputs)  # under jit, only its changes of state remain
        return out

    @linen.nowrap
    def initialize_carry(self, *args: Any, **kwargs: Any) -> PyTree:
        """Return the initial state of a wrapped recurrent cell, passing all arguments on to it.

        That state must be invariant, as Flax's default of zeros is.
        """
        return self.module.initialize_carry(*args, **kwargs)

    @property
    def num_feature_axes(self) -> int:
        """The number of feature axes in the input of a wrapped recurrent cell."""
        return self.module.num_feature_axes


def _frozen(reps: Reps) -> Reps:
    """The same tree, in containers that can be hashed."""
    if isinstance(reps, Mapping):
        return FrozenDict({key: _frozen(part) for key, part in reps.items()})
    return tuple(map(_frozen, reps)) if type(reps) in (list, tuple) else reps
