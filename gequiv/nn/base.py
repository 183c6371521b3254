"""An NNX module that holds a pure layer's parameters."""

from typing import Any

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.ops.types import Params
from gequiv.pure.network import Network


def forwarded(name: str) -> Any:
    """A read-only attribute that lives on the pure layer."""
    return property(lambda self: getattr(self.pure, name), doc=f"The layer's `{name}`.")


class Front(nnx.Module):
    """`pure` is the layer from `gequiv.pure`, and `params` is what its methods take."""

    _names: tuple[str, ...] = ()

    def __init__(self, pure: Any, params: Params) -> None:
        self.pure = pure
        for name in self._names:
            setattr(self, name, nnx.Param(params[name]) if name in params else nnx.data(None))

    @property
    def params(self) -> Params:
        variables = {name: getattr(self, name) for name in self._names}
        return {name: variable[...] for name, variable in variables.items() if variable is not None}

    def __call__(self, x: ArrayLike) -> jax.Array:
        """(..., inputs) -> (..., outputs)."""
        return self.pure.apply(self.params, x)


class NetworkFront(Front):
    pure: Network
    rep_in = forwarded("rep_in")
    rep_out = forwarded("rep_out")
    implementation = forwarded("implementation")

    def implementation_for(self, rows: int = 1024, *, first_order: bool = False) -> str:
        """The implementation that a batch of `rows` gets on the current device.

        `first_order` asks for the trainer's choice, which may give up higher derivatives.
        """
        return self.pure.implementation_for(rows, first_order=first_order)
