"""The averaged net for groups with a long shift, such as a lattice's translations.

If an element h of order n moves the inputs in cycles of length n, then each neuron's responses to
x, hx, h^2 x, ... are a cyclic correlation: one small product a frequency. Transforming along one
shift by dense matrices is faster on a CPU than an FFT along them all.
"""

from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np

from gequiv.groups import Rep
from gequiv.ops.activations import Elementwise
from gequiv.ops.gathers import once
from gequiv.ops.numerics import Numerics, exact
from gequiv.ops.tiles import Kernel, tile_rows
from gequiv.ops.two_layer.neurons import Orbits

MAX_CANDIDATES = 512


class Shift(NamedTuple):
    sites: np.ndarray
    """(n, inputs / n): the input positions along each cycle."""
    elements: np.ndarray
    """(n, order / n): row t holds g h^t for one g from each coset."""

    @property
    def saving(self) -> float:
        """How many times fewer operations the hidden layer takes."""
        return _saving(len(self.sites), self.sites.size)


def _saving(period: int, inputs: int) -> float:
    return inputs / (2 * inputs / period + period)


@lru_cache(maxsize=32)
def best_shift(rep: Rep) -> Shift | None:
    """The shift that saves the most, or None if no element moves all inputs in equal cycles."""
    if not rep.is_permutation:
        return None
    listing = rep.group.listing
    perms = listing.signed_images(rep.generators)[0][:MAX_CANDIDATES]
    periods = {element: _period(perms[element]) for element in range(1, len(perms))}
    free = [element for element, period in periods.items() if period > 1]
    for element in sorted(free, key=lambda element: -_saving(periods[element], rep.dim)):
        times = listing.times(element)
        if _period(times) == periods[element]:  # not so if the action is unfaithful
            return Shift(*(_cycles(move, periods[element]) for move in (perms[element], times)))
    return None


def _period(perm: np.ndarray) -> int:
    """The length of all cycles, or 0 if they differ."""
    power, period, identity = perm, 1, np.arange(len(perm))
    while not (power == identity).any():
        power, period = perm[power], period + 1
    return period if (power == identity).all() else 0


def _cycles(perm: np.ndarray, period: int) -> np.ndarray:
    powers = [np.arange(len(perm))]
    for _ in range(period - 1):
        powers.append(perm[powers[-1]])
    table = np.array(powers, np.int32)  # JAX keeps one cast of an int64 array for both x64 modes
    return table[:, table.min(axis=0) == table[0]]


def _transforms(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Real forms of X conj(W): for data (f, 2, 2, n), weights (f, 2, n) and back (n, f, 2).

    The two real frequencies, 0 and n / 2, share the first slot.
    """
    angles = 2 * np.pi * np.outer(np.arange((n + 1) // 2), np.arange(n)) / n
    cos, sin = np.cos(angles), np.sin(angles)
    weights = np.stack([cos, -sin], axis=1)
    data = np.stack([weights, np.stack([-sin, -cos], axis=1)], axis=1)
    weights[0, 1] = (-1.0) ** np.arange(n) * (n % 2 == 0)
    data[0] = np.eye(2)[:, :, None] * weights[0]
    back = weights.transpose(2, 0, 1) * 2 / n
    back[:, 0] /= 2
    return data, weights, back


def kernel(net: Orbits, shift: Shift, sigma: Elementwise, numerics: Numerics) -> Kernel:
    period, cycles = shift.sites.shape
    for_data, for_weights, back = _transforms(period)
    slots = len(for_weights)
    inner = net.inner(shift.elements[0]).reshape(net.rep_in.dim + 1, -1)
    spectra = exact(inner).einsum("fqs,scm->fqcm", for_weights, once(inner, shift.sites))
    invariant = net.rep_out.is_trivial
    outer = once(net.outer(), (slice(None), shift.elements[: 1 if invariant else period]))
    outer = outer.reshape(*outer.shape[:2], -1).transpose(1, 2, 0)

    def forward(weights: tuple, x: jax.Array) -> jax.Array:
        spectra, bias, outer = weights
        coded = numerics.einsum("fpqs,tsc->fptqc", for_data, once(x, (..., shift.sites)))
        products = numerics.matmul(coded.reshape(slots, 2 * len(x), 2 * cycles), spectra)
        z = numerics.matmul(back.reshape(period, -1), products.reshape(2 * slots, -1))
        hidden = sigma(z.reshape(period, len(x), len(bias)) + bias.astype(z.dtype)[None, None])
        if invariant:
            return numerics.matmul(hidden.sum(axis=0), outer[0])
        return numerics.matmul(hidden, outer).sum(axis=0)

    weights = (spectra.reshape(slots, 2 * cycles, -1), inner[-1], outer)
    # A tile holds several arrays of the hidden layer's size, in both bases.
    return Kernel(weights, forward, tile_rows(4 * period * inner.shape[1]), stored=4)
