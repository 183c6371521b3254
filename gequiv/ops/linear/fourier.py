"""Equivariant maps in a real Fourier basis, where they are block-diagonal.

Features travel as one (sites, rows, channels) array a block, so each transform mixes its first axis
and an activation needs no reordering.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.device.profile import profile
from gequiv.groups import Rep
from gequiv.groups.bases.fourier import irreducibles, spectrum
from gequiv.groups.blocks import block_order, split_blocks
from gequiv.ops.indexing.memory_order import stored
from gequiv.ops.indexing.reorder import take
from gequiv.ops.linear import dense
from gequiv.ops.linear.features import Arrangement, Features, LinearMap, as_given, by_block
from gequiv.ops.linear.layout import Affine, Piece, pieces
from gequiv.ops.linear.mixing import is_fused, mixed
from gequiv.ops.numerics import Numerics, exact


class IrrepFamily(NamedTuple):
    """Irreducibles whose blocks have equal shapes, and so share one batched product."""

    members: tuple[int, ...]
    size: int
    counts_in: tuple[int, ...]
    """For each input block, the length of the axis that the map mixes."""
    counts_out: tuple[int, ...]


def needs(rep_in: Rep, rep_out: Rep) -> str | None:
    return "real representations" if rep_in.is_complex or rep_out.is_complex else None


@lru_cache(maxsize=64)
def families(rep_in: Rep, rep_out: Rep) -> tuple[IrrepFamily, ...]:
    """Those that occur on both sides. The others are mapped to zero."""
    group = rep_in.group
    sides = [
        [spectrum(group, block.action).analysis for block in split_blocks(rep.generators)]
        for rep in (rep_in, rep_out)
    ]
    members_of: dict[tuple, list[int]] = defaultdict(list)
    for number, irrep in enumerate(irreducibles(group)):
        counts = [tuple(len(parts[number]) for parts in side) for side in sides]
        if all(any(side) for side in counts):
            members_of[len(irrep.frame), *counts].append(number)
    return tuple(IrrepFamily(tuple(members), *key) for key, members in members_of.items())


def transforming(*reps: Rep) -> int:
    """The transforms' multiplications a row."""
    return sum(b.channels * b.sites**2 for rep in reps for b in split_blocks(rep.generators))


def operations(rep_in: Rep, rep_out: Rep) -> int:
    """Multiplications a row, transforms included."""
    sides = [split_blocks(rep.generators) for rep in (rep_in, rep_out)]
    total = transforming(rep_in, rep_out)
    for family in families(rep_in, rep_out):
        inputs = np.dot(family.counts_in, [block.channels for block in sides[0]])
        outputs = np.dot(family.counts_out, [block.channels for block in sides[1]])
        total += len(family.members) * family.size * int(inputs * outputs)
    return total


@lru_cache(maxsize=256)
def _coupling(rep_in: Rep, rep_out: Rep, i: int, j: int, family: IrrepFamily) -> np.ndarray:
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


def _blocks(rep_in: Rep, rep_out: Rep, weights: jax.Array) -> list[jax.Array]:
    """One (members, inputs, outputs) array a family."""

    def part(family: IrrepFamily, i: int, j: int, piece: Piece) -> jax.Array:
        coupling = _coupling(rep_in, rep_out, i, j, family)
        members, count_in, count_out, maps = coupling.shape
        free = stored(jnp.asarray(piece.of(weights)))
        entries = mixed(coupling.reshape(-1, maps), free, exact(weights))
        entries = entries.reshape(members, count_in, count_out, *piece.shape[1:])
        return stored(entries.swapaxes(2, 3)).reshape(members, count_in * piece.source.channels, -1)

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


def _transform(parts: tuple[np.ndarray, ...], chosen: tuple[IrrepFamily, ...]) -> np.ndarray:
    """(coefficients, sites), by family, member, component and the mixed axis."""
    sites = parts[0].shape[-1]
    rows = [parts[k].swapaxes(0, 1).reshape(-1, sites) for f in chosen for k in f.members]
    return np.vstack([np.empty((0, sites)), *rows])


def arrangement(rep: Rep, neighbour: Arrangement | None) -> Arrangement:
    """The transforms read and write a user's own order with one copy fewer than `rearranged`."""
    return as_given(rep) if neighbour == as_given(rep) else by_block(rep)


