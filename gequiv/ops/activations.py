"""Activations by name: those of `jax.nn`, with the conventions of the Barron paper."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gequiv.errors import InputError, suggest
from gequiv.jax_tools.types import DType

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
    "elu": jax.nn.elu,
    "relu6": jax.nn.relu6,
    "hard_silu": jax.nn.hard_silu,
    "log_sigmoid": jax.nn.log_sigmoid,
    "soft_sign": jax.nn.soft_sign,
    "sparse_plus": jax.nn.sparse_plus,
    "sparse_sigmoid": jax.nn.sparse_sigmoid,
    "squareplus": jax.nn.squareplus,
    "identity": jax.nn.identity,
}
ALIASES = {"swish": "silu", "hard_swish": "hard_silu"}

ON_COMPLEX = (
    "tanh",
    "sigmoid",
    "silu",
    "softplus",
    "log_sigmoid",
    "mish",
    "tanh_softplus",
    "soft_sign",
    "squareplus",
    "identity",
)
"""The others compare their argument with a threshold, or need JAX's erf, which is real."""

_NOT_ELEMENTWISE = ("softmax", "log_softmax", "glu", "standardize", "logsumexp", "logmeanexp")


def require_elementwise(activation: Activation) -> None:
    """Refuse the functions of `jax.nn` that mix their entries, and their names."""
    for mixing in _NOT_ELEMENTWISE:
        if activation == mixing or activation is getattr(jax.nn, mixing):
            raise InputError(
                f"An activation must act on each entry separately, and {mixing} mixes the hidden "
                "units. Choose an elementwise one, such as relu, tanh or silu."
            )


def canonical(activation: Activation) -> Activation:
    """The name of a known activation, however it was given; a user's own function as it is."""
    if callable(activation):
        return next((name for name, f in ACTIVATIONS.items() if f is activation), activation)
    require_elementwise(name := activation.lower() if isinstance(activation, str) else "")
    if name == "log1mexp":
        raise InputError(
            "log1mexp is NaN below 0, where about half of a layer's hidden values lie. Choose an "
            "activation that takes every real number, such as log_sigmoid."
        )
    if (name := ALIASES.get(name, name)) not in ACTIVATIONS:
        advice = suggest(activation, [*ACTIVATIONS, *ALIASES])
        raise InputError(f"Unknown activation {activation!r}. {advice}")
    return name


def resolve(activation: Activation, dtype: DType | None = None) -> Elementwise:
    """The function that `activation` is or names. Given a `dtype`, it must work within it."""
    known = canonical(activation)
    is_complex = dtype is not None and jnp.issubdtype(dtype, jnp.complexfloating)
    if not isinstance(known, str):
        if dtype is not None and not is_complex and _gives_complex(known, dtype):
            raise InputError(
                "The activation returns complex values, and the layer computes in "
                f"{jnp.dtype(dtype).name}. Build it with dtype=jnp.complex64."
            )
        return known
    if is_complex and known not in ON_COMPLEX:
        raise InputError(
            f"The activation {known} is for real numbers, and the inputs or parameters are "
            f"complex. Use one of {', '.join(ON_COMPLEX)}, or a function of your own."
        )
    return _complex_squareplus if is_complex and known == "squareplus" else ACTIVATIONS[known]


def _complex_squareplus(z: jax.Array) -> jax.Array:
    """JAX's own is for real numbers from 0.12 on."""
    return (z + jnp.sqrt(z * z + 4)) / 2


def _gives_complex(function: Elementwise, dtype: DType) -> bool:
    try:
        return jnp.iscomplexobj(jax.eval_shape(function, jax.ShapeDtypeStruct((1, 1), dtype)))
    except (TypeError, ValueError):  # it may want the layer's own shape
        return False
