"""Find a group's elements from its generators, at little cost for the redundant ones."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gequiv.groups.enumerating.listing import MAX_MATRIX_ORDER, MAX_ORDER, Listing, too_many
from gequiv.groups.generators import Generators, Word
from gequiv.groups.limits import MAX_ENTRIES

FEW_GENERATORS = 4
"""A list this short is not worth searching for redundant generators."""


class Elements(ABC):
    """The elements of a group that have been found so far, and how generators multiply them."""

    identity: np.ndarray
    count: int
    """The number of generators."""
    max_order: int

    def capacity(self, letters: int) -> int:
        """The most elements that a search by so many generators may find."""
        return min(self.max_order, MAX_ENTRIES // (self.identity.size * letters))

    @abstractmethod
    def multiplier(self, letters: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
        """From an element to its products with some generators."""

    @abstractmethod
    def number(self, element: np.ndarray, new: int | None) -> int | None:
        """An element's number. One that is not known gets the number `new`, unless that is None."""

    @abstractmethod
    def clear(self) -> None:
        """Forget all that were found."""


class _PermutationElements(Elements):
    """An element is stored as its image of (1, ..., dim), which shows both moves and signs."""

    max_order = MAX_ORDER

    def __init__(self, generators: Generators) -> None:
        dtype = np.int16 if generators.dim < 2**15 else np.int32
        self.identity = np.arange(1, generators.dim + 1, dtype=dtype)
        self.count = len(generators)
        self._generators = generators
        self._numbers: dict[bytes, int] = {}

    def multiplier(self, letters: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
        chosen = self._generators.take(letters)
        perms = chosen.perms
        signs = 1 - 2 * chosen.flips.astype(self.identity.dtype)
        return lambda element: element[perms] * signs

    def number(self, element: np.ndarray, new: int | None) -> int | None:
        key = element.tobytes()
        return self._numbers.get(key) if new is None else self._numbers.setdefault(key, new)

    def clear(self) -> None:
        self._numbers.clear()


class MatrixElements(Elements):
    """Matrices within `tolerance` of each other are taken as equal."""

    max_order = MAX_MATRIX_ORDER

    def __init__(self, matrices: np.ndarray, tolerance: float) -> None:
        self.identity = np.eye(matrices.shape[1])
        self.count = len(matrices)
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


@dataclass(frozen=True, eq=False)
class Span:
    """A group, listed by some of its generators: the `letters`."""

    letters: list[int]
    listing: Listing
    numbers: np.ndarray
    """(generators,): which element each generator is, whether it is a letter or not."""

    @classmethod
    def of_all(cls, listing: Listing) -> Span:
        return cls(list(range(len(listing.left))), listing, listing.left[:, 0])

    @cached_property
    def widened(self) -> Span:
        """Listed by all the generators, which is how a group's elements are numbered."""
        if len(self.letters) == len(self.numbers):
            return self
        return Span.of_all(self.listing.regenerated(self.numbers))

    def word(self, element: int) -> Word:
        return tuple(self.letters[letter] for letter in self.listing.word(element))


def list_elements(generators: Generators, limit: int = MAX_ORDER) -> Span:
    """The group that `generators` generate, or a `LimitError` if it has more than `limit`."""
    return span_by_few(elements_of(generators), limit)


def span_by_all(elements: Elements, limit: int = MAX_ORDER) -> Span:
    return Span.of_all(_search(elements, range(elements.count), limit))


def span_by_few(elements: Elements, limit: int = MAX_ORDER) -> Span:
    """List a group by those generators that are no products of earlier ones.

    Each of them at least doubles the order, so all the searches cost no more than twice the last.
    """
    if elements.count <= FEW_GENERATORS:
        return span_by_all(elements, limit)
    given = elements.multiplier(range(elements.count))(elements.identity)
    letters = [0]
    listing = _search(elements, letters, limit)
    for letter, generator in enumerate(given):
        if elements.number(generator, None) is None:
            letters.append(letter)
            listing = _search(elements, letters, limit)
    numbers = [elements.number(generator, None) for generator in given]
    if None in numbers:  # rounded matrices can drift out of reach as the products get longer
        return span_by_all(elements, limit)
    return Span(letters, listing, np.array(numbers))


def _search(elements: Elements, letters: Sequence[int], limit: int) -> Listing:
    """List what some of the generators generate, breadth-first."""
    limit = min(limit, elements.capacity(len(letters)))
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
