"""The discrete Fourier transform on a periodic lattice, as a few thin real matrix products.

Each stage takes some digits of the cells' coordinates to digits of the frequencies, as a fast
Fourier transform does, with its twiddle factors in the matrices. Real and imaginary parts stay
apart, so any dtype will do, and of two conjugate frequencies the first stage keeps one.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np

from gequiv.ops.numerics import Numerics

MAX_RADIX = 32
MAX_SINGLE_STAGE = 64


class TorusTransform(NamedTuple):
    stages: tuple[np.ndarray, ...]
    """Each (frequencies so far, new ones x 2, digits), with twice the digits after the first."""
    multiplicity: np.ndarray
    """(frequencies,): 2 for one that also stands for its conjugate, and otherwise 1."""

    @property
    def operations(self) -> int:
        """Multiplications for each cell."""
        return sum(stage.shape[1] for stage in self.stages)

    def analyse(self, x: jax.Array, numerics: Numerics) -> jax.Array:
        """(cells, ...) -> (frequencies, 2, ...), divided by the root of the number of cells."""
        shape = x.shape[1:]
        for stage in self.stages:
            count, _, digits = stage.shape
            x = numerics.matmul(stage, x.reshape(count, digits, x.size // (count * digits)))
        return x.reshape(len(self.multiplicity), 2, *shape)

    def synthesise(self, x: jax.Array, numerics: Numerics) -> jax.Array:
        """The transpose of `analyse`. After a product with `multiplicity`, it is the inverse."""
        shape, cells = x.shape[2:], self.stages[0].shape[2]
        for stage in reversed(self.stages):
            count, new, _ = stage.shape
            x = numerics.matmul(stage.mT, x.reshape(count, new, x.size // (count * new)))
        cells *= math.prod(stage.shape[2] // 2 for stage in self.stages[1:])
        return x.reshape(cells, *shape)


@lru_cache(maxsize=32)
def transform(shape: tuple[int, ...]) -> TorusTransform:
    sides, done = np.array(shape), np.ones(len(shape), int)
    frequencies, multiplicity = np.zeros((1, len(shape)), int), np.ones(1)
    stages: list[np.ndarray] = []
    for radices in _radices(shape):
        digits = np.indices(radices.tolist()).reshape(len(shape), -1).T
        shares = np.ones(len(digits))
        if not stages:
            conjugates = np.ravel_multi_index(tuple((-digits % radices).T), radices.tolist())
            shares += np.sign(conjugates - np.arange(len(digits)))
        grown = frequencies[:, None] + digits[shares > 0] * done
        done = done * radices
        angles = 2 * np.pi * (grown / sides) @ (digits * (sides // done)).T
        cos, sin = np.cos(angles), np.sin(angles)
        columns = [np.stack([cos, -sin], 2)]
        if stages:  # only the first stage's input is real
            columns.append(np.stack([sin, cos], 2))
        stage = np.concatenate(columns, axis=-1) / len(digits) ** 0.5
        stages.append(stage.reshape(len(grown), -1, stage.shape[-1]))
        frequencies = grown.reshape(-1, len(shape))
        multiplicity = np.outer(multiplicity, shares[shares > 0]).ravel()
    return TorusTransform(tuple(stages), multiplicity)


def _radices(shape: tuple[int, ...]) -> list[np.ndarray]:
    """For each stage, the factor of each side that it takes. They go through the sides in order."""
    limit = MAX_SINGLE_STAGE if math.prod(shape) <= MAX_SINGLE_STAGE else MAX_RADIX
    stages: list[np.ndarray] = []
    for axis, side in enumerate(shape):
        while side > 1:
            prime = next(factor for factor in range(2, side + 1) if side % factor == 0)
            if not stages or stages[-1].prod() * prime > limit:
                stages.append(np.ones(len(shape), int))
            stages[-1][axis] *= prime
            side //= prime
    return stages
