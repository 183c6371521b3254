"""Least squares for small equivariant ReLU nets, from many starts at once.

This is NumPy, not JAX, because a search meets a new shape with every architecture, and compiling
would take longer than fitting.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from gequiv.errors import InputError, LimitError
from gequiv.groups.bases.averages import group_mean, orbit_numbers
from gequiv.groups.group import Rep
from gequiv.theory.expressivity.fitting.layouts import Layout
from gequiv.theory.expressivity.geometry.points import orbit_means, row_norms
from gequiv.theory.expressivity.net import ReluNet, real_array

MAX_JACOBIAN_ENTRIES = 2**26
MAX_PARAMETERS = 2000
_BATCH_ENTRIES = 2**22
_PENALTIES = (0.5, 5, 100)  # the weight of the symmetry against the fit, stage by stage
_SYMMETRIC = 1e-24  # the largest squared defect that is only rounding


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """Inputs (n, d), targets (n, k) and weights (n,) that sum to 1."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def checked(cls, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> "WeightedSample":
        inputs, targets = real_array("x", x), real_array("y", y)
        columns = targets[:, None] if targets.ndim == 1 else targets
        if inputs.ndim != 2 or columns.ndim != 2 or len(inputs) != len(columns) or not columns.size:
            raise InputError(
                "x and y must have shapes (n, inputs) and (n, outputs), with n at least 1; got "
                f"{inputs.shape} and {targets.shape}."
            )
        shares = np.ones(len(inputs)) if weights is None else real_array("weights", weights)
        if shares.shape != (len(inputs),) or shares.min() < 0 or not shares.any():
            raise InputError(
                f"weights must be {len(inputs)} numbers, one a row, none negative and not all 0."
            )
        return cls(inputs, columns, shares / shares.sum())

    def mse(self, net: ReluNet) -> float:
        return float(self.weights @ np.square(net(self.x) - self.y).mean(axis=1))


class _LeastSquares:
    """The net as a function of (starts, parameters), the first layer's coming first.

    With biases, the last column of `x` multiplies them.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, layout: Layout) -> None:
        self.x = x
        self.root = np.sqrt(weights)
        self.y = (y * self.root[:, None]).T
        self.reads, self.writes = zip(*layout.blocks, strict=True)
        self.shifts = layout.shifts
        counts = [len(maps) for maps in (*self.reads, *self.writes, self.shifts)]
        self.cuts = np.cumsum(counts)[:-1]
        self.size = sum(counts)
        self.first_layer = sum(counts[: len(self.reads)])

    def weights(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(starts, width, inputs), (starts, width, outputs) and (starts, outputs)."""
        parts = iter(np.split(theta, self.cuts, axis=1))
        alpha = np.concatenate([np.einsum("rp,pio->roi", next(parts), m) for m in self.reads], 1)
        beta = np.concatenate([np.einsum("rp,pok->rok", next(parts), m) for m in self.writes], 1)
        return alpha, beta, next(parts) @ self.shifts

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        """(starts, outputs * n), weighted."""
        alpha, beta, shift = self.weights(theta)
        outputs = beta.mT @ np.maximum(alpha @ self.x.T, 0) + shift[:, :, None] * self.x[:, -1]
        return (outputs * self.root - self.y).reshape(len(theta), -1)

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        """(starts, parameters, outputs * n), weighted."""
        alpha, beta, _ = self.weights(theta)
        before = alpha @ self.x.T
        active, after = before > 0, np.maximum(before, 0)
        first, second = [], []
        start = 0
        for reads, writes in zip(self.reads, self.writes, strict=True):
            orbit = slice(start, start + writes.shape[1])
            start = orbit.stop
            # The slope of each output in each input, as each parameter changes it.
            slopes = (
                np.einsum("pio,rok->rpkio", reads, beta[:, orbit]) @ active[:, None, None, orbit]
            )
            first.append(np.einsum("rpkin,ni->rpkn", slopes, self.x))
            second.append(writes.mT @ after[:, None, orbit])
        shape = (len(theta), *self.shifts.shape, len(self.x))
        blocks = [*first, *second, np.broadcast_to(self.shifts[:, :, None] * self.x[:, -1], shape)]
        return (np.concatenate(blocks, axis=1) * self.root).reshape(len(theta), self.size, -1)


class _Penalized:
    """A problem with more residuals: the share of the net's affine part that is not equivariant.

    That part is (F(x) - F(-x)) / 2, so the values at each unit vector and its negative give it.
    """

    def __init__(
        self, fit: _LeastSquares, layout: Layout, *, fit_weight: float, penalty: float
    ) -> None:
        assert layout.affine is not None
        count, inputs, outputs = layout.affine.shape
        x = np.vstack([np.eye(inputs), -np.eye(inputs)])
        self.probes = _LeastSquares(x, np.zeros((len(x), outputs)), np.ones(len(x)), layout)
        forbidden = null_space(layout.affine.mT.reshape(count, outputs * inputs))
        self.mixing = penalty * np.kron(np.eye(outputs), x / 2) @ forbidden
        self.fit = fit
        self.fit_weight = fit_weight
        self.first_layer = fit.first_layer

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        return self._joined(_LeastSquares.residuals, theta)

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        return self._joined(_LeastSquares.jacobian, theta)

    def _joined(self, part: Callable[..., np.ndarray], theta: np.ndarray) -> np.ndarray:
        fit = [self.fit_weight * part(self.fit, theta)] if self.fit_weight else []
        return np.concatenate([*fit, part(self.probes, theta) @ self.mixing], axis=-1)


