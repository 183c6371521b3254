"""The working net: the model's units, with room for a few more."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from gequiv.jax_tools.types import Array, Params
from gequiv.ops.numerics import magnitude
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.regression import Equations, Regression
from gequiv.train.problem.shallow import Shallow, Units
from gequiv.train.solvers.exchange.frame import StandardFrame
from gequiv.train.solvers.exchange.ridge import Ridge

HOMOGENEOUS = ("relu", "leaky_relu", "identity")
STRETCH = 1024.0
"""A homogeneous unit is the same function with larger hidden weights and smaller output weights,
and the path norm's `+ 1` then counts for less. The infimum is not attained, so stop here."""
ASIDE = 1e-9
"""A kink exactly on a data point would leave it to rounding whether that row has a gradient."""


def candidate_count(block: int) -> int:
    return max(16, 128 // block)


def spare_count(units: Array | int, block: int) -> Array:
    """The most units that a round adds."""
    arrays = jnp if isinstance(units, jax.Array) else np
    return arrays.clip(units // 4, 4, candidate_count(block) // 2)


class UnitPool(NamedTuple):
    """Each array has an axis of slots. Only hidden weights are held, since the others follow."""

    inner: jax.Array
    types: jax.Array
    live: jax.Array

    @classmethod
    def empty(cls, form: Shallow) -> "UnitPool":
        slots = len(form.types) + int(spare_count(len(form.types), form.block))
        inner = jnp.zeros((slots, form.net.rep_in.dim + 1))
        return cls(inner, jnp.zeros(slots, int), jnp.zeros(slots, bool))

    def order(self) -> jax.Array:
        """The slots, with the live ones first and by type, as a model has them."""
        return jnp.argsort(jnp.where(self.live, self.types, len(self.live)))

    def packed(self) -> "UnitPool":
        order = self.order()
        return UnitPool(*(array[order] for array in self))


class FittedPool(NamedTuple):
    """A pool with its best output weights."""

    units: Units
    loss: jax.Array
    value: jax.Array
    """With the penalty."""
    gradient: jax.Array
    """Of the value, in the hidden weights."""


@dataclass(frozen=True)
class PoolSearch:
    """What can be done with a pool on one problem.

    Random draws depend on a run's own width, and not on the padding that its pack gives it.
    """

    objective: Objective
    regression: Regression
    frame: StandardFrame

    @property
    def width(self) -> jax.Array:
        return self._in_use.sum()

    def pool_of(self, params: Params) -> UnitPool:
        form = self.regression.form
        empty = UnitPool.empty(self.regression.form)
        inner = form.units(self.objective.weights(params).params).inner
        filled = UnitPool(inner, jnp.asarray(form.types), self._in_use)
        pool = UnitPool(
            *(slots.at[: len(v)].set(v) for slots, v in zip(empty, filled, strict=True))
        )
        return self.tidied(pool)

    def params_of(self, pool: UnitPool, units: Units, like: Params) -> Params:
        """The solver's variables, for a pool that has no more live units than the model."""
        job, stretch = self.objective.job, jnp.ones(())
        if self._is_homogeneous and self.objective.problem.plus_one:
            stretch = jnp.where(self.objective.penalty > 0, STRETCH, 1)
        slots = pool.order()[jnp.cumsum(self._in_use) - 1]
        stretched = Units(units.inner[slots] * stretch, units.outer[slots] / stretch, units.shift)
        effective = ravel_pytree(like)[1](self.regression.form.flat_params(stretched))

        def variable(leaf: jax.Array, scale: jax.Array) -> jax.Array:
            return jnp.where(scale != 0, leaf / scale.astype(leaf.dtype), 0)

        return jax.tree.map(variable, effective, job.scales)

    def tidied(self, pool: UnitPool) -> UnitPool:
        """With the weights that its types tie made equal, and homogeneous units of size 1."""
        inner = self.regression.form.tied_inner(pool.inner, pool.types)
        if self._is_homogeneous:
            sizes = self.frame.sizes(inner)
            inner /= jnp.where(sizes > 0, sizes, 1)
        return pool._replace(inner=jnp.where(pool.live[:, None], inner, 0))

    def fit(self, pool: UnitPool, equations: Equations) -> FittedPool:
        outer = self._ridge(pool, equations).optimum(pool.live)
        units = self.regression.units(pool.inner, outer, equations)
        loss, slope = self.regression.slope(units)
        # The output weights are optimal, so their own change adds nothing to the gradient.
        charge, charge_slope = jax.value_and_grad(
            lambda inner: self._prices(inner) @ jnp.square(outer).sum(axis=1)
        )(pool.inner)
        gradient = self.regression.form.tied_inner(slope + charge_slope, pool.types)
        return FittedPool(units, loss, loss + charge, gradient)

    def grown(self, pool: UnitPool, key: jax.Array) -> UnitPool:
        """With a random number of the candidates that lower the objective most."""
        form = self.regression.form
        pool = pool.packed()
        width = self.width
        count_key, key = jax.random.split(key)
        count = 1 + _below(spare_count(width, form.block), jax.random.uniform(count_key))
        candidates = self._candidates(pool, key)
        most = len(pool.live) - len(form.types)
        held = UnitPool(*(array[: len(form.types)] for array in pool))
        both = UnitPool(*map(jnp.concatenate, zip(held, candidates, strict=True)))
        ridge = self._ridge(both, self.regression.equations(both.inner))
        chosen = ridge.additions(held.live, count, most)
        number = jnp.arange(most)
        slots = jnp.where(number < count, width + number, len(pool.live))
        pairs = zip(pool, candidates, strict=True)
        return UnitPool(*(array.at[slots].set(new[chosen], mode="drop") for array, new in pairs))

    def pruned(
        self, pool: UnitPool, equations: Equations, key: jax.Array, noise: jax.Array
    ) -> UnitPool:
        """Back at the model's width. Noise in the choice lets a round leave a local minimum."""
        types = self.regression.form.types
        surplus = jnp.zeros(types.max() + 1, int).at[pool.types].add(pool.live.astype(int))
        surplus = surplus.at[types].add(-self._in_use.astype(int))
        bias = jnp.exp(noise * jax.random.normal(key, pool.live.shape))
        live = self._ridge(pool, equations).survivors(pool.live, pool.types, surplus, bias)
        return pool._replace(live=live)

    def _candidates(self, pool: UnitPool, key: jax.Array) -> UnitPool:
        """A quarter vary the pool's units or their mirror images. The rest bend at a data point."""
        form, keys = self.regression.form, jax.random.split(key)
        count = candidate_count(form.block)
        normal = jax.random.normal(keys[0], (count, pool.inner.shape[1]))
        size, parent, row = jax.random.uniform(keys[1], (3, count))
        parents = _below(self.width, parent)
        number = jnp.arange(count)[:, None]
        types = pool.types[parents]
        w = form.tied_inner(self.frame.fresh(normal, size), types)[:, :-1]
        b = -ASIDE - (w * self.regression.points(_below(2**40, row))).sum(axis=1)
        varied = self.frame.varied(pool.inner[parents], normal, size)
        varied = jnp.where(number % 2 == 0, varied, -varied)
        inner = jnp.where(number < count // 4, varied, jnp.column_stack([w, b]))
        return self.tidied(UnitPool(inner, types, jnp.ones(count, bool)))

    def _ridge(self, pool: UnitPool, equations: Equations) -> Ridge:
        projectors = self.regression.form.outer_projectors(pool.types)
        return Ridge.of(equations, self._prices(pool.inner), projectors)

    def _prices(self, inner: jax.Array) -> jax.Array:
        """(slots,): what the square of each unit's output weights costs.

        That is the penalty, and the error that rounding to the model's precision will add.
        """
        objective, form = self.objective, self.regression.form
        offset = objective.problem.plus_one / (STRETCH if self._is_homogeneous else 1)
        paths = len(form.types) * jnp.square(magnitude(inner).sum(axis=1) + offset)
        return objective.penalty * paths + jnp.square(form.rounding * self.frame.reach(inner)) / 12

    @property
    def _is_homogeneous(self) -> bool:
        return self.regression.form.net.activation in HOMOGENEOUS

    @property
    def _in_use(self) -> jax.Array:
        return self.regression.form.in_use(self.objective.job.scales)


def _below(limit: Array | int, uniform: jax.Array) -> jax.Array:
    return (uniform * jnp.asarray(limit, float)).astype(int)
