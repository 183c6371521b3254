"""One layer as a pure function, an NNX module and a Linen module, all with the same weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import linen, nnx, traverse_util

import gequiv as gq

Function = Callable[[Any, jax.Array], Any]


class Forms(NamedTuple):
    pure: Function
    params: Any
    nnx: nnx.Module
    linen: linen.Module
    variables: dict
    """Linen's collections, with any keys for its streams under "rngs"."""
    mutable: str | bool = False

    def by_linen(self, variables: dict, x: jax.Array) -> Any:
        collections = {name: value for name, value in variables.items() if name != "rngs"}
        return self.linen.apply(collections, x, rngs=variables.get("rngs"), mutable=self.mutable)


def of_gequiv(name: str, *args: Any, **modes: Any) -> Forms:
    """A layer with parameters, none of which is left at 0 or 1. `modes` go to the Flax modules."""
    module = getattr(gq.nn, name)(*args, **modes, rngs=nnx.Rngs(0))
    rng, state = np.random.default_rng(0), nnx.state(module, nnx.Param)

    def moved(leaf: jax.Array) -> jax.Array:
        return jax.device_put(np.float32(np.asarray(leaf) + 0.01 * rng.normal(size=leaf.shape)))

    nnx.update(module, jax.tree.map(moved, state))
    named = dict(module.params)
    named |= {f"layers_{i}": layer for i, layer in enumerate(named.pop("layers", []))}
    in_linen = getattr(gq.linen, name)(*args, **modes)
    return Forms(module.pure.apply, module.params, module, in_linen, {"params": named})


def of_flax(module: nnx.Module, in_linen: linen.Module, params: dict, **others: Any) -> Forms:
    """One of Flax's layers. Compiled, its Linen form is what one would write in plain JAX."""
    for path, value in traverse_util.flatten_dict(params).items():
        nnx.update(module, traverse_util.unflatten_dict({path: value}))
    forms = Forms(None, params, module, in_linen, {"params": params} | others)
    return forms._replace(pure=lambda params, x: forms.by_linen({"params": params} | others, x))


class InNnx(nnx.Module):
    def __init__(self, function: Function, params: dict) -> None:
        self.function, self.names = function, tuple(params)
        for name, value in params.items():
            setattr(self, name, nnx.Param(value))

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.function({name: getattr(self, name)[...] for name in self.names}, x)


class InLinen(linen.Module):
    function: Function
    shapes: tuple[tuple[str, tuple[int, ...]], ...]

    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        zeros = linen.initializers.zeros
        return self.function({name: self.param(name, zeros, s) for name, s in self.shapes}, x)


def by_hand(function: Function, **params: jax.Array) -> Forms:
    """A function of a dict of arrays, in the modules that one would write around it."""
    shapes = tuple((name, value.shape) for name, value in params.items())
    modules = InNnx(function, params), InLinen(function, shapes)
    return Forms(function, params, *modules, {"params": params})
