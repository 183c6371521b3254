"""Bases of the equivariant linear maps between blocks, from the generators alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from gequiv.errors import LimitError
from gequiv.groups.bases.pairs import OrbitBasis
from gequiv.groups.blocks import split_blocks
from gequiv.groups.generators import Generators
from gequiv.groups.group import Rep, require_same_group
from gequiv.groups.limits import require_entries
from gequiv.groups.orbits import inverses, walk

MAX_UNKNOWNS = 4096


@dataclass(frozen=True, eq=False)
class DenseBasis:
    """Maps as an array (size, inputs, outputs)."""

    maps: np.ndarray

    @property
    def size(self) -> int:
        return len(self.maps)

    @property
    def anchors(self) -> np.ndarray:
        """(size,): one entry of each map, as `input * outputs + output`."""
        return np.array([np.abs(matrix).argmax() for matrix in self.maps], int)

    def rows(self) -> sparse.csr_array:
        """(size, inputs * outputs)."""
        size, inputs, outputs = self.maps.shape
        return sparse.csr_array(self.maps.reshape(size, inputs * outputs))


Basis = OrbitBasis | DenseBasis


@lru_cache(maxsize=1024)
def basis(source: Generators, target: Generators, letters: tuple[int, ...] = ()) -> Basis:
    """A basis of the equivariant maps `x -> x @ B` between two blocks.

    Each map has squared Frobenius norm `target.dim`, so it keeps the mean variance of independent
    inputs. The maps, their order and their signs are a stored format. `letters` may name
    generators that suffice for the group, which saves time and changes nothing else.
    """
    letters = letters or tuple(range(len(source)))
    if source.is_signed_permutation and target.is_signed_permutation:
        return OrbitBasis(source.take(letters), target.take(letters))
    source, units_in = source.balanced() or (source, np.ones(source.dim))
    target, units_out = target.balanced() or (target, np.ones(target.dim))
    source, target = source.take(letters), target.take(letters)
    if target.is_signed_permutation:
        maps = _transported(source, target)
    elif source.is_signed_permutation:
        maps = _transported(target.dual(), source).transpose(0, 2, 1)
    else:
        maps = _solved(source, target)
    maps = maps * units_out / units_in[:, None]
    norms = np.sqrt(np.square(np.abs(maps)).sum(axis=(1, 2), keepdims=True) / target.dim)
    return DenseBasis(maps / norms)


def intertwiner_dim(rep_in: Rep, rep_out: Rep) -> int:
    """The number of free weights of an equivariant linear map, without biases.

    Use it to size a layer before building it. A result of 0 means that the symmetry allows only the
    zero map. It needs only the generators, so it also works for groups too large to list.

    Args:
        rep_in: The action on the map's inputs.
        rep_out: The action on its outputs, by the same group.

    Returns:
        The dimension of the space of linear maps that commute with the group.

    Example:
        >>> import gequiv as gq
        >>> nodes = gq.groups.symmetric(100).natural()
        >>> gq.intertwiner_dim(nodes, nodes)
        2
    """
    require_same_group(rep_in, rep_out)
    letters = rep_in.group.essential_generators
    return sum(
        source.channels * target.channels * basis(source.action, target.action, letters).size
        for source in split_blocks(rep_in.generators)
        for target in split_blocks(rep_out.generators)
    )


def _transported(source: Generators, target: Generators) -> np.ndarray:
    """Maps onto one signed orbit. Its first neuron's weights fix those of the others."""
    _limit_unknowns(source.dim)
    require_entries(
        target.dim * source.dim**2,
        f"A map between a dense block of {source.dim:,} features and an orbit of {target.dim:,}",
        "Use shorter orbits, such as G.cosets(H).",
    )
    moves = inverses(target.perms)
    # A neuron with weights w at site i needs sign * dual(s) w at the site that s moves i to.
    duals = source.dual().dense()
    signs = np.take_along_axis(target.signs, moves, axis=1)
    carry = np.empty((target.dim, source.dim, source.dim), duals.dtype)
    for site, (letter, previous) in walk(moves, 0).items():
        if letter < 0:
            carry[site] = np.eye(source.dim)
        else:
            carry[site] = signs[letter, previous] * duals[letter] @ carry[previous]
    first = _null_space(
        (sign[:, None, None] * (dual @ carry) - carry[move]).reshape(-1, source.dim)
        for sign, dual, move in zip(signs, duals, moves, strict=True)
    )
    return (carry @ first.T).transpose(2, 1, 0)


def _solved(source: Generators, target: Generators) -> np.ndarray:
    unknowns = source.dim * target.dim
    _limit_unknowns(unknowns)
    pairs = zip(source.dual().dense(), target.dense(), strict=True)
    constraints = (np.kron(a, b) - np.eye(unknowns) for a, b in pairs)
    return _null_space(constraints).reshape(-1, source.dim, target.dim)


def _limit_unknowns(unknowns: int) -> None:
    if unknowns > MAX_UNKNOWNS:
        raise LimitError(
            f"A map between these dense blocks has {unknowns:,} unknowns; the limit is "
            f"{MAX_UNKNOWNS:,}. Put a permutation representation between them, or change basis so "
            "that the matrices are block-diagonal."
        )


def _null_space(parts: Iterator[np.ndarray]) -> np.ndarray:
    """Orthonormal rows that depend on the null space alone, not on the SVD's choice of basis."""
    # The triangular factor has the singular values of all the constraints, in less memory.
    constraints = next(parts)
    for part in parts:
        constraints = np.asarray(np.linalg.qr(np.vstack([constraints, part]), "r"))
    _, values, vectors = np.linalg.svd(constraints, full_matrices=False)
    space = vectors[values < 1e-8 * max(1.0, values[0])].conj()
    chosen = np.empty((0, len(space)))
    # Gram-Schmidt on the projections of e_0, e_1, ... The threshold is no simple fraction, so that
    # no natural example sits on it, and is small enough that a full basis always passes.
    threshold = 0.0731 / constraints.shape[1] ** 0.5
    for column in space.T.conj():
        for _ in range(2):
            column = column - chosen.T @ (chosen.conj() @ column)
        if np.linalg.norm(column) > threshold:
            chosen = np.vstack([chosen, column / np.linalg.norm(column)])
    return chosen @ space
