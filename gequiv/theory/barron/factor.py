"""The factor delta: how much averaging over the group shrinks a neuron's second moment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.synthetic.domains import Domain, Sampler, Seed
from gequiv.groups.group import Rep
from gequiv.ops.activations import Activation
from gequiv.theory.barron.estimates import Estimate, mean_variance
from gequiv.theory.barron.sources import ROUNDING, NeuronSet, all_silent, read_source

# Second moments are kept in this order. Each row below picks the combination that it names.
_AVERAGED, _PLAIN, _AVERAGED_MEAN, _PLAIN_MEAN = np.eye(4)
_NEGLIGIBLE = ROUNDING**2  # relative to the largest second moment


@dataclass(frozen=True)
class Delta:
    """What a symmetry buys in approximation error, as `delta` returns it.

    Print it for a summary, and pass its `value` to the bounds. Below, `psi = a sigma(w . x + b)` is
    a neuron, and `G psi` is its average over the group. Every field but `order` is an `Estimate`.

    Attributes:
        supremum: The paper's `delta*`, the largest `E (G psi)^2 / E psi^2` over the inputs tried,
            and so an estimate from below. It is 1 once the group fixes a point where psi is not 0.
        mean: The same ratio with both sides averaged over the inputs. Theorem 1 holds with it too.
        error_ratio: The squared error of an averaged net of sampled neurons over that of a plain
            one of the same width. NaN if neither has any error.
        plain_error: The plain net's expected squared error, times its width.
        averaged_error: The same for the averaged net.
        order: The group's order. For `sigma >= 0`, delta is at least `1 / order`.

    Example:
        >>> import gequiv as gq
        >>> wide = gq.theory.BarronMeasure(1.0, [1.0, 1.0], 0.5)  # not 0 at the origin
        >>> factor = gq.theory.delta(wide.symmetrized(gq.groups.plane_rotations(4)), points=256)
        >>> factor.value, round(factor.mean.value, 1), factor.order
        (1.0, 0.5, 4)
    """

    supremum: Estimate
    mean: Estimate
    error_ratio: Estimate
    plain_error: Estimate
    averaged_error: Estimate
    order: int

    @property
    def value(self) -> float:
        """The paper's delta, `min(1, delta*)`."""
        return min(1.0, self.supremum.value)

    def __str__(self) -> str:
        return (
            f"delta, supremum        {self.supremum}\n"
            f"delta, mean            {self.mean}\n"
            f"1 / group order        {1 / self.order:.4g}\n"
            f"averaged / plain error {self.error_ratio}"
        )


def delta(
    source: object,
    inputs: ArrayLike | Domain | str | Sampler | None = None,
    *,
    rep: Rep | None = None,
    activation: Activation | None = None,
    points: int = 8192,
    seed: Seed = 0,
) -> Delta:
    """How much a group's averaging lowers the approximation error, for some neurons.

    Use it before training, to see what a symmetry may buy. It is the factor by which Theorem 1's
    bound for an averaged net lies below that for a plain net of the same width, so 1 means no gain.
    It ignores the data that a symmetry also saves.

    Args:
        source: The neurons: a `BarronTarget`; a `BarronMeasure`; a two-layer net with one invariant
            output, trained or not; a model from `gq.load`; or a function (n, dim) -> (n,), which
            stands for a neuron of any shape and its images.
        inputs: (rows, dim) data, or a domain to draw `points` rows from. Default: a target's own
            domain, a loaded model's training rows, or else the default domain of a `Target`. Rows
            that you give are all that the supremum is taken over. A domain, and the region that
            training rows fill, also hold the points that the group fixes.
        rep: The action to average over. Default: the source's own.
        activation: For a `BarronMeasure`, which has none of its own. Default: "relu".
        points: The number of rows drawn from a domain. Default: 8192.
        seed: An int or a tuple of ints. Default: 0.

    Returns:
        A `Delta`. Its standard errors count the choice of inputs, and of atoms if a sampler drew
        them.

    Raises:
        InputError: If neither the source nor `rep` gives a symmetry, or if every neuron is 0 on all
            the inputs.

    Example:
        >>> import gequiv as gq
        >>> corner = gq.theory.BarronMeasure(1.0, [1.0, 1.0], -1.5)
        >>> factor = gq.theory.delta(corner.symmetrized(gq.groups.plane_rotations(4)), points=256)
        >>> round(factor.value, 6)
        0.25
    """
    neurons, x, fixed, _, order = read_source(source, inputs, rep, activation, points, seed)
    by_row, by_neuron = _moments(neurons, x)
    totals = by_row.mean(axis=0)
    if not totals[:2].any():
        raise all_silent(len(x))

    def error(combination: np.ndarray) -> float:
        variance = mean_variance(by_row @ combination)
        return (variance + _atom_variance(neurons, by_neuron @ combination)) ** 0.5

    def ratio(top: np.ndarray, bottom: np.ndarray) -> Estimate:
        above, below = max(totals @ top, 0), totals @ bottom
        floor = 1e-12 * totals.max()
        if below <= floor:
            return Estimate(np.inf if above > floor else np.nan, np.nan)
        return Estimate(float(above / below), float(error(top - above / below * bottom) / below))

    averaged, plain = _AVERAGED - _AVERAGED_MEAN, _PLAIN - _PLAIN_MEAN
    everywhere = np.vstack([by_row, _moments(neurons, fixed)[0]]) if len(fixed) else by_row
    return Delta(
        supremum=_supremum(neurons, np.vstack([x, fixed]), everywhere),
        mean=ratio(_AVERAGED, _PLAIN),
        error_ratio=ratio(averaged, plain),
        plain_error=Estimate(max(float(totals @ plain), 0.0), error(plain)),
        averaged_error=Estimate(max(float(totals @ averaged), 0.0), error(averaged)),
        order=order,
    )


def _moments(neurons: NeuronSet, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The four second moments at each row, (rows, 4), and each neuron's pull on their means."""
    by_row = []
    by_neuron = np.zeros((4, len(neurons.probabilities)))
    for run in neurons.values(x):
        plain = run if neurons.symmetric else run[..., :1]
        first = np.stack([run.mean(axis=2), plain.mean(axis=2)])
        second = np.stack([first[0] ** 2, (plain**2).mean(axis=2)])
        means = first @ neurons.probabilities
        by_row.append(np.vstack([second @ neurons.probabilities, means**2]).T)
        by_neuron += np.concatenate([second, 2 * means[..., None] * first]).sum(axis=1)
    return np.concatenate(by_row), by_neuron.T / len(x)


def _supremum(neurons: NeuronSet, x: np.ndarray, by_row: np.ndarray) -> Estimate:
    above, below = by_row[:, 0], by_row[:, 1]
    floor = _NEGLIGIBLE * by_row.max()
    counted = np.maximum(above, below) > floor
    if not below[counted].all():
        return Estimate(np.inf, 0.0)
    ratios = np.divide(above, below, out=np.zeros(len(x)), where=counted)
    ratios[np.abs(ratios - 1) < ROUNDING] = 1  # as at a fixed point
    row = ratios.argmax()
    pulls = _moments(neurons, x[row : row + 1])[1] @ (_AVERAGED - ratios[row] * _PLAIN)
    return Estimate(float(ratios[row]), float(_atom_variance(neurons, pulls) ** 0.5 / below[row]))


def _atom_variance(neurons: NeuronSet, pulls: np.ndarray) -> float:
    """The variance that comes from holding draws of a sampler in place of its measure."""
    if neurons.draws is None:
        return 0.0
    return mean_variance(pulls.reshape(neurons.draws, -1).mean(axis=1))
