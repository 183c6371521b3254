"""Signed permutations of the inputs and the targets together, and the groups that they generate."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gequiv.groups import Group
from gequiv.groups.enumerating.order import unlisted_order
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels
from gequiv.symmetry.images import Images
from gequiv.symmetry.trial import Trial

Element = Generators
"""One generator, on the features of the inputs followed by those of the targets."""


def images_under(trial: Trial, element: Element) -> Images:
    return Images(trial, *(side.matrices[0] for side in sides(element, trial.x.shape[1])))


def sides(generators: Generators, inputs: int) -> tuple[Generators, Generators]:
    """On the inputs, and on the targets."""
    return generators.on(np.arange(inputs)), generators.on(np.arange(inputs, generators.dim))


def order(elements: Sequence[Element]) -> int:
    return _order(Generators.joined(elements)) if elements else 1


_order = lru_cache(maxsize=64)(unlisted_order)


def members_of(elements: Sequence[Element]) -> list[Element]:
    """All of a small group, in the order of its listing. The identity comes first."""
    group = Group(Generators.joined(elements))
    perms, signs = group.listing.signed_images(group.generators)
    return [Generators.from_permutations([p], [s]) for p, s in zip(perms, signs, strict=True)]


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


def size(element: Element) -> int:
    """How many features it moves or negates."""
    return int(((element.perms != np.arange(element.dim)) | element.flips).sum())
