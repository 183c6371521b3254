"""Representations of one group from others: sums, copies, products, duals and parts."""

import numbers
from typing import Self

from numpy.typing import ArrayLike

from gequiv.errors import InputError, whole_number
from gequiv.groups.action import Action, require_same_group
from gequiv.groups.declaring import parsing
from gequiv.groups.generators import Generators


class RepAlgebra(Action):
    """The part of `Rep` that gives other representations of the same group."""

    __array_ufunc__ = None  # so that `numpy.int64(8) * rep` reaches __rmul__

    def _with_images(self, images: Generators) -> Self:
        return type(self)(self._group, images)

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Action):
            return NotImplemented
        require_same_group(self, other)
        return self._with_images(Generators.direct_sum([self._generators, other.generators]))

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented  # the start of `sum`

    def __mul__(self, copies: int) -> Self:
        if not isinstance(copies, numbers.Number):
            return NotImplemented
        count = whole_number("The number of copies", copies)
        return self._with_images(self._generators.copies(count))

    __rmul__ = __mul__

    def tensor(self, other: Self) -> Self:
        """The tensor product, which acts on all pairs of a feature from each representation.

        Args:
            other: A representation of the same group.

        Returns:
            A representation on `dim * other.dim` features, in which feature `i * other.dim + j` is
            the pair (i, j).

        Example:
            >>> import gequiv as gq
            >>> nodes = gq.groups.symmetric(3).natural()
            >>> [orbit.tolist() for orbit in nodes.tensor(nodes).orbits()]
            [[0, 4, 8], [1, 2, 3, 5, 6, 7]]
        """
        require_same_group(self, other)
        return self._with_images(self._generators.tensor(other.generators))

    def dual(self) -> Self:
        """The representation by the inverse transposes, which is how gradients transform.

        A real orthogonal representation is its own dual.
        """
        return self._with_images(self._generators.dual())

    def determinant(self) -> Self:
        """The representation on one feature that each element multiplies by its determinant.

        For a permutation, that is its parity.
        """
        return self._with_images(Generators(self._generators.determinants().reshape(-1, 1, 1)))

    def unsigned(self) -> Self:
        """The same moves without signs or phases, which is how variances, gains and limits move.

        Returns:
            A representation on the same features.

        Raises:
            InputError: If the group mixes features, since their sizes then follow no linear rule.

        Example:
            >>> import gequiv as gq
            >>> hips = gq.Rep.from_permutations([[1, 0]], signs=[[-1, -1]])
            >>> hips.unsigned().act([1, 2], generator=0).tolist()
            [2, 1]
        """
        if self.is_signed_permutation:
            return self._with_images(Generators.from_permutations(self._generators.perms))
        if not self._generators.is_monomial:
            raise InputError(
                f"{self!r} mixes features instead of permuting them, so it has no unsigned form. "
                "Give each of its orbits one invariant size: G.trivial(len(rep.orbits()))."
            )
        return self._with_images(Generators(map(abs, self._generators.matrices)))

    def select(self, features: slice | ArrayLike) -> Self:
        """The action on `x[..., features]`, such as the part of a state that a policy sees.

        Args:
            features: A slice, a list of distinct positions, or a (dim,) boolean mask. They must
                make up whole orbits.

        Returns:
            A representation on those features, in the order given.

        Raises:
            InputError: If the group moves one of them to a feature that is left out.

        Example:
            >>> import gequiv as gq
            >>> state = gq.Rep.from_permutations([[0, 2, 1]], signs=[[-1, 1, 1]])
            >>> state.select(slice(1, None)).act([5, 6], generator=0).tolist()
            [6, 5]
        """
        positions = parsing.parse_selection(features, self._generators)
        return self._with_images(self._generators.on(positions))
