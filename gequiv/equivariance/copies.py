"""The copies of an NNX module that a check calls, so that the module itself never changes."""

import dataclasses
from collections.abc import Callable
from types import MethodType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from gequiv import nn
from gequiv.equivariance.gaps import in_double
from gequiv.jax_tools.conversion import is_inexact
from gequiv.jax_tools.trees import Path, path_of
from gequiv.jax_tools.types import PyTree
from gequiv.ops.statistics.moments import symmetrize_moments
from gequiv.pure.base import PicklesFields

STRENGTH = 0.2
"""The noise on an array of weights, relative to their usual size."""


class Method(nnx.Module):
    """One method of a module, as a module."""

    def __init__(self, method: MethodType) -> None:
        self.owner, self.function = method.__self__, method.__func__

    def __call__(self, x: PyTree) -> PyTree:
        return self.function(self.owner, x)


def as_module(function: Callable) -> Any:
    """A module for a module's method, and anything else as it is."""
    is_method = isinstance(function, MethodType) and isinstance(function.__self__, nnx.Module)
    return Method(function) if is_method else function  # type: ignore[arg-type]


def repeatable(function: Callable) -> Callable:
    """For a module, a function whose every call starts from the module's present state."""
    if not isinstance(function, nnx.Module):
        return function
    return lambda x: without_dropout(function)(x)  # type: ignore[operator]


def without_dropout(model: nnx.Module) -> nnx.Module:
    """A copy. A random mask does not move with the input, so it would look like an error."""
    model = nnx.clone(model)
    for _, layer in nnx.iter_modules(model):
        _change(layer, "deterministic", True)
        # A call may overrule `deterministic`.
        _change(
            layer, "rate" if isinstance(layer, nnx.Dropout | nn.Dropout) else "dropout_rate", 0.0
        )
    return model


def in_float64(model: nnx.Module) -> nnx.Module:
    """A copy that computes in double precision. Call this, and the copy, with x64 enabled."""
    model = nnx.clone(model)
    nnx.update(model, jax.tree.map(doubled, nnx.state(model)))
    for _, layer in nnx.iter_modules(model):
        if hasattr(layer, "pure") or type(layer).__module__.startswith("flax."):
            _change(layer, "dtype", None)
    return model


def doubled(leaf: Any) -> Any:
    is_array = isinstance(leaf, jax.Array | np.ndarray)
    return jnp.asarray(in_double(leaf)) if is_array and is_inexact(leaf) else leaf


def perturbed(model: nnx.Module, *, with_shifts: bool) -> nnx.Module:
    """A copy in evaluation, with weights and running statistics that training might give it.

    The shifts are its biases and running means.
    """
    random = np.random.default_rng(0)

    def shaken(path: Path, values: np.ndarray) -> np.ndarray:
        if not with_shifts and {"bias", "mean"} & set(path):
            return values
        # Noise of size^(-1/4) gives a square matrix a gain of 1. What starts as a constant and is
        # no kernel, such as a bias, a scale or an embedding, meets features of order 1.
        is_constant = (values == values.flat[0]).all()
        least = 1.0 if is_constant and "kernel" not in path else values.size**-0.25
        size = max(least, np.sqrt(np.mean(np.abs(values) ** 2, where=np.isfinite(values))))
        noise = STRENGTH * size * random.normal(size=values.shape)
        # No sign changes, since a variance or a temperature must stay positive.
        return values + np.where(values.real * (values.real + noise) < 0, -noise, noise)

    def changed(keys: tuple, leaf: jax.Array) -> jax.Array:
        if not (is_inexact(leaf) and leaf.size):
            return leaf
        return jnp.asarray(shaken(path_of(keys), in_double(leaf)).astype(leaf.dtype))

    model = nnx.clone(model)
    nnx.update(model, jax.tree.map_with_path(changed, nnx.state(model, nnx.Param)))
    for _, layer in nnx.iter_modules(model):
        _change(layer, "use_running_average", True)
        if isinstance(layer, nnx.BatchNorm | nn.BatchNorm | nn.Normalizer):
            names = "mean", "var" if isinstance(layer, nnx.BatchNorm) else "variance"
            stored = [getattr(layer, name) for name in names]
            moments = [
                jnp.asarray(shaken((name,), in_double(old[...])), old[...].dtype)
                for name, old in zip(names, stored, strict=True)
            ]
            if not isinstance(layer, nnx.BatchNorm):  # as their own updates leave them
                moments = list(symmetrize_moments(layer.rep, *moments))
            for old, new in zip(stored, moments, strict=True):
                old[...] = new
    return model


def _change(layer: nnx.Module, setting: str, value: object) -> None:
    """If a layer has this setting. Those of gequiv's layers are mostly their pure layers'."""
    pure = vars(layer).get("pure")
    if setting in vars(layer):
        setattr(layer, setting, value)
    elif isinstance(pure, PicklesFields) and getattr(pure, setting, value) != value:
        layer.pure = dataclasses.replace(pure, **{setting: value})  # type: ignore[attr-defined, type-var]
