"""Representations: how a group acts on a vector of features."""

from __future__ import annotations

import hashlib
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gequiv.errors import InputError, whole_number
from gequiv.groups import relations, rounding, subgroups
from gequiv.groups.generators import Generators, parse_matrices, parse_permutations

if TYPE_CHECKING:
    from gequiv.groups.group import Group, Subgroup


class Rep:
    """A real representation of a finite group, given by the images of its generators.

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
        self._group = group
        self._generators = generators

    @classmethod
    def from_permutations(
        cls,
        perms: ArrayLike,
        signs: ArrayLike | None = None,
        *,
        group: Group | None = None,
        order: int | None = None,
        check: bool = True,
    ) -> Rep:
        """The representation in which generator s acts as `x[..., perms[s]] * signs[s]`.

        Args:
            perms: (generators, dim) permutations, counted from 0.
            signs: (generators, dim) entries of 1 or -1. Default: all 1.
            group: The group whose generators these are the images of, in order. Default: the
                group that they generate.
            order: The group's expected order, as a check.
            check: False skips the checks that need the group's elements or order.
        """
        return _declared(parse_permutations(perms, signs), group, order, check)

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

        The (generators, dim, dim) matrices need not be orthogonal. Rounded entries (0.866, float32)
        are replaced by the exact ones, unless `check` is False. The other arguments are those of
        `from_permutations`.
        """
        stack = parse_matrices(matrices)
        images = rounding.exact_group(stack) if check and group is None else Generators(stack)
        return _declared(images, group, order, check)

    @property
    def group(self) -> Group:
        return self._group

    @property
    def dim(self) -> int:
        """The number of features."""
        return self._generators.dim

    @property
    def is_signed_permutation(self) -> bool:
        return self._generators.is_signed_permutation

    @property
    def is_permutation(self) -> bool:
        return self.is_signed_permutation and bool((self._generators.signs > 0).all())

    @property
    def is_trivial(self) -> bool:
        return self.is_permutation and bool((self._generators.perms == np.arange(self.dim)).all())

    @property
    def is_orthogonal(self) -> bool:
        return self._generators.is_orthogonal

    @property
    def fingerprint(self) -> str:
        """A digest of the group and the images, the same on every machine and in every release."""
        text = self._group._generators.digest + self._generators.digest
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rep):
            return False
        return self._group == other._group and self._generators == other._generators

    def __hash__(self) -> int:
        return hash((self._group, self._generators))

    def __repr__(self) -> str:
        return f"Rep(dim={self.dim}, group={self._group!r})"

    def __add__(self, other: Rep) -> Rep:
        if not isinstance(other, Rep):
            return NotImplemented
        require_same_group(self, other)
        return Rep(self._group, Generators.direct_sum([self._generators, other._generators]))

    def __radd__(self, other: int) -> Rep:
        return self if other == 0 else NotImplemented  # the start of `sum`

    def __mul__(self, copies: int) -> Rep:
        if not isinstance(copies, numbers.Number):
            return NotImplemented
        parts = [self._generators] * whole_number("The number of copies", copies)
        return Rep(self._group, Generators.direct_sum(parts))

    __rmul__ = __mul__

    def tensor(self, other: Rep) -> Rep:
        """The tensor product; feature `i * other.dim + j` is the pair (i, j)."""
        require_same_group(self, other)
        pairs = zip(self._generators.matrices, other._generators.matrices, strict=True)
        return Rep(self._group, Generators(sparse.kron(a, b, format="csr") for a, b in pairs))

    def dual(self) -> Rep:
        """The inverse transposes: how gradients transform. An orthogonal one is its own dual."""
        return Rep(self._group, self._generators.dual())

    def determinant(self) -> Rep:
        """One feature that each element multiplies by its determinant: a permutation's parity."""
        if self.is_signed_permutation:
            cycles = [subgroups.orbit_labels(p[None]).max() + 1 for p in self._generators.perms]
            signs = (-1.0) ** (self.dim - np.array(cycles)) * self._generators.signs.prod(axis=1)
        else:
            signs = np.sign(np.linalg.det(self._generators.dense()))
        return Rep(self._group, Generators(signs[:, None, None]))

    def restrict(self, subgroup: Group) -> Rep:
        """The same features, as a representation of a subgroup."""
        return Rep(subgroup, self._generators.evaluate(self._group._words_of(subgroup)))

    def orbits(self) -> list[np.ndarray]:
        """The sets of feature positions that the group mixes, by smallest member."""
        return self._generators.components()

    def stabilizer(self, position: int) -> Subgroup:
        """The subgroup that leaves a feature in place, whatever it does to its sign."""
        from gequiv.groups.group import Subgroup

        if not self._generators.is_monomial:
            raise InputError(
                "Only a representation that permutes its features has stabilisers of positions. "
                "Take a subgroup from G.subgroups() or G.subgroup(words)."
            )
        if whole_number("position", position, 0) >= self.dim:
            raise InputError(f"position must be below the dimension, {self.dim}; got {position}.")
        moves = np.argsort(self._generators.perms, axis=1)
        points = np.array(list(subgroups.walk(moves.tolist(), int(position))))
        orbit = Generators.from_permutations(self._generators.perms).on(points)
        if not self._group.is_listable:
            words = subgroups.stabilizer_words(orbit, self._group._generators, 0)
            return Subgroup(self._group, words, orbit=orbit)
        listing = self._group._listing
        members = np.flatnonzero(listing.signed_images(orbit)[0][:, 0] == 0)
        words = [listing.word(element) for element in subgroups.spanning_set(listing, members)]
        return Subgroup(self._group, words, order=len(members), orbit=orbit)

    def generator_matrices(self) -> np.ndarray:
        """(generators, dim, dim)."""
        return self._generators.dense()

    def matrices(self) -> np.ndarray:
        """(order, dim, dim): the matrix of every element."""
        return self._group._listing.matrix_images(self._generators.dense())

    def character(self) -> np.ndarray:
        """(order,): the trace of every element."""
        if not self.is_signed_permutation:
            return np.trace(self.matrices(), axis1=1, axis2=2)
        perms, signs = self._group._listing.signed_images(self._generators)
        return (signs * (perms == np.arange(self.dim))).sum(axis=1).astype(float)

    def act(self, x: Any, generator: int) -> Any:
        """Apply a generator to (..., dim) features. A JAX array stays one, and may be traced."""
        x = self._features(x)
        if whole_number("generator", generator, 0) >= len(self._generators):
            raise InputError(f"Generators are numbered 0 to {len(self._generators) - 1}.")
        if self.is_signed_permutation:
            signs = self._generators.signs[generator].astype(np.int8)
            return x[..., self._generators.perms[generator]] * signs
        return _product(x, self._generators.matrices[generator].toarray())

    def orbit(self, x: Any) -> Any:
        """Apply every element to (..., dim) features, giving (..., order, dim)."""
        x = self._features(x)
        if self.is_signed_permutation:
            perms, signs = self._group._listing.signed_images(self._generators)
            return x[..., perms] * signs
        images = _product(x, self.matrices().reshape(-1, self.dim))
        return images.reshape(*x.shape[:-1], self._group.order, self.dim)

    def _features(self, x: Any) -> Any:
        x = x if hasattr(x, "__array_namespace__") else np.asarray(x)
        if x.shape[-1:] != (self.dim,):
            raise InputError(f"Expected {self.dim} features in the last axis, got {x.shape}.")
        return x


def _product(x: Any, matrix: np.ndarray) -> Any:
    """`x @ matrix.T`, never in the reduced precision that accelerators default to."""
    if isinstance(x, np.ndarray):
        return x @ matrix.T
    xp = x.__array_namespace__()
    return xp.matmul(x, xp.asarray(matrix.T, xp.result_type(x, 1.0)), precision="highest")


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


def _declared(images: Generators, group: Group | None, order: int | None, check: bool) -> Rep:
    from gequiv.groups.group import Group

    if group is None:
        group = Group(images)
    elif not isinstance(group, Group):
        raise InputError(f"group= takes a Group, such as rep.group; got {group!r}.")
    elif len(images) != group.num_generators:
        raise InputError(
            f"The group has {group.num_generators} generator(s), but {len(images)} image(s) were "
            "given. Give one for each generator, in order."
        )
    elif check:
        images = relations.checked_images(images, group)
    if check and order is not None and group.order != whole_number("order", order):
        raise InputError(
            f"The group has order {group.order}, not {order}. Check the generators, above all "
            "their signs (a swap that negates one side only has order 4), or correct `order`."
        )
    return Rep(group, images)
