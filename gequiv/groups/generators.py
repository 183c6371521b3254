"""An ordered list of invertible matrices: the value behind every group and representation."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from gequiv.errors import InputError, LimitError

MAX_ENTRY = 1e5

Word = tuple[int, ...]
"""Generator numbers. `(0, 1)` is generator 0 times generator 1, so generator 1 acts first."""

Matrix: TypeAlias = ArrayLike | sparse.sparray


class Generators:
    """Immutable sparse square matrices of one size, equal when their entries agree to 1e-9."""

    def __init__(self, matrices: Iterable[Matrix]) -> None:
        self.matrices = tuple(_canonical(matrix) for matrix in matrices)
        self.dim = int(self.matrices[0].shape[0])

    @classmethod
    def from_permutations(cls, perms: ArrayLike, signs: ArrayLike | None = None) -> Generators:
        """The matrices of `x -> x[perm] * sign`. The input is trusted."""
        columns = np.asarray(perms)
        values = np.ones(columns.shape) if signs is None else np.asarray(signs, float)
        dim = columns.shape[1]
        return cls(
            sparse.csr_array((value, column, np.arange(dim + 1)), shape=(dim, dim))
            for value, column in zip(values, columns, strict=True)
        )

    @classmethod
    def identity(cls, count: int, dim: int) -> Generators:
        return cls.from_permutations(np.tile(np.arange(dim), (count, 1)))

    @classmethod
    def direct_sum(cls, parts: Sequence[Generators]) -> Generators:
        if all(part.is_signed_permutation for part in parts):
            starts = np.cumsum([0] + [part.dim for part in parts[:-1]])
            perms = np.hstack([p.perms + start for p, start in zip(parts, starts, strict=True)])
            return cls.from_permutations(perms, np.hstack([part.signs for part in parts]))
        return cls(sparse.block_diag(ms) for ms in zip(*(p.matrices for p in parts), strict=True))

    def __len__(self) -> int:
        return len(self.matrices)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Generators) and self.digest == other.digest

    def __hash__(self) -> int:
        return int(self.digest[:15], 16)

    def __reduce__(self) -> tuple[type, tuple]:
        return Generators, (self.matrices,)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the rounded entries. Saved models hold it, so it must never change."""
        sha = hashlib.sha256(f"{len(self)} {self.dim}".encode())
        for matrix in self.matrices:
            rounded = (np.round(matrix.data, 9) + 0.0).astype("<f8")
            for array in (matrix.indptr.astype("<i8"), matrix.indices.astype("<i8"), rounded):
                sha.update(array.tobytes())
        return sha.hexdigest()

    @cached_property
    def is_monomial(self) -> bool:
        """Whether each row has one non-zero entry."""
        return all(matrix.nnz == self.dim for matrix in self.matrices)

    @cached_property
    def is_signed_permutation(self) -> bool:
        return self.is_monomial and all((np.abs(m.data) == 1).all() for m in self.matrices)

    @cached_property
    def is_orthogonal(self) -> bool:
        eye = sparse.eye_array(self.dim)
        return all(abs(m @ m.T - eye).max() < 1e-10 for m in self.matrices)

    @cached_property
    def perms(self) -> np.ndarray:
        """(count, dim): the column of each row's entry. For monomial matrices only."""
        return _frozen(np.array([matrix.indices for matrix in self.matrices], np.int32))

    @cached_property
    def signs(self) -> np.ndarray:
        """(count, dim): each row's entry. For monomial matrices only."""
        return _frozen(np.array([matrix.data for matrix in self.matrices]))

    def signed_points(self) -> np.ndarray:
        """Signed permutations as plain ones, of the features and, if need be, their negatives."""
        if (self.signs > 0).all():
            return self.perms
        points = self.perms + self.dim * (self.signs < 0)
        return np.hstack([points, (points + self.dim) % (2 * self.dim)])

    def dense(self) -> np.ndarray:
        return np.array([matrix.toarray() for matrix in self.matrices])

    def components(self) -> list[np.ndarray]:
        """The finest split of the coordinates that no generator mixes, by smallest member."""
        support = sum(abs(matrix) for matrix in self.matrices)
        _, labels = csgraph.connected_components(support, directed=False)
        order = np.argsort(labels, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(labels))[:-1])
        return sorted(parts, key=lambda part: part[0])

    def on(self, indices: np.ndarray) -> Generators:
        """The action on a set of coordinates that it keeps, in the order given."""
        return Generators(matrix[indices][:, indices] for matrix in self.matrices)

    def dual(self) -> Generators:
        """Inverse transposes."""
        if self.is_orthogonal:
            return self
        return Generators(np.linalg.inv(self.dense()).transpose(0, 2, 1))

    def balanced(self) -> tuple[Generators, np.ndarray] | None:
        """The action on `x / units`, and the units, if the features' sizes differ widely.

        Rank decisions fail when metres meet millimetres. This is Osborne's iteration.
        """
        if self.is_signed_permutation or self.is_orthogonal:
            return None
        matrices, units = self.dense(), np.ones(self.dim)
        weights = np.square(matrices).sum(axis=0)
        for _ in range(200):
            scaled = weights * (units / units[:, None]) ** 2
            units *= (scaled.sum(axis=1) / scaled.sum(axis=0)) ** 0.125
        if units.max() < 13.7 * units.min():  # no natural example sits on this threshold
            return None
        return Generators(matrices * units / units[:, None]), units

    def evaluate(self, words: Sequence[Word]) -> Generators:
        """The products that `words` spell."""
        products = []
        for word in words:
            product = sparse.eye_array(self.dim, format="csr")
            for letter in word:
                product = product @ self.matrices[letter]
            products.append(product)
        return Generators(products)


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _canonical(matrix: Matrix) -> sparse.csr_array:
    """A private copy, in which rounding noise cannot hide a zero or a signed permutation."""
    result = sparse.csr_array(matrix, dtype=float, copy=True)
    result.sum_duplicates()
    whole = np.round(result.data)
    result.data = np.where(np.abs(result.data - whole) < 1e-13, whole, result.data)
    result.eliminate_zeros()
    return result


