"""A group's numbered elements, and their images under a representation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gequiv.errors import LimitError
from gequiv.groups.generators import Generators, Word
from gequiv.groups.limits import require_entries, spell_count
from gequiv.groups.orbits import walk

MAX_ORDER = 100_000
MAX_MATRIX_ORDER = 20_000
MAX_TABLE_ORDER = 5040

WITHOUT_LISTING = (
    "LENLinear and LEN need only the generators: use them with the natural representation and "
    "its tensor products as hidden features, or declare a subgroup."
)


def too_many(limit: int, order: int | None = None) -> LimitError:
    size = f"more than {limit:,}" if order is None else spell_count(order)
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
        for via, parent in zip(self.via[1:].tolist(), self.parent[1:].tolist(), strict=True):
            products.append(self.left.item(via, products[parent]))
        return np.array(products)

    @cached_property
    def table(self) -> np.ndarray:
        """(order, order): the number of g times h."""
        if self.order > MAX_TABLE_ORDER:
            raise too_many(MAX_TABLE_ORDER, self.order)
        table = np.empty((self.order, self.order), np.int16)
        table[0] = np.arange(self.order)
        for element in range(1, self.order):
            table[element] = self.left[self.via[element]][table[self.parent[element]]]
        return table

    def regenerated(self, elements: np.ndarray) -> Listing:
        """The listing for other generators, given as element numbers. Nothing is multiplied."""
        require_entries(
            len(elements) * self.order,
            f"Listing {self.order:,} elements by {len(elements):,} generators",
            "Rep.from_elements takes a whole group, and picks a few generators.",
            bytes_each=12,
        )
        right = np.array([self.times(element) for element in self.left[:, 0]], np.int32)
        products = np.empty((self.order, len(elements)), np.int32)
        for element, (letter, previous) in walk(right, 0).items():
            products[element] = elements if letter < 0 else right[letter][products[previous]]
        # Only the first of several equal generators can reach an element first.
        distinct = np.sort(np.unique(elements, return_index=True)[1])
        tree = walk(products.T if len(distinct) == len(elements) else products.T[distinct], 0)
        old = np.array(list(tree))
        new = np.argsort(old).astype(np.int32)
        via, parent = np.array(list(tree.values())).T
        return Listing(new[products[old]].T, new[parent], distinct[via.clip(0)])

    def signed_images(self, generators: Generators) -> tuple[np.ndarray, np.ndarray]:
        """Every element's `perm` and `sign`, each (order, dim)."""
        self._check_size(generators.dim)
        perms = np.empty((self.order, generators.dim), np.int32)
        signs = np.ones((self.order, generators.dim), np.int8)
        perms[0] = np.arange(generators.dim)
        factors = 1 - 2 * generators.flips.astype(np.int8)
        for element in range(1, self.order):
            via, parent = self.via[element], self.parent[element]
            perms[element] = perms[parent][generators.perms[via]]
            signs[element] = signs[parent][generators.perms[via]] * factors[via]
        return perms, signs

    def matrix_images(self, matrices: np.ndarray) -> np.ndarray:
        """Every element's matrix, (order, dim, dim)."""
        dim = matrices.shape[1]
        self._check_size(dim * dim)
        images = np.empty((self.order, dim, dim), np.result_type(matrices, float))
        images[0] = np.eye(dim)
        for element in range(1, self.order):
            images[element] = matrices[self.via[element]] @ images[self.parent[element]]
        return images

    def _check_size(self, entries_each: int) -> None:
        what = f"A table of {self.order:,} elements with {entries_each:,} entries each"
        require_entries(self.order * entries_each, what, WITHOUT_LISTING)
