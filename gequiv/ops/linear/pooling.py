"""Maps between sets, pairs and products of sets, as sums over some axes and broadcasts.

A stored basis map joins the tuples whose points are equal in one pattern and differ otherwise. To
join those that are equal in *at least* a pattern, sum the input over its other axes and repeat the
result along the output's. By inclusion and exclusion, the first kind is a signed sum of the second.

A block is held as a full (rows, *axes, channels) array, with gaps where a point would occur twice.
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Group, Rep
from gequiv.groups.bases.pairs import Pattern
from gequiv.groups.blocks import Block, split_blocks
from gequiv.groups.generators import Generators
from gequiv.groups.structure.tuples import Tuples, as_tuples
from gequiv.ops.indexing.reorder import GAP
from gequiv.ops.linear.features import Arrangement, Features, Map
from gequiv.ops.linear.layout import Affine, Piece, pieces
from gequiv.ops.numerics import Numerics, added, exact, per_feature, widened

Axes = tuple[int, ...]


class PoolingTerm(NamedTuple):
    """Keep some axes of one input block, mix its channels, and lay it along an output's axes."""

    source: int
    target: int
    number: int
    """Of its basis map, among those between the two blocks."""
    kept: Axes
    placed: Axes
    """The output's axis for each kept one."""


def needs(rep_in: Rep, rep_out: Rep) -> str | None:
    if all(_patterns(piece) for row in pieces(rep_in, rep_out) for piece in row):
        return None
    return (
        "features that are invariant, or belong to the points, pairs or triples of sets that the "
        "group permutes freely and independently"
    )


def least_order(*reps: Rep) -> int:
    """A bound on the group's order, from the largest set. It lists nothing."""
    letters = reps[0].group.essential_generators
    found = (
        as_tuples(b.action.take(letters)) for rep in reps for b in split_blocks(rep.generators)
    )
    largest = max((side for own in found if own for side in own.shape), default=1)
    return math.factorial(min(largest, 20)) // 2


def _patterns(piece: Piece) -> tuple[Pattern, ...]:
    return getattr(piece.basis, "patterns", None) or ()


def _tuples(rep: Rep, block: Block) -> Tuples:
    found = as_tuples(block.action.take(rep.group.essential_generators))
    assert found is not None
    return found


@lru_cache(maxsize=64)
def arrangement(rep: Rep) -> Arrangement:
    parts, labels = [], _labels(rep.group)
    for block in split_blocks(rep.generators):
        own = _tuples(rep, block)
        parts.append(np.full((*own.shape, block.channels), GAP))
        axes = zip(own.sets, own.points.T, strict=True)
        places = (labels[key][points] if key in labels else points for key, points in axes)
        parts[-1][*places] = block.positions.T
    return Arrangement(rep, "tuples", tuple(parts))


@lru_cache(maxsize=64)
def _labels(group: Group) -> dict[Generators, np.ndarray]:
    """Each set's points, numbered as the group's own features first meet them.

    Any numbering would do. With this one, most representations need no gather at a net's ends.
    """
    found: dict[Generators, np.ndarray] = {}
    for block in split_blocks(group.generators):
        if own := as_tuples(block.action.take(group.essential_generators)):
            for key, points in zip(
                own.sets, own.points[block.positions[0].argsort()].T, strict=True
            ):
                found.setdefault(key, np.unique(points, return_index=True)[1].argsort().argsort())
    return found


def terms(rep_in: Rep, rep_out: Rep) -> list[PoolingTerm]:
    """Those with the fewest axes first, so that they are added up before they are spread."""
    found = [
        PoolingTerm(
            i, j, number, tuple(a for a, _ in sorted(own)), tuple(b for _, b in sorted(own))
        )
        for i, row in enumerate(pieces(rep_in, rep_out))
        for j, piece in enumerate(row)
        for number, own in enumerate(_patterns(piece))
    ]
    return sorted(found, key=lambda term: (len(term.placed), sorted(term.placed)))