def _as_stack(values: object, what: str, example: str, ndim: int) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(
            f"The {what} differ in size. Give every generator the same size, as in {example}."
        ) from None
    if array.ndim != ndim or array.size == 0 or array.dtype.kind not in "iuf":
        raise InputError(
            f"The {what} must be a non-empty list with one real entry per generator, as in "
            f"{example}; got shape {array.shape} of {array.dtype}."
        )
    return array


def check_permutation(perm: np.ndarray, label: str) -> None:
    size = len(perm)
    ordered = np.sort(perm)
    if np.array_equal(ordered, np.arange(size)):
        return
    if np.array_equal(ordered, np.arange(1, size + 1)):
        cause = "it seems to be counted from 1. Subtract 1 from every entry"
    else:
        missing = np.setdiff1d(np.arange(size), perm)[0]
        cause = f"{missing} is missing. List each position exactly once"
    raise InputError(f"{label} is not a permutation of 0..{size - 1}: {cause}.")


def parse_permutations(perms: ArrayLike, signs: ArrayLike | None) -> Generators:
    """Check a user's signed permutations."""
    columns = _as_stack(perms, "permutations", "[[1, 0, 2]]", 2)
    for number, perm in enumerate(columns):
        check_permutation(perm, f"Generator {number}")
    if signs is not None:
        signs = _as_stack(signs, "signs", "[[1, 1, -1]]", 2)
        if signs.shape != columns.shape:
            raise InputError(
                f"The signs have shape {signs.shape}, but the permutations {columns.shape}. "
                "Give one sign for each entry of each generator."
            )
        if (np.abs(signs) != 1).any():
            raise InputError("Signs must be 1 or -1. For other factors, give matrices.")
    return Generators.from_permutations(columns.astype(np.int64), signs)


def parse_matrices(matrices: ArrayLike) -> np.ndarray:
    """Check a user's matrices, and return them as (count, dim, dim) float64."""
    stack = _as_stack(matrices, "matrices", "[[[0, -1], [1, 0]]]", 3).astype(float)
    if stack.shape[1] != stack.shape[2]:
        raise InputError(f"Generators must be square matrices, not {stack.shape[1:]}.")
    for number, matrix in enumerate(stack):
        if not np.isfinite(matrix).all():
            raise InputError(f"Generator {number} holds NaN or infinity. Give finite numbers.")
        if np.abs(matrix).max() > MAX_ENTRY:
            raise LimitError(
                f"Generator {number} has an entry above {MAX_ENTRY:g}. Measure the features that "
                "it mixes in more similar units."
            )
        if np.linalg.slogdet(matrix)[1] < -30:
            raise InputError(f"Generator {number} is singular. A symmetry must be invertible.")
    return stack
