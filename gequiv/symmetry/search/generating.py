"""Other generators of a found group: those of its stabilisers, and a few simple ones."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.groups.orbits import inverses, permutation_order, walk
from gequiv.symmetry.search.elements import Element, order, product, size

SPARE = 8
MAX_KEPT = 48
FACTORS = 12
MAX_MERGES = 100


def stabilisers(elements: Sequence[Element], base: Sequence[int]) -> list[list[Element]]:
    """For each level, elements that keep the features of the `base` before it, while any are left.

    They are random Schreier generators, so they very probably generate all such elements.
    """
    if not elements:
        return []
    random, chain = np.random.RandomState(0), []
    joined = Generators.joined(elements)
    dim, perms, flips = joined.dim, joined.perms, joined.flips
    points = np.hstack([perms + dim * flips, perms + dim * ~flips])  # the negatives come second
    for feature in base:
        points = np.unique(points[(points != np.arange(2 * dim)).any(axis=1)], axis=0)
        if not len(points):
            break
        rows = points[:, None, :dim]
        chain.append([Generators.from_permutations(p % dim, 1 - 2 * (p >= dim)) for p in rows])
        tree, undo = walk(points, feature), inverses(points)
        if len(tree) > 1:
            points = np.vstack([points, _mixed(points, random)])[-MAX_KEPT:]
        for row in points:
            while row[feature] != feature:
                row[:] = undo[tree[row[feature]][0]][row]
    return chain


def simplest_first(elements: Sequence[Element], base: Sequence[int]) -> list[Element]:
    """Many elements of the group, among them its smallest."""
    members = [*elements, *(member for level in stabilisers(elements, base) for member in level)]
    members += map(product, itertools.combinations(elements[:SPARE], 2))
    return sorted(dict.fromkeys(part for member in members for part in _parts(member)), key=size)


def few_generators(elements: Sequence[Element], base: Sequence[int]) -> list[Element]:
    """The simplest that will do, less those that are needless, and merged where two can be."""
    whole = order(elements)
    kept: list[Element] = []
    for member in simplest_first(elements, base):
        if order(kept) < whole and order([member, *kept]) > order(kept):
            kept.insert(0, member)
    for element in list(kept):
        if order(rest := [other for other in kept if other is not element]) == whole:
            kept = rest
    tries = iter(range(MAX_MERGES))
    while len(kept) > 2:
        merges = (merged for merged, _ in zip(_merges(kept), tries, strict=False))
        if not (shorter := next((merged for merged in merges if order(merged) == whole), None)):
            break
        kept = shorter
    return kept[::-1]


def _mixed(points: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Random products of some permutations, a few more than there are of those."""
    products = np.tile(np.arange(points.shape[1]), (len(points) + SPARE, 1))
    for factors in points[random.randint(len(points), size=(FACTORS, len(products)))]:
        is_taken = random.rand(len(products), 1) < 0.7  # so that their lengths vary
        products = np.where(is_taken, np.take_along_axis(factors, products, axis=1), products)
    return products


def _parts(element: Element) -> Iterator[Element]:
    """The element, and its powers that keep only its cycles of even length, or only the others."""
    yield element
    period = permutation_order(element.signed_points()[0])
    even = math.gcd(period, 2**16)
    if 1 < even < period <= 60:
        yield from (product([element] * power) for power in (even, period // even))


def _merges(elements: list[Element]) -> Iterator[list[Element]]:
    for first, second in itertools.combinations(elements, 2):
        rest = [element for element in elements if element not in (first, second)]
        yield [product([first, second]), *rest]
