"""Cosets, stabilisers and the search for subgroups, on element numbers."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gequiv.errors import LimitError
from gequiv.groups.generators import Generators, Word
from gequiv.groups.listing import Listing, list_elements

MAX_SEARCH_ORDER = 1500
MAX_CLASSES = 1000


def orbit_labels(moves: np.ndarray) -> np.ndarray:
    """Label the orbits of `moves` (count, n) 0, 1, ... in the order of their smallest points."""
    count, size = moves.shape
    rows = np.arange(0, count * size + 1, count)
    graph = sparse.csr_array((np.ones(moves.size), moves.T.ravel(), rows), shape=(size, size))
    _, labels = csgraph.connected_components(graph, directed=False)
    _, first = np.unique(labels, return_index=True)
    return np.argsort(np.argsort(first)).astype(np.int32)[labels]


def walk(moves: Sequence[Sequence[int]], start: int) -> dict[int, tuple[int, int]]:
    """The orbit of `start` in breadth-first order, as point -> (generator, previous point)."""
    tree = {start: (-1, start)}
    queue = [start]
    for point in queue:
        for letter, move in enumerate(moves):
            if move[point] not in tree:
                tree[move[point]] = (letter, point)
                queue.append(move[point])
    return tree


def coset_action(listing: Listing, spanning: Sequence[int]) -> Generators:
    """The action on the cosets gH of the subgroup H that the elements `spanning` generate."""
    labels = orbit_labels(np.array([listing.times(element) for element in spanning]))
    _, members = np.unique(labels, return_index=True)
    moves = labels[listing.left[:, members]]
    action = Generators.from_permutations(np.argsort(moves, axis=1))
    return action.on(np.array(list(walk(moves.tolist(), 0))))


def stabilizer_words(action: Generators, defining: Generators, point: int) -> list[Word]:
    """Schreier's generators of the subgroup that fixes a coordinate. No element is listed."""
    moves = np.argsort(action.perms, axis=1).tolist()
    periods = [_period(defining, letter) for letter in range(len(defining))]
    there: dict[int, Word] = {}
    back: dict[int, Word] = {}
    for reached, (letter, previous) in walk(moves, point).items():
        there[reached] = () if letter < 0 else (letter, *there[previous])
        back[reached] = () if letter < 0 else back[previous] + (letter,) * (periods[letter] - 1)
    words = {
        _reduced((*back[move[start]], letter, *there[start]), periods): None
        for start in there
        for letter, move in enumerate(moves)
    }
    return [word for word in words if word]


def _period(generators: Generators, letter: int) -> int:
    one = Generators([generators.matrices[letter]])
    if one.is_signed_permutation:
        lengths = np.bincount(orbit_labels(one.perms))
        return int(np.lcm.reduce(lengths)) * (2 if (one.signs < 0).any() else 1)
    return list_elements(one).order


def _reduced(word: Word, periods: Sequence[int]) -> Word:
    runs: list[list[int]] = []
    for letter in word:
        if runs and runs[-1][0] == letter:
            runs[-1][1] += 1
        else:
            runs.append([letter, 1])
        if runs[-1][1] == periods[letter]:
            runs.pop()
    return tuple(letter for letter, length in runs for _ in range(length))


def spanning_set(listing: Listing, members: np.ndarray) -> list[int]:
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
    found: list[tuple[tuple[int, ...], np.ndarray]] = [((), np.arange(listing.order) == 0)]
    seen = {found[0][1].tobytes()}
    for spanning, inside in found:
        members = np.flatnonzero(inside)
        tried = inside.copy()
        while not tried.all():
            element = int(tried.argmin())
            tried[table[np.ix_(table[members, element], members)]] = True
            larger = _closure(table, inside, [*spanning, element])
            if larger.tobytes() not in seen:
                seen.update(row.tobytes() for row in larger[conjugates])
                found.append(((*spanning, element), larger))
                if len(found) > MAX_CLASSES:
                    raise LimitError(
                        f"The group has more than {MAX_CLASSES:,} classes of subgroups. {advice}"
                    )
    return sorted(((s, int(inside.sum())) for s, inside in found), key=lambda pair: pair[1])


def _closure(table: np.ndarray, start: np.ndarray, spanning: list[int]) -> np.ndarray:
    inside = start.copy()
    rows = table[spanning]
    fresh = np.flatnonzero(inside)
    while fresh.size:
        before = inside.copy()
        inside[rows[:, fresh]] = True
        fresh = np.flatnonzero(inside != before)
    return inside
