"""The inputs of a surface: `exp(-distance / range)` for each pair of atoms."""

from dataclasses import dataclass

import numpy as np

from gequiv.datasets.encoding import Encoding
from gequiv.jax_tools.types import Array
from gequiv.ops.distances import PairTangents, atom_pairs, pair_numbers, separations

SAMPLED_ROWS = 1000


def distances(positions: Array) -> Array:
    """(..., pairs), from (..., atoms, 3), in NumPy or in JAX."""
    squares = separations(positions) ** 2
    return positions.__array_namespace__().sqrt(squares[..., 0] + squares[..., 1] + squares[..., 2])


def as_positions(x: np.ndarray) -> np.ndarray:
    """(rows, atoms, 3), from the rows of a table."""
    return x.reshape(len(x), x.shape[1] // 3, 3)


def sampled_distances(positions: np.ndarray) -> np.ndarray:
    """(rows, atoms, atoms) for a few evenly spaced rows, with infinity from an atom to itself."""
    positions = positions[:: -(-len(positions) // SAMPLED_ROWS)]
    rows, atoms, _ = positions.shape
    table = np.full((rows, atoms, atoms), np.inf)
    first, second = atom_pairs(atoms)
    table[:, first, second] = table[:, second, first] = distances(positions)
    return table


def pair_permutation(permutation: np.ndarray) -> np.ndarray:
    """What `positions[permutation]` does to the distances.

    >>> pair_permutation(np.array([0, 2, 1]))
    array([1, 0, 2])
    """
    first, second = atom_pairs(len(permutation))
    return pair_numbers(len(permutation))[permutation[first], permutation[second]]


def without_rigid_motion(x: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """(rows, outputs, 3 atoms) gradients, less their net force and their net torque."""
    positions = as_positions(x)
    arms = (positions - positions.mean(axis=1, keepdims=True))[:, None]
    shifts = np.broadcast_to(np.eye(3)[None, :, None], (len(x), 3, *positions.shape[1:]))
    motions = np.concatenate([shifts, np.cross(shifts, arms)], axis=1).reshape(len(x), 6, -1)
    return gradients - gradients @ np.linalg.pinv(motions, 1e-10) @ motions


@dataclass(frozen=True)
class PairEncoding(Encoding):
    range: float

    def features(self, positions: Array) -> Array:
        """(..., pairs), from (..., atoms, 3), in NumPy or in JAX."""
        return positions.__array_namespace__().exp(-distances(positions) / self.range)

    def inputs(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.features(as_positions(x)))

    def tangents(self, x: np.ndarray) -> PairTangents:
        positions = as_positions(x)
        return PairTangents(positions, -self.inputs(x) / (self.range * distances(positions)))

    def freedom(self, inputs: int) -> int:
        """Translations and rotations change no distance."""
        return max(1, inputs - 6)
