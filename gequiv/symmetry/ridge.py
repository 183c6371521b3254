"""Ridge regression on random waves: a rougher probe than a network, with nothing to compile."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gequiv.datasets.scaling import column_scaling
from gequiv.symmetry.probe import FOLDS, REACH

WAVES = 128
PAIRED_INPUTS = 12
PRODUCT_SIZE = 0.3
MAX_INPUTS = 64
FREQUENCIES = (0.5, 1.5)  # radians for each deviation of the inputs
PENALTIES = (3e-6, 3e-4, 0.01, 0.5)  # the linear part is spared the larger ones


class _Basis(NamedTuple):
    """Some of the standardised inputs, cosines along random directions in them, and products."""

    columns: np.ndarray
    directions: np.ndarray
    phases: np.ndarray
    pairs: np.ndarray
    """(2, products): places in `columns`."""

    @classmethod
    def draw(cls, columns: np.ndarray, relevance: np.ndarray, frequency: float) -> Self:
        """Most directions lie in a few inputs, so that idle ones do not blur the rest."""
        random = np.random.RandomState(0)
        shares = relevance / relevance.sum()
        picks = random.multinomial(1, shares, (WAVES, 4)) * random.normal(size=(WAVES, 4, 1))
        used = np.arange(4) <= np.array([0, 1, 1, 3])[np.arange(WAVES) % 4, None]
        directions = frequency * (picks * used[..., None]).sum(axis=1).T
        phases = random.uniform(0, 2 * np.pi, WAVES)
        leading = np.argsort(-relevance, kind="stable")[:PAIRED_INPUTS]
        pairs = leading[np.array(np.triu_indices(len(leading)))]
        return cls(columns, directions.astype(np.float32), phases.astype(np.float32), pairs)

    def __call__(self, z: np.ndarray) -> np.ndarray:
        z = z[:, self.columns]
        waves = np.cos(z @ self.directions + self.phases) * (2 / WAVES) ** 0.5
        products = z[:, self.pairs[0]] * z[:, self.pairs[1]] * PRODUCT_SIZE
        return np.hstack([waves, products, z, np.ones((len(z), 1))])

    def slopes(self, z: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(rows, columns): the gradient of `self(z) @ weights`, for one output."""
        z = z[:, self.columns]
        curved = WAVES + self.pairs.shape[1]
        sines = np.sin(z @ self.directions + self.phases) * (2 / WAVES) ** 0.5
        form = np.zeros((len(self.columns),) * 2)
        form[*self.pairs] = weights[WAVES:curved] * PRODUCT_SIZE
        waves = (sines * weights[:WAVES]) @ self.directions.T
        return weights[curved:-1] + z @ (form + form.T) - waves


class _RidgeFit(NamedTuple):
    error: float
    """On rows that it had not seen, before it was fitted to those too."""
    basis: _Basis
    weights: np.ndarray

    def relevance(self, z: np.ndarray) -> np.ndarray:
        """The root mean square of the slope along each of its inputs."""
        slopes = [self.basis.slopes(z[:128], weights) for weights in self.weights.T[:8]]
        return np.sqrt(np.square(slopes).mean(axis=(0, 1))) + 1e-9


@dataclass(frozen=True, eq=False)
class RidgeProbe:
    """One fit for each fold, which owes nothing to that fold's targets. It acts as a `Probe`."""

    fits: list[_RidgeFit]
    x_scaling: tuple[np.ndarray, np.ndarray]
    y_scaling: tuple[np.ndarray, np.ndarray]

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, units: np.ndarray) -> Self:
        scalings = column_scaling(x), column_scaling(y)
        z, values = _standard(x, *scalings[0]), _standard(y, *scalings[1])
        watched = units // FOLDS % 4 == 0
        others = (units % FOLDS != fold for fold in range(FOLDS))
        return cls([_best(z[rows], values[rows], watched[rows]) for rows in others], *scalings)

    def __call__(self, x: np.ndarray, units: np.ndarray) -> np.ndarray:
        z = _standard(x, *self.x_scaling)
        shift, scale = self.y_scaling
        outputs = np.empty((len(x), len(shift)))
        for fold, fit in enumerate(self.fits):
            rows = units % FOLDS == fold
            outputs[rows] = fit.basis(z[rows]) @ fit.weights
        return outputs * scale + shift


def _standard(values: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.clip((values - shift) / scale, -REACH, REACH).astype(np.float32)


def _best(z: np.ndarray, y: np.ndarray, watched: np.ndarray) -> _RidgeFit:
    """Each round draws its waves along the inputs that mattered to the best fit so far."""
    most = min(MAX_INPUTS, max(16, len(z) // 4))
    columns = np.argsort(-np.square(z.T @ y).sum(axis=1), kind="stable")[:most]
    relevance = np.ones(len(columns))
    fits = []
    for frequency in (1.0, *FREQUENCIES):
        fits.append(_solved(_Basis.draw(columns, relevance, frequency), z, y, watched))
        best = min(fits, key=lambda fit: fit.error)
        relevance = best.relevance(z)
    return best


def _solved(basis: _Basis, z: np.ndarray, y: np.ndarray, watched: np.ndarray) -> _RidgeFit:
    """With the penalty that does best on the `watched` rows."""
    design, held = basis(z[~watched]), basis(z[watched])
    gram, moments = design.T @ design, design.T @ y[~watched]

    def solve(gram: np.ndarray, moments: np.ndarray, penalty: float) -> np.ndarray:
        penalties = np.full(len(gram), penalty)
        penalties[-1 - len(basis.columns) :] = min(penalty, 1e-3)
        return np.linalg.solve(gram + np.diag(len(z) * penalties), moments)

    errors = [np.square(held @ solve(gram, moments, p) - y[watched]).sum() for p in PENALTIES]
    penalty = PENALTIES[int(np.argmin(errors))]
    weights = solve(gram + held.T @ held, moments + held.T @ y[watched], penalty)
    return _RidgeFit(float(min(errors)), basis, weights)
