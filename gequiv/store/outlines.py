"""A module as its fingerprint sees it: without the routes that gequiv's layers take."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from gequiv.groups import Rep
from gequiv.ops.linear.masks import Mask
from gequiv.ops.types import Params, PyTree
from gequiv.pure.attention import MultiHeadAttention
from gequiv.pure.base import arguments
from gequiv.pure.batch_norm import BatchNorm
from gequiv.pure.conv import Conv
from gequiv.pure.network import Network
from gequiv.pure.norms import LayerNorm
from gequiv.pure.symmetrize import Averaging
from gequiv.store.traces import digest, fingerprint, with_gradient

_Routed = Network | Conv | LayerNorm | BatchNorm | MultiHeadAttention
"""The layers whose traced form depends on the device."""


def outlined(module: nnx.Module) -> nnx.Module:
    """A copy for `fingerprint`, whose trace is the same on every route and device."""
    module = nnx.clone(module)
    for _, own in list(nnx.iter_modules(module)):
        for name, value in list(vars(own).items()):
            if isinstance(value, _Routed) and type(value).__module__.startswith("gequiv."):
                setattr(own, name, _Outline(value))
            elif isinstance(value, Averaging):
                setattr(own, name, replace(value, chunk_size=1))
    return module


class _Outline:
    """Stands for one of gequiv's networks. Its results are made of its arguments' hash."""

    def __init__(self, network: _Routed) -> None:
        self._network = network
        self._mark = np.frombuffer(digest(_arguments(network)).encode(), np.uint8)

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_network"), name)

    def apply(self, params: Params, *given: PyTree, **named: PyTree) -> jax.Array:
        return self._marked(self._network.apply, params, *given, **named)

    def path_terms(self, params: Params, offset: float) -> jax.Array:
        assert isinstance(self._network, Network)
        return self._marked(self._network.path_terms, params, offset)

    def _marked(
        self, method: Callable[..., jax.Array], *given: PyTree, **named: PyTree
    ) -> jax.Array:
        zeros = jnp.zeros_like(method(*jax.lax.stop_gradient(given), **named))
        leaves = jax.tree.leaves((self._mark, given, named))
        return sum((jnp.sum(leaf).astype(zeros.dtype) for leaf in leaves), zeros)


def _arguments(value: object) -> object:
    if isinstance(value, _Routed):
        given = arguments(value)
        for key in ("implementation", "kernel_init", "bias_init"):
            given.pop(key, None)
        if given.get("mask") is None:
            given.pop("mask", None)
        dtypes = {key: given[key] and np.dtype(given[key]) for key in ("dtype", "param_dtype")}
        return {key: _arguments(own) for key, own in (given | dtypes).items()}
    if isinstance(value, Rep | Mask):
        return value.fingerprint
    if isinstance(value, tuple):
        return list(map(_arguments, value))
    if callable(value):
        return fingerprint(with_gradient(value), jax.ShapeDtypeStruct((2, 3), np.float32))
    return value
