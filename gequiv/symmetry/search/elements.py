"""Signed permutations of the inputs and the targets together, and the groups that they generate."""

import itertools
from collections.abc import Sequence

import numpy as np

from gequiv.groups.enumerating.order import unlisted_order
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels
from gequiv.symmetry.images import Images
from gequiv.symmetry.trial import Trial

Element = Generators
"""One generator, on the features of the inputs followed by those of the targets."""
MAX_MERGES = 200


def images_under(trial: Trial, element: Element) -> Images:
    return Images(trial, *(side.matrices[0] for side in sides(element, trial.x.shape[1])))


def sides(generators: Generators, inputs: int) -> tuple[Generators, Generators]:
    """On the inputs, and on the targets."""
    return generators.on(np.arange(inputs)), generators.on(np.arange(inputs, generators.dim))


def order(elements: Sequence[Element]) -> int:
    return unlisted_order(Generators.joined(elements)) if elements else 1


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


def few_generators(elements: Sequence[Element]) -> list[Element]:
    """Of the same group. The simplest stay as they are, and the others are dropped or merged."""
    whole, kept = order(elements), sorted(elements, key=size, reverse=True)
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
