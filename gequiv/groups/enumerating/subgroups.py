"""Cosets, stabilisers and the search for subgroups, on element numbers."""

import itertools
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups.enumerating.listing import Listing
from gequiv.groups.enumerating.search import list_elements
from gequiv.groups.generators import Generators, Word
from gequiv.groups.limits import spell_count
from gequiv.groups.orbits import inverses, orbit_labels, permutation_order, walk

MAX_SEARCH_ORDER = 1500
MAX_CLASSES = 1000
MAX_LETTERS = 2**25

Runs = list[tuple[int, int]]
"""A word as (generator, power) pairs."""


def words_for(elements: Generators, generators: Generators, listing: Listing) -> list[Word] | None:
    """Some matrices as products of a listed group's `generators`, if all of them are in it."""
    probe = np.sqrt(np.arange(2.0, generators.dim + 2))
    if generators.is_signed_permutation:
        perms, signs = listing.signed_images(generators)
        images = probe[perms] * signs
    else:
        images = listing.matrix_images(generators.dense()) @ probe
    gaps = [np.abs(images - matrix @ probe).max(axis=1) for matrix in elements.matrices]
    words = [listing.word(int(gap.argmin())) for gap in gaps]
    return words if generators.evaluate(words) == elements else None


def _element_number(listing: Listing, word: Word) -> int:
    """The number of the element that a product of generators is."""
    element = 0
    for letter in reversed(word):
        element = int(listing.left[letter, element])
    return element


def orbit_action(action: Generators, position: int) -> Generators:
    """The unsigned action on the orbit of a user's `position`, numbered breadth-first from it."""
    if not action.is_monomial:
        raise InputError(
            "Only a representation that permutes its features has stabilisers of positions. "
            "Take a subgroup from G.subgroups() or G.subgroup(words)."
        )
    if whole_number("position", position, 0) >= action.dim:
        raise InputError(f"position must be below the dimension, {action.dim}; got {position}.")
    points = np.array(list(walk(inverses(action.perms), int(position))))
    return Generators.from_permutations(action.perms).on(points)


def listed_stabilizer(listing: Listing, orbit: Generators) -> tuple[list[Word], int]:
    """Generators and order of the subgroup that fixes an orbit's first point."""
    members = np.flatnonzero(listing.signed_images(orbit)[0][:, 0] == 0)
    return [listing.word(element) for element in _spanning_set(listing, members)], len(members)


def coset_action(listing: Listing, words: Sequence[Word]) -> Generators:
    """The action on the cosets gH of the subgroup H that `words` generate."""
    labels = orbit_labels(listing.times(_element_number(listing, word)) for word in words)
    _, members = np.unique(labels, return_index=True)
    moves = labels[listing.left[:, members]]
    action = Generators.from_permutations(inverses(moves))
    return action.on(np.array(list(walk(moves, 0))))


def stabilizer_words(orbit: Generators, defining: Generators) -> list[Word]:
    """Schreier's generators of the subgroup that fixes an orbit's first point, with no listing."""
    moves = inverses(orbit.perms)
    periods = [_period(defining.take([letter])) for letter in range(len(defining))]
    there: dict[int, Runs] = {0: []}
    back: dict[int, Runs] = {0: []}
    for reached, (letter, previous) in list(walk(moves, 0).items())[1:]:
        there[reached] = _reduced([(letter, 1), *there[previous]], periods)
        back[reached] = _reduced([*back[previous], (letter, -1)], periods)
        _limit_letters(len(there) * len(moves) * len(there[reached]))
    words = {
        tuple(_reduced([*back[end], (letter, 1), *there[start]], periods)): None
        for start in there
        for letter, end in enumerate(moves[:, start].tolist())
    }
    _limit_letters(sum(power for runs in words for _, power in runs))
    return [
        tuple(itertools.chain.from_iterable((letter,) * power for letter, power in runs))
        for runs in words
        if runs
    ]


def _limit_letters(letters: int) -> None:
    if letters > MAX_LETTERS:
        raise LimitError(
            f"This stabiliser's generators would be words of {spell_count(letters)} letters or "
            f"more, and the limit is {MAX_LETTERS:,}. Name a subgroup with G.subgroup(words)."
        )


def _period(generator: Generators) -> int:
    if generator.is_signed_permutation:
        return permutation_order(generator.perms[0]) * (2 if generator.flips.any() else 1)
    return list_elements(generator).listing.order


def _reduced(word: Runs, periods: Sequence[int]) -> Runs:
    runs: Runs = []
    for letter, power in word:
        if runs and runs[-1][0] == letter:
            power += runs.pop()[1]
        if power % periods[letter]:
            runs.append((letter, power % periods[letter]))
    return runs


def _spanning_set(listing: Listing, members: np.ndarray) -> list[int]:
    """A few of a subgroup's `members` that generate it."""
    spanning: list[int] = []
    moves: list[np.ndarray] = []
    inside = np.arange(listing.order) == 0
    for element in members:
        if not inside[element]:
            spanning.append(int(element))
            moves.append(listing.times(element))
            inside = orbit_labels(np.array(moves)) == 0
    return spanning


@lru_cache(maxsize=32)
def conjugacy_classes(listing: Listing) -> list[tuple[tuple[int, ...], int]]:
    """Generators and order of one subgroup from each conjugacy class, smallest first.

    Every subgroup is a smaller one with one element added, so it is enough to extend each class
    found by one element from each of its double cosets.
    """
    advice = "Name the ones that you need with G.subgroup(words) or rep.stabilizer(i)."
    if listing.order > MAX_SEARCH_ORDER:
        raise LimitError(
            f"Subgroups are searched in groups of up to {MAX_SEARCH_ORDER:,} elements, and this "
            f"one has {listing.order:,}. {advice}"
        )
    table = listing.table
    conjugates = table[table, table.argmin(axis=1)[:, None]]
    classes: list[tuple[tuple[int, ...], np.ndarray]] = [((), np.arange(listing.order) == 0)]
    seen = {classes[0][1].tobytes()}
    for spanning, inside in classes:
        members = np.flatnonzero(inside)
        tried = inside.copy()
        while not tried.all():
            element = int(tried.argmin())
            tried[table[np.ix_(table[members, element], members)]] = True
            larger = _closure(table, inside, [*spanning, element])
            if larger.tobytes() not in seen:
                seen.update(row.tobytes() for row in larger[conjugates])
                classes.append(((*spanning, element), larger))
                if len(classes) > MAX_CLASSES:
                    raise LimitError(
                        f"The group has more than {MAX_CLASSES:,} classes of subgroups. {advice}"
                    )
    return sorted(((s, int(inside.sum())) for s, inside in classes), key=lambda pair: pair[1])


def _closure(table: np.ndarray, start: np.ndarray, spanning: list[int]) -> np.ndarray:
    inside = start.copy()
    rows = table[spanning]
    fresh = np.flatnonzero(inside)
    while fresh.size:
        before = inside.copy()
        inside[rows[:, fresh]] = True
        fresh = np.flatnonzero(inside != before)
    return inside
