"""The reference: expand the free weights into the whole matrix. It never lists the group."""

import math
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from gequiv.device.memory import require_room
from gequiv.device.profile import profile
from gequiv.groups import Rep
from gequiv.groups.bases.pairs import OrbitBasis
from gequiv.groups.blocks import split_blocks
from gequiv.ops.indexing import gathers
from gequiv.ops.indexing.memory_order import stored
from gequiv.ops.indexing.reorder import joined, take, undone
from gequiv.ops.linear.features import Arrangement, Features, LinearMap, as_given, by_block
from gequiv.ops.linear.layout import Affine, Piece, all_pieces, pieces, weight_count
from gequiv.ops.numerics import Numerics, exact, per_feature

MAX_DENSE_BASIS = 2**14
MATRIX_COPIES = 3
"""The matrix, its gradient, and one of them in another order."""


def arrangement(rep: Rep, neighbour: Arrangement | None) -> Arrangement:
    """Any order is free, since it is the matrix that is reordered."""
    return (neighbour or by_block(rep)).flat


def build(layer: Affine, source: Arrangement, target: Arrangement) -> LinearMap:
    def apply(weights: tuple, x: Features, numerics: Numerics) -> Features:
        return shifted([numerics.matmul(x[0], weights[0])], weights[1])

    return LinearMap((matrix(source, target, layer.kernel), shift(target, layer.bias)), apply)


def plain(layer: Affine) -> tuple[jax.Array, jax.Array]:
    """`W` and `b` in the user's order."""
    target = as_given(layer.rep_out)
    full = matrix(as_given(layer.rep_in), target, layer.kernel)
    row = shift(target, layer.bias)
    return full, jnp.zeros(layer.rep_out.dim, full.dtype) if row is None else row[0][0]


def shift(target: Arrangement, bias: jax.Array | None) -> Features | None:
    """The bias as one row of features."""
    if bias is None:
        return None
    return target.split(matrix(as_given(target.rep.group.trivial()), target, bias))


def shifted(x: Features, row: Features | None) -> Features:
    return x if row is None else [a + per_feature(b, a) for a, b in zip(x, row, strict=True)]


def matrix(source: Arrangement, target: Arrangement, weights: jax.Array) -> jax.Array:
    """(inputs, outputs), each in its arrangement's flat order."""
    rep_in, rep_out = source.rep, target.rep
    require_room(
        MATRIX_COPIES * rep_in.dim * rep_out.dim * weights.dtype.itemsize,
        f"The dense matrix of a layer from {rep_in.dim:,} to {rep_out.dim:,} features",
        "Narrow the layer. On sets, pairs and lattices, implementation='auto' applies a layer "
        "without forming its matrix.",
    )
    blocked = by_block(rep_out).flat
    if len(weights) and is_gathered(rep_in, rep_out):
        if target != blocked and rep_in.dim * rep_out.dim <= profile().max_gathered_entries:
            return _gathered(source, target, 1, weights)
        full = _gathered(source, blocked, _run(rep_out), weights)
    else:
        rows = ([_expand(piece, weights) for piece in row] for row in pieces(rep_in, rep_out))
        full = joined([joined(row, 1) for row in rows], 0)
        full = take(full, source.order_in(by_block(rep_in)), 0)
    return take(full, target.order_in(blocked), 1)


def is_gathered(rep_in: Rep, rep_out: Rep) -> bool:
    """Whether one gather gives the matrix, with its outputs `by_block`."""
    is_small = rep_in.dim * rep_out.dim <= profile().max_gathered_entries * _run(rep_out)
    return is_small and rep_in.is_signed_permutation and rep_out.is_signed_permutation


def _run(rep_out: Rep) -> int:
    return math.gcd(*(block.channels for block in split_blocks(rep_out.generators)))


def _gathered(source: Arrangement, target: Arrangement, run: int, weights: jax.Array) -> jax.Array:
    """The matrix from one gather, where each `run` of its columns is a run of the weights too."""
    index, scale = _table(source, target, run)
    full = gathers.shared(weights.reshape(-1, run), index)
    if (scale != 1).any():
        full *= jnp.asarray(scale[..., None], full.dtype)
    return stored(full).reshape(len(index), -1)


@lru_cache(maxsize=64)
def _table(source: Arrangement, target: Arrangement, run: int) -> tuple[np.ndarray, np.ndarray]:
    """For each run of entries, the run of weights and the factor that it is multiplied by."""
    orders = source.order, target.order[::run]
    rows, columns = undone(orders[0], source.rep.dim), undone(orders[1], target.rep.dim)
    shape = len(orders[0]), len(orders[1])
    index, scale = np.zeros(shape, np.int32), np.zeros(shape)
    for piece in all_pieces(source.rep, target.rep):
        if (basis := piece.orbits).size:
            ins, outs = rows[piece.source.positions.T], columns[piece.target.positions[::run].T]
            places = ins[:, None, :, None], outs[:, None]
            numbers = np.arange(piece.start // run, piece.stop // run)
            index[places] = numbers.reshape(*piece.shape[:2], -1)[basis.index]
            scale[places] = basis.scale[:, :, None, None]
    return index, scale


def _expand(piece: Piece, weights: jax.Array) -> jax.Array:
    source, target, basis = piece.source, piece.target, piece.basis
    if isinstance(basis, OrbitBasis) and basis.size * basis.index.size > MAX_DENSE_BASIS:
        expanded = entries(piece, weights, ())
    else:
        maps = basis.rows().toarray().reshape(basis.size, source.sites, target.sites)
        expanded = exact(weights).einsum("rst,rcd->stcd", maps, piece.of(weights))
    return expanded.swapaxes(1, 2).reshape(source.positions.size, target.positions.size)


def entries(piece: Piece, weights: jax.Array, pairs: tuple[np.ndarray, ...]) -> jax.Array:
    """(..., channels in, channels out), at an index of (source, target) sites of permutations."""
    basis = piece.orbits
    index, scale = basis.index[pairs], jnp.asarray(basis.scale[pairs], weights.dtype)
    if not basis.size:
        return jnp.zeros((*index.shape, *piece.shape[1:]), weights.dtype)
    return gathers.shared(jnp.asarray(piece.of(weights)), index) * scale[..., None, None]


def project(rep_in: Rep, rep_out: Rep, full: np.ndarray) -> tuple[np.ndarray, float]:
    """The free weights of the equivariant matrix nearest to `full`, and its distance from it."""
    dtype = complex if np.iscomplexobj(full) or rep_in.is_complex or rep_out.is_complex else float
    weights, squares = np.zeros(weight_count(rep_in, rep_out), dtype), 0.0
    for piece in all_pieces(rep_in, rep_out):
        entries = full[
            piece.source.positions.T[:, None, :, None], piece.target.positions.T[:, None]
        ]
        entries = entries.reshape(piece.source.sites * piece.target.sites, -1)
        if piece.basis.size:
            rows = piece.basis.rows().astype(dtype)
            solved = sparse.linalg.splu((rows.conj() @ rows.T).tocsc()).solve(rows.conj() @ entries)
            weights[piece.start : piece.stop] = solved.ravel()
            entries = entries - rows.T @ solved
        squares += np.square(np.abs(entries)).sum()
    return weights, squares**0.5
