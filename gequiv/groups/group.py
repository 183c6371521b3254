"""Finite groups and their representations. Each builds the other, so they share this module."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups import characters, parsing, relations, rounding, serial, subgroups
from gequiv.groups.action import Action
from gequiv.groups.elements import closed_span, pick_generators
from gequiv.groups.generators import Generators, Word, fingerprint
from gequiv.groups.limits import MAX_ENTRIES, spell_count
from gequiv.groups.listing import MAX_ORDER, Listing, too_many
from gequiv.groups.orbits import inverses
from gequiv.groups.order import unlisted_order
from gequiv.groups.search import Span, list_elements

MANY_GENERATORS = 16
SMALL_ORDER = 8192
"""A group of this size is listed in a moment."""

_listed = lru_cache(maxsize=128)(list_elements)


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
        return isinstance(other, Group) and self._generators == other.generators

    def __hash__(self) -> int:
        return hash(self._generators)

    def __repr__(self) -> str:
        described = f"{self.num_generators} generator(s) on {self._generators.dim} coordinates"
        return f"Group({self._name or described})"

    def __mul__(self, other: Group) -> ProductGroup:
        return ProductGroup([self, other]) if isinstance(other, Group) else NotImplemented

    @property
    def name(self) -> str | None:
        """Its name in the catalogue, if it came from there."""
        return self._name

    @property
    def generators(self) -> Generators:
        """The matrices that define the group, in sparse form."""
        return self._generators

    @property
    def num_generators(self) -> int:
        return len(self._generators)

    @property
    def listing(self) -> Listing:
        """The numbered elements, as a Cayley graph. Raises `LimitError` if there are too many."""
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
        """Whether the order is at most `elements`, found without listing any more than that."""
        if self._order is not None:
            return self._order <= elements
        return self._span_within(elements) is not None

    @cached_property
    def essential_generators(self) -> tuple[int, ...]:
        """The numbers of some generators that suffice: fewer than all, if that is quick to see."""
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
        """(order, order): entry [g, h] is the number of the product gh, in which h acts first."""
        return self.listing.table.astype(np.int64)

    def natural(self) -> Rep:
        """The representation that defines the group."""
        return Rep(self, self._generators)

    def trivial(self, dim: int = 1) -> Rep:
        """`dim` invariant features."""
        return Rep(self, Generators.identity(self.num_generators, whole_number("dim", dim)))

    def sign(self, signs: Sequence[int] | None = None, *, check: bool = True) -> Rep:
        """One feature that generator s multiplies by `signs[s]`; by default, by its determinant.

        The default warns if every determinant is 1, as that of two swaps at once is.
        """
        if signs is not None:
            return _declared(parsing.parse_signs(signs), self, None, check)
        determinant = self.natural().determinant()
        if determinant.is_trivial:
            advice = characters.sign_advice(self._span_within(SMALL_ORDER))
            warnings.warn(
                "G.sign() is the trivial representation here, since every generator has "
                f"determinant 1. {advice} For an invariant feature, use G.trivial().",
                stacklevel=2,
            )
        return determinant

    def character(self, values: ArrayLike, *, check: bool = True) -> Rep:
        """One complex feature, which generator s multiplies by `values[s]`.

        Use it for an output that changes by a phase, as a wavefunction with a momentum does.
        Rounded values are replaced by the exact roots of unity, and real ones give `sign`. A group
        from `Rep.from_elements` also takes one value for each listed element.

        Raises:
            InputError: If the values are no homomorphism, unless `check` is False.

        >>> import gequiv as gq
        >>> phase = gq.groups.cyclic(4).character([1j])
        >>> phase.act([2.0], generator=0).tolist(), phase.tensor(phase).is_complex
        ([2j], False)
        """
        turns = characters.as_turns(values)
        try:
            exact = _declared(turns, self, None, check)
        except LimitError:
            raise
        except InputError as error:
            raise InputError(f"A character must be a homomorphism. {error}") from None
        return Rep(self, characters.as_phases(exact.generators))

    def regular(self) -> Rep:
        """One feature per element; g moves the value at h to gh."""
        return Rep(self, Generators.from_permutations(inverses(self.listing.left)))

    def cosets(self, subgroup: Group) -> Rep:
        """One feature per coset gH, numbered breadth-first from H itself."""
        if isinstance(subgroup, Subgroup) and subgroup.parent == self and subgroup._orbit:
            return Rep(self, subgroup._orbit)
        listing = self.listing
        spanning = [subgroups.element_number(listing, word) for word in self._words_of(subgroup)]
        return Rep(self, subgroups.coset_action(listing, spanning))

    def subgroup(self, words: Sequence[Sequence[int]]) -> Subgroup:
        """The subgroup that some products generate: `[[0, 0], [1]]` is g0 g0 and g1."""
        return Subgroup(self, subgroups.checked_words(words, self.num_generators))

    def subgroups(self) -> list[Subgroup]:
        """One subgroup from each conjugacy class, smallest first."""
        return [
            Subgroup(self, [self.listing.word(g) for g in spanning], order=order)
            for spanning, order in subgroups.conjugacy_classes(self.listing)
        ]

    def _lists_stabilizers(self) -> bool:
        """Whether stabilisers are found by listing. That decides their generators: a format."""
        if not self.is_listable:
            return False
        count, dim = self.num_generators, self._generators.dim
        entries = dim if self._generators.is_signed_permutation else dim**2
        return count > MANY_GENERATORS or self.order * count * entries <= MAX_ENTRIES

    def _words_of(self, subgroup: Group) -> Sequence[Word]:
        """A subgroup's generators, each as a product of this group's."""
        if isinstance(subgroup, Subgroup) and subgroup.parent == self:
            return subgroup.words
        if subgroup == self:
            return [(letter,) for letter in range(self.num_generators)]
        if isinstance(subgroup, Group) and subgroup.generators.dim == self._generators.dim:
            probe = np.sqrt(np.arange(2.0, self._generators.dim + 2))
            images = self.natural().orbit(probe)
            wanted = [matrix @ probe for matrix in subgroup.generators.matrices]
            gaps = np.array([np.abs(images - image).max(axis=1) for image in wanted])
            words = [self.listing.word(element) for element in gaps.argmin(axis=1)]
            if self._generators.evaluate(words) == subgroup.generators:
                return words
        raise InputError(
            f"{subgroup!r} is not a subgroup of {self!r}. Take one from G.subgroups(), "
            "G.subgroup(words) or rep.stabilizer(i)."
        )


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
        super().__init__(parent.generators.evaluate(self.words), order=order)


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
        lifted = [self._lifted(f.generators, position) for position, f in enumerate(self.factors)]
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
        return Rep(self, self._lifted(rep.generators, fitting[0] if factor is None else factor))

    def _lifted(self, images: Generators, position: int) -> Generators:
        parts = [Generators.identity(f.num_generators, images.dim) for f in self.factors]
        parts[position] = images
        return Generators.joined(parts)


class _ListedGroup(Group):
    """A group that remembers the list of elements from which its generators were picked."""

    def __init__(self, elements: Generators) -> None:
        self.span = closed_span(elements)
        self.picked = pick_generators(elements, self.span)
        super().__init__(elements.take(self.picked), order=self.span.listing.order)

    def represented_by(self, images: Generators) -> Rep:
        if len(images) != len(self.span.numbers):
            raise InputError(
                f"The group was listed as {len(self.span.numbers):,} elements, but {len(images):,} "
                "image(s) were given. Give one for each, in the same order."
            )
        return Rep(self, relations.checked_images(images, lambda: self.span).take(self.picked))


def direct_product(*factors: Group) -> ProductGroup:
    """The direct product of groups; see `ProductGroup`."""
    if not factors or not all(isinstance(factor, Group) for factor in factors):
        raise InputError("direct_product takes one or more groups, as in direct_product(G, H).")
    return ProductGroup(factors)


class Rep(Action):
    """A representation of a finite group, given by the images of its generators.

    `a + b` and `8 * a` concatenate features. Representations are immutable, hashable and
    picklable, and are equal when their groups and images are, however they were built.

    >>> import gequiv as gq
    >>> obs = gq.Rep.from_permutations([[1, 0, 2]], signs=[[1, 1, -1]], order=2)
    >>> obs.act([1.0, 3.0, 2.0], generator=0)
    array([ 3.,  1., -2.])
    >>> (obs + 4 * obs.group.regular()).dim
    11
    """

    __array_ufunc__ = None  # so that `numpy.int64(8) * rep` reaches __rmul__

    def __init__(self, group: Group, generators: Generators) -> None:
        super().__init__(generators)
        self._group = group

    @classmethod
    def from_permutations(
        cls,
        perms: parsing.Permutations,
        signs: ArrayLike | None = None,
        *,
        group: Group | None = None,
        order: int | None = None,
        check: bool = True,
    ) -> Rep:
        """The representation in which generator s acts as `x[..., perms[s]] * signs[s]`.

        Args:
            perms: (generators, dim) permutations, counted from 0. A SymPy `Permutation` stands for
                its `array_form`, and a `PermutationGroup` for its `generators`.
            signs: (generators, dim) entries of 1 or -1. Default: all 1.
            group: The group whose generators these are the images of, in order. Default: the
                group that they generate.
            order: The group's expected order, as a check.
            check: False skips the checks that need the group's elements or order.
        """
        images = parsing.parse_permutations(perms, signs)
        if group is None and order != 1 and images.dim > 1 and images.are_identities().all():
            points = "0, 1, ..." if images.dim > 8 else str(list(range(images.dim)))[1:-1]
            warnings.warn(
                "Every generator is the identity, so the group is trivial: a permutation lists "
                f"where each feature comes from. For a cycle, use Rep.from_cycles([[({points})]], "
                f"dim={images.dim}). If you mean the trivial group, pass order=1.",
                stacklevel=2,
            )
        return _declared(images, group, order, check)

    @classmethod
    def from_cycles(
        cls,
        cycles: parsing.Cycles,
        dim: int | None = None,
        signs: ArrayLike | None = None,
        *,
        group: Group | None = None,
        order: int | None = None,
        check: bool = True,
    ) -> Rep:
        """The representation whose generators move the value at each point of a cycle to the next.

        Args:
            cycles: For each generator, a list of disjoint cycles of points, counted from 0.
            dim: The number of features. Default: just enough for the largest point.
            signs: (generators, dim) entries of 1 or -1, which multiply the moved features.
            group, order, check: As for `from_permutations`.

        >>> import gequiv as gq
        >>> square = gq.Rep.from_cycles([[(0, 1, 2, 3)], [(0, 2)]], dim=4)
        >>> square.group.order, square.act([10, 11, 12, 13], generator=0).tolist()
        (8, [13, 10, 11, 12])
        """
        images = parsing.parse_permutations(parsing.parse_cycles(cycles, dim), signs)
        return _declared(images, group, order, check)

    @classmethod
    def from_matrices(
        cls,
        matrices: ArrayLike,
        *,
        group: Group | None = None,
        order: int | None = None,
        check: bool = True,
    ) -> Rep:
        """The representation in which generator s acts as `x @ matrices[s].T`.

        The (generators, dim, dim) matrices need not be orthogonal. Entries that are rounded (0.866,
        float32) or off by up to 1e-5 are replaced by the exact ones, unless `check` is False. The
        other arguments are those of `from_permutations`.
        """
        stack = parsing.parse_matrices(matrices)
        read = rounding.exact_group if check and group is None else Generators.from_dense
        return _declared(read(stack), group, order, check)

    @classmethod
    def from_elements(
        cls,
        elements: parsing.Permutations,
        signs: ArrayLike | None = None,
        *,
        group: Group | None = None,
    ) -> Rep:
        """The representation of a whole listed group, by a few generators picked from the list.

        Args:
            elements: Every element, the identity too, as `from_permutations` or `from_matrices`
                would take it. Neither repeats nor the order of the list change the result. A SymPy
                `PermutationGroup` keeps its own generators, and is not listed.
            signs: (elements, dim) entries of 1 or -1, for permutations.
            group: The group of an earlier `from_elements`. Then these are the images of the
                elements that were listed there, in that order, and are checked to be so.

        Raises:
            InputError: If some product of the elements is not in the list.

        >>> import itertools
        >>> import gequiv as gq
        >>> listed = list(itertools.permutations(range(3)))
        >>> rep = gq.Rep.from_elements(listed)
        >>> rep.group.order, rep.group.num_generators
        (6, 2)
        >>> parities = [[[1]], [[-1]], [[-1]], [[1]], [[1]], [[-1]]]
        >>> gq.Rep.from_elements(parities, group=rep.group) == rep.group.sign()
        True
        """
        if isinstance(elements, parsing.SympyGroup):
            if group is not None or signs is not None:
                raise InputError("With signs= or group=, list the elements, since order matters.")
            return Group(parsing.parse_permutations(elements, None)).natural()
        given = parsing.parse_elements(elements, signs, ordered=group is not None)
        if group is None:
            exact = given if isinstance(given, Generators) else rounding.exact_group(given)
            return _ListedGroup(exact).natural()
        if not isinstance(group, _ListedGroup):
            raise InputError(
                f"{group!r} was not made from a list by Rep.from_elements, so nothing says which "
                "image is whose. Give its generators' images to from_permutations or from_matrices."
            )
        images = given if isinstance(given, Generators) else Generators.from_dense(given)
        return group.represented_by(images)

    @classmethod
    def from_json(cls, text: str | bytes) -> Rep:
        """What `to_json` wrote: an equal representation, with the same parameter layout.

        Raises:
            InputError: If the text is something else, or has been changed.
        """
        name, generators, images = serial.loads(text)
        return Rep(Group(generators, name=name), images)

    def to_json(self) -> str:
        """The group's generators and their images, as text that `Rep.from_json` reads.

        >>> import gequiv as gq
        >>> plane = gq.groups.plane_rotations(5)
        >>> gq.Rep.from_json(plane.to_json()) == plane
        True
        """
        return serial.dumps(
            serial.Record(self._group.name, self._group.generators, self._generators)
        )

    @property
    def group(self) -> Group:
        return self._group

    @property
    def _elements(self) -> Listing:
        return self._group.listing

    @property
    def fingerprint(self) -> str:
        """A digest of the group and the images, the same on every machine and in every release."""
        return fingerprint(self._group.generators, self._generators)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rep):
            return False
        return self._group == other._group and self._generators == other.generators

    def __hash__(self) -> int:
        return hash((self._group, self._generators))

    def __repr__(self) -> str:
        return f"Rep(dim={self.dim}, group={self._group!r})"

    def __add__(self, other: Rep) -> Rep:
        if not isinstance(other, Rep):
            return NotImplemented
        require_same_group(self, other)
        return Rep(self._group, Generators.direct_sum([self._generators, other.generators]))

    def __radd__(self, other: int) -> Rep:
        return self if other == 0 else NotImplemented  # the start of `sum`

    def __mul__(self, copies: int) -> Rep:
        if not isinstance(copies, numbers.Number):
            return NotImplemented
        return Rep(
            self._group, self._generators.copies(whole_number("The number of copies", copies))
        )

    __rmul__ = __mul__

    def tensor(self, other: Rep) -> Rep:
        """The tensor product; feature `i * other.dim + j` is the pair (i, j)."""
        require_same_group(self, other)
        return Rep(self._group, self._generators.tensor(other.generators))

    def dual(self) -> Rep:
        """The inverse transposes: how gradients transform. A real orthogonal one is its own."""
        return Rep(self._group, self._generators.dual())

    def determinant(self) -> Rep:
        """One feature that each element multiplies by its determinant: a permutation's parity."""
        return Rep(self._group, Generators(self._generators.determinants().reshape(-1, 1, 1)))

    def unsigned(self) -> Rep:
        """The same moves without signs or phases: how variances, gains and limits move.

        Raises:
            InputError: If the group mixes features, since their sizes then follow no linear rule.

        >>> import gequiv as gq
        >>> hips = gq.Rep.from_permutations([[1, 0]], signs=[[-1, -1]])
        >>> hips.unsigned().act([1, 2], generator=0).tolist()
        [2, 1]
        """
        if self.is_signed_permutation:
            return Rep(self._group, Generators.from_permutations(self._generators.perms))
        if not self._generators.is_monomial:
            raise InputError(
                f"{self!r} mixes features instead of permuting them, so it has no unsigned form. "
                "Give each of its orbits one invariant size: G.trivial(len(rep.orbits()))."
            )
        return Rep(self._group, Generators(map(abs, self._generators.matrices)))

    def select(self, features: slice | ArrayLike) -> Rep:
        """The action on `x[..., features]`, such as the part of a state that a policy sees.

        Raises:
            InputError: If the group moves one of them to a feature that is left out.

        >>> import gequiv as gq
        >>> state = gq.Rep.from_permutations([[0, 2, 1]], signs=[[-1, 1, 1]])
        >>> state.select(slice(1, None)).act([5, 6], generator=0).tolist()
        [6, 5]
        """
        return Rep(
            self._group, self._generators.on(parsing.parse_selection(features, self._generators))
        )

    def restrict(self, subgroup: Group) -> Rep:
        """The same features, as a representation of a subgroup."""
        return Rep(subgroup, self._generators.evaluate(self._group._words_of(subgroup)))

    def stabilizer(self, position: int) -> Subgroup:
        """The subgroup that leaves a feature in place, whatever it does to its sign."""
        orbit = subgroups.orbit_action(self._generators, position)
        if not self._group._lists_stabilizers():
            words = subgroups.stabilizer_words(orbit, self._group.generators, 0)
            return Subgroup(self._group, words, orbit=orbit)
        words, order = subgroups.listed_stabilizer(self._group.listing, orbit)
        return Subgroup(self._group, words, order=order, orbit=orbit)


