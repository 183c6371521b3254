"""How a group's elements move features."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gequiv.errors import InputError, whole_number
from gequiv.groups.enumerating.listing import Listing
from gequiv.groups.generators import Generators

Features: TypeAlias = Any
"""(..., dim) in NumPy or JAX, which this package does not import. A result stays in the same."""


class Action(ABC):
    """The part of `Rep` that only reads the generators' images, and builds no group."""

    def __init__(self, generators: Generators) -> None:
        self._generators = generators

    @property
    @abstractmethod
    def _elements(self) -> Listing:
        """The elements of the group that acts."""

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
        return self._elements.matrix_images(self._generators.dense())

    def character(self) -> np.ndarray:
        """The trace of every element's matrix, as an array of shape (order,)."""
        if not self.is_signed_permutation:
            return np.trace(self.matrices(), axis1=1, axis2=2)
        perms, signs = self._elements.signed_images(self._generators)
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
            return _signed(x[..., perm], signs)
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
            perms, signs = self._elements.signed_images(self._generators)
            return _signed(x[..., perms], signs)
        images = _product(x, self.matrices().reshape(-1, self.dim))
        return images.reshape(*x.shape[:-1], self._elements.order, self.dim)

    def _features(self, x: Features) -> Features:
        x = x if hasattr(x, "__array_namespace__") else np.asarray(x)
        if x.shape[-1:] != (self.dim,):
            raise InputError(f"Expected {self.dim} features in the last axis, got {x.shape}.")
        return x


def _signed(x: Features, signs: np.ndarray) -> Features:
    """`x * signs`, in a dtype that holds the result, and with no implicit promotion."""
    if x.dtype.kind in "biu":
        x = x.astype(_signed_type(x))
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
    fitting = (own for own in (min(dtype, widest), widest) if peak <= np.iinfo(own).max)
    return next(fitting, float)


def _product(x: Features, matrix: np.ndarray) -> Features:
    """`x @ matrix.T`, never in the reduced precision that accelerators default to."""
    if isinstance(x, np.ndarray):
        return x @ matrix.T
    xp = x.__array_namespace__()
    x = x.astype(float) if x.dtype.kind in "biu" else x
    if np.iscomplexobj(matrix):
        x = x.astype(np.complex128 if x.real.dtype == np.float64 else np.complex64)
    return xp.matmul(x, xp.asarray(matrix.T, x.dtype), precision="highest")
