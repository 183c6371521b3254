"""What makes a layer of `gequiv.pure` into an NNX module."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.ops.types import Params
from gequiv.pure.base import Layer
from gequiv.pure.initializers import boxed_for
from gequiv.pure.network import Network


def declared_by(layer: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give `__init__(self, layer, *, ...)` the arguments of a pure layer, in place of `layer`.

    The decorated method gets that layer, built and checked, and its own keyword arguments.
    """

    def decorate(init: Callable[..., None]) -> Callable[..., None]:
        module, _, *own = inspect.signature(init).parameters.values()
        signature = inspect.Signature([module, *inspect.signature(layer).parameters.values(), *own])

        @functools.wraps(init)
        def build(self: nnx.Module, *args: Any, **kwargs: Any) -> None:
            try:
                signature.bind(self, *args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{layer.__name__}(): {error}") from None
            extras = {p.name: kwargs.pop(p.name) for p in own if p.name in kwargs}
            init(self, layer(*args, **kwargs), **extras)

        build.__signature__ = signature  # type: ignore[attr-defined]
        return build

    return decorate


def forwarded(name: str) -> Any:
    """A read-only attribute that lives on the pure layer."""
    return property(lambda self: getattr(self.pure, name), doc=f"The layer's `{name}`.")


def first_parameters(layer: Layer, rngs: nnx.Rngs) -> Params:
    """`layer.init`, with the annotations of partitioned initialisers, for `nnx.Param`."""
    return layer.init_boxed(rngs.params(), functools.partial(boxed_for, "nnx"))


class LayerModule(nnx.Module):
    """`pure` is the layer from `gequiv.pure`, and `params` is what its methods take."""

    _names: tuple[str, ...] = ()

    def __init__(self, pure: Layer, params: Params) -> None:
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


class NetworkModule(LayerModule):
    pure: Network
    rep_in = forwarded("rep_in")
    rep_out = forwarded("rep_out")
    implementation = forwarded("implementation")

    def implementation_for(self, rows: int = 1024, *, first_order: bool = False) -> str:
        """The implementation that a batch of `rows` gets on the current device.

        `first_order` asks for the trainer's choice, which may give up higher derivatives.
        """
        return self.pure.implementation_for(rows, first_order=first_order)
