"""How a group's elements move features."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gequiv.errors import InputError, whole_number
from gequiv.groups.declaring import json_form
from gequiv.groups.generated import GeneratedGroup
from gequiv.groups.generators import Generators, fingerprint

Features: TypeAlias = Any
"""(..., dim) in NumPy or JAX, which this package does not import. A result stays in the same."""


class Action:
    """The part of `Rep` that only reads its group and the generators' images."""

    def __init__(self, group: GeneratedGroup, generators: Generators) -> None:
        if not isinstance(generators, Generators):
            raise InputError(
                "A representation is built by a method, as in Rep.from_permutations([[1, 0]], "
                "group=G), Rep.from_matrices(matrices, group=G) or G.regular()."
            )
        self._group = group
        self._generators = generators

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Action):
            return False
        return self._group == other._group and self._generators == other.generators

    def __hash__(self) -> int:
        return hash((self._group, self._generators))

    def __repr__(self) -> str:
        return f"Rep(dim={self.dim}, group={self._group!r})"

    @property
    def fingerprint(self) -> str:
        """A digest of the group and the images, the same on every machine and in every release."""
        return fingerprint(self._group.generators, self._generators)

    @property
    def generators(self) -> Generators:
        """The images of the group's generators, in the package's sparse form.

        For a NumPy array, use `generator_matrices()`.
        """
        return self._generators

    @property
    def dim(self) -> int:
        """The number of features."""
        return self._generators.dim

    @property
    def is_signed_permutation(self) -> bool:
        """Whether every element only reorders the features and negates some of them."""
        return self._generators.is_signed_permutation

    @property
    def is_permutation(self) -> bool:
        """Whether every element only reorders the features, with no change of sign."""
        return self.is_signed_permutation and not self._generators.flips.any()

    @property
    def is_trivial(self) -> bool:
        """Whether every element leaves all the features unchanged."""
        return bool(self._generators.are_identities().all())

    @property
    def is_complex(self) -> bool:
        """Whether some matrix has complex entries, as those of `G.character` may have."""
        return self._generators.is_complex

    @property
    def is_orthogonal(self) -> bool:
        """Whether every element keeps lengths. For a complex representation, that means unitary."""
        return self._generators.is_orthogonal

    def orbits(self) -> list[np.ndarray]:
        """The sets of features that the group mixes, as a list of arrays of their positions.

        The list is ordered by each set's smallest member.
        """
        return self._generators.components()

    def generator_matrices(self) -> np.ndarray:
        """The matrix M of each generator, which acts as `x @ M.T`, as (generators, dim, dim)."""
        return self._generators.dense()

    def matrices(self) -> np.ndarray:
        """The matrix M of every element, which acts as `x @ M.T`, as (order, dim, dim).

        The identity comes first. This lists the group, and raises `LimitError` if it is too large.
        """
        return self._group.listing.matrix_images(self._generators.dense())

    def character(self) -> np.ndarray:
        """The trace of every element's matrix, as an array of shape (order,)."""
        if not self.is_signed_permutation:
            return np.trace(self.matrices(), axis1=1, axis2=2)
        perms, signs = self._group.listing.signed_images(self._generators)
        return (signs * (perms == np.arange(self.dim))).sum(axis=1).astype(float)

    def act(self, x: Features, generator: int) -> Features:
        """Apply one generator to features.

        Args:
            x: (..., dim) features. A JAX array stays one, and may be traced.
            generator: The generator's number, counted from 0.

        Returns:
            The moved features, of shape (..., dim).

        Example:
            >>> import gequiv as gq
            >>> gq.groups.cyclic(3).natural().act([[1, 2, 3], [4, 5, 6]], generator=0).tolist()
            [[3, 1, 2], [6, 4, 5]]
        """
        x = self._features(x)
        if whole_number("generator", generator, 0) >= len(self._generators):
            raise InputError(f"Generators are numbered 0 to {len(self._generators) - 1}.")
        if self.is_signed_permutation:
            perm, signs = self._generators.perms[generator], self._generators.signs[generator]
            return _signed(x.take(perm, axis=-1, mode="clip"), signs)
        return _product(x, self._generators.matrices[generator].toarray())

    def orbit(self, x: Features) -> Features:
        """Apply every element of the group to features.

        Args:
            x: (..., dim) features. A JAX array stays one, and may be traced.

        Returns:
            The images, of shape (..., order, dim). The first is `x` itself.

        Raises:
            LimitError: If the group is too large to list.

        Example:
            >>> import gequiv as gq
            >>> gq.groups.plane_rotations(4).orbit([2, 1]).tolist()
            [[2, 1], [-1, 2], [-2, -1], [1, -2]]
        """
        x = self._features(x)
        if self.is_signed_permutation:
            perms, signs = self._group.listing.signed_images(self._generators)
            return _signed(x[..., perms], signs)
        images = _product(x, self.matrices().reshape(-1, self.dim))
        return images.reshape(*x.shape[:-1], self._group.listing.order, self.dim)

    def to_json(self) -> str:
        """The group's generators and their images, as text that `Rep.from_json` reads.

        Example:
            >>> import gequiv as gq
            >>> plane = gq.groups.plane_rotations(5)
            >>> gq.Rep.from_json(plane.to_json()) == plane
            True
        """
        return json_form.dumps(self._group.name, self._group.generators, self._generators)

    def _features(self, x: Features) -> Features:
        x = x if hasattr(x, "__array_namespace__") else np.asarray(x)
        if x.shape[-1:] != (self.dim,):
            raise InputError(f"Expected {self.dim} features in the last axis, got {x.shape}.")
        return x


