"""The inputs of a surface: `exp(-distance / range)` for each pair of atoms."""

from dataclasses import dataclass

import numpy as np

from gequiv.data.encoding import Encoding
from gequiv.ops.types import Array


def atom_pairs(atoms: int) -> np.ndarray:
    """(2, pairs), in the order (0, 1), (0, 2), ..., (1, 2), ... Stored weights rely on it."""
    return np.array(np.triu_indices(atoms, 1))


def separations(positions: Array) -> Array:
    """(..., pairs, 3), from (..., atoms, 3)."""
    first, second = atom_pairs(positions.shape[-2])
    return positions[..., first, :] - positions[..., second, :]


def distances(positions: Array) -> Array:
    """(..., pairs), from (..., atoms, 3), in NumPy or in JAX."""
    squares = separations(positions) ** 2
    return positions.__array_namespace__().sqrt(squares[..., 0] + squares[..., 1] + squares[..., 2])


def as_positions(x: np.ndarray) -> np.ndarray:
    """(rows, atoms, 3), from the rows of a table."""
    return x.reshape(len(x), x.shape[1] // 3, 3)


def distance_table(positions: np.ndarray) -> np.ndarray:
    """(rows, atoms, atoms), with infinity from an atom to itself."""
    table = np.full((len(positions), *[positions.shape[1]] * 2), np.inf)
    first, second = atom_pairs(positions.shape[1])
    table[:, first, second] = table[:, second, first] = distances(positions)
    return table


def pair_permutation(permutation: np.ndarray) -> np.ndarray:
    """What `positions[permutation]` does to the distances.

    >>> pair_permutation(np.array([0, 2, 1]))
    array([1, 0, 2])
    """
    first, second = atom_pairs(len(permutation))
    numbers = np.zeros((len(permutation),) * 2, int)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return numbers[permutation[first], permutation[second]]


@dataclass(frozen=True)
class PairEncoding(Encoding):
    range: float

    def features(self, positions: Array) -> Array:
        """(..., pairs), from (..., atoms, 3), in NumPy or in JAX."""
        return positions.__array_namespace__().exp(-distances(positions) / self.range)

    def inputs(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.features(as_positions(x)))

    def tangents(self, x: np.ndarray) -> np.ndarray:
        positions = as_positions(x)
        rates = -self.inputs(x) / (self.range * distances(positions))
        slopes = (rates[..., None] * separations(positions)).swapaxes(1, 2)
        first, second = atom_pairs(atoms := positions.shape[1])
        signs = np.eye(atoms)[:, first] - np.eye(atoms)[:, second]
        return (signs[None, :, None] * slopes[:, None]).reshape(*x.shape, -1)

    def freedom(self, inputs: int) -> int:
        """Translations and rotations change no distance."""
        return max(1, inputs - 6)
