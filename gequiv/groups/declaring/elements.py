"""From a list of all of a group's elements to a few generators."""

import numpy as np

from gequiv.errors import InputError, LimitError
from gequiv.groups.declaring.relations import checked_images
from gequiv.groups.enumerating.search import Span, elements_of, list_elements
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels

CANDIDATES = 8
"""How many elements are tried for each generator. The choice shapes parameters: never change it."""


def closed_span(elements: Generators) -> Span:
    """The group that `elements` are, or an error if some product of them is not among them."""
    try:
        span = list_elements(elements, len(elements))
    except LimitError:
        if elements_of(elements).capacity(len(elements).bit_length()) < len(elements):
            raise
    else:
        if len(np.unique(span.numbers)) == span.listing.order:
            return span
    raise InputError(
        f"These {len(elements):,} elements are not closed under products, so they are not a whole "
        "group. List every element, the identity too, or, if they are generators, use "
        "Rep.from_permutations or Rep.from_matrices."
    )


def pick_generators(elements: Generators, span: Span) -> list[int]:
    """The positions of a few elements that generate all, whatever the order of the list.

    Each is the one of a few candidates that generates the most together with those before it.
    """
    if elements.is_signed_permutation:
        keys = elements.signed_points()
    else:
        keys = elements.dense().reshape(len(elements), -1).round(6)
    ranked = np.lexsort(keys.T[::-1])
    ranked = ranked[np.sort(np.unique(span.numbers[ranked], return_index=True)[1])]
    picked: list[int] = []
    moves: list[np.ndarray] = []
    inside = np.arange(span.listing.order) == 0
    while (outside := ranked[~inside[span.numbers[ranked]]]).size:
        candidates = np.unique(np.arange(CANDIDATES) * len(outside) // CANDIDATES)
        products = [span.listing.times(number) for number in span.numbers[outside[candidates]]]
        reached = [orbit_labels([*moves, product]) == 0 for product in products]
        best = int(np.sum(reached, axis=1).argmax())
        picked.append(int(outside[candidates[best]]))
        moves.append(products[best])
        inside = reached[best]
    return picked or [0]


def picked_images(images: Generators, span: Span, picked: list[int]) -> Generators:
    """The picked generators' images, from checked ones for the whole list."""
    if len(images) != len(span.numbers):
        raise InputError(
            f"The group was listed as {len(span.numbers):,} elements, but {len(images):,} "
            "image(s) were given. Give one for each, in the same order."
        )
    return checked_images(images, lambda: span).take(picked)
