"""Equivariant maps in a real Fourier basis, where they are block-diagonal.

Features travel as one (sites, rows, channels) array a block, so both transforms are single matrix
products and an activation needs no reordering.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.groups.blocks import block_order, split_blocks
from gequiv.groups.fourier import irreducibles, spectrum
from gequiv.ops.linear.layout import Piece, pieces, take
from gequiv.ops.numerics import Numerics, exact
from gequiv.ops.platform import platform

Features = list[jax.Array]


class Family(NamedTuple):
    """Irreducibles whose blocks have equal shapes, and so share one batched product."""

    members: tuple[int, ...]
    size: int
    counts_in: tuple[int, ...]
    """For each input block, the length of the axis that the map mixes."""
    counts_out: tuple[int, ...]


@lru_cache(maxsize=64)
def families(rep_in: Rep, rep_out: Rep) -> tuple[Family, ...]:
    """Those that occur on both sides. The others are mapped to zero."""
    group = rep_in.group
    sides = [
        [spectrum(group, block.action).analysis for block in split_blocks(rep.generators)]
        for rep in (rep_in, rep_out)
    ]
    found: dict[tuple, list[int]] = defaultdict(list)
    for number, irrep in enumerate(irreducibles(group)):
        counts = [tuple(len(parts[number]) for parts in side) for side in sides]
        if all(any(side) for side in counts):
            found[len(irrep.frame), *counts].append(number)
    return tuple(Family(tuple(members), *key) for key, members in found.items())


def operations(rep_in: Rep, rep_out: Rep) -> int:
    """Multiplications a row, transforms included."""
    sides = [split_blocks(rep.generators) for rep in (rep_in, rep_out)]
    total = sum(block.channels * block.sites**2 for side in sides for block in side)
    for family in families(rep_in, rep_out):
        inputs = np.dot(family.counts_in, [block.channels for block in sides[0]])
        outputs = np.dot(family.counts_out, [block.channels for block in sides[1]])
        total += len(family.members) * family.size * int(inputs * outputs)
    return total


@lru_cache(maxsize=256)
def _coupling(rep_in: Rep, rep_out: Rep, i: int, j: int, family: Family) -> np.ndarray:
    """(members, count in, count out, basis maps): each basis map's Fourier blocks."""
    piece = pieces(rep_in, rep_out)[i][j]
    synthesis = spectrum(rep_in.group, piece.source.action).synthesis
    analysis = spectrum(rep_in.group, piece.target.action).analysis
    maps = piece.basis.rows().reshape(-1, piece.target.sites).tocsr()
    blocks = []
    for k in family.members:
        half = (maps @ analysis[k][:, 0].T).reshape(piece.basis.size, piece.source.sites, -1)
        blocks.append((synthesis[k][:, 0] @ half).transpose(1, 2, 0))
    return np.array(blocks)


def blocks(rep_in: Rep, rep_out: Rep, weights: jax.Array) -> list[jax.Array]:
    """One (members, inputs, outputs) array a family."""

    def part(family: Family, i: int, j: int, piece: Piece) -> jax.Array:
        coupling = _coupling(rep_in, rep_out, i, j, family)
        entries = exact(weights).einsum("kfgr,rcd->kfgcd", coupling, piece.of(weights))
        members, count_in, _, channels, _ = entries.shape
        return entries.swapaxes(2, 3).reshape(members, count_in * channels, -1)

    return [
        jnp.block(
            [
                [part(family, i, j, piece) for j, piece in enumerate(row) if family.counts_out[j]]
                for i, row in enumerate(pieces(rep_in, rep_out))
                if family.counts_in[i]
            ]
        )
        for family in families(rep_in, rep_out)
    ]


def _transform(parts: tuple[np.ndarray, ...], chosen: tuple[Family, ...]) -> np.ndarray:
    """(coefficients, sites), by family, member, component and the mixed axis."""
    sites = parts[0].shape[-1]
    rows = [parts[k].swapaxes(0, 1).reshape(-1, sites) for f in chosen for k in f.members]
    return np.vstack([np.empty((0, sites)), *rows])


def apply(
    rep_in: Rep, rep_out: Rep, matrices: list[jax.Array], features: Features, numerics: Numerics
) -> Features:
    group, chosen, rows = rep_in.group, families(rep_in, rep_out), features[0].shape[1]
    sources, targets = split_blocks(rep_in.generators), split_blocks(rep_out.generators)

    gathered: list[list[jax.Array]] = [[] for _ in chosen]
    for i, (block, array) in enumerate(zip(sources, features, strict=True)):
        analysis = _transform(spectrum(group, block.action).analysis, chosen)
        coefficients = numerics.einsum("qs,sbc->qbc", analysis, array)
        sizes = [len(f.members) * f.size * f.counts_in[i] for f in chosen]
        parts = jnp.split(coefficients, np.cumsum(sizes[:-1], dtype=int))
        for family, part, inputs in zip(chosen, parts, gathered, strict=False):
            members, count = len(family.members), family.counts_in[i]
            part = part.reshape(members, family.size, count, rows, block.channels).swapaxes(2, 3)
            inputs.append(part.reshape(members, family.size * rows, count * block.channels))

    scattered = [[jnp.zeros((0, rows, block.channels), numerics.dtype)] for block in targets]
    for family, inputs, matrix in zip(chosen, gathered, matrices, strict=True):
        mixed = numerics.matmul(jnp.concatenate(inputs, axis=2), matrix)
        sizes = [n * block.channels for n, block in zip(family.counts_out, targets, strict=True)]
        parts = jnp.split(mixed, np.cumsum(sizes[:-1], dtype=int), axis=2)
        for j, (block, part) in enumerate(zip(targets, parts, strict=True)):
            lines, count = len(family.members) * family.size, family.counts_out[j]
            part = part.reshape(lines, rows, count, block.channels).swapaxes(1, 2)
            scattered[j].append(part.reshape(lines * count, rows, block.channels))

    return [
        numerics.einsum(
            "sq,qbc->sbc",
            _transform(spectrum(group, block.action).synthesis, chosen).T,
            jnp.concatenate(parts),
        )
        for block, parts in zip(targets, scattered, strict=True)
    ]


def split(rep: Rep, x: jax.Array, *, inner: bool) -> Features:
    """(rows, dim), in inner order or the representation's own, to one array a block."""
    found = split_blocks(rep.generators)
    x = x if inner else take(x, block_order(found), 1)
    parts = jnp.split(x, np.cumsum([b.positions.size for b in found[:-1]], dtype=int), axis=1)
    pairs = zip(found, parts, strict=True)
    if inner:
        return [part.reshape(len(x), b.sites, b.channels).swapaxes(0, 1) for b, part in pairs]
    moved = [part.reshape(len(x), b.channels, b.sites).transpose(2, 0, 1) for b, part in pairs]
    return _in_memory(moved)


def join(rep: Rep, features: Features, *, inner: bool) -> jax.Array:
    """The inverse of `split`."""
    axes, features = ((1, 0, 2), features) if inner else ((1, 2, 0), _in_memory(features))
    parts = [f.transpose(axes).reshape(f.shape[1], f.shape[0] * f.shape[2]) for f in features]
    x = jnp.concatenate(parts, axis=1)
    return x if inner else take(x, np.argsort(block_order(split_blocks(rep.generators))), 1)


def _in_memory(features: Features) -> Features:
    """Stop XLA from folding a transposition into a transform: a CPU's thin products are slow."""
    if platform() != "cpu":
        return features
    return [jax.lax.optimization_barrier(f.reshape(len(f), -1)).reshape(f.shape) for f in features]
