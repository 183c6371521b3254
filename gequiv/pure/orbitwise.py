"""Layers without parameters that treat each orbit of features as a unit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError, suggest
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops.numerics import floating, squared, widened
from gequiv.ops.statistics.orbits import mean_squares, on_features, orbit_count, per_orbit
from gequiv.pure.base import PicklesFields, features

_REDUCTIONS: dict[str, Callable] = {
    "mean": jnp.mean,
    "sum": jnp.sum,
    "max": jnp.max,
    "logmeanexp": lambda x, axis: jax.nn.logsumexp(x, axis) - math.log(x.shape[axis]),
}


@dataclass(frozen=True)
class Dropout(PicklesFields):
    """Dropout of whole orbits of features, as a pure layer.

    Its arguments are those of `gequiv.nn.Dropout`, without `rngs` and `deterministic`. It has no
    parameters and no `init`, and `apply` takes a random key in their place. In evaluation, do not
    call it.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> dropout = gq.pure.Dropout(8 * gq.groups.symmetric(2).natural(), 0.5)
        >>> y = dropout.apply(jax.random.key(0), jnp.ones(16))
        >>> sorted(set(map(tuple, y.reshape(8, 2).tolist())))  # pairs stay together
        [(0.0, 0.0), (2.0, 2.0)]
    """

    rep: Rep
    rate: float

    def __post_init__(self) -> None:
        require_same_group(self.rep)
        if not 0 <= self.rate <= 1:
            raise InputError(f"rate is the share of orbits dropped, from 0 to 1; got {self.rate}.")

    def apply(self, key: jax.Array, x: ArrayLike) -> jax.Array:
        """Drop random orbits from each row of `x`, with a mask drawn from the random `key`.

        `x` has shape `(..., rep.dim)`, and so has the result. The features that are kept are
        divided by `1 - rate`.
        """
        return _dropped(self.rep, float(self.rate), key, features(x, self.rep))


@partial(jax.jit, static_argnums=(0, 1))
def _dropped(rep: Rep, rate: float, key: jax.Array, x: jax.Array) -> jax.Array:
    kept = jax.random.bernoulli(key, 1 - rate, (*x.shape[:-1], orbit_count(rep)))
    return jnp.where(on_features(rep, kept), floating(x) / (1 - rate or 1), 0)


@dataclass(frozen=True)
class InvariantPool(PicklesFields):
    """Pooling of each orbit of features to one invariant number, as a pure layer.

    Its arguments are those of `gequiv.nn.InvariantPool`. It has no parameters and no `init`, and
    `apply` takes the input alone.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pool = gq.pure.InvariantPool(2 * gq.groups.symmetric(3).natural(), "max")
        >>> pool.apply(jnp.arange(6.0)).tolist()
        [2.0, 5.0]
    """

    rep_in: Rep
    reduction: str = "mean"

    def __post_init__(self) -> None:
        require_same_group(self.rep_in)
        if self.reduction not in (known := [*_REDUCTIONS, "rms"]):
            raise InputError(
                f"Unknown reduction {self.reduction!r}. {suggest(self.reduction, known)}"
            )
        if self.reduction != "rms" and not self.rep_in.is_permutation:
            raise InputError(
                f"The {self.reduction} of an orbit is invariant only if the group permutes the "
                "features without changing signs or mixing them. Use reduction='rms'."
            )

    @cached_property
    def rep_out(self) -> Rep:
        """The group's action on the outputs, which are one invariant feature for each orbit."""
        return self.rep_in.group.trivial(orbit_count(self.rep_in))

    def apply(self, x: ArrayLike) -> jax.Array:
        """Pool `x` of shape `(..., rep_in.dim)`, giving `(..., orbits)`."""
        return self._apply(features(x, self.rep_in))

    @partial(jax.jit, static_argnums=0)
    def _apply(self, x: jax.Array) -> jax.Array:
        if self.reduction == "max" and jnp.iscomplexobj(x):
            raise InputError(
                "Complex numbers have no maximum. Pool abs(x), or use reduction='mean', 'sum' or "
                "'rms'."
            )
        x = x if self.reduction == "max" else floating(x)  # a sum of integers could wrap round
        if self.reduction != "rms":
            return per_orbit(self.rep_in, x, lambda _, part: _REDUCTIONS[self.reduction](part, -1))
        squares = squared(widened(x), partial(mean_squares, self.rep_in))
        roots = jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), squares)
        return roots.astype(jnp.finfo(x.dtype).dtype)