def _step(jacobian: np.ndarray, residuals: np.ndarray, damping: np.ndarray) -> np.ndarray:
    normal = jacobian @ jacobian.mT
    scale = np.trace(normal, axis1=1, axis2=2) + 1e-30
    normal += (damping * scale)[:, None, None] * np.eye(normal.shape[1])
    return -np.linalg.solve(normal, jacobian @ residuals[:, :, None])[:, :, 0]


def _descend(
    problem: _LeastSquares | _Penalized, theta: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Solve for the output weights, then take damped Gauss-Newton steps until each start stalls."""
    damping = np.full(len(theta), 1e-3)
    linear = problem.jacobian(theta)[:, problem.first_layer :]
    theta[:, problem.first_layer :] += _step(linear, problem.residuals(theta), damping)
    residuals = problem.residuals(theta)
    losses = np.square(residuals).sum(axis=1)
    moving = np.arange(len(theta))
    for _ in range(steps):
        step = _step(problem.jacobian(theta[moving]), residuals[moving], damping[moving])
        trial = problem.residuals(theta[moving] + step)
        trial_losses = np.square(trial).sum(axis=1)
        gains = losses[moving] - trial_losses
        stalled = (np.abs(gains) <= 1e-9 * losses[moving]) | (losses[moving] < 1e-29)
        better = gains > 0
        accepted = moving[better]
        theta[accepted] += step[better]
        residuals[accepted], losses[accepted] = trial[better], trial_losses[better]
        damping[moving] = np.maximum(damping[moving] * np.where(better, 0.2, 8), 1e-13)
        moving = moving[~stalled & (damping[moving] < 1e3)]
        if not len(moving):
            break
    return theta, losses


def _solve(
    problem: _LeastSquares, layout: Layout, theta: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where each start ends, and its loss, which is infinite where the symmetry is not met."""
    if layout.affine is None:
        return _descend(problem, theta, steps)
    for penalty in _PENALTIES:
        penalized = _Penalized(problem, layout, fit_weight=1, penalty=penalty)
        theta = _descend(penalized, theta, steps)[0]
    symmetry = _Penalized(problem, layout, fit_weight=0, penalty=1)
    defects = np.square(symmetry.residuals(theta)).sum(axis=1)
    if (off := defects > _SYMMETRIC).any():  # the others would shrink to lessen their rounding
        theta[off], defects[off] = _descend(symmetry, theta[off], steps)
    losses = np.square(problem.residuals(theta)).sum(axis=1)
    return theta, np.where(defects <= _SYMMETRIC, losses, np.inf)


def best_net(
    rows: WeightedSample,
    rep_in: Rep,
    layout: Layout,
    rep_out: Rep,
    *,
    use_bias: bool,
    restarts: int,
    steps: int,
    seed: int,
) -> ReluNet:
    """The best net with this layout that any of the starts reaches."""
    x_shift = group_mean(rep_in, rows.weights @ rows.x) if use_bias else np.zeros(rep_in.dim)
    y_shift = group_mean(rep_out, rows.weights @ rows.y) if use_bias else np.zeros(rep_out.dim)
    x, y = rows.x - x_shift, rows.y - y_shift
    # Inputs are scaled orbit by orbit. Outputs share one scale, or the loss would change.
    spreads = row_norms(x.T * np.sqrt(rows.weights))
    x_scale = orbit_means(orbit_numbers(rep_in), spreads)
    x_scale = np.where(x_scale > 0, x_scale, 1) * rep_in.dim**0.5
    y_scale = row_norms(row_norms(y) * np.sqrt(rows.weights)) or 1
    x = np.column_stack([x / x_scale, np.ones(len(x))]) if use_bias else x / x_scale
    problem = _LeastSquares(x, y / y_scale, rows.weights, layout)
    entries = y.size * max(problem.size, layout.width, rep_in.dim**2)
    if entries > MAX_JACOBIAN_ENTRIES or problem.size > MAX_PARAMETERS:
        raise LimitError(
            f"{problem.size:,} parameters on {len(y):,} rows are too many for this search. Use "
            "fewer rows, or train gequiv.nn.LEN(rep_in, [architecture.hidden]) with gequiv.fit."
        )
    theta = np.random.RandomState(seed).normal(size=(restarts, problem.size))
    best = theta[:1]
    if problem.size:
        theta[:, problem.first_layer :] = 0
        batches = np.array_split(theta, min(restarts, 1 + restarts * entries // _BATCH_ENTRIES))
        ends, losses = zip(*(_solve(problem, layout, b, steps) for b in batches), strict=True)
        best = np.concatenate(ends)[[np.concatenate(losses).argmin()]]
    first, beta, shift = (array[0] for array in problem.weights(best))
    alpha = first[:, : rep_in.dim] / x_scale
    bias = first[:, -1] - alpha @ x_shift if use_bias else None
    return ReluNet(alpha, beta * y_scale, bias, shift * y_scale + y_shift)