def require_same_group(*reps: Action) -> None:
    for rep in reps:
        if not isinstance(rep, Action):
            raise InputError(
                f"Expected a representation, got {rep!r}. Build one with Rep.from_permutations or "
                "Rep.from_matrices, or from a group: G.natural(), G.regular(), G.trivial()."
            )
        if rep._group != reps[0]._group:
            raise InputError(
                f"{reps[0]!r} and {rep!r} belong to different groups. Build the second from the "
                "first one's group, as in Rep.from_matrices(images, group=first.group)."
            )


def require_real(*reps: Action) -> None:
    """`require_same_group`, where characters have no meaning."""
    require_same_group(*reps)
    if phased := [rep for rep in reps if rep.is_complex]:
        raise InputError(
            f"{phased[0]!r} is complex, and this takes real representations. Write a phase a + ib "
            "as the matrix [[a, -b], [b, a]], which acts on a real and an imaginary part."
        )


def _signed(x: Features, signs: np.ndarray) -> Features:
    """`x * signs`, in a dtype that holds the result, and with no implicit promotion."""
    if x.dtype.kind in "biu":
        x = x.astype(_signed_type(x))
    if (signs == 1).all():
        return x
    return x * np.expand_dims(signs.astype(x.dtype), tuple(range(x.ndim - signs.ndim)))


def _signed_type(x: Features) -> DTypeLike:
    """The narrowest type that holds `-x`. Traced values cannot be read, and are taken to fit."""
    if (dtype := np.promote_types(x.dtype, np.int8)).kind == "f":
        return float
    widest = np.dtype(x.__array_namespace__().result_type(int))
    try:
        peak = max(int(x.max()), -int(x.min())) if x.size else 0
    except TypeError:
        peak = 0
    for integer in (min(dtype, widest), widest):
        if peak <= np.iinfo(integer).max:
            return integer
    return float


def _product(x: Features, matrix: np.ndarray) -> Features:
    """`x @ matrix.T`, never in the reduced precision that accelerators default to."""
    if isinstance(x, np.ndarray):
        return x @ matrix.T
    xp = x.__array_namespace__()
    x = x.astype(float) if x.dtype.kind in "biu" else x
    if np.iscomplexobj(matrix):
        x = x.astype(np.complex128 if x.real.dtype == np.float64 else np.complex64)
    return xp.matmul(x, xp.asarray(matrix.T, x.dtype), precision="highest")
