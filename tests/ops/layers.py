"""Parameters and results of layers, with as little to compile as can be."""

from functools import partial

import jax
import numpy as np

from gequiv.ops.linear.layout import all_pieces
from tests import oracles


def random_params(layer, rng):
    dtype = jax.dtypes.canonicalize_dtype(layer.param_dtype)
    shapes = jax.tree.map(lambda spec: np.empty(spec.shape, dtype), layer.parameter_specs())
    return oracles.random_like(shapes, rng)


@partial(jax.jit, static_argnums=0)
def value_and_gradients(layer, params, x):
    out, pull_back = jax.vjp(layer.apply, params, x)
    return out, pull_back(out)


def expanded(net, params):
    """The (W, b) of each layer of a LEN without masks, in NumPy."""

    def matrix(rep_in, rep_out, weights):
        full = np.zeros((rep_in.dim, rep_out.dim), oracles.doubled(weights).dtype)
        for piece in all_pieces(rep_in, rep_out):
            source, target = piece.source, piece.target
            maps = piece.basis.rows().toarray().reshape(-1, source.sites, target.sites)
            entries = np.einsum("rst,rcd->csdt", maps, piece.of(oracles.doubled(weights)))
            full[source.positions[:, :, None, None], target.positions] = entries
        return full

    return [
        (
            matrix(layer.rep_in, layer.rep_out, weights.get("kernel", [])),
            matrix(layer.rep_in.group.trivial(), layer.rep_out, weights.get("bias", []))[0],
        )
        for layer, weights in zip(net.layers, params["layers"], strict=True)
    ]


def rowwise_error(function, rep_in, rep_out, x):
    """`oracles.worst_error` in one call, for a function that treats each row alone."""
    ins, outs = oracles.elements(rep_in, rep_out)  # the first is the identity
    moved = oracles.doubled(function(np.einsum("gij,nj->gni", ins, x).astype(x.dtype)))
    gaps = moved - np.einsum("gij,nj->gni", outs, moved[0])
    return np.linalg.norm(gaps, axis=(1, 2)).max() / max(np.linalg.norm(moved[0]), 1e-30)