def require_same_group(*reps: Rep) -> None:
    for rep in reps:
        if not isinstance(rep, Rep):
            raise InputError(
                f"Expected a representation, got {rep!r}. Build one with Rep.from_permutations or "
                "Rep.from_matrices, or from a group: G.natural(), G.regular(), G.trivial()."
            )
        if rep.group != reps[0].group:
            raise InputError(
                f"{reps[0]!r} and {rep!r} belong to different groups. Build the second from the "
                "first one's group, as in Rep.from_matrices(images, group=first.group)."
            )


def require_real(*reps: Rep) -> None:
    """`require_same_group`, where characters have no meaning."""
    require_same_group(*reps)
    if phased := [rep for rep in reps if rep.is_complex]:
        raise InputError(
            f"{phased[0]!r} is complex, and this takes real representations. Write a phase a + ib "
            "as the matrix [[a, -b], [b, a]], which acts on a real and an imaginary part."
        )


def _declared(images: Generators, group: Group | None, order: int | None, check: bool) -> Rep:
    if group is None:
        group = Group(images)
    elif not isinstance(group, Group):
        raise InputError(f"group= takes a Group, such as rep.group; got {group!r}.")
    elif isinstance(group, _ListedGroup) and len(images) == len(group.span.numbers):
        images = group.represented_by(images).generators
    elif len(images) != group.num_generators:
        raise InputError(
            f"The group has {group.num_generators} generator(s), but {len(images)} image(s) were "
            "given. Give one for each generator, in order."
        )
    elif check and images != group.generators:
        images = relations.checked_images(images, group._span)
    if check and order is not None and group.order != whole_number("order", order):
        raise InputError(
            f"The group has order {spell_count(group.order)}, not {spell_count(order)}. Check the "
            "generators, above all their signs (a swap that negates one side only has order 4), "
            "or correct `order`."
        )
    return Rep(group, images)
