"""An ordered list of invertible matrices: the value behind every group and representation."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gequiv.errors import InputError
from gequiv.groups.limits import require_entries, require_size
from gequiv.groups.orbits import orbit_labels

Word = tuple[int, ...]
"""Generator numbers. `(0, 1)` is generator 0 times generator 1, so generator 1 acts first."""

Matrix: TypeAlias = ArrayLike | sparse.sparray


class Generators:
    """Immutable sparse square matrices of one size, equal when their entries agree to 1e-9."""

    is_complex = False

    def __init__(self, matrices: Iterable[Matrix]) -> None:
        self._matrices = tuple(_canonical(matrix) for matrix in matrices)
        self.is_complex = any(map(np.iscomplexobj, self._matrices))
        self._count = len(self._matrices)
        self.dim = int(self._matrices[0].shape[0])

    @staticmethod
    def from_permutations(perms: ArrayLike, signs: ArrayLike | None = None) -> Generators:
        """The matrices of `x -> x[perm] * sign`. The input is trusted."""
        columns = np.array(perms, np.int32, order="C")
        if signs is None or (np.abs(signs) == 1).all():
            return _SignedPermutations(columns, None if signs is None else np.asarray(signs) < 0)
        return Generators(map(_monomial, columns, np.asarray(signs, float)))

    @staticmethod
    def from_dense(stack: np.ndarray) -> Generators:
        """The same as `Generators(stack)`, and quicker for many signed permutations."""
        if (np.count_nonzero(stack, axis=2) == 1).all():
            return Generators.from_permutations((stack != 0).argmax(axis=2), stack.sum(axis=2))
        return Generators(stack)

    @staticmethod
    def identity(count: int, dim: int) -> Generators:
        require_size(dim, count * dim)
        return _SignedPermutations(np.tile(np.arange(dim, dtype=np.int32), (count, 1)))

    @staticmethod
    def direct_sum(parts: Sequence[Generators]) -> Generators:
        require_size(sum(part.dim for part in parts), sum(int(p.entries.sum()) for p in parts))
        if all(part.is_signed_permutation for part in parts):
            starts = itertools.accumulate((part.dim for part in parts), initial=0)
            perms = np.hstack([p.perms + start for p, start in zip(parts, starts, strict=False)])
            return _SignedPermutations(perms, np.hstack([part.flips for part in parts]))
        return Generators(map(sparse.block_diag, zip(*(p.matrices for p in parts), strict=True)))

    @staticmethod
    def joined(lists: Sequence[Generators]) -> Generators:
        """One list after another."""
        if all(part.is_signed_permutation for part in lists):
            perms = np.vstack([part.perms for part in lists])
            return _SignedPermutations(perms, np.vstack([part.flips for part in lists]))
        return Generators(matrix for part in lists for matrix in part.matrices)

    def __len__(self) -> int:
        return self._count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Generators) and self._key == other._key

    def __hash__(self) -> int:
        return int(self._key[:15], 16)

    def __reduce__(self) -> tuple[Callable, tuple]:
        return Generators, (self.matrices,)

    @property
    def matrices(self) -> tuple[sparse.csr_array, ...]:
        return self._matrices

    @cached_property
    def entries(self) -> np.ndarray:
        """(count,): how many entries of each matrix are not zero."""
        return np.array([matrix.nnz for matrix in self.matrices], np.int64)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the rounded entries. Saved models hold it, so it must never change."""
        sha = hashlib.sha256(f"{len(self)} {self.dim}".encode())
        for starts, columns, values in self._compressed_rows():
            parts = np.append(values.real, values.imag) if self.is_complex else values
            rounded = (np.round(parts, 9) + 0.0).astype("<f8")
            for array in (starts.astype("<i8"), columns.astype("<i8"), rounded):
                sha.update(array.tobytes())
        return sha.hexdigest()

    def _compressed_rows(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return ((matrix.indptr, matrix.indices, matrix.data) for matrix in self.matrices)

    @cached_property
    def _key(self) -> str:
        """Equal where digests are, and a sixth of the work for signed permutations."""
        if self.is_signed_permutation or (
            self.is_monomial and np.isin(self.signs.round(9), (1, -1)).all()
        ):
            sha = hashlib.sha256(f"{len(self)} {self.dim}".encode())
            sha.update(np.ascontiguousarray(self.perms).data)
            sha.update(np.packbits(self.flips).data)
            return sha.hexdigest()
        return self.digest

    @cached_property
    def is_monomial(self) -> bool:
        """Whether each row has one non-zero entry."""
        return bool((self.entries == self.dim).all())

    @cached_property
    def is_signed_permutation(self) -> bool:
        return self.is_monomial and all(np.isin(m.data, (1, -1)).all() for m in self.matrices)

    @cached_property
    def is_orthogonal(self) -> bool:
        """Whether they keep lengths, as unitary matrices do if they are complex."""
        if self.is_signed_permutation:
            return True
        eye = sparse.eye_array(self.dim)
        return all(abs(m @ m.T.conj() - eye).max() < 1e-10 for m in self.matrices)

    @cached_property
    def perms(self) -> np.ndarray:
        """(count, dim): the column of each row's entry. For monomial matrices only."""
        return _frozen(np.array([matrix.indices for matrix in self.matrices], np.int32))

    @cached_property
    def signs(self) -> np.ndarray:
        """(count, dim): each row's entry. For monomial matrices only."""
        return _frozen(np.array([matrix.data for matrix in self.matrices]))

    @cached_property
    def flips(self) -> np.ndarray:
        """(count, dim): which rows' entries are negative. For monomial matrices only."""
        return _frozen(self.signs < 0)

    def signed_points(self) -> np.ndarray:
        """Signed permutations as plain ones, of the features and, if need be, their negatives."""
        if not self.flips.any():
            return self.perms
        points = self.perms + self.dim * self.flips
        return np.hstack([points, (points + self.dim) % (2 * self.dim)])

    def determinants(self) -> np.ndarray:
        """(count,): the sign of each matrix's determinant, or its phase."""
        if not self.is_signed_permutation:
            return np.linalg.slogdet(self.dense()).sign
        cycles = np.array([orbit_labels([perm]).max() + 1 for perm in self.perms])
        return 1 - 2 * ((self.dim - cycles + self.flips.sum(axis=1)) % 2)

    def are_identities(self) -> np.ndarray:
        """(count,): which matrices move nothing."""
        if self.is_signed_permutation:
            return ((self.perms == np.arange(self.dim)) & ~self.flips).all(axis=1)
        return np.array([m.nnz == self.dim and (m.diagonal() == 1).all() for m in self.matrices])

    def dense(self) -> np.ndarray:
        require_entries(
            len(self) * self.dim**2,
            f"{len(self):,} dense matrices on {self.dim:,} features",
            "Work with a smaller representation, and take copies of it afterwards.",
        )
        return np.array([matrix.toarray() for matrix in self.matrices])

    def components(self) -> list[np.ndarray]:
        """The finest split of the coordinates that no generator mixes, by smallest member."""
        if self.is_signed_permutation:
            labels = orbit_labels(self.perms)
        else:
            support = sum(abs(matrix) for matrix in self.matrices)
            labels = sparse.csgraph.connected_components(support, directed=False)[1]
        order = np.argsort(labels, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(labels))[:-1])
        return sorted(parts, key=lambda part: part[0])

    def on(self, indices: np.ndarray) -> Generators:
        """The action on a set of coordinates that it keeps, in the order given."""
        if not self.is_signed_permutation:
            return Generators(matrix[indices][:, indices] for matrix in self.matrices)
        local = np.empty(self.dim, np.int32)
        local[indices] = np.arange(len(indices))
        return _SignedPermutations(local[self.perms.take(indices, 1)], self.flips.take(indices, 1))

    def take(self, letters: Sequence[int]) -> Generators:
        """Some of the generators."""
        if list(letters) == list(range(len(self))):
            return self
        if self.is_signed_permutation:
            return _SignedPermutations(self.perms[list(letters)], self.flips[list(letters)])
        return Generators(self.matrices[letter] for letter in letters)

    def copies(self, count: int) -> Generators:
        """The direct sum of `count` copies."""
        require_size(count * self.dim, count * int(self.entries.sum()))
        return Generators.identity(len(self), count).tensor(self)

    def tensor(self, other: Generators) -> Generators:
        """Kronecker products."""
        dim = self.dim * other.dim
        require_size(dim, int(self.entries @ other.entries))
        if not (self.is_signed_permutation and other.is_signed_permutation):
            pairs = zip(self.matrices, other.matrices, strict=True)
            return Generators(sparse.kron(a, b, format="csr") for a, b in pairs)
        perms = self.perms[:, :, None] * other.dim + other.perms[:, None]
        flips = self.flips[:, :, None] ^ other.flips[:, None]
        return _SignedPermutations(perms.reshape(-1, dim), flips.reshape(-1, dim))

    def dual(self) -> Generators:
        """Inverse transposes."""
        if self.is_orthogonal:
            return Generators(m.conj() for m in self.matrices) if self.is_complex else self
        return Generators(np.linalg.inv(self.dense()).transpose(0, 2, 1))

    def balanced(self) -> tuple[Generators, np.ndarray] | None:
        """The action on `x / units`, and the units, if the features' sizes differ widely.

        Rank decisions fail when metres meet millimetres. This is Osborne's iteration.
        """
        if self.is_signed_permutation or self.is_orthogonal:
            return None
        matrices = self.dense()
        units = np.ones(self.dim)
        weights = np.square(np.abs(matrices)).sum(axis=0)
        for _ in range(200):
            scaled = weights * (units / units[:, None]) ** 2
            units *= (scaled.sum(axis=1) / scaled.sum(axis=0)) ** 0.125
        if units.max() < 13.7 * units.min():  # no natural example sits on this threshold
            return None
        return Generators(matrices * units / units[:, None]), units

    def evaluate(self, words: Sequence[Word]) -> Generators:
        """The products that `words` spell."""
        require_size(self.dim, len(words) * self.dim)
        if self.is_signed_permutation:
            points = self.signed_points()
            moved = np.array([_compose(points, word)[: self.dim] for word in words], np.int32)
            return _SignedPermutations(moved % self.dim, moved >= self.dim)
        products = []
        for word in words:
            product = sparse.eye_array(self.dim, format="csr")
            for letter in word:
                product = product @ self.matrices[letter]
            products.append(product)
        return Generators(products)


