"""The reference route: expand the free weights into the whole matrix. It never lists the group."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import linalg

from gequiv.groups import Rep
from gequiv.groups.intertwiners import OrbitBasis
from gequiv.ops import gathers
from gequiv.ops.linear.layout import Piece, from_inner, pieces, weight_count
from gequiv.ops.numerics import exact

MAX_DENSE_BASIS = 2**14


def inner_matrix(rep_in: Rep, rep_out: Rep, weights: jax.Array) -> jax.Array:
    """(inputs, outputs), with both in inner order."""
    return jnp.block(
        [[_expand(piece, weights) for piece in row] for row in pieces(rep_in, rep_out)]
    )


def matrix(rep_in: Rep, rep_out: Rep, weights: jax.Array) -> jax.Array:
    """(inputs, outputs)."""
    return from_inner(rep_out, from_inner(rep_in, inner_matrix(rep_in, rep_out, weights), 0), 1)


def _expand(piece: Piece, weights: jax.Array) -> jax.Array:
    source, target, basis = piece.source, piece.target, piece.basis
    shape = (source.positions.size, target.positions.size)
    if not basis.size:
        return jnp.zeros(shape, weights.dtype)
    if isinstance(basis, OrbitBasis) and basis.size * basis.index.size > MAX_DENSE_BASIS:
        scale = jnp.asarray(basis.scale, weights.dtype)
        entries = (
            gathers.shared(jnp.asarray(piece.of(weights)), basis.index) * scale[:, :, None, None]
        )
    else:
        maps = basis.rows().toarray().reshape(basis.size, source.sites, target.sites)
        entries = exact(weights).einsum("rst,rcd->stcd", maps, piece.of(weights))
    return entries.swapaxes(1, 2).reshape(shape)


def project(rep_in: Rep, rep_out: Rep, full: np.ndarray) -> tuple[np.ndarray, float]:
    """The free weights of the equivariant matrix nearest to `full`, and its distance from it."""
    if np.iscomplexobj(full):
        (real, gap), (imag, other) = (project(rep_in, rep_out, p) for p in (full.real, full.imag))
        return real + 1j * imag, np.hypot(gap, other)
    weights, squares = np.zeros(weight_count(rep_in, rep_out)), 0.0
    for piece in (piece for row in pieces(rep_in, rep_out) for piece in row):
        entries = full[
            piece.source.positions.T[:, None, :, None], piece.target.positions.T[:, None]
        ]
        entries = entries.reshape(piece.source.sites * piece.target.sites, -1)
        if piece.basis.size:
            rows = piece.basis.rows()
            solved = linalg.splu((rows @ rows.T).tocsc()).solve(rows @ entries)
            weights[piece.start : piece.stop] = solved.ravel()
            entries = entries - rows.T @ solved
        squares += np.square(entries).sum()
    return weights, squares**0.5
