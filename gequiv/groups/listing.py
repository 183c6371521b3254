"""Breadth-first listing of a group's elements, and their images under a representation."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gequiv.errors import LimitError
from gequiv.groups.generators import Generators, Word

MAX_ORDER = 100_000
MAX_MATRIX_ORDER = 20_000
MAX_ENTRIES = 2**27
MAX_TABLE_ORDER = 5040

WITHOUT_LISTING = (
    "LENLinear and LEN need only the generators: use them with the natural representation and "
    "its tensor products as hidden features, or declare a subgroup."
)


def too_many(limit: int, order: int | None = None) -> LimitError:
    size = f"more than {limit:,}" if order is None or order > 1e12 else f"{order:,}"
    return LimitError(
        f"This needs the group's elements listed, and it has {size} (the limit is {limit:,}). "
        + WITHOUT_LISTING
    )


@dataclass(frozen=True, eq=False)
class Listing:
    """The Cayley graph. Element 0 is the identity, and element e is `via[e]` times `parent[e]`."""

    left: np.ndarray
    """(generators, order): the number of generator s times element e."""
    parent: np.ndarray
    via: np.ndarray

    @property
    def order(self) -> int:
        return len(self.parent)

    def word(self, element: int) -> Word:
        letters = []
        while element:
            letters.append(int(self.via[element]))
            element = self.parent[element]
        return tuple(letters)

    def times(self, element: int) -> np.ndarray:
        """(order,): the number of e times `element`, for each e."""
        products = [int(element)]
        left = self.left.tolist()
        for via, parent in zip(self.via[1:].tolist(), self.parent[1:].tolist(), strict=True):
            products.append(left[via][products[parent]])
        return np.array(products)

    @cached_property
    def table(self) -> np.ndarray:
        """(order, order): the number of g times h."""
        if self.order > MAX_TABLE_ORDER:
            raise too_many(MAX_TABLE_ORDER, self.order)
        return self.permutations(self.left).astype(np.int16)

    def permutations(self, moves: np.ndarray) -> np.ndarray:
        """(order, n): where each element sends each point, given that for the generators."""
        result = np.empty((self.order, moves.shape[1]), np.int32)
        result[0] = np.arange(moves.shape[1])
        for element in range(1, self.order):
            result[element] = moves[self.via[element]][result[self.parent[element]]]
        return result

    def signed_images(self, generators: Generators) -> tuple[np.ndarray, np.ndarray]:
        """Every element's `perm` and `sign`, each (order, dim)."""
        self._check_size(generators.dim)
        perms = np.empty((self.order, generators.dim), np.int32)
        signs = np.ones((self.order, generators.dim), np.int8)
        perms[0] = np.arange(generators.dim)
        for element in range(1, self.order):
            via, parent = self.via[element], self.parent[element]
            perms[element] = perms[parent][generators.perms[via]]
            signs[element] = signs[parent][generators.perms[via]] * generators.signs[via]
        return perms, signs

    def matrix_images(self, matrices: np.ndarray) -> np.ndarray:
        """Every element's matrix, (order, dim, dim)."""
        dim = matrices.shape[1]
        self._check_size(dim * dim)
        images = np.empty((self.order, dim, dim))
        images[0] = np.eye(dim)
        for element in range(1, self.order):
            images[element] = matrices[self.via[element]] @ images[self.parent[element]]
        return images

    def _check_size(self, entries_each: int) -> None:
        if self.order * entries_each > MAX_ENTRIES:
            raise LimitError(
                f"A table of {self.order:,} elements with {entries_each:,} entries each is past "
                f"the limit of {MAX_ENTRIES:,} entries. " + WITHOUT_LISTING
            )


def list_elements(generators: Generators, limit: int = MAX_ORDER) -> Listing:
    if not generators.is_signed_permutation:
        return list_matrices(generators.dense(), 1e-7, limit)
    # An element is stored as its image of (1, ..., dim), which shows both moves and signs.
    dtype = np.int16 if generators.dim < 2**15 else np.int32
    perms, signs = generators.perms, generators.signs.astype(dtype)
    numbers: dict[bytes, int] = {}
    return _search(
        np.arange(1, generators.dim + 1, dtype=dtype),
        lambda element: element[perms] * signs,
        lambda element: numbers.setdefault(element.tobytes(), len(numbers)),
        min(limit, MAX_ENTRIES // (generators.dim * len(generators))),
    )


def list_matrices(matrices: np.ndarray, tolerance: float, limit: int = MAX_ORDER) -> Listing:
    """List a matrix group, taking elements within `tolerance` of each other as equal."""
    dim = matrices.shape[1]
    probe = np.sin(np.arange(1, dim * dim + 1) ** 2.0)
    probe /= np.abs(probe).sum() * tolerance
    buckets: defaultdict[int, list[int]] = defaultdict(list)
    limit = min(limit, MAX_MATRIX_ORDER, MAX_ENTRIES // (len(matrices) * dim * dim))
    found = np.empty((limit + 1, dim * dim))
    count = 0

    def number(element: np.ndarray) -> int:
        nonlocal count
        flat = element.ravel()
        if np.abs(flat).max() > 1e12:
            raise too_many(limit)
        key = math.floor(flat @ probe)
        near = buckets[key - 1] + buckets[key] + buckets[key + 1]
        if near:
            distances = np.abs(found[near] - flat).max(axis=1)
            if distances.min() <= tolerance:
                return near[distances.argmin()]
        found[count] = flat
        buckets[key].append(count)
        count += 1
        return count - 1

    return _search(np.eye(dim), lambda element: matrices @ element, number, limit)


def _search(
    identity: np.ndarray,
    neighbours: Callable[[np.ndarray], np.ndarray],
    number: Callable[[np.ndarray], int],
    limit: int,
) -> Listing:
    number(identity)
    queue: list[Any] = [identity]
    left, parent, via = [], [0], [0]
    for current, element in enumerate(queue):
        queue[current] = None
        row = []
        for letter, product in enumerate(neighbours(element)):
            row.append(number(product))
            if row[-1] == len(queue):
                if len(queue) == limit:
                    raise too_many(limit)
                queue.append(product)
                parent.append(current)
                via.append(letter)
        left.append(row)
    return Listing(np.array(left, np.int32).T.copy(), np.array(parent), np.array(via))
