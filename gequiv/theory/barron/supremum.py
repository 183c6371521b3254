"""Delta at its worst, over every measure on a given set of neurons."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.synthetic.domains import Domain, Sampler, Seed
from gequiv.groups.group import Rep
from gequiv.ops.activations import Activation
from gequiv.theory.barron.sources import ROUNDING, all_silent, read_source


@dataclass(frozen=True, eq=False)
class DeltaSupremum:
    """The paper's `delta*` for a set of neurons, and where it is reached.

    `delta_supremum` returns one. Read `value` for the factor that the bounds take, and `by_neuron`
    to see which neurons gain from averaging.

    Attributes:
        by_neuron: (neurons,) ratios, the largest for each neuron. The neurons are a net's units, or
            a measure's atoms before it was symmetrized. One that is 0 on every input has NaN.
        x: The (dim,) input at which the worst neuron has its ratio, after any scaling by a run.

    Example:
        >>> import gequiv as gq
        >>> corner = gq.theory.BarronMeasure(1.0, [1.0, 1.0], -1.5)
        >>> worst = gq.theory.delta_supremum(corner, rep=gq.groups.plane_rotations(4), points=256)
        >>> worst.value, worst.neuron, worst.x.shape
        (0.25, 0, (2,))
    """

    by_neuron: np.ndarray
    x: np.ndarray

    @property
    def neuron(self) -> int:
        """The number of the worst neuron."""
        return int(np.nanargmax(self.by_neuron))

    @property
    def supremum(self) -> float:
        """The paper's `delta*`, which is the worst neuron's ratio and may be infinite."""
        return float(self.by_neuron[self.neuron])

    @property
    def value(self) -> float:
        """The paper's delta, `min(1, delta*)`."""
        return min(1.0, self.supremum)

    def __str__(self) -> str:
        return f"delta* = {self.supremum:.4g}, for neuron {self.neuron} at x = {self.x.round(4)}"


def delta_supremum(
    source: object,
    inputs: ArrayLike | Domain | str | Sampler | None = None,
    *,
    rep: Rep | None = None,
    activation: Activation | None = None,
    invariant: bool = True,
    points: int = 8192,
    seed: Seed = 0,
) -> DeltaSupremum:
    """Theorem 1's factor at its worst, over all measures on a set of neurons.

    With `psi = a sigma(w . x + b)`, and `G psi` its average over the group, it is::

        delta* = sup_rho sup_x E_rho (G psi)^2 / E_rho psi^2

    `delta` takes the one measure rho that its source holds. This takes every way of weighting the
    same neurons, so it serves for any target built from them. A ratio of two means is largest when
    all the weight is on one term, so the supremum over measures is exact. That over inputs is taken
    on those tried, which makes the result an estimate from below. On a cube or a ball, they include
    the point where each neuron's `w . x` is largest, and the same among those the group fixes.

    Args:
        source: The neurons, in any form that `delta` takes. They count alike, but for those with no
            weight.
        inputs: (rows, dim) data, or a domain to draw `points` rows from. Default: as for `delta`.
        rep: The action to average over. Default: the source's own.
        activation: For a `BarronMeasure`, which has none of its own. Default: "relu".
        invariant: Whether to take only the measures that weight all images of a neuron alike, for
            which `delta*` is at most 1. Among all measures it is infinite as soon as a neuron is 0
            at an input where its average is not. Default: True.
        points: The number of rows drawn from a domain. Default: 8192.
        seed: An int or a tuple of ints. Default: 0.

    Returns:
        A `DeltaSupremum`, with the supremum, each neuron's own, and the neuron and the input that
        reach it.

    Example:
        >>> import gequiv as gq
        >>> corners = gq.theory.BarronMeasure(1.0, [1.0, 1.0], [-1.5, -1.0, 0.5])
        >>> worst = gq.theory.delta_supremum(corners, rep=gq.groups.plane_rotations(4), points=256)
        >>> worst.by_neuron, worst.neuron, worst.x
        (array([0.25, 0.25, 1.  ]), 2, array([0., 0.]))
    """
    resolved = read_source(source, inputs, rep, activation, points, seed)
    neurons = resolved.neurons
    x = np.vstack([resolved.fixed, resolved.peaks, resolved.x])
    sizes = reduce(np.maximum, (np.abs(run).max(axis=(0, 2)) for run in neurons.values(x)))
    sizes[(sizes == 0) | (neurons.probabilities == 0)] = np.inf
    by_neuron = np.full(len(sizes), -np.inf)
    where = np.zeros(len(sizes), int)
    start = 0
    for run in neurons.values(x):
        ratios = _ratios(run / sizes[:, None], invariant, neurons.symmetric)
        largest = ratios.max(axis=0)
        where = np.where(largest > by_neuron, start + ratios.argmax(axis=0), where)
        by_neuron = np.maximum(by_neuron, largest)
        start += len(run)
    if by_neuron.max() < 0:
        raise all_silent(len(resolved.x))
    return DeltaSupremum(np.where(by_neuron < 0, np.nan, by_neuron), x[where[by_neuron.argmax()]])


def _ratios(values: np.ndarray, invariant: bool, symmetric: bool) -> np.ndarray:
    """(rows, neurons), from (rows, neurons, elements) values of at most 1. 0 / 0 gives -inf."""
    values = np.where(np.abs(values) < ROUNDING, 0, values)
    squares = values**2 if invariant or symmetric else values[..., :1] ** 2
    below = squares.mean(axis=2) if invariant else squares.min(axis=2)
    means = values.mean(axis=2)
    means[np.abs(means) < ROUNDING * np.abs(values).mean(axis=2)] = 0  # the images cancel
    ratios = np.divide(means**2, below, out=np.where(means, np.inf, -np.inf), where=below > 0)
    return np.where(np.abs(ratios - 1) < ROUNDING, 1, ratios)  # as at a fixed point
