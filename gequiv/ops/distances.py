"""Pairs of points in space, and the derivatives of functions of their distances."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.device.profile import profile
from gequiv.jax_tools.types import Array
from gequiv.ops.indexing.gathers import repeated
from gequiv.ops.numerics import exact


def atom_pairs(atoms: int) -> np.ndarray:
    """(2, pairs), in the order (0, 1), (0, 2), ..., (1, 2), ... Stored weights rely on it."""
    return np.array(np.triu_indices(atoms, 1))


def pair_numbers(atoms: int) -> np.ndarray:
    """(atoms, atoms): the number of each pair, with 0 from an atom to itself."""
    first, second = atom_pairs(atoms)
    numbers = np.zeros((atoms, atoms), int)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return numbers


def separations(positions: Array) -> Array:
    """(..., pairs, 3), from (..., atoms, 3)."""
    first, second = atom_pairs(positions.shape[-2])
    return positions[..., first, :] - positions[..., second, :]


def _by_atoms(values: Array, atoms: int) -> Array:
    """(..., atoms, atoms), from (..., pairs). On an accelerator its gradient has no scatter."""
    if not isinstance(values, jax.Array) or profile().has_cheap_scatters:
        return values[..., pair_numbers(atoms)]
    spread = repeated(jnp.moveaxis(values, -1, 0), pair_numbers(atoms))
    return jnp.moveaxis(spread, (0, 1), (-2, -1))


class PairTangents(NamedTuple):
    """The (rows, 3 atoms, pairs) derivatives of one input for each pair, held as their factors.

    An input's gradient in its pair's first atom is its rate times their separation, and that in the
    second atom is the opposite. The methods compute in NumPy or in JAX, as they are given.
    """

    positions: Array
    """(rows, atoms, 3)."""
    rates: Array
    """(rows, pairs)."""
    places: Array | None = None
    """(rows, pairs): which input each pair has become, if the inputs have been permuted."""

    def along(self, jacobian: Array) -> Array:
        """(rows, outputs, 3 atoms), from the (rows, outputs, inputs) derivatives in the inputs."""
        xp = jacobian.__array_namespace__()
        rows, atoms, _ = self.positions.shape
        positions, rates = (xp.asarray(array, jacobian.dtype) for array in self[:2])
        if self.places is not None:
            jacobian = xp.take_along_axis(jacobian, self.places.astype(np.int32)[:, None], axis=2)
        pulls = _by_atoms(jacobian * rates[:, None], atoms)
        pulls = xp.where(np.eye(atoms, dtype=bool)[None, None], 0, pulls)
        einsum = exact(jacobian).einsum if isinstance(jacobian, jax.Array) else np.einsum
        others = einsum("noab,nbc->noac", pulls, positions)
        slopes = pulls.sum(axis=3, keepdims=True) * positions[:, None] - others
        return slopes.reshape(rows, -1, 3 * atoms)

    def dense(self) -> Array:
        """(rows, 3 atoms, inputs), which is large: take a few rows at a time."""
        xp = self.rates.__array_namespace__()
        rows, atoms, _ = self.positions.shape
        slopes = (self.rates[..., None] * separations(self.positions)).swapaxes(1, 2)
        first, second = np.eye(atoms, dtype=slopes.dtype)[:, atom_pairs(atoms)].swapaxes(0, 1)
        whole = ((first - second)[None, :, None] * slopes[:, None]).reshape(rows, 3 * atoms, -1)
        if self.places is None:
            return whole
        return xp.take_along_axis(whole, xp.argsort(self.places, axis=1)[:, None], axis=2)

    def moved(self, move: Callable[[Array], Array]) -> "PairTangents":
        """After `move` has permuted each row of the (rows, inputs), which it may do only once."""
        assert self.places is None
        rows, count = self.rates.shape
        numbers = jnp.broadcast_to(jnp.arange(count, dtype=jnp.int32), (rows, count))
        sources = jnp.rint(move(numbers.astype(jnp.float32))).astype(jnp.int32)
        places = jnp.zeros_like(numbers).at[np.arange(rows)[:, None], sources].set(numbers)
        return self._replace(places=places)
