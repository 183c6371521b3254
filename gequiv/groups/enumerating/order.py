"""The order of a permutation group that is too large to list.

Random elements speed the search, but the answer is proved. Work is counted rather than timed, so a
group that is refused on one machine is refused on all.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from gequiv.chunks import chunks
from gequiv.errors import LimitError
from gequiv.groups.blocks import split_blocks
from gequiv.groups.enumerating.sampling import random_elements, round_length
from gequiv.groups.generators import Generators
from gequiv.groups.limits import MAX_ENTRIES
from gequiv.groups.orbits import inverses, orbit_labels, permutation_order, walk
from gequiv.memory import require_bytes

MAX_WORK = 2 * 10**9
"""Entries of permutations multiplied: a few seconds' worth."""
MAX_FACTORIAL = 10**6
CALL_WORK = 3000
"""What calling NumPy costs, in entries."""
TILE_ENTRIES = 2**16
SAMPLES = 3
"""So many random elements generate most groups."""
JORDAN_DEGREE = 8
"""From this many points on, there is a prime between n/2 and n - 2."""


def factorial(n: int) -> int:
    if n > MAX_FACTORIAL:
        raise LimitError(
            f"This group permutes {n:,} points freely, and the limit is {MAX_FACTORIAL:,}. Use "
            "fewer points."
        )
    return math.factorial(n)


def unlisted_order(generators: Generators) -> int:
    """The order of the group that some signed permutations generate."""
    distinct = Generators.direct_sum([block.action for block in split_blocks(generators)])
    budget = _Budget(distinct.dim)
    return math.prod(_factor_order(factor, budget) for factor in _direct_factors(distinct))


def _factor_order(generators: Generators, budget: _Budget) -> int:
    points = generators.signed_points()
    if len(points) == 1:
        return permutation_order(points[0])
    if not generators.flips.any():
        return _giant_order(points, budget) or _Chain(points, budget).order
    at_most = None
    if unsigned := _giant_order(generators.perms, budget):
        # Each permutation comes with at most 2^n signs, or half if it fixes their product.
        is_even = not (generators.flips.sum(axis=1) % 2).any()
        is_tied = is_even or (generators.determinants() == 1).all()
        at_most = unsigned << (generators.dim - int(is_tied))
    return _Chain(points, budget, at_most).order


class _Budget:
    def __init__(self, degree: int) -> None:
        self._degree = degree
        self._work = self._stored = 0

    def spend(self, work: int, stored: int = 0) -> None:
        self._work += work + CALL_WORK
        self._stored += stored
        if self._work > MAX_WORK or self._stored > MAX_ENTRIES:
            raise LimitError(
                f"The group is too large to list, and proving its order on {self._degree:,} "
                f"features takes more than the limit of {MAX_WORK:,} steps or {MAX_ENTRIES:,} "
                "stored entries. Leave out order=, which layers do not need, or take the group "
                "from gequiv.groups, which knows its order."
            )
        if stored:
            require_bytes(4 * stored, "Proving the group's order", "Layers do not need the order.")


def _direct_factors(generators: Generators) -> Iterator[Generators]:
    """Split the generators into sets that move different features, each on its own features."""
    points = np.arange(generators.dim)
    moved = (generators.perms != points) | generators.flips
    anchors = moved.argmax(axis=1)
    labels = orbit_labels(np.where(m, a, points) for m, a in zip(moved, anchors, strict=True))
    owners = np.where(moved.any(axis=1), labels[anchors], -1)
    for label in np.unique(owners[owners >= 0]):
        factor = generators.take(np.flatnonzero(owners == label).tolist())
        yield factor.on(np.flatnonzero(labels == label))


def _random_elements(perms: np.ndarray, budget: _Budget) -> Iterator[np.ndarray]:
    # Neighbours' swaps mix n points after about n^3 of them.
    rounds = 6 if len(perms) <= SAMPLES else 3 * perms.shape[1].bit_length()
    for step, element in enumerate(random_elements(perms)):
        budget.spend(4 * len(element))
        if step >= rounds * round_length(perms):
            yield element


def has_jordan_cycle(element: np.ndarray) -> bool:
    """Whether it has a cycle of prime length between n/2 and n - 2.

    By Jordan's theorem, a transitive group that holds it is then symmetric or alternating. About
    one element in log2(n) of those groups has one.
    """
    length = int(np.bincount(orbit_labels([element])).max())
    is_prime = all(length % divisor for divisor in range(2, math.isqrt(length) + 1))
    return len(element) / 2 < length < len(element) - 2 and is_prime


def _giant_order(perms: np.ndarray, budget: _Budget) -> int | None:
    """The order, if the group proves to be symmetric or alternating."""
    degree = perms.shape[1]
    if degree < JORDAN_DEGREE or orbit_labels(perms).any():
        return None
    for element in itertools.islice(_random_elements(perms, budget), 30 * degree.bit_length()):
        budget.spend(20 * degree + 20 * CALL_WORK)
        if has_jordan_cycle(element):
            is_odd = any((degree - orbit_labels([perm]).max() - 1) % 2 for perm in perms)
            return factorial(degree) // (1 if is_odd else 2)
    return None


