"""The search for the averaged neuron of path norm 1 that agrees best with a signal on some rows.

A neuron is held as a point: the direction of (w, b), then the logarithm of its scale ||w||_1 + |b|.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gequiv.errors import LimitError
from gequiv.groups.group import Rep
from gequiv.ops.activations import Activation, resolve

CANDIDATES = 512
TOP = 12.0  # the largest log scale. There the +1 costs a ReLU 6e-6 of its value
_BATCH = 2**22  # pre-activations held at once


def require_room(rows: int, rep: Rep, limit: int) -> None:
    if rows * rep.dim * rep.group.order > limit:
        raise LimitError(
            f"The {rep.group.order:,} images of {rows:,} rows are past the limit of "
            f"{limit:,} entries. Use fewer rows or a smaller group."
        )


def with_ones(x: np.ndarray) -> np.ndarray:
    """`x` with a last feature of 1, for the biases."""
    return np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)


def candidates(dim: int, rng: np.random.RandomState) -> np.ndarray:
    """Points to start from: the 1-ball's corners, and heavy-tailed others."""
    corners = np.vstack([np.eye(dim + 1), -np.eye(dim + 1)])
    directions = np.vstack([corners, corners, rng.standard_cauchy((CANDIDATES, dim + 1))])
    directions /= np.abs(directions).sum(axis=1, keepdims=True)
    scales = rng.uniform(-1, 3, len(directions))
    scales[: len(corners)] = scales[-CANDIDATES // 2 :] = TOP
    return np.column_stack([directions, scales])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dictionary:
    """The neurons `mean_g sigma(w . g x + b) / (scale + 1)` on some rows x."""

    images: np.ndarray  # (rows, elements, dim + 1)
    paths: np.ndarray  # (dim + 1, count): a neuron's scale is the 1-norm of (w, b) @ paths
    activation: Activation = field(metadata={"static": True})
    log_scales: tuple[float, float] = field(metadata={"static": True})

    @property
    def batch(self) -> int:
        """How many neurons to evaluate at once."""
        return max(1, _BATCH // self.images[..., 0].size)

    def weights(self, point: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A point's (w, b), and its scale."""
        scale = jnp.exp(jnp.clip(point[-1], *self.log_scales))
        size = jnp.abs(jnp.matmul(point[:-1], self.paths, precision="highest")).sum()
        return scale * point[:-1] / size, scale

    def values(self, point: jax.Array) -> jax.Array:
        """(rows,)."""
        weights, scale = self.weights(point)
        z = jnp.matmul(self.images, weights, precision="highest")
        return resolve(self.activation)(z).mean(axis=1) / (scale + 1)

    def best(self, pool: jax.Array, signals: jax.Array, count: int) -> jax.Array:
        """(signals, count, dim + 2): the points of the pool that agree best with each signal."""
        scores = jax.lax.map(
            lambda p: jnp.abs(signals @ self.values(p)), pool, batch_size=self.batch
        )
        return pool[jax.lax.top_k(scores.T, count)[1]]

    def climb(
        self, start: jax.Array, signal: jax.Array, stride: jax.Array | float = 1.0, *, steps: int
    ) -> tuple[jax.Array, jax.Array]:
        """The largest `|mean(signal * values)|` that gradient ascent meets, and where."""
        rate = optax.cosine_decay_schedule(0.2 / self.images.shape[-1], max(steps, 1))
        optimizer = optax.adam(rate)
        agreement = jax.value_and_grad(lambda p: jnp.abs((signal * self.values(p)).mean()))

        def step(state: tuple, _: None) -> tuple[tuple, tuple[jax.Array, jax.Array]]:
            point, moments = state
            value, slope = agreement(point)
            with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
                move, moments = optimizer.update(-slope, moments)
            return (point + stride * move, moments), (value, point)

        values, points = jax.lax.scan(step, (start, optimizer.init(start)), length=steps + 1)[1]
        return jnp.nanmax(values), points[jnp.nanargmax(values)]