def build(layer: Affine, source: Arrangement, target: Arrangement) -> LinearMap:
    rep_in, rep_out, kernel, bias = layer
    first, last = source == as_given(rep_in), target == as_given(rep_out)

    def apply(weights: tuple, x: Features, numerics: Numerics) -> Features:
        is_unsafe = numerics.dtype == jnp.bfloat16 and profile().aborts_on_bfloat16_slices
        inner = numerics._replace(dtype=jnp.float32) if is_unsafe else numerics
        x = [part.astype(inner.dtype) for part in x]
        out = _multiply(rep_in, rep_out, weights[0], x[0] if first else x, inner, last=last)
        return dense.shifted([part.astype(numerics.dtype) for part in out], weights[1])

    return LinearMap((_blocks(rep_in, rep_out, kernel), dense.shift(target, bias)), apply)


def _multiply(
    rep_in: Rep,
    rep_out: Rep,
    matrices: list[jax.Array],
    x: Features | jax.Array,
    numerics: Numerics,
    *,
    last: bool,
) -> Features:
    """`x` may be a user's (rows, dim) array. The `last` layer's result is in the user's order."""
    chosen = families(rep_in, rep_out)
    targets = split_blocks(rep_out.generators)
    spectra = _analysed(rep_in, x, chosen, numerics)
    rows = spectra[0].shape[1]

    gathered: list[list[jax.Array]] = [[] for _ in chosen]
    for i, coefficients in enumerate(spectra):
        sizes = [len(f.members) * f.size * f.counts_in[i] for f in chosen]
        parts = jnp.split(coefficients, np.cumsum(sizes[:-1], dtype=int))
        for family, part, inputs in zip(chosen, parts, gathered, strict=False):
            members, count, channels = len(family.members), family.counts_in[i], part.shape[2]
            part = part.reshape(members, family.size, count, rows, channels).swapaxes(2, 3)
            inputs.append(stored(part).reshape(members, family.size * rows, count * channels))

    scattered = [[jnp.zeros((0, rows, block.channels), numerics.dtype)] for block in targets]
    for family, inputs, matrix in zip(chosen, gathered, matrices, strict=True):
        product = numerics.matmul(jnp.concatenate(inputs, axis=2), matrix)
        sizes = [n * block.channels for n, block in zip(family.counts_out, targets, strict=True)]
        parts = jnp.split(product, np.cumsum(sizes[:-1], dtype=int), axis=2)
        for j, (block, part) in enumerate(zip(targets, parts, strict=True)):
            lines, count = len(family.members) * family.size, family.counts_out[j]
            part = stored(part.reshape(lines, rows, count, block.channels)).swapaxes(1, 2)
            scattered[j].append(part.reshape(lines * count, rows, block.channels))
    return _synthesised(rep_out, scattered, chosen, numerics, last)


def _analysed(
    rep: Rep, x: Features | jax.Array, chosen: tuple[IrrepFamily, ...], numerics: Numerics
) -> Features:
    """(coefficients, rows, channels) for each block."""
    blocks = split_blocks(rep.generators)
    transforms = [_transform(spectrum(rep.group, b.action).analysis, chosen) for b in blocks]
    if isinstance(x, list):
        pairs = zip(transforms, x, strict=True)
        return [mixed(transform, stored(part), numerics) for transform, part in pairs]
    ends = np.cumsum([block.positions.size for block in blocks[:-1]], dtype=int)
    parts = jnp.split(take(x, block_order(blocks), 1), ends, axis=1)
    spectra = []
    for block, part, transform in zip(blocks, parts, transforms, strict=True):
        if is_fused(block.sites):
            lines = stored(part.reshape(len(x), *block.positions.shape))
            spectra.append(mixed(transform, jnp.moveaxis(lines, 2, 0), numerics))
        else:
            # A user's sites are innermost. A product there lets one copy do all the reordering.
            lines = stored(numerics.matmul(part.reshape(-1, block.sites), transform.T))
            spectra.append(lines.T.reshape(len(transform), len(x), block.channels))
    return spectra


def _synthesised(
    rep: Rep,
    spectra: list[Features],
    chosen: tuple[IrrepFamily, ...],
    numerics: Numerics,
    last: bool,
) -> Features:
    blocks = split_blocks(rep.generators)
    results = []
    for block, parts in zip(blocks, spectra, strict=True):
        transform = _transform(spectrum(rep.group, block.action).synthesis, chosen)
        rows = parts[0].shape[1]
        if last and not is_fused(block.sites):
            columns = [part.reshape(len(part), rows * block.channels).T for part in parts]
            lines = numerics.matmul(stored(jnp.hstack(columns)), transform)
        else:
            lines = mixed(transform.T, jnp.concatenate(parts), numerics)
            lines = stored(jnp.moveaxis(lines, 0, 2)) if last else lines
        results.append(lines.reshape(rows, block.positions.size) if last else lines)
    return [take(jnp.hstack(results), np.argsort(block_order(blocks)), 1)] if last else results