class _ChainLevel:
    """A group, and for each image of its base point an element that takes the point there."""

    def __init__(self, perms: np.ndarray, budget: _Budget) -> None:
        self.base = int((perms != np.arange(perms.shape[1])).any(axis=0).argmax())
        self.perms = perms[:0]
        self.orbit = np.empty(0, int)
        self._budget = budget
        self.add(perms)

    def add(self, perms: np.ndarray) -> None:
        self.perms = np.vstack([self.perms, perms])
        degree = perms.shape[1]
        tree = walk(self.perms, self.base)
        stored = (len(tree) - len(self.orbit) + len(perms)) * degree
        self._budget.spend(len(tree) * (3 * degree + 50 * len(self.perms) + 1000), stored)
        self.orbit = np.array(list(tree))
        self._row = np.full(degree, -1)
        self._row[self.orbit] = np.arange(len(tree))
        self._back = np.empty((len(tree), degree), np.min_scalar_type(degree - 1))
        self._back[0] = np.arange(degree)
        undo = inverses(self.perms)
        for point, (letter, previous) in itertools.islice(tree.items(), 1, None):
            self._back[self._row[point]] = self._back[self._row[previous]][undo[letter]]

    def strip(self, elements: np.ndarray) -> np.ndarray:
        """Divide elements in place, so that they fix the base point. Return those that cannot."""
        rows = self._row[elements[:, self.base]]
        moving = np.flatnonzero(rows > 0)
        self._budget.spend(len(moving) * elements.shape[1] + 3 * CALL_WORK)
        elements[moving] = self._back.take(
            elements[moving] + elements.shape[1] * rows[moving, None]
        )
        return elements[rows < 0]

    def schreier_generators(self) -> Iterator[np.ndarray]:
        """Tiles of elements that, once stripped, generate the stabiliser of the base point."""
        for tile in chunks(len(self.orbit), TILE_ENTRIES // self.perms.size):
            there = inverses(self._back[tile])
            self._budget.spend(2 * len(self.perms) * there.size)
            yield self.perms[:, there].reshape(-1, there.shape[1])


class _Chain:
    """The Schreier-Sims algorithm, on whole tiles of permutations.

    Each level's group lies in the stabiliser of the level before. Schreier's lemma completes the
    chain and proves it, unless random elements reach an order that the group has `at_most`.
    """

    def __init__(self, perms: np.ndarray, budget: _Budget, at_most: int | None = None) -> None:
        self._budget = budget
        self._identity = np.arange(perms.shape[1])
        self._levels: list[_ChainLevel] = []
        if at_most:
            self._guess(perms, at_most)
        while self._absorb(perms, 0, 0) is not None:
            pass
        depth = len(self._levels) - 1
        while depth >= 0 and self.order != at_most:
            tiles = self._levels[depth].schreier_generators()
            grown = (self._absorb(tile, depth, depth + 1) for tile in tiles)
            depth = next((level for level in grown if level is not None), depth - 1)

    @property
    def order(self) -> int:
        return math.prod(len(level.orbit) for level in self._levels)

    def _guess(self, perms: np.ndarray, at_most: int) -> None:
        guess = perms if len(perms) <= SAMPLES else self._sample(perms)
        while len(guess := self._moving(guess)):
            self._levels.append(_ChainLevel(guess, self._budget))
            self._levels[-1].strip(guess := self._sample(guess))
        samples = _random_elements(perms, self._budget)
        misses = 0
        while self.order < at_most and misses < 3:
            tile = np.array(list(itertools.islice(samples, 8)))
            misses = misses + 1 if self._absorb(tile, 0, 0) is None else 0

    def _sample(self, perms: np.ndarray) -> np.ndarray:
        elements = _random_elements(perms, self._budget)
        return np.array(list(itertools.islice(elements, 0, 3 * SAMPLES, 3)))

    def _moving(self, elements: np.ndarray) -> np.ndarray:
        return elements[(elements != self._identity).any(axis=1)]

    def _absorb(self, elements: np.ndarray, start: int, first: int) -> int | None:
        """Sift from level `start`. If an element is new, add it from level `first` on.

        Returns:
            The deepest level that has grown, if any has.
        """
        elements = elements.copy()
        for depth, level in enumerate(self._levels[start:], start):
            if len(strangers := level.strip(elements)):
                return self._add(strangers[:1], first, depth)
            elements = self._moving(elements) if depth == start else elements
            if not len(elements):
                return None
        elements = self._moving(elements)
        return self._add(elements[:1], first, len(self._levels)) if len(elements) else None

    def _add(self, element: np.ndarray, first: int, last: int) -> int:
        for level in self._levels[first : last + 1]:
            level.add(element)
        if last == len(self._levels):
            self._levels.append(_ChainLevel(element, self._budget))
        return last
