"""Activations by name, with the conventions of the Barron paper."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gequiv.errors import InputError, suggest

Elementwise = Callable[[jax.Array], jax.Array]
Activation = str | Elementwise


def hard_sigmoid(x: jax.Array) -> jax.Array:
    """Rises from 0 at -1 to 1 at 1. `jax.nn.hard_sigmoid` is three times as wide."""
    return jnp.clip((x + 1) / 2, 0, 1)


def hat(x: jax.Array) -> jax.Array:
    """max(0, 1 - |x|)."""
    return jax.nn.relu(1 - jnp.abs(x))


def gelu(x: jax.Array, erf: Elementwise = jax.lax.erf) -> jax.Array:
    """x Phi(x) exactly. `jax.nn.gelu` defaults to an approximation."""
    return x * (1 + erf(x * 0.5**0.5)) / 2


def x_erf(x: jax.Array, erf: Elementwise = jax.lax.erf) -> jax.Array:
    """The even function that the paper's Remark 1 prints for GELU."""
    return x * erf(x)


def tanh_softplus(x: jax.Array) -> jax.Array:
    return jnp.tanh(jax.nn.softplus(x))


def bump(x: jax.Array) -> jax.Array:
    """exp(1 - 1 / (1 - x^2)) on (-1, 1) and 0 elsewhere: smooth, with a peak of 1."""
    inside = jnp.abs(x) < 0.999  # beyond this the value is below 1e-217, and derivatives overflow
    return jnp.where(inside, jnp.exp(1 - 1 / (1 - jnp.where(inside, x, 0) ** 2)), 0)


ACTIVATIONS: dict[str, Elementwise] = {
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "hard_tanh": jax.nn.hard_tanh,
    "hard_sigmoid": hard_sigmoid,
    "hat": hat,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "erf": jax.lax.erf,
    "softplus": jax.nn.softplus,
    "silu": jax.nn.silu,
    "mish": jax.nn.mish,
    "gelu": gelu,
    "celu": jax.nn.celu,
    "selu": jax.nn.selu,
    "x_erf": x_erf,
    "tanh_softplus": tanh_softplus,
    "bump": bump,
}


def canonical(activation: Activation) -> Activation:
    """The name of a known activation, however it was given; a user's own function as it is."""
    if callable(activation):
        return next((name for name, f in ACTIVATIONS.items() if f is activation), activation)
    if not isinstance(activation, str) or activation.lower() not in ACTIVATIONS:
        raise InputError(f"Unknown activation {activation!r}. {suggest(activation, ACTIVATIONS)}")
    return activation.lower()


def resolve(activation: Activation) -> Elementwise:
    """The function that `activation` is or names."""
    known = canonical(activation)
    return ACTIVATIONS[known] if isinstance(known, str) else known
