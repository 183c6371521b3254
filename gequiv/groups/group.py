"""Finite groups, given by generators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups import subgroups
from gequiv.groups.generators import Generators, Word
from gequiv.groups.listing import MAX_ORDER, Listing, list_elements, too_many
from gequiv.groups.rep import Rep

_listed = lru_cache(maxsize=128)(list_elements)

MAX_ORDER_DEGREE = 256


class Group:
    """A finite group: what an ordered list of invertible matrices generates.

    Get one from `Rep.from_permutations(...).group`, `Rep.from_matrices(...).group` or the
    catalogue in `gequiv.groups`. Groups are immutable, hashable and picklable, and are equal when
    their ordered generators are. Elements are numbered breadth-first from the identity, 0.

    >>> import gequiv as gq
    >>> G = gq.groups.dihedral(4)
    >>> G.order, G.regular().dim, [H.order for H in G.subgroups()]
    (8, 8, [1, 2, 2, 2, 4, 4, 4, 8])
    """

    def __init__(
        self, generators: Generators, *, order: int | None = None, name: str | None = None
    ) -> None:
        self._generators = generators
        self._order = order
        self._name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Group) and self._generators == other._generators

    def __hash__(self) -> int:
        return hash(self._generators)

    def __repr__(self) -> str:
        described = f"{self.num_generators} generator(s) on {self._generators.dim} coordinates"
        return f"Group({self._name or described})"

    def __mul__(self, other: Group) -> ProductGroup:
        return ProductGroup([self, other]) if isinstance(other, Group) else NotImplemented

    @property
    def num_generators(self) -> int:
        return len(self._generators)

    @property
    def _listing(self) -> Listing:
        """The Cayley graph. Raises `LimitError` if too large."""
        if self._order is not None and self._order > MAX_ORDER:
            raise too_many(MAX_ORDER, self._order)
        return _listed(self._generators)

    @cached_property
    def is_listable(self) -> bool:
        """Whether the elements can be listed, as averaging and the regular representation need."""
        try:
            return self._listing.order > 0
        except LimitError:
            return False

    def _has_at_most(self, elements: int) -> bool:
        """Whether the order is at most `elements`, found without listing any more than that."""
        if self._order is not None:
            return self._order <= elements
        try:
            return _listed(self._generators, elements).order > 0
        except LimitError:
            return False

    @property
    def order(self) -> int:
        """The number of elements. It is computed on first use, never on construction."""
        if self._order is None:
            if self.is_listable or not self._generators.is_signed_permutation:
                self._order = self._listing.order
            else:
                self._order = _unlisted_order(self._generators)
        return self._order

    def multiplication_table(self) -> np.ndarray:
        """(order, order): entry [g, h] is the number of the product gh, in which h acts first."""
        return self._listing.table.astype(np.int64)

    def natural(self) -> Rep:
        """The representation that defines the group."""
        return Rep(self, self._generators)

    def trivial(self, dim: int = 1) -> Rep:
        """`dim` invariant features."""
        return Rep(self, Generators.identity(self.num_generators, whole_number("dim", dim)))

    def sign(self, signs: Sequence[int] | None = None, *, check: bool = True) -> Rep:
        """One feature that generator s multiplies by `signs[s]`; by default, by its determinant."""
        if signs is None:
            return self.natural().determinant()
        flips = np.reshape(signs, (-1, 1))
        return Rep.from_permutations(np.zeros(flips.shape, int), flips, group=self, check=check)

    def regular(self) -> Rep:
        """One feature per element; g moves the value at h to gh."""
        return Rep(self, Generators.from_permutations(np.argsort(self._listing.left, axis=1)))

    def cosets(self, subgroup: Group) -> Rep:
        """One feature per coset gH, numbered breadth-first from H itself."""
        if isinstance(subgroup, Subgroup) and subgroup.parent == self and subgroup._orbit:
            return Rep(self, subgroup._orbit)
        return Rep(self, subgroups.coset_action(self._listing, self._numbers(subgroup)))

    def subgroup(self, words: Sequence[Sequence[int]]) -> Subgroup:
        """The subgroup that some products generate: `[[0, 0], [1]]` is g0 g0 and g1."""
        try:
            spelled = [tuple(whole_number("A letter", s, 0) for s in word) for word in words]
        except TypeError:
            raise InputError("Give a list of words, each a list of generator numbers.") from None
        if any(letter >= self.num_generators for word in spelled for letter in word):
            raise InputError(
                f"The words {words} name a generator that the group lacks. Its generators are "
                f"numbered 0 to {self.num_generators - 1}."
            )
        return Subgroup(self, spelled)

    def subgroups(self) -> list[Subgroup]:
        """One subgroup from each conjugacy class, smallest first."""
        return [
            Subgroup(self, [self._listing.word(g) for g in spanning], order=order)
            for spanning, order in subgroups.conjugacy_classes(self._listing)
        ]

    def _words_of(self, subgroup: Group) -> Sequence[Word]:
        """A subgroup's generators, each as a product of this group's."""
        if isinstance(subgroup, Subgroup) and subgroup.parent == self:
            return subgroup.words
        if subgroup == self:
            return [(letter,) for letter in range(self.num_generators)]
        if isinstance(subgroup, Group) and subgroup._generators.dim == self._generators.dim:
            probe = np.sqrt(np.arange(2.0, self._generators.dim + 2))
            images = self.natural().orbit(probe)
            wanted = [matrix @ probe for matrix in subgroup._generators.matrices]
            gaps = np.array([np.abs(images - image).max(axis=1) for image in wanted])
            words = [self._listing.word(element) for element in gaps.argmin(axis=1)]
            if self._generators.evaluate(words) == subgroup._generators:
                return words
        raise InputError(
            f"{subgroup!r} is not a subgroup of {self!r}. Take one from G.subgroups(), "
            "G.subgroup(words) or rep.stabilizer(i)."
        )

    def _numbers(self, subgroup: Group) -> list[int]:
        numbers = []
        for word in self._words_of(subgroup):
            element = 0
            for letter in reversed(word):
                element = int(self._listing.left[letter, element])
            numbers.append(element)
        return numbers


class Subgroup(Group):
    """A group that remembers its generators as words in those of `parent`."""

    def __init__(
        self,
        parent: Group,
        words: Sequence[Word],
        *,
        order: int | None = None,
        orbit: Generators | None = None,
    ) -> None:
        self.parent = parent
        self.words = tuple(words) or ((),)
        self._orbit = orbit
        super().__init__(parent._generators.evaluate(self.words), order=order)


class ProductGroup(Group):
    """A direct product. Its generators are the factors', in order; `G * H` builds one.

    >>> import gequiv as gq
    >>> cards, suits = gq.groups.symmetric(5), gq.groups.symmetric(4)
    >>> G = cards * suits
    >>> G.order, G.lift(cards.natural()).tensor(G.lift(suits.natural())).dim
    (2880, 20)
    """

    def __init__(self, factors: Sequence[Group]) -> None:
        self.factors: tuple[Group, ...] = tuple(
            part
            for factor in factors
            for part in (factor.factors if isinstance(factor, ProductGroup) else [factor])
        )
        orders = [factor._order or 0 for factor in self.factors]
        names = [factor._name or "?" for factor in self.factors]
        lifted = [self._lifted(f._generators, position) for position, f in enumerate(self.factors)]
        super().__init__(
            Generators.direct_sum(lifted),
            order=math.prod(orders) or None,
            name=None if "?" in names else " x ".join(names),
        )

    @property
    def order(self) -> int:
        return math.prod(factor.order for factor in self.factors)

    def lift(self, rep: Rep, factor: int | None = None) -> Rep:
        """A factor's representation, with the other factors acting trivially.

        `factor` is the factor's position. It is needed only when several factors are equal.
        """
        fitting = [position for position, group in enumerate(self.factors) if group == rep.group]
        if factor is None and len(fitting) > 1:
            raise InputError(f"Factors {fitting} are the same group. Say which with factor=.")
        if not fitting or factor not in (None, *fitting):
            raise InputError(
                f"{rep!r} does not belong to {'any factor' if factor is None else 'that factor'} "
                f"of {self!r}. Build it from the factor's own group."
            )
        return Rep(self, self._lifted(rep._generators, fitting[0] if factor is None else factor))

    def _lifted(self, images: Generators, position: int) -> Generators:
        parts = [Generators.identity(f.num_generators, images.dim) for f in self.factors]
        parts[position] = images
        return Generators(matrix for part in parts for matrix in part.matrices)


def direct_product(*factors: Group) -> ProductGroup:
    """The direct product of groups; see `ProductGroup`."""
    if not factors or not all(isinstance(factor, Group) for factor in factors):
        raise InputError("direct_product takes one or more groups, as in direct_product(G, H).")
    return ProductGroup(factors)


def _unlisted_order(generators: Generators) -> int:
    from sympy.combinatorics import Permutation, PermutationGroup

    points = generators.perms
    if (generators.signs < 0).any():
        points = points + generators.dim * (generators.signs < 0)
        points = np.hstack([points, (points + generators.dim) % (2 * generators.dim)])
    perms = [Permutation(perm) for perm in points.tolist()]
    group = PermutationGroup(perms)
    degree = points.shape[1]
    # A positive answer is a proof, and spares the minutes that Schreier-Sims takes on S100.
    if group.is_alt_sym(eps=1e-9):
        return math.factorial(degree) // (2 if all(perm.is_even for perm in perms) else 1)
    if degree > MAX_ORDER_DEGREE:
        raise LimitError(
            f"The order of a group too large to list is computed for up to {MAX_ORDER_DEGREE} "
            f"points, and this one moves {degree}. Leave out order=: layers do not need it."
        )
    return int(group.order())
