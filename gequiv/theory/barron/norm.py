"""The Barron norm as an infimum (Eq. 5): the least path norm of a net that fits a function."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.synthetic.barron import BarronMeasure, BarronTarget
from gequiv.datasets.synthetic.domains import Seed, stream
from gequiv.datasets.synthetic.target import Target
from gequiv.errors import InputError, LimitError, non_negative, whole_number
from gequiv.groups.group import Rep
from gequiv.ops.activations import Activation, canonical
from gequiv.theory.barron.ascent import require_room
from gequiv.theory.barron.constants import activation_constants
from gequiv.theory.barron.estimates import action_on, as_rows
from gequiv.theory.barron.pursuit import SparseNet, pursue

MAX_ROWS = 2**15
MAX_INPUTS = 1024
MAX_FITTED_ENTRIES = 2**24
MIN_MISFIT = 1e-6
_HELD_OUT = 5  # one row in this many
_WINDOW, _PROGRESS = 5, 1e-3  # the search ends when so many rounds gain less than this share
_UNCONVERGED = ". It has not converged: check the symmetry, or raise rounds or misfit."

Rows = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class BarronNorm:
    """The net of least path norm that `barron_norm` found near a function.

    Read `value` for the norm, and `converged` before relying on it. A misfit is a root mean square
    error, divided by the root mean square of the function.

    Attributes:
        witness: The net, as a `BarronTarget` with its `measure`. `sample_network` draws models from
            it.
        misfit: Its error on the rows that it was fitted to.
        held_out_misfit: Its error on other rows. If that is much larger, there were too few rows.
        converged: Whether the wanted misfit was met, and the norm had then stopped falling.

    Example:
        >>> import gequiv as gq
        >>> size = gq.Target(abs, gq.groups.sign_flips(1).natural())
        >>> least = gq.theory.barron_norm(size, points=64)
        >>> least.converged, least.misfit <= 0.011, least.value == least.witness.barron_norm
        (True, True, True)
    """

    witness: BarronTarget
    misfit: float
    held_out_misfit: float
    converged: bool

    @property
    def value(self) -> float:
        """The witness's path norm, which bounds its own Barron norm from above."""
        return self.witness.measure.norm

    def __str__(self) -> str:
        return (
            f"Barron norm {self.value:.4g} at a misfit of {self.misfit:.2g}, and of "
            f"{self.held_out_misfit:.2g} on held-out rows"
            + ("" if self.converged else _UNCONVERGED)
        )


def barron_norm(
    source: Target | tuple[ArrayLike, ArrayLike],
    rep: Rep | None = None,
    activation: Activation | None = None,
    *,
    misfit: float = 0.01,
    points: int = 1024,
    rounds: int = 100,
    seed: Seed = 0,
) -> BarronNorm:
    """An upper estimate of the least Barron norm among the functions within `misfit` of one.

    Use it to choose the `barron_norm` that the bounds need, from a function's values alone. The
    norm is the infimum of `sqrt(E a^2 (||w||_1 + |b| + 1)^2)` over the measures that give the
    function. Finding it is a convex problem, which this solves by adding neurons until none helps.
    The value rises to the function's own norm as the misfit falls and the rows grow in number, so
    it may lie below that norm, and is no proved bound on it.

    Args:
        source: A `Target` with one invariant output, whose noiseless values are fitted; or rows
            (x, y) of shapes (n, dim) and (n,) or (n, 1), of which a random fifth is held out.
        rep: The action that the witness is averaged over. Default: a target's own, or else none.
        activation: A name or a function that meets Assumption 2. Default: a target's own, or else
            "relu".
        misfit: The root mean square error allowed, over the root mean square of the function. For
            noisy rows, it must exceed the noise's share. Default: 0.01.
        points: The number of rows drawn from a target's domain. As many more are held out.
            Default: 1024.
        rounds: The most times that neurons are added. Default: 100.
        seed: An int or a tuple of ints. Default: 0.

    Returns:
        A `BarronNorm`, with the norm as `value`, the net that has it, and that net's misfits.

    Raises:
        LimitError: If the fit would take more than 32,768 rows or 1,024 inputs, or if rows times
            inputs times the group's order is too large.

    Example:
        >>> import gequiv as gq
        >>> size = gq.Target(abs, gq.groups.sign_flips(1).natural())  # relu(x) + relu(-x)
        >>> least = gq.theory.barron_norm(size, points=64)
        >>> round(least.value, 1), least.held_out_misfit < 0.02
        (2.0, True)
    """
    if not MIN_MISFIT <= (misfit := non_negative("misfit", misfit)) < 1:
        raise InputError(
            f"misfit is a share of the function's size, from {MIN_MISFIT:g} to below 1; got "
            f"{misfit:g}. An exact fit is the limit of small misfits."
        )
    rounds = whole_number("rounds", rounds)
    domain = None
    if isinstance(source, Target):
        rep, (x, y), held_out = _target_rows(source, rep, whole_number("points", points), seed)
        activation = activation or source.activation
        domain = source.domain
    else:
        rep, (x, y), held_out = _given_rows(source, rep, seed)
    activation = canonical(activation or "relu")
    activation_constants(activation)  # refuses one for which the infimum means nothing
    measure = BarronMeasure(0, np.zeros(rep.dim), 0)
    converged = True
    if size := _root_mean_square(y):
        fits = pursue(x, y / size, rep, activation, misfit, stream(seed, "pursuit"))
        fit, converged = _settled(itertools.islice(fits, rounds), misfit)
        measure = _measure(fit, size, rep) if fit.c.any() else measure
    witness = BarronTarget(measure, rep, activation=activation, domain=domain, name="witness")
    return BarronNorm(witness, _misfit(witness, x, y), _misfit(witness, *held_out), converged)


