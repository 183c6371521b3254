"""How groups and representations build each other, which is why they share this module.

What a group knows without a representation is in `generated`. What a representation does without
building a group is in `action` and `algebra`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from numpy.typing import ArrayLike

from gequiv.errors import InputError, whole_number
from gequiv.groups.action import require_real as require_real
from gequiv.groups.action import require_same_group as require_same_group
from gequiv.groups.algebra import RepAlgebra
from gequiv.groups.declaring import characters, json_form, parsing, relations, rounding
from gequiv.groups.declaring.elements import closed_span, pick_generators, picked_images
from gequiv.groups.enumerating import subgroups
from gequiv.groups.generated import GeneratedGroup
from gequiv.groups.generators import Generators, Word
from gequiv.groups.orbits import inverses


class Group(GeneratedGroup):
    """A finite group, defined as what an ordered list of invertible matrices generates.

    Use a group to build the representations that layers take, such as `G.natural()`, `G.regular()`
    and `G.trivial()`. Do not call this class. Get a group from the catalogue in `gequiv.groups`, or
    as `Rep.from_permutations(...).group` or `Rep.from_matrices(...).group`.

    `G * H` is the direct product, a `ProductGroup`. `G == H` holds when their ordered generators
    are equal, so the same abstract group with other generators is a different `Group`. Groups are
    immutable, hashable and picklable. Elements are numbered breadth-first from the identity, 0.

    Attributes:
        generators: The matrices that define the group, in sparse form.
        order: The number of elements.
        name: Its name in the catalogue, or None.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.dihedral(4)
        >>> G.order, G.regular().dim, [H.order for H in G.subgroups()]
        (8, 8, [1, 2, 2, 2, 4, 4, 4, 8])
    """

    def __mul__(self, other: Group) -> ProductGroup:
        return ProductGroup([self, other]) if isinstance(other, Group) else NotImplemented

    def natural(self) -> Rep:
        """The representation that defines the group, in which each generator acts as itself."""
        return Rep(self, self._generators)

    def trivial(self, dim: int = 1) -> Rep:
        """The representation on `dim` invariant features, which every element leaves unchanged."""
        return Rep(self, Generators.identity(self.num_generators, whole_number("dim", dim)))

    def sign(self, signs: Sequence[int] | None = None, *, check: bool = True) -> Rep:
        """The representation on one feature that each generator keeps or negates.

        Use it for a quantity that changes sign under a mirror, such as a torque.

        Args:
            signs: (generators,) entries of 1 or -1. Generator s multiplies the feature by
                `signs[s]`. A group from `Rep.from_elements` also takes one for each listed element.
                Default: each generator's determinant, with a warning if all of them are 1.
            check: Whether to check that the signs obey the group's relations, which lists its
                elements. Default: True.

        Returns:
            A representation of dimension 1.

        Raises:
            InputError: If `signs` is left out, the group is not from the catalogue, and a generator
                of order 2 has determinant 1, as a mirror that swaps two pairs of features does.

        Example:
            >>> import gequiv as gq
            >>> G = gq.groups.klein()
            >>> lateral = G.sign([-1, 1])  # only the left-right mirror negates it
            >>> [lateral.act([2], generator=s).tolist() for s in (0, 1)]
            [[-2], [2]]
        """
        if signs is not None:
            return _declared(parsing.parse_signs(signs), self, None, check)
        determinant = self.natural().determinant()
        characters.check_default_sign(self, determinant.generators, self._is_from_catalogue())
        return determinant

    def character(self, values: ArrayLike, *, check: bool = True) -> Rep:
        """The representation on one complex feature, which each generator multiplies by a phase.

        Use it for an output that changes by a phase, as a wavefunction with a momentum does. For
        the traces of a representation, see `Rep.character`.

        Args:
            values: (generators,) roots of unity. Generator s multiplies the feature by `values[s]`.
                A group from `Rep.from_elements` also takes one for each listed element.
            check: Whether to check the values against the group's relations, and to replace rounded
                ones by the exact roots of unity. Default: True.

        Returns:
            A representation of dimension 1. Real values give the same one as `sign`.

        Raises:
            InputError: If the values are no homomorphism, unless `check` is False.

        Example:
            >>> import gequiv as gq
            >>> phase = gq.groups.cyclic(4).character([1j])
            >>> phase.act([2.0], generator=0).tolist(), phase.tensor(phase).is_complex
            ([2j], False)
        """
        exact = _declared(characters.as_turns(values), self, None, check)
        return Rep(self, characters.as_phases(exact.generators))

    def regular(self) -> Rep:
        """The representation with one feature for each element; g moves the value at h to gh.

        It is the usual hidden representation, since every elementwise activation commutes with it.
        `8 * G.regular()` has eight such channels.

        Returns:
            A permutation representation of dimension `order`.

        Raises:
            LimitError: If the group is too large to list. `cosets` gives shorter orbits.

        Example:
            >>> import gequiv as gq
            >>> gq.groups.cyclic(3).regular().act([10, 11, 12], generator=0).tolist()
            [12, 10, 11]
        """
        return Rep(self, Generators.from_permutations(inverses(self.listing.left)))

    def cosets(self, subgroup: Group) -> Rep:
        """The representation with one feature for each coset gH of a subgroup H.

        Use it for an orbit of hidden neurons that is shorter than that of `regular`.

        Args:
            subgroup: H, as `subgroups`, `subgroup` or `Rep.stabilizer` gives it.

        Returns:
            A permutation representation of dimension `order // subgroup.order`. The cosets are
            numbered breadth-first from H itself.

        Example:
            >>> import gequiv as gq
            >>> G = gq.groups.symmetric(3)
            >>> [G.cosets(H).dim for H in G.subgroups()]
            [6, 3, 2, 1]
        """
        if isinstance(subgroup, Subgroup) and subgroup.parent == self and subgroup._orbit:
            return Rep(self, subgroup._orbit)
        return Rep(self, subgroups.coset_action(self.listing, self._words_of(subgroup)))

    def subgroup(self, words: Sequence[Sequence[int]]) -> Subgroup:
        """The subgroup that some products of the generators generate.

        Args:
            words: For each generator of the subgroup, a list of this group's generator numbers.
                `[[0, 0], [1]]` stands for g0 g0 and g1. In a product, the last one acts first.

        Returns:
            A `Subgroup`, which `cosets` and `Rep.restrict` take.

        Example:
            >>> import gequiv as gq
            >>> G = gq.groups.dihedral(4)  # a quarter turn, then a mirror
            >>> G.subgroup([[0, 0]]).order, G.subgroup([[0, 0], [1]]).order
            (2, 4)
        """
        return Subgroup(self, parsing.parse_words(words, self.num_generators))

    def subgroups(self) -> list[Subgroup]:
        """A list of one `Subgroup` from each conjugacy class, smallest first.

        Raises:
            LimitError: If the group has more than 1,500 elements or 1,000 classes of subgroups.
        """
        return [
            Subgroup(self, [self.listing.word(g) for g in spanning], order=order)
            for spanning, order in subgroups.conjugacy_classes(self.listing)
        ]

    def _words_of(self, subgroup: Group) -> Sequence[Word]:
        """A subgroup's generators, each as a product of this group's."""
        if isinstance(subgroup, Subgroup) and subgroup.parent == self:
            return subgroup.words
        if subgroup == self:
            return [(letter,) for letter in range(self.num_generators)]
        if isinstance(subgroup, Group) and subgroup.generators.dim == self._generators.dim:
            words = subgroups.words_for(subgroup.generators, self._generators, self.listing)
            if words is not None:
                return words
        raise InputError(
            f"{subgroup!r} is not a subgroup of {self!r}. Take one from G.subgroups(), "
            "G.subgroup(words) or rep.stabilizer(i)."
        )

    def _is_from_catalogue(self) -> bool:
        return self._name is not None

    def _checked_images(self, images: Generators, check: bool) -> Generators:
        return relations.generator_images(images, self, check)


class Subgroup(Group):
    """A group that remembers its generators as products of those of a larger group.

    `G.subgroups()`, `G.subgroup(words)` and `rep.stabilizer(i)` return one; do not call this class.
    Give it to `G.cosets` for a short orbit, or to `rep.restrict` for a weaker symmetry. It has
    every method and operator of `Group`, and `==` ignores the parent.

    Attributes:
        parent: The group that it is a subgroup of.
        words: For each of its generators, a tuple of the parent's generator numbers, whose product
            it is. The empty tuple is the identity.
        order: The number of elements.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.cyclic(6)
        >>> H = G.subgroup([[0, 0]])
        >>> H.order, H.words, H.parent == G
        (3, ((0, 0),), True)
    """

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

    def _is_from_catalogue(self) -> bool:
        return bool(self.parent.name)


class ProductGroup(Group):
    """A direct product of groups, for symmetries that act independently of each other.

    `G * H` and `direct_product` return one. Its generators are those of the factors, in order, and
    its natural action is theirs side by side. `lift` turns a factor's representation into one of
    the product. It has every method and operator of `Group`.

    Attributes:
        factors: The groups that were multiplied, as a tuple. A factor that was itself a product is
            replaced by its own factors.

    Example:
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
        """The number of elements, which is the product of the factors' orders."""
        return math.prod(factor.order for factor in self.factors)

    def lift(self, rep: Rep, factor: int | None = None) -> Rep:
        """A factor's representation as one of the product, with the other factors acting trivially.

        Args:
            rep: A representation of one of the factors.
            factor: That factor's position in `factors`. It is needed only when several factors are
                equal. Default: the one factor that equals `rep.group`.

        Returns:
            A representation of the product, on the same features as `rep`.

        Example:
            >>> import gequiv as gq
            >>> S3 = gq.groups.symmetric(3)
            >>> G = S3 * S3
            >>> rows, columns = G.lift(S3.natural(), 0), G.lift(S3.natural(), 1)
            >>> rows.tensor(columns)  # on the entries of a 3 x 3 table
            Rep(dim=9, group=Group(S3 x S3))
        """
        require_same_group(rep)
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

    def _checked_images(self, images: Generators, check: bool) -> Generators:
        if len(images) == len(self.span.numbers):
            return picked_images(images, self.span, self.picked)
        return super()._checked_images(images, check)


