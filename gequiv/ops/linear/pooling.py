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
from gequiv.ops.linear.features import Arrangement, Features, LinearMap
from gequiv.ops.linear.layout import Affine, Piece, all_pieces, pieces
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
    if all(_patterns(piece) for piece in all_pieces(rep_in, rep_out)):
        return None
    return (
        "features that are invariant, or belong to the points, pairs or triples of sets that the "
        "group permutes freely and independently"
    )


def least_order(*reps: Rep) -> int:
    """A bound on the group's order, from the largest set. It lists nothing."""
    letters = reps[0].group.essential_generators
    blocks = (block for rep in reps for block in split_blocks(rep.generators))
    known = filter(None, (as_tuples(block.action.take(letters)) for block in blocks))
    largest = max((side for tuples in known for side in tuples.shape), default=1)
    return math.factorial(min(largest, 20)) // 2


def _patterns(piece: Piece) -> tuple[Pattern, ...]:
    return getattr(piece.basis, "patterns", None) or ()


def _tuples(rep: Rep, block: Block) -> Tuples:
    tuples = as_tuples(block.action.take(rep.group.essential_generators))
    assert tuples is not None
    return tuples


@lru_cache(maxsize=64)
def arrangement(rep: Rep) -> Arrangement:
    labels = _labels(rep.group)
    parts = []
    for block in split_blocks(rep.generators):
        tuples = _tuples(rep, block)
        parts.append(np.full((*tuples.shape, block.channels), GAP))
        axes = zip(tuples.sets, tuples.points.T, strict=True)
        places = (labels[key][points] if key in labels else points for key, points in axes)
        parts[-1][*places] = block.positions.T
    return Arrangement(rep, "tuples", tuple(parts))


@lru_cache(maxsize=64)
def _labels(group: Group) -> dict[Generators, np.ndarray]:
    """Each set's points, numbered as the group's own features first meet them.

    Any numbering would do. With this one, most representations need no gather at a net's ends.
    """
    labels: dict[Generators, np.ndarray] = {}
    for block in split_blocks(group.generators):
        if tuples := as_tuples(block.action.take(group.essential_generators)):
            in_order = tuples.points[block.positions[0].argsort()]
            for key, points in zip(tuples.sets, in_order.T, strict=True):
                labels.setdefault(key, np.unique(points, return_index=True)[1].argsort().argsort())
    return labels


def terms(rep_in: Rep, rep_out: Rep) -> list[PoolingTerm]:
    """Those with the fewest axes first, so that they are added up before they are spread."""
    every = []
    for i, row in enumerate(pieces(rep_in, rep_out)):
        for j, piece in enumerate(row):
            for number, pattern in enumerate(map(sorted, _patterns(piece))):
                kept, placed = tuple(a for a, _ in pattern), tuple(b for _, b in pattern)
                every.append(PoolingTerm(i, j, number, kept, placed))
    return sorted(every, key=lambda term: (len(term.placed), sorted(term.placed)))


def product_sizes(rep_in: Rep, rep_out: Rep) -> list[tuple[int, int, int]]:
    """For each term: its sites, and its channels in and out."""
    grid = pieces(rep_in, rep_out)
    sizes = []
    for term in terms(rep_in, rep_out):
        piece = grid[term.source][term.target]
        sides = _tuples(rep_in, piece.source).shape
        sizes.append((math.prod(sides[axis] for axis in term.kept), *piece.shape[1:]))
    return sizes


def _recombination(piece: Piece, shape: tuple[int, ...]) -> np.ndarray:
    """(terms, stored maps), for sums that are divided by the root of their length."""
    patterns = _patterns(piece)
    signs = [
        [(-1) ** len(term - stored) if term >= stored else 0 for stored in patterns]
        for term in patterns
    ]
    lengths = [math.prod(shape) / math.prod(shape[a] for a, _ in term) for term in patterns]
    return np.sqrt(lengths)[:, None] * signs * piece.orbits.magnitudes


def build(layer: Affine, source: Arrangement, target: Arrangement) -> LinearMap:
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
        sums = [_sums(part) for part in _without_gaps(source, x)]
        outputs: list[Features] = [[] for _ in target.parts]
        for term in chosen:
            matrix = matrices[term.source][term.target][term.number]
            mixed = numerics.einsum("...c,cd->...d", sums[term.source][term.kept], matrix)
            axes = target.parts[term.target].ndim - 1
            outputs[term.target].append(_laid_along(mixed, term.placed, axes))
        for addends, shift in zip(outputs, shifts or (), strict=False):
            addends.insert(0, per_feature(shift, addends[0]))
        spread = map(_spread, outputs, target.parts)
        return _without_gaps(target, list(spread))

    return LinearMap((matrices, shifts), apply)


def _sums(x: jax.Array) -> dict[Axes, jax.Array]:
    """For each set of axes, the sum over the others, scaled to keep the variance."""
    axes = tuple(range(x.ndim - 2))
    sums = {axes: widened(x)}
    for count in reversed(axes):
        for kept in combinations(axes, count):
            gone = min(set(axes) - set(kept))
            larger = tuple(sorted((*kept, gone)))
            sums[kept] = sums[larger].sum(1 + larger.index(gone)) * x.shape[1 + gone] ** -0.5
    return sums | {axes: x}


def _laid_along(x: jax.Array, placed: Axes, axes: int) -> jax.Array:
    x = x.transpose(0, *(1 + np.argsort(placed)).tolist(), -1)
    return jnp.expand_dims(x, [1 + axis for axis in range(axes) if axis not in placed])


def _spread(terms: Features, part: np.ndarray) -> jax.Array:
    total = added(terms)
    return jnp.broadcast_to(total, (len(total), *part.shape))


def _without_gaps(held: Arrangement, features: Features) -> Features:
    """Zeros in the gaps. An activation fills them again, so a layer does this on both sides."""
    cleared = []
    for block, x in zip(split_blocks(held.rep.generators), features, strict=True):
        sets = _tuples(held.rep, block).sets
        for a, b in combinations(range(len(sets)), 2):
            if sets[a] == sets[b]:
                first, second = (jax.lax.broadcasted_iota(np.int32, x.shape, 1 + i) for i in (a, b))
                x = jnp.where(first == second, jnp.zeros((), x.dtype), x)
        cleared.append(x)
    return cleared
