"""The empirical Rademacher complexity of a path-norm ball, from below."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import ArrayLike

from gequiv.data.synthetic.barron import no_symmetry
from gequiv.data.synthetic.domains import Seed, stream
from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups.group import Rep, require_same_group
from gequiv.ops.activations import Activation, canonical, resolve
from gequiv.theory.barron.bounds import BarronBounds
from gequiv.theory.barron.estimates import Estimate, as_rows, mean_variance, reach

_CANDIDATES = 512
_LOG_SCALES = (-2.0, 12.0)  # of ||w||_1 + |b|. At the top, the +1 costs a ReLU 6e-6 of its value
_BATCH = 2**22  # pre-activations held at once
MAX_ORBIT_ENTRIES = 2**27


@dataclass(frozen=True)
class Rademacher:
    """A `lower` estimate of the complexity, since ascent may miss a peak, and the upper `bound`."""

    lower: Estimate
    bound: float

    def __str__(self) -> str:
        return f"{self.lower} (a lower estimate); Proposition 1's bound is {self.bound:.4g}"


def rademacher_complexity(
    x: ArrayLike,
    rep: Rep | None = None,
    activation: Activation = "relu",
    *,
    radius: float = 1.0,
    draws: int = 64,
    restarts: int = 4,
    steps: int = 60,
    seed: Seed = 0,
) -> Rademacher:
    """How well averaged nets of path norm up to `radius` fit random signs on the rows `x`.

    The best net for a draw of signs s is a single neuron, so each draw maximises
    `|mean_i s_i mean_g sigma(w . g x_i + b)| / (||w||_1 + |b| + 1)` by gradient ascent.

    Args:
        x: (rows, dim) inputs. They and their images must lie in the unit cube.
        rep: The group's action. Default: none, which gives the class of plain nets.
        activation: A name or a function that meets Assumption 2.
        radius: The largest path norm, Q.
        draws: The number of draws of signs. The same seed gives the same signs for every group.
        restarts: For each draw, how many of the best of some random neurons the ascent starts from.
        steps: The number of ascent steps.
        seed: An int or a tuple of ints.
    """
    if rep is None:
        rep = no_symmetry(np.shape(x)[-1] if np.ndim(x) == 2 else 1)
    require_same_group(rep)
    rows = as_rows("x", x, rep.dim)
    bound = BarronBounds(activation, 0.0, rep.dim, len(rows), 1).rademacher(radius).total
    if rows.size * rep.group.order > MAX_ORBIT_ENTRIES:
        raise LimitError(
            f"The {rep.group.order:,} images of {len(rows):,} rows are past the limit of "
            f"{MAX_ORBIT_ENTRIES:,} entries. Use fewer rows or a smaller group."
        )
    if (largest := reach(rep, rows)) > 1 + 1e-9:
        raise InputError(
            "Assumption 1 needs the inputs and their images in the unit cube, and a coordinate "
            f"reaches {largest:.4g}. Divide x by that."
        )
    signs = stream(seed, "signs").choice([-1.0, 1.0], (whole_number("draws", draws), len(rows)))
    images = np.concatenate([rep.orbit(rows), np.ones((len(rows), rep.group.order, 1))], axis=-1)
    peaks = _ascend(
        *(jnp.asarray(v, jnp.float32) for v in (images, signs, _candidates(rep.dim, seed))),
        activation=canonical(activation),
        restarts=min(whole_number("restarts", restarts), _CANDIDATES),
        steps=whole_number("steps", steps, 0),
    )
    values = radius * np.asarray(peaks, float)
    return Rademacher(Estimate(float(values.mean()), mean_variance(values) ** 0.5), bound)


def _candidates(dim: int, seed: Seed) -> np.ndarray:
    """Rows of (direction of (w, b), log scale): the 1-ball's corners, and heavy-tailed others."""
    rng = stream(seed, "candidates")
    corners = np.vstack([np.eye(dim + 1), -np.eye(dim + 1)])
    directions = np.vstack([corners, corners, rng.standard_cauchy((_CANDIDATES, dim + 1))])
    directions /= np.abs(directions).sum(axis=1, keepdims=True)
    scales = rng.uniform(-1, 3, len(directions))
    scales[: len(corners)] = scales[-_CANDIDATES // 2 :] = _LOG_SCALES[1]
    return np.column_stack([directions, scales])


@partial(jax.jit, static_argnames=("activation", "restarts", "steps"))
def _ascend(
    images: jax.Array,
    signs: jax.Array,
    candidates: jax.Array,
    *,
    activation: Activation,
    restarts: int,
    steps: int,
) -> jax.Array:
    """(draws,): the best value met for each draw of signs."""
    batch = max(1, _BATCH // images[..., 0].size)
    optimizer = optax.adam(optax.cosine_decay_schedule(0.2 / images.shape[-1], max(steps, 1)))

    def neuron(point: jax.Array) -> jax.Array:
        scale = jnp.exp(jnp.clip(point[-1], *_LOG_SCALES))
        weights = scale * point[:-1] / jnp.abs(point[:-1]).sum()
        z = jnp.matmul(images, weights, precision="highest")
        return resolve(activation)(z).mean(axis=1) / (scale + 1)

    def climb(start: jax.Array, sign: jax.Array) -> jax.Array:
        def step(state: tuple, _: None) -> tuple[tuple, jax.Array]:
            point, moments = state
            value, slope = jax.value_and_grad(lambda p: jnp.abs((sign * neuron(p)).mean()))(point)
            with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
                move, moments = optimizer.update(-slope, moments)
            return (point + move, moments), value

        return jnp.nanmax(jax.lax.scan(step, (start, optimizer.init(start)), length=steps + 1)[1])

    scores = jax.lax.map(lambda p: jnp.abs(signs @ neuron(p)), candidates, batch_size=batch)
    starts = candidates[jax.lax.top_k(scores.T, restarts)[1]]
    peaks = jax.lax.map(
        lambda pair: jax.vmap(climb, (0, None))(*pair),
        (starts, signs),
        batch_size=max(1, batch // restarts),
    )
    return peaks.max(axis=1)
