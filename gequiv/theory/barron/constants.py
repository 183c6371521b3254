"""An activation's constants, read off a fine piecewise linear interpolant of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from gequiv.datasets.synthetic.barron import activate
from gequiv.errors import InputError
from gequiv.ops.activations import Activation, canonical

_STEP = 2.0**-12  # of the first grid, near 0; further out it grows in proportion
_REACH = 1e7
_TAIL = 1e5  # by here an activation must be straight
_MAX_KNOTS = 2**21


@dataclass(frozen=True)
class ActivationConstants:
    """What the bounds need to know about an activation sigma.

    `activation_constants` returns one. The bounds grow with its `kappa` and its `gamma`.

    Attributes:
        lipschitz: The Lipschitz constant L.
        at_zero: The value `sigma(0)`.
        gamma: The least gamma for which Assumption 2 holds, which says that ReLU nets with
            `sum |a_k| (|w_k| + |b_k|) <= gamma` come uniformly as close to sigma as one likes.
        gamma0: The integral of `|sigma''(x)| (|x| + 1)`, kinks included. It can be below `gamma`.
        gamma_tangent: `gamma0 + inf (|sigma(x)| + (|x| + 2) |sigma'(x)|)`, which is a valid but
            larger gamma.

    Example:
        >>> import gequiv as gq
        >>> constants = gq.theory.activation_constants("relu")
        >>> round(constants.kappa, 4), round(constants.gamma, 4)
        (1.0, 1.0)
    """

    lipschitz: float
    at_zero: float
    gamma: float
    gamma0: float
    gamma_tangent: float

    @property
    def kappa(self) -> float:
        """The sum `L + |sigma(0)|`, which no net of path norm 1 exceeds on the unit cube."""
        return self.lipschitz + abs(self.at_zero)


def activation_constants(activation: Activation) -> ActivationConstants:
    """The constants through which an activation enters the bounds.

    Use it to compare activations, or to check that the theory covers one of your own. The constants
    are computed from its values, to about six digits. A feature narrower than `2e-4 (1 + |x|)` can
    be missed.

    Args:
        activation: A name, such as "tanh", or any elementwise JAX function.

    Returns:
        An `ActivationConstants`, with the Lipschitz constant, the value at 0 and gamma.

    Raises:
        InputError: If the function breaks Assumption 2, as a sine, a square and a step do. It must
            be Lipschitz, and approach a straight line at each end.

    Example:
        >>> import gequiv as gq
        >>> constants = gq.theory.activation_constants("tanh")
        >>> round(constants.lipschitz, 5), constants.at_zero, round(constants.gamma, 5)
        (1.0, 0.0, 4.0)
    """
    return _constants(canonical(activation))


class _Polyline(NamedTuple):
    x: np.ndarray
    y: np.ndarray

    def slopes(self) -> np.ndarray:
        return np.diff(self.y) / np.diff(self.x)

    def bends(self) -> np.ndarray:
        """The change of slope at each inner knot: the measure sigma''."""
        return np.diff(self.slopes())

    def costs(self) -> np.ndarray:
        """Each inner knot's share of gamma0."""
        return np.abs(self.bends()) * (np.abs(self.x[1:-1]) + 1)

    def lipschitz(self) -> float:
        return float(np.abs(self.slopes()).max())

    def thinned(self) -> _Polyline:
        """Without the knots whose bends are mostly rounding, which would add up in gamma0."""
        line = self
        while True:
            x, gaps = line.x[1:-1], np.diff(line.x)
            rounding = 2e-13 * (np.abs(line.y[1:-1]) + np.abs(x) + 1)
            flat = (np.abs(line.bends()) * np.minimum(gaps[1:], gaps[:-1]) < rounding) & (x != 0)
            # Never two neighbours at once: what one gave up may make the other worth keeping.
            knots = np.flatnonzero(flat)[::2] + 1
            if not knots.size:
                return line
            line = _Polyline(np.delete(line.x, knots), np.delete(line.y, knots))


