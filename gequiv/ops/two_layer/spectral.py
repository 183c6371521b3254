"""The averaged net for groups with a long shift, such as a lattice's translations.

If an element h of order n moves the inputs in cycles of length n, then each neuron's responses to
x, hx, h^2 x, ... are a cyclic correlation: one small product a frequency. Transforming along one
shift by dense matrices is faster on a CPU than an FFT along them all.
"""

from functools import lru_cache, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.ops.activations import Elementwise
from gequiv.ops.indexing.gathers import once
from gequiv.ops.numerics import Numerics, added, exact
from gequiv.ops.tiles import TiledNet, shallow_tile_rows
from gequiv.ops.two_layer.neurons import Orbits
from gequiv.ops.two_layer.products import collect, spread
from gequiv.ops.two_layer.rectified import rectified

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
        letters = listing.word(element)[::-1] * periods[element]
        power = reduce(lambda product, letter: listing.left[letter, product], letters, 0)
        if power == 0:  # not so if the action is unfaithful
            moves = perms[element], listing.times(element)
            return Shift(*(_cycles(move, periods[element]) for move in moves))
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


def build(net: Orbits, shift: Shift, sigma: Elementwise, numerics: Numerics) -> TiledNet:
    period, cycles = shift.sites.shape
    invariant = net.rep_out.is_trivial
    for_data, for_weights, back = _transforms(period)
    slots = len(for_weights)
    back = back.reshape(period, -1)
    inner = net.inner(shift.elements[0]).reshape(net.rep_in.dim + 1, -1)
    neurons = inner.shape[1]
    outer = net.outer(shift.elements[: 1 if invariant else period].ravel())
    outer = outer.reshape(len(outer), -1)

    def transformed(matrix: np.ndarray, columns: jax.Array, last: jax.Array) -> jax.Array:
        """Along each cycle of the columns, and along one more that repeats `last`."""
        last = jnp.broadcast_to(last, (period, 1, columns.shape[1]))
        along = jnp.concatenate([once(columns, shift.sites), last], axis=1).reshape(period, -1)
        return spread(exact(along), matrix.reshape(-1, period), along)

    def coded(x: jax.Array) -> jax.Array:
        waves = transformed(for_data, x.T, jnp.ones((), x.dtype))
        return jax.lax.collapse(waves.reshape(slots, 2, 2 * cycles + 2, len(x)).mT, 1, 3)

    def before_activation(spectra: jax.Array, x: jax.Array) -> jax.Array:
        products = spread(numerics, x, spectra).reshape(2 * slots, -1)
        return spread(numerics, back, products)

    def outputs(z: jax.Array, outer: jax.Array) -> jax.Array:
        z = z.reshape(period, -1, neurons)
        if not invariant:
            return collect(numerics, jax.lax.collapse(sigma(z).swapaxes(0, 1), 1), outer).T
        # Written out, the sum is one fused loop. A reduction would store its operand first.
        return collect(numerics, added([*map(sigma, jnp.unstack(z))]), outer).T

    def masked(weights: tuple, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        z = before_activation(weights[0], x)
        return outputs(z, weights[1]), numerics.matmul(back.T, z > 0).reshape(slots, -1, neurons)

    def forward(weights: tuple, x: jax.Array) -> jax.Array:
        return outputs(before_activation(weights[0], coded(x)), weights[1])

    spectra = transformed(for_weights, inner, inner[-1] / period).reshape(slots, -1, neurons)
    tile = shallow_tile_rows(period * neurons, numerics.dtype)
    if sigma is jax.nn.relu and invariant and net.rep_out.dim == 1:
        fast = rectified(masked, numerics)
        weights = (spectra, outer), spectra * outer[None]
        return TiledNet(weights, lambda weights, x: fast(*weights, coded(x)), tile, stored=3)
    return TiledNet((spectra, outer), forward, tile, stored=4)
