"""Blocks whose sites are tuples of points: a set, its pairs, or a matrix's rows and columns."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from gequiv.groups.enumerating.order import JORDAN_DEGREE
from gequiv.groups.enumerating.sampling import mixed_elements
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import inverses, orbit_labels
from gequiv.groups.structure.sets import MAX_REPEATS, are_independent, free_set

MAX_MAPS = 64
"""From a block to itself. Pairs have 7, triples 34, and a product of k sets has 2^k."""
MAX_AXES = 6

_Axis = tuple[Generators, np.ndarray]
"""A set, and the point of it that each site has."""


@dataclass(frozen=True, eq=False)
class Tuples:
    """The sites are all tuples with one point for each axis, in which no point occurs twice."""

    sets: tuple[Generators, ...]
    """The set that each axis indexes."""
    points: np.ndarray
    """(sites, axes)."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(action.dim for action in self.sets)


@lru_cache(maxsize=512)
def as_tuples(action: Generators) -> Tuples | None:
    """The action's structure, whatever the order of its sites, if it is proved to have this one."""
    if not action.is_signed_permutation or action.flips.any() or orbit_labels(action.perms).any():
        return None
    if action.dim == 1:
        return Tuples((), np.zeros((1, 0), int))
    axes: list[_Axis] = []
    for cell in _cells(action.perms):
        if len(axes) < 2 * MAX_AXES and (axis := _axis(action.perms, cell)):
            for count in range(min(len(axes) + 1, MAX_AXES)):
                for others in itertools.combinations(axes, count):
                    if _index_all(chosen := [*others, axis], action.dim):
                        # In the order of a product's factors, as features usually are.
                        chosen.sort(key=lambda axis: axis[0].are_identities().argmin())
                        sets, points = zip(*chosen, strict=True)
                        return Tuples(sets, np.column_stack(points))
            axes.append(axis)
    return None


def _index_all(axes: Sequence[_Axis], sites: int) -> bool:
    """Whether the sites' points are each tuple once.

    The group is transitive on the tuples, so it is enough that one site has a tuple and that the
    two are as many.
    """
    repeats = Counter(action for action, _ in axes)
    return (
        math.prod(math.perm(action.dim, count) for action, count in repeats.items()) == sites
        and len({(action, points[0]) for action, points in axes}) == len(axes)
        and all(n <= MAX_REPEATS or action.dim < JORDAN_DEGREE for action, n in repeats.items())
        and are_independent(repeats)
    )


def _axis(perms: np.ndarray, cell: np.ndarray) -> _Axis | None:
    """The set whose points are the images of some sites, if those images split up all sites."""
    labels = np.full(perms.shape[1], -1)
    labels[cell] = 0
    cells = [cell]
    for sites in cells:
        for image in perms[np.ix_(labels[perms[:, sites[0]]] < 0, sites)]:
            if labels[image[0]] < 0:
                labels[image] = len(cells)
                cells.append(image)
    moves = labels[perms[:, [sites[0] for sites in cells]]]
    if len(cells) * len(cell) != len(labels) or (labels < 0).any():
        return None
    if (moves[:, labels] != labels[perms]).any() or not (numbered := free_set(moves)):
        return None
    action, numbers = numbered
    return action, numbers[labels]


def _cells(perms: np.ndarray) -> Iterator[np.ndarray]:
    """Guesses at the sites that share one point with site 0, largest first.

    They are an orbit of a largest proper subgroup that holds the stabiliser of site 0.
    """
    elements = mixed_elements(perms)
    carrier = _carriers(np.vstack([perms, *itertools.islice(elements, 4)]))
    firsts = np.arange(perms.shape[1])  # of each site's orbit under the stabiliser
    calm = 0
    for element in elements:
        stabilising = inverses(carrier(element[0])[None])[0][element]
        labels = orbit_labels([firsts, stabilising])
        merged = np.unique(labels, return_index=True)[1][labels]
        calm = calm + 1 if np.array_equal(merged, firsts) else 0
        firsts = merged
        if calm == 6:
            break
    if len(starts := np.unique(firsts)) > MAX_MAPS:
        return
    guesses = [orbit_labels([firsts, carrier(start)]) == 0 for start in starts]
    largest: list[np.ndarray] = []
    for cell in sorted(guesses, key=np.count_nonzero, reverse=True):
        if not cell.all() and all((cell > other).any() for other in largest):
            largest.append(cell)
            yield np.flatnonzero(cell)


def _carriers(perms: np.ndarray) -> Callable[[int], np.ndarray]:
    """A function from a site to an element that takes site 0 there."""
    count, size = perms.shape
    edges = np.ones(perms.size, bool), perms.T.ravel(), np.arange(size + 1) * count
    previous = sparse.csgraph.breadth_first_order(sparse.csr_array(edges, (size, size)), 0)[1]

    def carrier(site: int) -> np.ndarray:
        element = np.arange(size)
        while site:
            letter = (perms[:, previous[site]] == site).argmax()
            element, site = element[perms[letter]], previous[site]
        return element

    return carrier
