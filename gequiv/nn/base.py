"""What makes a layer of `gequiv.pure` into an NNX module."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.jax_tools.types import Params
from gequiv.pure.base import Layer
from gequiv.pure.initializers import boxed_for
from gequiv.pure.network import Network


def declared_by(layer: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give `__init__(self, layer, *, ...)` the arguments of a pure layer, in place of `layer`.

    The decorated method gets that layer, built and checked, and its own keyword arguments.
    """

    def decorate(init: Callable[..., None]) -> Callable[..., None]:
        module, _, *keywords = inspect.signature(init).parameters.values()
        fields = inspect.signature(layer).parameters.values()
        signature = inspect.Signature([module, *fields, *keywords])

        @functools.wraps(init)
        def build(self: nnx.Module, *args: Any, **kwargs: Any) -> None:
            try:
                signature.bind(self, *args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{layer.__name__}(): {error}") from None
            extras = {p.name: kwargs.pop(p.name) for p in keywords if p.name in kwargs}
            init(self, layer(*args, **kwargs), **extras)

        build.__signature__ = signature  # type: ignore[attr-defined]
        return build

    return decorate


_FORWARDED_DOCS = {
    "activation": "The activation of the hidden units, as a name or a function.",
    "depth": "The number of blocks.",
    "dropout_rate": "The probability with which dropout drops a value in training.",
    "factor": "A tuple with what each side of the grid is multiplied by.",
    "features_in": "The number of features of each element of the input.",
    "features_out": "The number of features of each element of the output.",
    "head": "The group's action on the features of one head.",
    "hidden": "A tuple with the group's action on each hidden layer.",
    "implementation": "The implementation asked for. `implementation_for` gives the one chosen.",
    "kernel_dilation": "The step between offsets, as a tuple if the axes have different ones.",
    "kernel_size": "A tuple with the side of the kernel's box along each axis of the grid.",
    "mask": "The mask of allowed weights, which `numpy.asarray` turns into booleans, or None.",
    "mlp_hidden": "The group's action on the hidden features of a block's MLP.",
    "neurons": "The number of hidden units that a call evaluates for each row.",
    "num_heads": "The number of heads.",
    "padding": 'The padding, as a name such as "SAME" or a pair (before, after) for each axis.',
    "rate": "The probability that an orbit is dropped.",
    "rep": "The group's action on the features, in the input and in the output.",
    "rep_in": "The group's action on the inputs.",
    "rep_out": "The group's action on the outputs.",
    "shape": "A tuple with the number of cells along each axis of the grid.",
    "space": "The group's action on the grid's coordinates.",
    "strides": "A tuple with the step between windows along each axis of the grid.",
    "width": "The number of orbits of hidden units.",
    "window": "A tuple with the side of the window along each axis of the grid.",
}


def forwarded(name: str) -> Any:
    """A read-only attribute that lives on the pure layer."""
    return property(lambda self: getattr(self.pure, name), doc=_FORWARDED_DOCS[name])


def first_parameters(layer: Layer, rngs: nnx.Rngs) -> Params:
    """`layer.init`, with the annotations of partitioned initialisers, for `nnx.Param`."""
    if not hasattr(rngs, "params"):
        raise InputError(f"rngs must be Flax's random streams, as in nnx.Rngs(0), not {rngs!r}.")
    return layer.init_boxed(rngs.params(), functools.partial(boxed_for, "nnx"))


class LayerModule(nnx.Module):
    """A module that holds the parameters of a layer from `gequiv.pure`, which does the work."""

    _names: tuple[str, ...] = ()

    def __init__(self, pure: Layer, params: Params) -> None:
        self.pure = pure
        """The layer from `gequiv.pure` that does the work, and whose methods take `params`."""
        for name in self._names:
            setattr(self, name, nnx.Param(params[name]) if name in params else nnx.data(None))

    @property
    def params(self) -> Params:
        """The parameters as a tree of plain arrays, in the form that the methods of `pure` take."""
        variables = {name: getattr(self, name) for name in self._names}
        return {name: variable[...] for name, variable in variables.items() if variable is not None}

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Apply the layer to `x` of shape `(..., inputs)`, giving `(..., outputs)`."""
        return self.pure.apply(self.params, x)


class NetworkModule(LayerModule):
    pure: Network
    """The layer from `gequiv.pure` that does the work, and whose methods take `params`."""
    rep_in = forwarded("rep_in")
    rep_out = forwarded("rep_out")
    implementation = forwarded("implementation")

    def implementation_for(self, rows: int = 1024, *, first_order: bool = False) -> str:
        """Name the implementation that a batch gets on the current device.

        Args:
            rows: The number of rows in the batch, over all of its leading axes.
            first_order: Whether to give the trainer's choice, which may give up every derivative
                but the reverse-mode gradient.

        Returns:
            A name such as "tiled" or "dense". If the layers of a `LEN` get different
            implementations, their names are joined by commas.
        """
        return self.pure.implementation_for(rows, first_order=first_order)
