"""The least path norm that fits some rows, as a convex program over all neurons.

With each neuron scaled to path norm 1, the net `sum_j c_j neuron_j` has P = sum |c_j| at best. On a
working set of neurons, the least `mean squared error + penalty P^2` is a non-negative least squares
problem. Each round adds the neurons that agree with the residuals better than those in use do,
since only they can lower P, and solves it again with the penalty moved towards the wanted misfit.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq, nnls

from gequiv.datasets.synthetic.barron import activate
from gequiv.groups.group import Rep
from gequiv.ops.activations import Activation
from gequiv.theory.barron.ascent import CANDIDATES, TOP, Dictionary, candidates, with_ones

_HELD, _FRESH = 48, 16  # a round's ascents from neurons in use, and from random ones
_STEPS = 12
_MARGIN = 1.0005  # the factor by which a new neuron must agree better
_PATIENCE = 2  # rounds for which an unused neuron is kept
_LEAST_PENALTY, _FIRST_PENALTY = -32.0, -4.0  # logarithms
_STRIDE = 1.0  # the most that one round moves the penalty's logarithm


class SparseNet(NamedTuple):
    """The function `sum_j c_j mean_g sigma(w_j . g x + b_j)`."""

    c: np.ndarray
    weights: np.ndarray  # rows of (w, b)
    norm: float
    misfit: float


class _UnitNeurons(NamedTuple):
    """Neurons of path norm 1, one to each row of every array."""

    points: np.ndarray
    values: np.ndarray  # on the rows of the data
    weights: np.ndarray
    scales: np.ndarray

    def take(self, chosen: np.ndarray) -> "_UnitNeurons":
        return _UnitNeurons(*(part[chosen] for part in self))


def pursue(
    x: np.ndarray,
    y: np.ndarray,
    rep: Rep,
    activation: Activation,
    misfit: float,
    rng: np.random.RandomState,
) -> Iterator[SparseNet]:
    """Each round's fit, without end. `misfit` is a root mean square, and that of y must be 1."""
    dictionary = _dictionary(x, rep, activation)
    working = _climbed(dictionary, y, _pool(x, rng)[-_HELD:], _pool(x, rng), rng)
    idle = np.zeros(len(working.points))
    penalty = _FIRST_PENALTY
    while True:
        c, penalty = _solve(working.values, y, misfit, penalty)
        residuals = y - c @ working.values
        error = float(np.mean(residuals**2) ** 0.5)
        yield SparseNet(c / (working.scales + 1), working.weights, float(np.abs(c).sum()), error)
        shares = np.abs(c) ** 0.5 + 1e-9
        held = working.points[rng.choice(len(c), _HELD, p=shares / shares.sum())]
        added = _climbed(dictionary, residuals, held, _pool(x, rng), rng)
        level = np.abs(working.values @ residuals).max()
        added = added.take(np.abs(added.values @ residuals) > _MARGIN * level)
        idle = np.append(np.where(c != 0, 0, idle + 1), np.zeros(len(added.points)))
        kept = idle <= max(_PATIENCE, idle.min())
        working = _UnitNeurons(*map(np.concatenate, zip(working, added, strict=True))).take(kept)
        idle = idle[kept]


def _dictionary(x: np.ndarray, rep: Rep, activation: Activation) -> Dictionary:
    moves = np.eye(rep.dim)
    if not rep.is_signed_permutation:  # the images of w differ in 1-norm, and their mean counts
        moves = np.hstack(list(rep.matrices())) / rep.group.order
    z = np.linspace(-3, 3, 7)
    scales_freely = np.allclose(activate(activation, 1e3 * z), 1e3 * activate(activation, z), 1e-12)
    log_scales = (TOP if scales_freely else -TOP, TOP)
    return Dictionary(with_ones(rep.orbit(x)), block_diag(moves, 1), activation, log_scales)


def _pool(x: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Random points, half of which bend at a row."""
    pool = candidates(x.shape[1], rng)
    moved = pool[-CANDIDATES::2]
    moved[:, -2] = -(moved[:, :-2] * x[rng.randint(len(x), size=len(moved))]).sum(axis=1)
    moved[:, :-1] /= np.abs(moved[:, :-1]).sum(axis=1, keepdims=True)
    return pool


def _climbed(
    dictionary: Dictionary,
    signal: np.ndarray,
    held: np.ndarray,
    pool: np.ndarray,
    rng: np.random.RandomState,
) -> _UnitNeurons:
    """Where ascents from `held` and the best of `pool` end. Short strides polish; long roam."""
    strides = 10 ** rng.uniform(-2.5, 0, _HELD + _FRESH)
    with jax.enable_x64():
        ends = _climb(dictionary, signal / np.abs(signal).max(), held, pool, strides)
    return _UnitNeurons(*map(np.asarray, ends))


@jax.jit
def _climb(
    dictionary: Dictionary, signal: jax.Array, held: jax.Array, pool: jax.Array, strides: jax.Array
) -> tuple[jax.Array, ...]:
    def climb_from(start_and_stride: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, ...]:
        start, stride = start_and_stride
        point = dictionary.climb(start, signal, stride, steps=_STEPS)[1]
        return point, dictionary.values(point), *dictionary.weights(point)

    starts = jnp.vstack([held, dictionary.best(pool, signal[None], _FRESH)[0]])
    return jax.lax.map(climb_from, (starts, strides), batch_size=dictionary.batch)


def _solve(
    values: np.ndarray, y: np.ndarray, misfit: float, penalty: float
) -> tuple[np.ndarray, float]:
    """The coefficients, and the penalty within a stride of the last that best meets `misfit`."""
    triangle = np.asarray(np.linalg.qr(np.vstack([values, y]).T / len(y) ** 0.5, mode="r"))
    both, target = np.hstack([triangle[:, :-1], -triangle[:, :-1]]), triangle[:, -1]

    @cache
    def parts(penalty: float) -> np.ndarray:
        matrix = np.vstack([both, np.full(both.shape[1], np.exp(penalty / 2))])
        return nnls(matrix, np.append(target, 0), maxiter=50 * both.shape[1])[0]

    def excess(penalty: float) -> float:
        """The aim is a little under the misfit, so that a rough root still meets it."""
        return float(np.linalg.norm(both @ parts(penalty) - target)) / misfit - 0.995

    low, high = max(penalty - _STRIDE, _LEAST_PENALTY), penalty + _STRIDE
    if excess(low) >= 0:
        penalty = low
    else:
        penalty = high if excess(high) <= 0 else brentq(excess, low, high, xtol=4e-3)
    return np.subtract(*np.split(parts(penalty), 2)), penalty