class Rep(RepAlgebra):
    """A representation: how each generator of a finite group acts on a vector of features.

    Layers take one representation for their inputs and one for their outputs. Do not call this
    class. Declare a representation with `from_permutations`, `from_cycles`, `from_matrices` or
    `from_elements`, or take one from a group, as in `G.natural()` or `G.regular()`.

    `a + b` concatenates the features of two representations of one group, and `sum` does so for a
    list. `8 * a`, or `a * 8`, concatenates eight copies. `a == b` holds when their groups and
    images are equal, however they were built. Representations are immutable, hashable and
    picklable, so they can be static arguments of `jax.jit`.

    Attributes:
        group: The group that acts.
        generators: The image of each of the group's generators, in sparse form.

    Example:
        >>> import gequiv as gq
        >>> obs = gq.Rep.from_permutations([[1, 0, 2]], signs=[[1, 1, -1]], order=2)
        >>> obs.act([1.0, 3.0, 2.0], generator=0)
        array([ 3.,  1., -2.])
        >>> (obs + 4 * obs.group.regular()).dim
        11
    """

    _group: Group

    @property
    def group(self) -> Group:
        """The `Group` that acts. Pass it as `group=` to declare another representation of it."""
        return self._group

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

        A permutation lists where each feature comes from, so `(0, 1, 2)` is the identity and not a
        cycle. If every generator is the identity, the call is refused, unless you pass `order=1` or
        `group`.

        Args:
            perms: (generators, dim) permutations, counted from 0. A SymPy `Permutation` stands for
                its `array_form`, so it moves values against its cycles, where `from_cycles` moves
                them along. A `PermutationGroup` stands for its `generators`.
            signs: (generators, dim) entries of 1 or -1. Default: all 1.
            group: The group whose generators these are the images of, in order. They are checked to
                obey its relations. Default: the group that they generate.
            order: The group's expected order, as a check. Default: any order is accepted.
            check: False skips the checks that need the group's elements or order. Default: True.

        Returns:
            A representation on `dim` features.

        Raises:
            InputError: If the images break a relation of `group`, or the order is not `order`.

        Example:
            >>> import gequiv as gq
            >>> legs = gq.Rep.from_permutations([[1, 0, 2]], signs=[[1, 1, -1]], order=2)
            >>> legs.act([1, 3, 2], generator=0).tolist()
            [3, 1, -2]
            >>> motors = gq.Rep.from_permutations([[1, 0]], group=legs.group)
            >>> (legs + motors).dim
            5
        """
        images = parsing.parse_permutations(perms, signs)
        if group is None and order != 1:
            parsing.refuse_identities(images)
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
            signs: (generators, dim) entries of 1 or -1, which multiply the features after they have
                moved. Default: all 1.
            group: The group whose generators these are the images of, in order. Default: the group
                that they generate.
            order: The group's expected order, as a check. Default: any order is accepted.
            check: False skips the checks that need the group's elements or order. Default: True.

        Returns:
            A representation on `dim` features.

        Example:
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

        Entries that are rounded (0.866, float32) or off by up to 1e-5 are replaced by the exact
        ones, unless `check` is False.

        Args:
            matrices: (generators, dim, dim) real, invertible matrices. They need not be orthogonal.
            group: The group whose generators these are the images of, in order. Default: the group
                that they generate.
            order: The group's expected order, as a check. Default: any order is accepted.
            check: False takes the matrices as they are, and skips the checks that need the group's
                elements or order. Default: True.

        Returns:
            A representation on `dim` features.

        Raises:
            InputError: If the matrices generate no finite group, break a relation of `group`, or
                give another order than `order`.

        Example:
            >>> import gequiv as gq
            >>> third_turn = gq.Rep.from_matrices([[[-0.5, -0.866], [0.866, -0.5]]])
            >>> third_turn.group.order, third_turn.act([1.0, 0.0], generator=0).round(6).tolist()
            (3, [-0.5, 0.866025])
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

        Use it for the output of lattice and crystal libraries, which list every element.

        Args:
            elements: Every element, the identity too, as (elements, dim) permutations,
                (elements, dim, dim) matrices or a SciPy `Rotation`, in any form that
                `from_permutations` or `from_matrices` takes. Neither repeats nor the order of the
                list change the result. A SymPy `PermutationGroup` keeps its own generators, and is
                not listed.
            signs: (elements, dim) entries of 1 or -1, for permutations. Default: all 1.
            group: The group of an earlier `from_elements`. Then these are the images of the
                elements that were listed there, in that order, and are checked to be so. The other
                constructors take such a list too. Default: the group that the list forms.

        Returns:
            A representation on `dim` features.

        Raises:
            InputError: If some product of the elements is not in the list.

        Example:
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
        return Rep(group, picked_images(images, group.span, group.picked))

    @classmethod
    def from_json(cls, text: str | bytes) -> Rep:
        """Read the representation that `to_json` wrote.

        Args:
            text: The JSON, as a string or as bytes.

        Returns:
            An equal representation, with the same fingerprint and parameter layout. Its group is a
            plain `Group`, without a product's `factors`, a subgroup's `parent` or the list that was
            given to `from_elements`.

        Raises:
            InputError: If the text is something else, or has been changed.

        Example:
            >>> import gequiv as gq
            >>> text = gq.groups.dihedral(3).regular().to_json()
            >>> gq.Rep.from_json(text)
            Rep(dim=6, group=Group(D3))
        """
        name, generators, images = json_form.loads(text)
        return Rep(Group(generators, name=name), images)

    def restrict(self, subgroup: Group) -> Rep:
        """The same features, as a representation of a subgroup.

        Args:
            subgroup: A subgroup of `group`, as `G.subgroups()`, `G.subgroup(words)` or `stabilizer`
                gives it.

        Returns:
            A representation of the same dimension, whose group is `subgroup`.

        Example:
            >>> import gequiv as gq
            >>> G = gq.groups.cyclic(4)
            >>> half_turns = G.natural().restrict(G.subgroup([[0, 0]]))
            >>> [orbit.tolist() for orbit in half_turns.orbits()]
            [[0, 2], [1, 3]]
        """
        return Rep(subgroup, self._generators.evaluate(self._group._words_of(subgroup)))

    def stabilizer(self, position: int) -> Subgroup:
        """The subgroup that leaves a feature in place, whatever it does to its sign.

        Args:
            position: The feature's number, from 0 to `dim - 1`.

        Returns:
            A `Subgroup`, whose cosets the group permutes as it does that feature's orbit.

        Raises:
            InputError: If the representation mixes features instead of permuting them.

        Example:
            >>> import gequiv as gq
            >>> cells = gq.groups.board(3).natural()
            >>> cells.stabilizer(0).order, cells.stabilizer(4).order  # a corner, and the centre
            (2, 8)
        """
        orbit = subgroups.orbit_action(self._generators, position)
        words, order = self._group._stabilizer(orbit)
        return Subgroup(self._group, words, order=order, orbit=orbit)


def _declared(images: Generators, group: Group | None, order: int | None, check: bool) -> Rep:
    if group is None:
        group = Group(images)
    elif isinstance(group, Group):
        images = group._checked_images(images, check)
    else:
        raise InputError(f"group= takes a Group, such as rep.group; got {group!r}.")
    if check and order is not None:
        relations.require_order(group, order)
    return Rep(group, images)
