"""Signed permutations of the inputs and the targets together, and the groups that they generate."""

import itertools
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gequiv.groups.enumerating.order import unlisted_order
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels, walk
from gequiv.symmetry.images import Images
from gequiv.symmetry.trial import Trial

Element = Generators
"""One generator, on the features of the inputs followed by those of the targets."""
MAX_MERGES = 200
SPARE = 8
MAX_SCHREIER = 48


def images_under(trial: Trial, element: Element) -> Images:
    return Images(trial, *(side.matrices[0] for side in sides(element, trial.x.shape[1])))


def sides(generators: Generators, inputs: int) -> tuple[Generators, Generators]:
    """On the inputs, and on the targets."""
    return generators.on(np.arange(inputs)), generators.on(np.arange(inputs, generators.dim))


def order(elements: Sequence[Element]) -> int:
    return _order(Generators.joined(elements)) if elements else 1


_order = lru_cache(maxsize=64)(unlisted_order)


def orbit(elements: Sequence[Element], feature: int) -> set[tuple[int, int]]:
    """The places that a feature can reach, each with its sign."""
    if not elements:
        return {(feature, 1)}
    dim = elements[0].dim
    labels = orbit_labels(Generators.joined(elements).signed_points())
    points = np.flatnonzero(labels == labels[feature]).tolist()
    return {(point % dim, 1 if point < dim else -1) for point in points}


def product(elements: Sequence[Element]) -> Element:
    return Generators.joined(elements).evaluate([tuple(range(len(elements)))])


def random_products(known: Sequence[Element], new: Element, count: int) -> list[Element]:
    """`new`, between random products of the `known` elements."""
    random = np.random.RandomState(0)

    def word() -> list[Element]:
        return [known[i] for i in random.randint(len(known), size=random.randint(8, 16))]

    return [product([*word(), new, *word()]) for _ in range(count if known else 0)]


def stabilisers(elements: Sequence[Element], base: Sequence[int]) -> list[list[Element]]:
    """For each level, elements that keep the features of the `base` before it, until none are left.

    They are random Schreier generators, so they very probably generate all such elements.
    """
    if not elements:
        return []
    random, dim, chain = np.random.RandomState(0), elements[0].dim, []
    flips, perms = (getattr(Generators.joined(elements), part) for part in ("flips", "perms"))
    points = np.hstack([perms + dim * flips, perms + dim * ~flips])
    for feature in base:
        if not len(points := np.unique(points[(points != np.arange(2 * dim)).any(axis=1)], axis=0)):
            break
        chain.append(
            [
                Generators.from_permutations(p[:, :dim] % dim, 1 - 2 * (p[:, :dim] >= dim))
                for p in points[:, None]
            ]
        )
        tree, undo = walk(points, feature), np.argsort(points, axis=1)
        if len(tree) == 1:
            continue
        pool = points[random.randint(len(points), size=(12, len(points) + SPARE))]
        mixed = np.tile(np.arange(2 * dim), (pool.shape[1], 1))
        for factors in pool:
            is_taken = random.rand(len(mixed), 1) < 0.7
            mixed = np.where(is_taken, np.take_along_axis(factors, mixed, axis=1), mixed)
        points = np.vstack([points, mixed])[-MAX_SCHREIER:]
        for row in points:
            while row[feature] != feature:
                row[:] = undo[tree[row[feature]][0]][row]
    return chain


def few_generators(elements: Sequence[Element], base: Sequence[int]) -> list[Element]:
    """Of the same group. The simplest stay as they are, and the others are dropped or merged."""
    if not elements:
        return []
    whole, kept = order(elements), []
    members = [member for level in stabilisers(elements, base) for member in level]
    for member in sorted(dict.fromkeys([*members, *elements]), key=size):
        if order(kept) < whole and order([*kept, member]) > order(kept):
            kept.insert(0, member)
    for element in list(kept):
        if order(rest := [other for other in kept if other is not element]) == whole:
            kept = rest
    tries = iter(range(MAX_MERGES))
    while len(kept) > 2:
        pairs = zip(itertools.combinations(range(len(kept)), 2), tries, strict=False)
        merged = (_merged(kept, *pair) for pair, _ in pairs)
        if not (shorter := next((each for each in merged if order(each) == whole), None)):
            break
        kept = shorter
    return kept[::-1]


def size(element: Element) -> int:
    """How many features it moves or negates."""
    return int(((element.perms != np.arange(element.dim)) | element.flips).sum())


def _merged(elements: list[Element], first: int, second: int) -> list[Element]:
    rest = [element for at, element in enumerate(elements) if at not in (first, second)]
    return [product([elements[first], elements[second]]), *rest]
