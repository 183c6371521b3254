"""The equivariant maps between signed permutations: one for each orbit of pairs of sites."""

from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from gequiv.errors import LimitError
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels, pair_move
from gequiv.groups.structure.sets import are_independent
from gequiv.groups.structure.tuples import as_tuples
from gequiv.memory import require_bytes

MAX_PAIRS = 2**25

Pattern = frozenset[tuple[int, int]]
"""The (source axis, target axis) on which two tuples have the same point."""


class OrbitBasis:
    """Maps with disjoint supports: entry (i, o) belongs to map `index[i, o]`, with `scale[i, o]`.

    Entries that the signs force to zero have scale 0. Between tuples of points an orbit is a
    pattern of equal points, and those two tables are built only if something reads them.
    """

    def __init__(self, source: Generators, target: Generators) -> None:
        self._source, self._target = source, target
        self.patterns: tuple[Pattern, ...] | None = None
        """Each map's, if both blocks are tuples."""
        self._firsts: np.ndarray | None = None
        if orbits := _patterns(source, target):
            self.patterns, self._firsts, counts = orbits
        else:
            counts = np.bincount(self.index.ravel(), self.scale.ravel() != 0)
        self.counts = counts[counts > 0].astype(float)
        """How many entries each map has."""
        self.size = len(self.counts)

    @property
    def magnitudes(self) -> np.ndarray:
        """(size,): the absolute value that a map's entries share."""
        return np.sqrt(self._target.dim / self.counts)

    @property
    def anchors(self) -> np.ndarray:
        """(size,): one entry of each map, as `input * outputs + output`."""
        if self._firsts is not None:
            return self._firsts
        entries = np.flatnonzero(self.scale)
        return entries[np.unique(self.index.ravel()[entries], return_index=True)[1]]

    @property
    def index(self) -> np.ndarray:
        return self._tables[0]

    @property
    def scale(self) -> np.ndarray:
        return self._tables[1]

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        return pair_orbits(self._source, self._target)

    def rows(self) -> sparse.csr_array:
        """(size, inputs * outputs)."""
        entries = (self.scale.ravel(), (self.index.ravel(), np.arange(self.index.size)))
        return sparse.csr_array(entries, shape=(max(self.size, 1), self.index.size))[: self.size]


def _patterns(
    source: Generators, target: Generators
) -> tuple[tuple[Pattern, ...], np.ndarray, np.ndarray] | None:
    """The orbits, their first pairs and their sizes. All of them meet the first row."""
    if not (inputs := as_tuples(source)) or not (outputs := as_tuples(target)):
        return None
    if not are_independent(inputs.sets + outputs.sets):
        return None
    axes = product(range(len(inputs.sets)), range(len(outputs.sets)))
    shared = [(a, b) for a, b in axes if inputs.sets[a] == outputs.sets[b]]
    codes = np.zeros(target.dim, np.int64)
    for bit, (a, b) in enumerate(shared):
        codes += (outputs.points[:, b] == inputs.points[0, a]).astype(np.int64) << bit
    _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    patterns = (
        frozenset(pair for bit, pair in enumerate(shared) if code >> bit & 1)
        for code in codes[np.sort(firsts)].tolist()
    )
    return tuple(patterns), np.sort(firsts), counts[np.argsort(firsts)] * source.dim


def pair_orbits(source: Generators, target: Generators) -> tuple[np.ndarray, np.ndarray]:
    """`index` and `scale`. An orbit has no map if going round it flips its sign."""
    shape = (source.dim, target.dim)
    pairs = source.dim * target.dim
    what = f"A map between orbits of {source.dim:,} and {target.dim:,} features"
    advice = "Use shorter orbits, such as G.cosets(H)."
    if pairs > MAX_PAIRS:
        raise LimitError(f"{what} has {pairs:,} entries; the limit is {MAX_PAIRS:,}. {advice}")
    is_signed = source.flips.any() or target.flips.any()
    require_bytes(pairs * (100 if is_signed else 48), what, advice)
    moves = map(pair_move, source.perms, target.perms)
    if is_signed:
        # Follow (pair, +) and (pair, -) apart. An orbit that holds both must be zero.
        flips = (flip.ravel() for flip in map(np.logical_xor.outer, source.flips, target.flips))
        labels = orbit_labels(
            np.tile(move, 2) + np.int32(pairs) * np.concatenate([flip, ~flip])
            for move, flip in zip(moves, flips, strict=True)
        )
        plus, minus = labels[:pairs], labels[pairs:]
        sign = np.sign(minus - plus)
        index = np.zeros(pairs, np.int32)
        index[sign != 0] = np.unique(np.minimum(plus, minus)[sign != 0], return_inverse=True)[1]
    else:
        index, sign = orbit_labels(moves), np.ones(pairs)
    counts = np.bincount(index, weights=np.abs(sign))
    scale = sign * np.sqrt(target.dim / np.maximum(counts, 1))[index]
    return index.reshape(shape), scale.reshape(shape)