def product_sizes(rep_in: Rep, rep_out: Rep) -> list[tuple[int, int, int]]:
    """For each term: its sites, and its channels in and out."""
    sizes, grid = [], pieces(rep_in, rep_out)
    for term in terms(rep_in, rep_out):
        piece = grid[term.source][term.target]
        sides = _tuples(rep_in, piece.source).shape
        sizes.append((math.prod(sides[axis] for axis in term.kept), *piece.shape[1:]))
    return sizes


def _recombination(piece: Piece, shape: tuple[int, ...]) -> np.ndarray:
    """(terms, stored maps), for sums that are divided by the root of their length."""
    patterns = _patterns(piece)
    signs = [[(own >= part) * (-1) ** len(own - part) for part in patterns] for own in patterns]
    lengths = [math.prod(shape) / math.prod(shape[a] for a, _ in own) for own in patterns]
    return np.sqrt(lengths)[:, None] * signs * piece.orbits.magnitudes


def build(layer: Affine, source: Arrangement, target: Arrangement) -> Map:
    rep_in, rep_out, kernel, bias = layer

    def recombined(piece: Piece, part: np.ndarray) -> jax.Array:
        mixing = _recombination(piece, part.shape[:-1])
        return exact(kernel).einsum("mr,rcd->mcd", mixing, piece.of(kernel))

    rows = zip(pieces(rep_in, rep_out), source.parts, strict=True)
    matrices = [[recombined(piece, part) for piece in row] for row, part in rows]
    (constants,) = pieces(rep_out.group.trivial(), rep_out)
    shifts = None if bias is None else [piece.of(bias).ravel() for piece in constants]
    chosen = terms(rep_in, rep_out)

    def apply(weights: tuple, x: Features, numerics: Numerics) -> Features:
        matrices, shifts = weights
        sums = [_sums(own) for own in _without_gaps(source, x)]
        outputs: list[Features] = [[] for _ in target.parts]
        for term in chosen:
            matrix, own = matrices[term.source][term.target][term.number], outputs[term.target]
            mixed = numerics.einsum("...c,cd->...d", sums[term.source][term.kept], matrix)
            own.append(_laid_along(mixed, term.placed, target.parts[term.target].ndim - 1))
        for own, shift in zip(outputs, shifts or (), strict=False):
            own.insert(0, per_feature(shift, own[0]))
        spread = map(_spread, outputs, target.parts)
        return _without_gaps(target, list(spread))

    return Map((matrices, shifts), apply)


def _sums(x: jax.Array) -> dict[Axes, jax.Array]:
    """For each set of axes, the sum over the others, scaled to keep the variance."""
    axes = tuple(range(x.ndim - 2))
    found = {axes: widened(x)}
    for count in reversed(axes):
        for kept in combinations(axes, count):
            gone = min(set(axes) - set(kept))
            larger = tuple(sorted((*kept, gone)))
            found[kept] = found[larger].sum(1 + larger.index(gone)) * x.shape[1 + gone] ** -0.5
    return found | {axes: x}


def _laid_along(x: jax.Array, placed: Axes, axes: int) -> jax.Array:
    x = x.transpose(0, *(1 + np.argsort(placed)).tolist(), -1)
    return jnp.expand_dims(x, [1 + axis for axis in range(axes) if axis not in placed])


def _spread(terms: Features, part: np.ndarray) -> jax.Array:
    total = added(terms)
    return jnp.broadcast_to(total, (len(total), *part.shape))


def _without_gaps(own: Arrangement, features: Features) -> Features:
    """Zeros in the gaps. An activation fills them again, so a layer does this on both sides."""
    cleared = []
    for block, x in zip(split_blocks(own.rep.generators), features, strict=True):
        sets = _tuples(own.rep, block).sets
        for a, b in combinations(range(len(sets)), 2):
            if sets[a] == sets[b]:
                one, other = (jax.lax.broadcasted_iota(np.int32, x.shape, 1 + i) for i in (a, b))
                x = jnp.where(one == other, jnp.zeros((), x.dtype), x)
        cleared.append(x)
    return cleared
