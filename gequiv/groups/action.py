"""How a group's elements move features."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gequiv.errors import InputError, whole_number
from gequiv.groups.generators import Generators
from gequiv.groups.listing import Listing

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
        """The images of the group's generators, in sparse form."""
        return self._generators

    @property
    def dim(self) -> int:
        """The number of features."""
        return self._generators.dim

    @property
    def is_signed_permutation(self) -> bool:
        return self._generators.is_signed_permutation

    @property
    def is_permutation(self) -> bool:
        return self.is_signed_permutation and not self._generators.flips.any()

    @property
    def is_trivial(self) -> bool:
        return bool(self._generators.are_identities().all())

    @property
    def is_complex(self) -> bool:
        """Whether some matrix is, as those of `G.character` may be."""
        return self._generators.is_complex

    @property
    def is_orthogonal(self) -> bool:
        """Whether every element keeps lengths. For a complex one, that means unitary."""
        return self._generators.is_orthogonal

    def orbits(self) -> list[np.ndarray]:
        """The sets of feature positions that the group mixes, by smallest member."""
        return self._generators.components()

    def generator_matrices(self) -> np.ndarray:
        """(generators, dim, dim)."""
        return self._generators.dense()

    def matrices(self) -> np.ndarray:
        """(order, dim, dim): the matrix of every element."""
        return self._elements.matrix_images(self._generators.dense())

    def character(self) -> np.ndarray:
        """(order,): the trace of every element."""
        if not self.is_signed_permutation:
            return np.trace(self.matrices(), axis1=1, axis2=2)
        perms, signs = self._elements.signed_images(self._generators)
        return (signs * (perms == np.arange(self.dim))).sum(axis=1).astype(float)

    def act(self, x: Features, generator: int) -> Features:
        """Apply a generator to (..., dim) features. A JAX array stays one, and may be traced."""
        x = self._features(x)
        if whole_number("generator", generator, 0) >= len(self._generators):
            raise InputError(f"Generators are numbered 0 to {len(self._generators) - 1}.")
        if self.is_signed_permutation:
            perm, signs = self._generators.perms[generator], self._generators.signs[generator]
            return _signed(x[..., perm], signs)
        return _product(x, self._generators.matrices[generator].toarray())

    def orbit(self, x: Features) -> Features:
        """Apply every element to (..., dim) features, giving (..., order, dim)."""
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
