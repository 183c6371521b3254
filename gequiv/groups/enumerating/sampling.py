"""Pseudo-random elements of a permutation group, the same on every machine."""

import itertools
from collections.abc import Iterator

import numpy as np

MIN_SLOTS = 8


def random_elements(perms: np.ndarray) -> Iterator[np.ndarray]:
    """Product replacement, with an accumulator. The first elements are still short words.

    The words depend on the number of generators alone, so two actions of one group give the images
    of the same elements.
    """
    random = np.random.RandomState(0)
    slots = [perms[number % len(perms)] for number in range(round_length(perms))]
    product = slots[0]
    for step in itertools.count():
        slot = step % len(slots)
        partner = (slot + random.randint(1, len(slots))) % len(slots)
        slots[slot] = slots[slot][slots[partner]]
        product = product[slots[slot]]
        yield product


def round_length(perms: np.ndarray) -> int:
    """After so many elements, the words have about doubled in length."""
    return max(MIN_SLOTS, len(perms))


def mixed_elements(perms: np.ndarray) -> Iterator[np.ndarray]:
    """Nearly uniform elements. Neighbours' swaps mix n points after about n^3 of them."""
    rounds = 3 * perms.shape[1].bit_length()
    return itertools.islice(random_elements(perms), rounds * round_length(perms), None)
