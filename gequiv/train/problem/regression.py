"""A shallow net under squared loss. With its hidden weights fixed, it is a linear regression."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gequiv.device.profile import profile
from gequiv.jax_tools.types import PyTree
from gequiv.ops.tiles import tile_rows
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import Derivatives
from gequiv.train.problem.problem import Problem
from gequiv.train.problem.shallow import Shallow, Units

CACHED_ENTRIES, MIN_CPU_ROWS = 2**15, 32
"""A tile's activations are read several times, so on a CPU they should stay in one core's cache."""


class Equations(NamedTuple):
    """The loss is `a . gram a - 2 a . moments` plus a constant, at the best shift for weights `a`.

    Outputs that the group mixes are solved for together, in blocks. Others are separate columns.
    """

    gram: jax.Array
    """(units, block, units, block)."""
    moments: jax.Array
    """(units, block, columns)."""
    power: jax.Array
    """(units,): the activations' mean squares, on the scale of `gram`, before anything cancels."""
    mean_responses: jax.Array
    mean_targets: jax.Array


class Points(NamedTuple):
    """A tile in float64, with a row for each point."""

    x: jax.Array
    y: jax.Array
    weight: jax.Array
    derivatives: Derivatives | None
    """With a weight that is on the scale of `weight`, and includes it."""


@dataclass(frozen=True)
class Regression:
    """The passes over the rows that it takes to solve for the output weights and move the rest."""

    problem: Problem
    form: Shallow
    batch: Batch

    def spread(self) -> tuple[jax.Array, jax.Array]:
        """Each input's mean and standard deviation, over the rows' images."""
        origin = self.points(jnp.zeros(1, int))[0]

        def sums(origin: jax.Array, points: Points) -> PyTree:
            centred = self.form.images(points.x)[:-1] - origin[:, None, None]
            weight = points.weight
            return centred.mean(axis=1) @ weight, (centred**2).mean(axis=1) @ weight, weight.sum()

        first, second, mass = self._summed(sums, origin, len(origin))
        return origin + first / mass, jnp.sqrt(jnp.maximum(second / mass - (first / mass) ** 2, 0))

    def points(self, numbers: jax.Array) -> jax.Array:
        """(numbers, inputs): an input for each whole number. Numbers wrap round the real rows."""
        x = self.batch.x.reshape(-1, self.form.net.rep_in.dim)
        count = jnp.asarray(self.batch.real, numbers.dtype) * (len(x) // self.batch.size)
        return x[numbers % count].astype(float)

    def equations(self, inner: jax.Array) -> Equations:
        form, block = self.form, self.form.block

        def sums(inner: jax.Array, points: Points) -> PyTree:
            x, y, weight, derivatives = points
            hidden = form.sigma(form.arguments(inner, x))
            root = jnp.sqrt(weight)
            responses = form.responses(hidden) * root[None, None, None]
            design = responses.reshape(len(inner) * block, -1)
            targets = (y.T * root[None]).reshape(-1, design.shape[1])
            means = (responses @ root, weight @ y)
            power = jnp.square(hidden[0]) @ weight
            if derivatives:
                more, goals = self._along(inner, x, derivatives)
                design, targets = jnp.hstack([design, more]), jnp.hstack([targets, goals])
                power += jnp.square(more).reshape(len(inner), -1).sum(axis=1)
            return design @ design.T, design @ targets.T, *means, power, weight.sum()

        gram, moments, responses, y, power, mass = self._summed(sums, inner, len(inner))
        if form.shifts.size:  # the shift takes up the means
            shifts = jnp.ones((1, 1)) if form.backs is None else form.shifts
            along = responses.reshape(len(gram), block) @ shifts
            gram -= along @ along.T / mass
            moments -= along @ (y.reshape(-1, block) @ shifts).T / mass
        shape = len(inner), block
        gram = gram.reshape(*shape, *shape)
        moments = moments.reshape(*shape, -1)
        return Equations(gram, moments, power + mass, responses / mass, y / mass)

    def _along(
        self, inner: jax.Array, x: jax.Array, derivatives: Derivatives
    ) -> tuple[jax.Array, jax.Array]:
        """The derivatives' columns of the design, and of the targets. The shift has no part."""
        goals = derivatives.joined.astype(float)
        root = jnp.sqrt(derivatives.weight)
        along = self.form.respond_along(inner, x, derivatives.dense_tangents)
        design = along * jnp.tile(root, goals.shape[2])[None, None, None]
        design = design.reshape(len(inner) * self.form.block, -1)
        return design, (goals * root[:, None, None]).transpose(1, 2, 0).reshape(-1, design.shape[1])

    def units(self, inner: jax.Array, outer: jax.Array, equations: Equations) -> Units:
        """With the shift that fits best."""
        units = Units(inner, outer, jnp.zeros_like(outer[0]))
        if not self.form.shifts.size:
            return units
        mean = self.form.outputs(units, equations.mean_responses[..., None])[:, 0]
        projector = self.form.shifts @ self.form.shifts.T
        return units._replace(shift=projector @ (equations.mean_targets - mean))

    def slope(self, units: Units) -> tuple[jax.Array, jax.Array]:
        """The loss, and its gradient in the hidden weights."""
        form = self.form

        def sums(units: Units, points: Points) -> PyTree:
            x, y, weight, derivatives = points

            def loss(inner: jax.Array) -> jax.Array:
                outputs = form.outputs(units, form.respond(inner, x))
                total = jnp.square(outputs - y.T).sum(axis=0) @ weight
                if derivatives:
                    along = form.along(units._replace(inner=inner), x, derivatives)
                    total += derivatives.losses_of(along).sum()
                return total

            return jax.value_and_grad(loss)(units.inner)

        return self._summed(sums, units, len(units.inner))

    def _summed(
        self, function: Callable[[PyTree, Points], PyTree], shared: PyTree, units: int
    ) -> PyTree:
        """Of `function(shared, points)` over tiles, with the weights of the loss's mean."""
        (shape,), form = self.problem.output_shapes, self.form
        points = math.prod(shape[:-1])
        hidden = units * (len(form.elements) + form.block**2)
        hidden *= self.problem.row_residuals // self.problem.row_outputs
        rows = tile_rows(hidden)
        if profile().tiles_fit_cache:  # a tile also has to be worth adding its Gram matrix for
            rows = min(rows, max(CACHED_ENTRIES // hidden, MIN_CPU_ROWS, units * form.block // 4))

        def on_tile(shared: PyTree, tile: Batch) -> PyTree:
            sides = tile.x, self.problem.targets(tile.y)
            x, y = (jnp.asarray(side, float).reshape(-1, side.shape[-1]) for side in sides)
            weight = jnp.repeat(jnp.asarray(tile.weight), points)
            derivatives = tile.derivatives
            if derivatives:
                scaled = derivatives.weight.astype(float) * weight * math.prod(shape)
                derivatives = derivatives._replace(weight=scaled)
            return function(shared, Points(x, y, weight, derivatives))

        def total(shared: PyTree, batch: Batch) -> PyTree:
            return batch.sum_tiles(lambda tile: on_tile(shared, tile), max(1, rows // points))

        sums = self.problem.summed(total, shared, self.batch)
        return jax.tree.map(lambda leaf: self.batch.per_row(leaf) / math.prod(shape), sums)
