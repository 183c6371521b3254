"""The copies of an NNX module that a check calls, so that the module itself never changes."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from gequiv import nn
from gequiv.equivariance.gaps import in_double
from gequiv.jax_tools.conversion import is_inexact
from gequiv.jax_tools.trees import Path, path_of
from gequiv.ops.statistics.moments import symmetrize_moments

STRENGTH = 0.2
"""The noise on an array of weights, relative to their usual size."""


def repeatable(function: Callable) -> Callable:
    """For a module, a function whose every call starts from the module's present state."""
    if not isinstance(function, nnx.Module):
        return function
    return lambda x: without_dropout(function)(x)  # type: ignore[operator]


def without_dropout(model: nnx.Module) -> nnx.Module:
    """A copy. A random mask does not move with the input, so it would look like an error."""
    model = nnx.clone(model)
    for _, layer in nnx.iter_modules(model):
        _switch_on(layer, "deterministic")
        if isinstance(layer, nnx.Dropout):  # a call may overrule `deterministic`
            layer.rate = 0.0
        elif isinstance(layer, nn.Dropout):
            layer.pure = dataclasses.replace(layer.pure, rate=0.0)
    return model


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

    model = _with_parameters(model, lambda path, values, _: shaken(path, values))
    for _, layer in nnx.iter_modules(model):
        _switch_on(layer, "use_running_average")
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


def nudged(model: nnx.Module) -> nnx.Module:
    """A copy whose parameters are off in their last bit, which shows how much rounding matters."""
    random = np.random.default_rng(0)

    def off(_: Path, values: np.ndarray, epsilon: float) -> np.ndarray:
        return values * (1 + epsilon * random.choice([-1, 1], values.shape))

    return _with_parameters(model, off)


def _switch_on(layer: nnx.Module, mode: str) -> None:
    if mode in vars(layer):
        setattr(layer, mode, True)


def _with_parameters(
    model: nnx.Module, change: Callable[[Path, np.ndarray, float], np.ndarray]
) -> nnx.Module:
    """A copy. `change` gets each parameter's path, its values and the epsilon of its dtype."""

    def changed(keys: tuple, leaf: jax.Array) -> jax.Array:
        if not (is_inexact(leaf) and leaf.size):
            return leaf
        values = change(path_of(keys), in_double(leaf), float(jnp.finfo(leaf.dtype).eps))
        return jnp.asarray(values.astype(leaf.dtype))

    model = nnx.clone(model)
    nnx.update(model, jax.tree.map_with_path(changed, nnx.state(model, nnx.Param)))
    return model
