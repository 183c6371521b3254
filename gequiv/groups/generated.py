"""What a list of generators generates: the elements and their number, found only on demand."""

from functools import cached_property, lru_cache

import numpy as np

from gequiv.errors import InputError, LimitError
from gequiv.groups.enumerating import subgroups
from gequiv.groups.enumerating.listing import MAX_ORDER, Listing, too_many
from gequiv.groups.enumerating.order import unlisted_order
from gequiv.groups.enumerating.search import Span, list_elements
from gequiv.groups.generators import Generators, Word
from gequiv.groups.limits import MAX_ENTRIES

MANY_GENERATORS = 16
SMALL_ORDER = 8192
"""A group of this size is listed in a moment."""

_listed = lru_cache(maxsize=128)(list_elements)


class GeneratedGroup:
    """The part of `Group` that only reads its generators, and builds no representation."""

    def __init__(
        self, generators: Generators, *, order: int | None = None, name: str | None = None
    ) -> None:
        if not isinstance(generators, Generators):
            raise InputError(
                "A group is built with its action, as in Rep.from_permutations([[1, 0]]).group, or "
                "taken from the catalogue, as in gequiv.groups.cyclic(4)."
            )
        self._generators = generators
        self._order = order
        self._name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GeneratedGroup) and self._generators == other.generators

    def __hash__(self) -> int:
        return hash(self._generators)

    def __repr__(self) -> str:
        described = f"{self.num_generators} generator(s) on {self._generators.dim} coordinates"
        return f"Group({self._name or described})"

    @property
    def name(self) -> str | None:
        """The group's name in the catalogue, such as "D4", or None if it is not from there."""
        return self._name

    @property
    def generators(self) -> Generators:
        """The matrices that define the group, in the package's sparse form.

        For a NumPy array, use `G.natural().generator_matrices()`.
        """
        return self._generators

    @property
    def num_generators(self) -> int:
        """The number of generators. A representation gives one image for each, in order."""
        return len(self._generators)

    @property
    def listing(self) -> Listing:
        """The numbered elements, as the Cayley graph that the package computes with.

        For NumPy arrays, use `G.multiplication_table()` or `G.natural().matrices()`.

        Raises:
            LimitError: If there are too many elements to list.
        """
        return self._span().widened.listing

    def _span(self) -> Span:
        if self._order is not None and self._order > MAX_ORDER:
            raise too_many(MAX_ORDER, self._order)
        return _listed(self._generators)

    def _span_within(self, limit: int) -> Span | None:
        """The elements, if there are at most `limit`. No more than that are listed."""
        if self._order is not None and self._order > limit:
            return None
        try:
            return self._span() if limit >= MAX_ORDER else _listed(self._generators, limit)
        except LimitError:
            return None

    @cached_property
    def is_listable(self) -> bool:
        """Whether the elements can be listed, as averaging and the regular representation need."""
        span = self._span_within(MAX_ORDER)
        return span is not None and span.listing.order * self.num_generators <= MAX_ENTRIES

    def has_at_most(self, elements: int) -> bool:
        """Whether the order is at most `elements`, found without listing any more than that.

        A group that is too large to list, and whose order is not yet known, gives False.
        """
        if self._order is not None:
            return self._order <= elements
        return self._span_within(elements) is not None

    @cached_property
    def essential_generators(self) -> tuple[int, ...]:
        """The numbers of some generators that suffice to generate the group, as a tuple.

        It leaves out redundant ones only where there are many and that is quick to see.
        """
        count = self.num_generators
        span = self._span_within(max(SMALL_ORDER, count)) if count > MANY_GENERATORS else None
        return tuple(range(count) if span is None else span.letters)

    @property
    def order(self) -> int:
        """The number of elements. It is computed on first use, never on construction.

        Raises:
            LimitError: If the group is too large to list, and a few seconds prove no order.
        """
        if self._order is None:
            if not self._generators.is_signed_permutation:
                self._order = self._span().listing.order
            elif span := self._span_within(max(SMALL_ORDER, self.num_generators)):
                self._order = span.listing.order
            else:
                self._order = unlisted_order(self._generators)
        return self._order

    def multiplication_table(self) -> np.ndarray:
        """The (order, order) table whose entry [g, h] is the number of the product gh.

        In that product, h acts first.

        Raises:
            LimitError: If the group has more than 5,040 elements.
        """
        return self.listing.table.astype(np.int64)

    def _stabilizer(self, orbit: Generators) -> tuple[list[Word], int | None]:
        """Generators of the subgroup that fixes an orbit's first point, and its order if known."""
        if self._lists_stabilizers():
            return subgroups.listed_stabilizer(self.listing, orbit)
        return subgroups.stabilizer_words(orbit, self._generators), None

    def _lists_stabilizers(self) -> bool:
        """Whether stabilisers are found by listing. That decides their generators: a format."""
        if not self.is_listable:
            return False
        count, dim = self.num_generators, self._generators.dim
        entries = dim if self._generators.is_signed_permutation else dim**2
        return count > MANY_GENERATORS or self.order * count * entries <= MAX_ENTRIES