@lru_cache(maxsize=64)
def _constants(activation: Activation) -> ActivationConstants:
    half = np.sinh(np.arange(0, np.arcsinh(_REACH), _STEP))
    first = _interpolate(activation, np.concatenate([-half[:0:-1], half]))
    thin = first.thinned()
    if thin.costs()[np.abs(thin.x[1:-1]) > _TAIL].sum() > 1e-3 * thin.costs().sum() + 1e-6:
        raise _broken(activation, f"it still bends beyond |x| = {_TAIL:,.0f}, so gamma is infinite")
    coarse = _refined(activation, first, 1e-5)
    fine = _refined(activation, coarse, 1e-7)
    if fine.lipschitz() > 1.01 * coarse.lipschitz():
        place = fine.x[np.abs(fine.slopes()).argmax()].round(4) + 0
        raise _broken(activation, f"it is not Lipschitz: its slope has no bound near x = {place:g}")
    thin = fine.thinned()
    gamma0 = float(thin.costs().sum())
    if gamma0 > 1.01 * coarse.thinned().costs().sum() + 1e-6:
        raise _broken(activation, "its slope oscillates without end, so gamma is infinite")
    slopes = fine.slopes()
    flattest = np.clip(0, *np.sort([slopes[:-1], slopes[1:]], axis=0))
    tangents = np.abs(fine.y[1:-1]) + (np.abs(fine.x[1:-1]) + 2) * np.abs(flattest)
    return ActivationConstants(
        lipschitz=fine.lipschitz(),
        at_zero=float(first.y[len(half) - 1]),
        gamma=gamma0 + _line_cost(thin),
        gamma0=gamma0,
        gamma_tangent=gamma0 + float(tangents.min()),
    )


def _interpolate(activation: Activation, x: np.ndarray) -> _Polyline:
    y = activate(activation, x)
    if not np.isfinite(y).all():
        place = min(x[~np.isfinite(y)], key=abs)
        raise _broken(activation, f"it is not finite at x = {place:.4g}")
    return _Polyline(x, y)


def _refined(activation: Activation, line: _Polyline, finest: float) -> _Polyline:
    """With the gaps halved round each kink and each peak of the slope, to `finest` (1 + |x|)."""
    sharp = 1e-3 * line.lipschitz()
    while len(line.x) < _MAX_KNOTS:
        bends = line.bends()
        peaks = bends[:-2] * bends[2:] < -((1e-4 * sharp) ** 2)
        bent = np.pad(np.abs(bends) > sharp, 1) | np.pad(peaks, 2)
        middles = (line.x[1:] + line.x[:-1]) / 2
        split = (bent[1:] | bent[:-1]) & (np.diff(line.x) > finest * (1 + np.abs(middles)))
        if not split.any():
            return line
        line = _interpolate(activation, np.union1d(line.x, middles[split]))
    raise _broken(activation, "its slope oscillates without end, so gamma is infinite")


def _line_cost(line: _Polyline) -> float:
    """What the straight part adds to gamma0, when each bend's ReLU faces the better way.

    With sigma ~ A x + C on the right, linear programming duality gives it as the largest
    p A + q C - sum max(0, bend (p - q x)) over |p| <= 2 and |q| <= 1.
    """
    x, bends, slope = line.x[1:-1], line.bends(), line.slopes()[-1]
    intercept = line.y[-2] - slope * line.x[-2]

    def loss(t: float, start: np.ndarray, end: np.ndarray) -> float:
        p, q = start + t * (end - start)
        return np.maximum(0, bends * (p - q * x)).sum() - p * slope - q * intercept

    # The function is concave and homogeneous, so it peaks at 0 or on an edge of the box.
    corners = np.array([[2, 1], [-2, 1], [-2, -1], [2, -1]])
    gains = [0.0]
    for edge in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        least = minimize_scalar(loss, bounds=(0, 1), args=edge, options={"xatol": 1e-10})
        gains += [-least.fun, -loss(0, *edge)]
    return float(max(gains))


def _broken(activation: Activation, reason: str) -> InputError:
    name = getattr(activation, "__name__", activation)
    return InputError(
        f"The activation {name!r} breaks Assumption 2: {reason}. The bounds need a Lipschitz "
        "function that approaches a straight line at each end, such as relu, tanh or silu."
    )