def fingerprint(group: Generators, images: Generators) -> str:
    """A representation's digest. Saved models hold it, so it must never change."""
    return hashlib.sha256((group.digest + images.digest).encode()).hexdigest()[:16]


class _SignedPermutations(Generators):
    """Two tables. SciPy's matrices, which are slow to build by the thousand, come on demand."""

    is_monomial = is_signed_permutation = True

    def __init__(self, perms: np.ndarray, flips: np.ndarray | None = None) -> None:
        self._count, self.dim = perms.shape
        self.perms = _frozen(perms)
        self.flips = _frozen(np.zeros(perms.shape, bool) if flips is None else flips)
        self.entries = np.full(len(perms), self.dim, np.int64)

    def __reduce__(self) -> tuple[Callable, tuple]:
        return Generators.from_permutations, (self.perms, self.signs.astype(np.int8))

    @cached_property
    def signs(self) -> np.ndarray:
        signs = np.where(self.flips, -1.0, 1.0) if self.flips.any() else 1.0
        return np.broadcast_to(signs, self.perms.shape)

    @cached_property
    def matrices(self) -> tuple[sparse.csr_array, ...]:
        return tuple(map(_monomial, self.perms, self.signs))

    def _compressed_rows(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return zip(itertools.repeat(np.arange(self.dim + 1)), self.perms, self.signs)


def _monomial(columns: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    dim = len(columns)
    return sparse.csr_array((values, columns, np.arange(dim + 1)), shape=(dim, dim), copy=True)


def _compose(perms: np.ndarray, word: Word) -> np.ndarray:
    """The permutation that a word spells. Runs of one letter are raised by squaring."""
    product = np.arange(perms.shape[1])
    for letter, run in itertools.groupby(word):
        power = perms[letter]
        for bit in f"{len(list(run)):b}"[::-1]:
            if bit == "1":
                product = power[product]
            power = power[power]
    return product


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _canonical(matrix: Matrix) -> sparse.csr_array:
    """A private copy, in which rounding noise cannot hide a zero or a signed permutation."""
    result = sparse.csr_array(
        matrix, dtype=complex if np.iscomplexobj(matrix) else float, copy=True
    )
    result.sum_duplicates()
    parts = result.data.view(float)
    whole = np.round(parts)
    np.copyto(parts, whole, where=np.abs(parts - whole) < 1e-13)
    result.eliminate_zeros()
    return result if result.data.imag.any() else result.real


def check_permutation(perm: np.ndarray, label: str, advice: str = "") -> None:
    if (missing := np.setdiff1d(np.arange(len(perm)), perm)).size:
        raise InputError(
            f"{label} is not a permutation of 0..{len(perm) - 1}: {missing[0]} is missing. List "
            f"each position once, and subtract 1 if they are counted from 1. {advice}".strip()
        )
