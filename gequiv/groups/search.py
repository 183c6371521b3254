"""Find a group's elements from its generators, at little cost for the redundant ones."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gequiv.errors import LimitError
from gequiv.groups.generators import Generators
from gequiv.groups.limits import MAX_ENTRIES
from gequiv.groups.listing import MAX_MATRIX_ORDER, MAX_ORDER, Listing, too_many

FEW_GENERATORS = 4
"""A list this short is not worth searching for redundant generators."""


class Elements(Protocol):
    """The elements of a group that have been found so far, and how generators multiply them."""

    identity: np.ndarray
    count: int
    """The number of generators."""
    max_order: int

    def multiplier(self, letters: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
        """From an element to its products with some generators."""

    def number(self, element: np.ndarray, new: int | None) -> int | None:
        """An element's number. One that is not known gets the number `new`, unless that is None."""

    def clear(self) -> None: ...


class _PermutationElements:
    """An element is stored as its image of (1, ..., dim), which shows both moves and signs."""

    max_order = MAX_ORDER

    def __init__(self, generators: Generators) -> None:
        dtype = np.int16 if generators.dim < 2**15 else np.int32
        self.identity, self.count = np.arange(1, generators.dim + 1, dtype=dtype), len(generators)
        self._generators = generators
        self._numbers: dict[bytes, int] = {}

    def multiplier(self, letters: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
        chosen = self._generators.take(letters)
        perms, signs = chosen.perms, 1 - 2 * chosen.flips.astype(self.identity.dtype)
        return lambda element: element[perms] * signs

    def number(self, element: np.ndarray, new: int | None) -> int | None:
        key = element.tobytes()
        return self._numbers.get(key) if new is None else self._numbers.setdefault(key, new)

    def clear(self) -> None:
        self._numbers.clear()


class MatrixElements:
    """Matrices within `tolerance` of each other are taken as equal."""

    max_order = MAX_MATRIX_ORDER

    def __init__(self, matrices: np.ndarray, tolerance: float) -> None:
        self.identity, self.count = np.eye(matrices.shape[1]), len(matrices)
        self._matrices, self._tolerance = matrices, tolerance
        probe = np.sin(np.arange(1, self.identity.size + 1) ** 2.0)
        self._probe = probe / (np.abs(probe).sum() * tolerance)
        self._buckets: defaultdict[int, list[int]] = defaultdict(list)
        self._found: list[np.ndarray] = []

    def multiplier(self, letters: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
        return self._matrices[list(letters)].__matmul__

    def number(self, element: np.ndarray, new: int | None) -> int | None:
        flat = element.ravel()
        if np.abs(flat).max() > 1e12:
            raise too_many(self.max_order)
        key = math.floor(flat @ self._probe)
        if near := self._buckets[key - 1] + self._buckets[key] + self._buckets[key + 1]:
            distances = np.abs(np.array([self._found[n] for n in near]) - flat).max(axis=1)
            if distances.min() <= self._tolerance:
                return near[distances.argmin()]
        if new is not None:
            self._found.append(flat.copy())
            self._buckets[key].append(new)
        return new

    def clear(self) -> None:
        self._buckets.clear()
        self._found.clear()


def elements_of(generators: Generators) -> Elements:
    if generators.is_signed_permutation:
        return _PermutationElements(generators)
    return MatrixElements(generators.dense(), 1e-7)


class Span(NamedTuple):
    """A group, listed by a few of its generators."""

    letters: list[int]
    listing: Listing
    numbers: np.ndarray
    """(generators,): which element each generator is, picked or not."""

    def by_all_generators(self) -> Listing:
        if len(self.letters) == len(self.numbers):
            return self.listing
        return self.listing.regenerated(self.numbers)


def span(elements: Elements, limit: int = MAX_ORDER) -> Span:
    """List a group by those generators that are no products of earlier ones.

    Each of them at least doubles the order, so all the searches cost no more than twice the last.
    """
    given = elements.multiplier(range(elements.count))(elements.identity)
    letters: list[int] = []
    elements.clear()
    elements.number(elements.identity, 0)
    listing = Listing(np.zeros((1, 1), np.int32), np.zeros(1, int), np.zeros(1, int))
    for letter, generator in enumerate(given):
        if elements.number(generator, None) is None:
            letters.append(letter)
            listing = search(elements, letters, limit)
    # Rounded matrices can drift out of reach as the products get longer. They get the number -1.
    numbers = [elements.number(generator, None) for generator in given]
    return Span(letters or [0], listing, np.array([-1 if n is None else n for n in numbers]))


def list_elements(generators: Generators, limit: int = MAX_ORDER) -> Span:
    """The group that `generators` generate, or a `LimitError` if it has more than `limit`."""
    elements = elements_of(generators)
    if len(generators) <= FEW_GENERATORS:
        letters = list(range(len(generators)))
        listing = search(elements, letters, limit)
        return Span(letters, listing, listing.left[:, 0])
    return span(elements, limit)


def search(elements: Elements, letters: Sequence[int], limit: int = MAX_ORDER) -> Listing:
    """List what some of the generators generate, breadth-first."""
    limit = min(limit, elements.max_order, MAX_ENTRIES // (elements.identity.size * len(letters)))
    neighbours = elements.multiplier(letters)
    elements.clear()
    elements.number(elements.identity, 0)
    queue = deque([elements.identity])
    left: list[int | None] = []
    parent, via = [0], [0]
    for current, _ in enumerate(parent):
        for letter, product in enumerate(neighbours(queue.popleft())):
            left.append(elements.number(product, len(parent)))
            if left[-1] == len(parent):
                if len(parent) >= limit:
                    raise too_many(limit)
                queue.append(product)
                parent.append(current)
                via.append(letter)
    table = np.array(left, np.int32).reshape(-1, len(letters)).T.copy()
    return Listing(table, np.array(parent), np.array(via))
