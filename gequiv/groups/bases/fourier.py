"""Real irreducible representations, and bases in which equivariant maps are block-diagonal.

Nothing here is stored or shapes a parameter, so the random draws and eigenvectors' signs are
harmless.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gequiv.errors import LimitError
from gequiv.groups.generators import Generators
from gequiv.groups.group import Group

MAX_FOURIER_ORDER = 2048


@dataclass(frozen=True, eq=False)
class Irrep:
    """An orthogonal irreducible representation over the reals."""

    matrices: np.ndarray
    """(order, dim, dim)."""
    frame: np.ndarray
    """(n, dim): an orthonormal basis over the irreducible's own field.

    n is dim for real type, dim / 2 for complex type and dim / 4 for quaternionic type.
    """


@lru_cache(maxsize=16)
def irreducibles(group: Group) -> tuple[Irrep, ...]:
    """One real irreducible of each kind.

    A generic symmetric matrix that commutes with the regular representation has irreducible
    eigenspaces. Their characters tell which are alike.
    """
    if group.listing.order > MAX_FOURIER_ORDER:
        raise LimitError(
            f"Fourier bases are built for groups of up to {MAX_FOURIER_ORDER:,} elements, and this "
            f"one has {group.order:,}. Use implementation='dense' or 'auto'."
        )
    table = group.listing.table
    quotients = table[table.argmin(axis=1)]  # [g, h] is g^-1 h
    for seed in range(20):
        commuting = np.random.default_rng(seed).normal(size=len(table))[quotients]
        values, vectors = np.linalg.eigh(commuting + commuting.T)
        gaps = np.diff(values)
        if not ((gaps > 1e-9) & (gaps < 0.03 / len(table))).any():
            break
    irreps: list[Irrep] = []
    characters = np.empty((0, len(table)))
    for space in np.split(vectors, np.flatnonzero(gaps > 1e-9) + 1, axis=1):
        # The space's projector commutes with the group, so its first row is a function on it whose
        # product with a character is non-zero only for the space's own kind.
        if (np.abs(characters @ (space @ space[0])) > 0.5).any():
            continue
        moved = space[quotients[group.listing.left[:, 0]]]
        matrices = group.listing.matrix_images(space.T @ moved)
        characters = np.vstack([characters, np.trace(matrices, axis1=1, axis2=2)])
        irreps.append(Irrep(matrices, _frame(matrices)))
    return tuple(irreps)


def _frame(matrices: np.ndarray) -> np.ndarray:
    order, dim, _ = matrices.shape
    frame = []
    remaining = np.eye(dim)
    while np.trace(remaining) > 0.5:
        vector = remaining[remaining.diagonal().argmax()]
        vector = vector / np.linalg.norm(vector)
        frame.append(vector)
        # By Schur orthogonality this projects onto the multiples of v by the irreducible's field.
        moved = matrices @ vector
        line = np.einsum("gij,g->ij", matrices, moved @ vector) * dim / order
        remaining = remaining - line
    return np.array(frame)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A block's Fourier transform, one entry per irreducible.

    With `analysis[k]` of shape (f, n, sites), an equivariant map sends the (f, n) coefficients of
    one block to the (f', n) of another by a matrix on the first axis alone. `synthesis[k]` has the
    same shape and holds the inverse transform.
    """

    analysis: tuple[np.ndarray, ...]
    synthesis: tuple[np.ndarray, ...]


@lru_cache(maxsize=64)
def spectrum(group: Group, action: Generators) -> Spectrum:
    listing = group.listing
    action, units = action.balanced() or (action, np.ones(action.dim))
    if action.is_signed_permutation:
        # The block is one orbit, so the images of its first coordinate span it.
        perms, signs = listing.signed_images(action)
        first = np.zeros((listing.order, 1, action.dim))
        first[np.arange(listing.order), 0, perms[:, 0]] = signs[:, 0]
    else:
        first = listing.matrix_images(action.dense())
    analysis = []
    for irrep in irreducibles(group):
        dim = irrep.matrices.shape[1]
        # Averaging rho(g)^T E action(g) over the group turns any matrix E into an equivariant map.
        maps = np.tensordot(irrep.matrices, first, (0, 0)).transpose(0, 2, 1, 3) / listing.order
        _, values, vectors = np.linalg.svd(maps.reshape(-1, dim * action.dim), full_matrices=False)
        independent = vectors[values > 1e-8].reshape(-1, dim, action.dim) * np.sqrt(dim)
        analysis.append(irrep.frame @ independent / units)
    inverse = np.linalg.inv(np.vstack([part.reshape(-1, action.dim) for part in analysis])).T
    pieces = np.split(inverse, np.cumsum([part.size // action.dim for part in analysis])[:-1])
    synthesis = [piece.reshape(part.shape) for piece, part in zip(pieces, analysis, strict=True)]
    return Spectrum(tuple(analysis), tuple(synthesis))