def _target_rows(
    target: Target, rep: Rep | None, points: int, seed: Seed
) -> tuple[Rep, Rows, Rows]:
    if target.rep_out.dim != 1 or not target.rep_out.is_trivial:
        raise InputError(
            f"The Barron norm is for one invariant output, which {target.name!r} does not have. "
            "Wrap a single output in a Target with a group that leaves it alone."
        )
    if rep is None:
        rep = target.rep_in
    else:
        Target(target, rep, domain=target.domain, name=target.name)  # checks the symmetry
    _require_size(points, rep)
    x = target.domain.sample(2 * points, seed)
    y = target(x)[:, 0]
    return rep, (x[:points], y[:points]), (x[points:], y[points:])


def _given_rows(rows: object, rep: Rep | None, seed: Seed) -> tuple[Rep, Rows, Rows]:
    if not isinstance(rows, tuple | list) or len(rows) != 2:
        raise InputError(
            f"barron_norm takes a Target or rows (x, y), not this {type(rows).__name__}. For a "
            "function or a model, pass gq.Target(function, rep) or (x, function(x))."
        )
    rep = action_on(rows[0], rep)
    x, y = as_rows("x", rows[0], rep.dim), as_rows("y", rows[1], 1)[:, 0]
    if len(x) != len(y) or len(x) < _HELD_OUT:
        raise InputError(
            f"x has {len(x):,} rows and y has {len(y):,}. Pass one y for each x, and at least "
            f"{_HELD_OUT} rows, so that some can be held out."
        )
    held, fitted = np.split(stream(seed, "held out").permutation(len(x)), [len(x) // _HELD_OUT])
    _require_size(len(fitted), rep)
    return rep, (x[fitted], y[fitted]), (x[held], y[held])


def _require_size(rows: int, rep: Rep) -> None:
    if rows > MAX_ROWS or rep.dim > MAX_INPUTS:
        raise LimitError(
            f"The norm is fitted to at most {MAX_ROWS:,} rows of {MAX_INPUTS:,} inputs, not "
            f"{rows:,} rows of {rep.dim:,}. Use fewer."
        )
    require_room(rows, rep, MAX_FITTED_ENTRIES)


def _settled(fits: Iterator[SparseNet], misfit: float) -> tuple[SparseNet, bool]:
    """The cheapest fit within the misfit, or else the last, and whether the norm has settled."""
    leaders: list[SparseNet] = []
    for fit in fits:
        if fit.misfit <= misfit:
            leaders.append(min([*leaders[-1:], fit], key=lambda net: net.norm))
            if len(leaders) > _WINDOW and (
                leaders[-1].norm > (1 - _PROGRESS) * leaders[-1 - _WINDOW].norm
            ):
                return leaders[-1], True
    return leaders[-1] if leaders else fit, False


def _measure(fit: SparseNet, size: float, rep: Rep) -> BarronMeasure:
    """The measure of least norm that gives `size` times the fit's function from its neurons."""
    c, weights = fit.c[fit.c != 0], fit.weights[fit.c != 0]
    atoms = BarronMeasure(size * len(c) * c, weights[:, :-1], weights[:, -1])
    if rep.is_signed_permutation:  # all images cost the same, so they can stay equally likely
        return _balanced(atoms).symmetrized(rep)
    return _balanced(atoms.symmetrized(rep))


def _balanced(measure: BarronMeasure) -> BarronMeasure:
    """The same function with every atom's path equal, which is least by Cauchy-Schwarz."""
    lengths = np.abs(measure.w).sum(axis=1) + np.abs(measure.b) + 1
    shares = measure.probabilities * np.abs(measure.a) * lengths
    return BarronMeasure(np.sign(measure.a) * shares.sum() / lengths, measure.w, measure.b, shares)


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.hypot.reduce(values, initial=0.0) / len(values) ** 0.5)


def _misfit(witness: BarronTarget, x: np.ndarray, y: np.ndarray) -> float:
    error, size = _root_mean_square(witness(x)[:, 0] - y), _root_mean_square(y)
    return error / size if size else np.inf if error else 0.0
