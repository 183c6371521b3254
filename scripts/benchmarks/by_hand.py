"""Layers on sets, graphs and matrices as their users write them, with channels last."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp


class Structure(NamedTuple):
    maps: int
    layer: Callable[[jax.Array, jax.Array], jax.Array]
    """(weights of shape (maps, channels in, channels out), x) -> the result."""
    pooled: Callable[[jax.Array], jax.Array]
    """The invariant features."""


def _set_layer(w: jax.Array, x: jax.Array) -> jax.Array:
    return x @ w[0] + x.mean(axis=1, keepdims=True) @ w[1]


def _matrix_layer(w: jax.Array, x: jax.Array) -> jax.Array:
    rows, columns = x.mean(axis=2, keepdims=True), x.mean(axis=1, keepdims=True)
    return x @ w[0] + (rows @ w[1] + rows.mean(axis=1, keepdims=True) @ w[2]) + columns @ w[3]


def _diagonal(x: jax.Array) -> jax.Array:
    return (x * jnp.eye(x.shape[1])[:, :, None]).sum(axis=2)


def _graph_layer(w: jax.Array, x: jax.Array) -> jax.Array:
    """The 15 maps, with the small terms added up before they are spread."""
    nodes = jnp.stack([x.mean(axis=2), x.mean(axis=1), _diagonal(x)])
    totals = nodes[1:].mean(axis=2, keepdims=True)
    channels = w.shape[1:]
    spread = jnp.einsum("kbnc,jkcd->jbnd", nodes, w[2:11].reshape(3, 3, *channels))
    constant = jnp.einsum("kbnc,jkcd->jbnd", totals, w[11:].reshape(2, 2, *channels))
    along_rows, on_diagonal = spread[0] + constant[0], spread[2] + constant[1]
    return (
        x @ w[0]
        + (x @ w[1]).swapaxes(1, 2)
        + along_rows[:, :, None]
        + spread[1][:, None]
        + on_diagonal[:, :, None] * jnp.eye(x.shape[1])[:, :, None]
    )


SET = Structure(2, _set_layer, lambda x: x.mean(axis=1))
MATRIX = Structure(4, _matrix_layer, lambda x: x.mean(axis=(1, 2)))
GRAPH = Structure(
    15, _graph_layer, lambda x: jnp.hstack([x.mean(axis=(1, 2)), _diagonal(x).mean(axis=1)])
)


def net(structure: Structure, params: list, x: jax.Array) -> jax.Array:
    """Hidden ReLU layers, then one invariant output."""
    for w, b in params[:-1]:
        x = jax.nn.relu(structure.layer(w, x) + b)
    return structure.pooled(x) @ params[-1][0] + params[-1][1]
