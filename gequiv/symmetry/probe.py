"""Small networks with no symmetry, each predicting only rows that it never saw."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gequiv.datasets.scaling import column_scaling
from gequiv.jax_tools.types import Array

FOLDS = 3
WIDTH = 64
BATCH = 128
CHUNK_STEPS = 50
BLOCK = 512
WAVES = 16
MAX_DETAILED_INPUTS = 24
SPARSITY = 0.8  # the group lasso that removes the cosines which only fit noise
PADDING = 16  # tables of similar width share one compiled program
REACH = 30.0  # in deviations; inputs further out are clipped, to keep the outputs finite

Weights = dict[str, jax.Array]
_AdamState = tuple[Weights, optax.OptState]
_Batch = tuple[Array, Array, Array]
"""Inputs, targets and a learning rate."""

_DIRECTION = optax.chain(
    optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99), optax.add_decayed_weights(0.03)
)


@dataclass(frozen=True, eq=False)
class _Coding:
    """Standardised columns, then cosines of the ranks of some, for finer detail."""

    shift: np.ndarray
    scale: np.ndarray
    knots: dict[int, np.ndarray]

    @classmethod
    def fit(cls, values: np.ndarray, detailed: bool = False) -> Self:
        knots = {}
        if detailed and values.shape[1] <= MAX_DETAILED_INPUTS:
            quantiles = np.quantile(values, np.linspace(0, 1, WAVES + 1), axis=0).T
            knots = {i: row for i, row in enumerate(quantiles) if (np.diff(row) > 0).all()}
        return cls(*column_scaling(values), knots)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        parts = [np.clip((values - self.shift) / self.scale, -REACH, REACH)]
        for column, knots in self.knots.items():
            rank = np.interp(values[:, column], knots, np.linspace(0, np.pi, len(knots)))
            waves = np.arange(1, WAVES + 1)
            parts.append(1.5 * np.cos(np.outer(rank, waves)) / np.sqrt(waves))
        padding = np.zeros((len(values), -values.shape[1] % PADDING))
        return np.hstack([*parts, padding], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Probe:
    """One network for each fold, fitted on the other folds."""

    weights: list[Weights]
    x_coding: _Coding
    y_coding: _Coding

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, units: np.ndarray, steps: int, detailed: bool
    ) -> Self:
        """Rows with one number in `units` stay together. Unit u is in fold `u % FOLDS`."""
        x_coding, y_coding = _Coding.fit(x, detailed), _Coding.fit(y)
        inputs, outputs = x_coding(x), y_coding(y)
        stopping = units // FOLDS % 7 == 0
        sparsity = SPARSITY if x_coding.knots else 0.0
        weights = []
        for fold in range(FOLDS):
            rest = units % FOLDS != fold
            rows, watched = np.flatnonzero(rest & ~stopping), np.flatnonzero(rest & stopping)
            weights.append(_train(inputs, outputs, rows, watched, steps, sparsity, fold))
        return cls(weights, x_coding, y_coding)

    def __call__(self, x: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Predictions, each from the network that never saw that row's unit."""
        inputs = self.x_coding(x)
        shift, scale = self.y_coding.shift, self.y_coding.scale
        outputs = np.empty((len(x), len(shift)))
        for fold, weights in enumerate(self.weights):
            rows = units % FOLDS == fold
            outputs[rows] = _predict(weights, inputs[rows])[:, : len(shift)]
        return outputs * scale + shift


@jax.jit
def _forward(weights: Weights, x: jax.Array) -> jax.Array:
    hidden = jax.nn.silu(x @ weights["first"] + weights["first_bias"][None])
    hidden = jax.nn.silu(hidden @ weights["second"] + weights["second_bias"][None])
    return hidden @ weights["last"] + weights["last_bias"][None]


def _predict(weights: Weights, x: np.ndarray) -> np.ndarray:
    blocks = np.pad(x, [(0, BLOCK - len(x) % BLOCK), (0, 0)]).reshape(-1, BLOCK, x.shape[1])
    return np.concatenate([_forward(weights, block) for block in blocks])[: len(x)]


@jax.jit
def _descend(state: _AdamState, batches: _Batch, sparsity: float) -> _AdamState:
    def step(state: _AdamState, batch: _Batch) -> tuple[_AdamState, None]:
        weights, moments = state
        x, y, rate = batch
        slopes = jax.grad(lambda w: jnp.square(_forward(w, x) - y).sum() / BATCH)(weights)
        with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
            direction, moments = _DIRECTION.update(slopes, moments, weights)
        lengths = jnp.linalg.norm(weights["first"], axis=1, keepdims=True)
        direction["first"] += sparsity * weights["first"] / (lengths + 1e-3)
        return (jax.tree.map(lambda w, d: w - rate * d, weights, direction), moments), None

    return jax.lax.scan(step, state, batches)[0]


def _train(
    x: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    watched: np.ndarray,
    steps: int,
    sparsity: float,
    seed: int,
) -> Weights:
    """Adam with a cosine schedule. The result is the best state on the `watched` rows."""
    random = np.random.RandomState(seed)
    live = np.abs(x).max(axis=0) > 0  # padding and constant columns never have any influence
    initial = {
        "first": random.normal(size=(x.shape[1], WIDTH)) * live[:, None] / np.sqrt(live.sum() + 1),
        "second": random.normal(size=(WIDTH, WIDTH)) / np.sqrt(WIDTH),
        "last": np.zeros((WIDTH, y.shape[1])),
        "first_bias": np.zeros(WIDTH),
        "second_bias": np.zeros(WIDTH),
        "last_bias": np.zeros(y.shape[1]),
    }
    best = {name: jnp.asarray(value.astype(np.float32)) for name, value in initial.items()}
    lowest = np.inf
    state = best, _DIRECTION.init(best)
    chunks = -(-steps // CHUNK_STEPS)
    progress = np.linspace(0, 1, chunks * CHUNK_STEPS, dtype=np.float32).reshape(chunks, -1)
    for rates in 0.01 * np.minimum(progress * 6, 1) * (1 + np.cos(np.pi * progress)):
        batch = random.choice(rows, (CHUNK_STEPS, BATCH))
        state = _descend(state, (x[batch], y[batch], rates), sparsity)
        error = np.square(_predict(state[0], x[watched]) - y[watched]).sum()
        if error < lowest:
            best, lowest = state[0], error
    return best
