"""Targets for a model's derivatives in its inputs, and the term that they add to the loss."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.jax_tools.types import Array, DType, PyTree
from gequiv.ops.distances import PairTangents
from gequiv.ops.numerics import common_dtype, exact, widened
from gequiv.ops.tiles import TiledNet, sum_rows

VALUES, GRADIENTS = "values", "gradients"
"""In the history: the term of a loss that names none, and the derivatives' term beside it."""

Call = Callable[[PyTree], tuple[PyTree, PyTree]]
"""From x to a model's outputs, and something else that is not differentiated."""


class Derivatives(NamedTuple):
    """Every array has a leading axis of rows. A row's term is `weight` times its squared errors."""

    targets: list[Array | None]
    """For each array of x: (rows, outputs, directions), or None if it has no targets."""
    weight: Array
    """(rows,): of each squared error, so it includes the division that makes their sum a mean."""
    tangents: Array | PairTangents | None = None
    """(rows, directions, inputs), for x of (rows, inputs). None stands for the inputs' own axes."""

    @classmethod
    def weighted(
        cls, targets: Sequence[Array | None], weight: float, dtype: DType
    ) -> "Derivatives":
        """On the host. The term is `weight` times the mean squared error."""
        given = jax.tree.leaves(targets)
        share = weight / sum(math.prod(array.shape[1:]) for array in given)
        return cls(list(targets), np.full(len(given[0]), share, dtype))

    @property
    def joined(self) -> jax.Array:
        """(rows, outputs, directions): the targets of all arrays."""
        return _joined([array for array in self.targets if array is not None])

    @property
    def per_row(self) -> int:
        """How many targets a row has."""
        return sum(array.shape[1] * array.shape[2] for array in self.targets if array is not None)

    @property
    def dense_tangents(self) -> Array | None:
        return self.tangents.dense() if isinstance(self.tangents, PairTangents) else self.tangents

    def of(self, function: Call, x: PyTree) -> tuple[PyTree, jax.Array, PyTree]:
        """The `jacobians` in those arrays of x that have targets."""
        return jacobians(function, x, [array is not None for array in self.targets])

    def losses(self, jacobian: jax.Array) -> jax.Array:
        """(rows,): the term, for the (rows, outputs, inputs) of `jacobians`."""
        return self.losses_of(widened(self.along(jacobian)))

    def along(self, jacobian: jax.Array) -> jax.Array:
        """(rows, outputs, directions): what the targets are for."""
        if self.tangents is None:
            return jacobian
        if isinstance(self.tangents, PairTangents):
            return jnp.asarray(self.tangents.along(jacobian))
        return exact(jacobian).einsum("nod,nkd->nok", jacobian, self.tangents)

    def losses_of(self, slopes: jax.Array) -> jax.Array:
        """(rows,): the term, for derivatives that are `along` the directions already."""
        errors = slopes - self.joined.astype(slopes.dtype)
        return jnp.square(errors).sum(axis=(1, 2)) * jnp.asarray(self.weight, slopes.dtype)

    def moved(
        self, move: Callable[[Rep, Array], Array], rep_in: Rep, rep_out: Rep
    ) -> "Derivatives":
        """Those of the rows' images. `move` applies each row's element along the last axis."""
        (targets,) = self.targets
        assert targets is not None
        targets = move(rep_out, targets.swapaxes(1, 2)).swapaxes(1, 2)
        if self.tangents is None:
            return self._replace(targets=[move(rep_in.dual(), targets)])
        if isinstance(tangents := self.tangents, PairTangents):
            return self._replace(targets=[targets], tangents=tangents.moved(partial(move, rep_in)))
        return self._replace(targets=[targets], tangents=move(rep_in, tangents))


def jacobians(
    function: Call, x: PyTree, wanted: Sequence[bool]
) -> tuple[PyTree, jax.Array, PyTree]:
    """The outputs, their (rows, outputs, inputs) derivatives, and what else `function` returns.

    `wanted` picks the arrays of x. One backward pass serves all rows, so where a model mixes its
    rows, these are the derivatives of the batch's sum.
    """
    leaves, tree = jax.tree.flatten(x)

    def of_wanted(chosen: list[jax.Array]) -> tuple[jax.Array, tuple[PyTree, PyTree]]:
        remaining = iter(chosen)
        given = [
            next(remaining) if free else leaf for leaf, free in zip(leaves, wanted, strict=True)
        ]
        outputs, rest = function(jax.tree.unflatten(tree, given))
        flat = _joined([part.reshape(len(part), -1) for part in jax.tree.leaves(outputs)])
        return flat.sum(axis=0), (outputs, rest)

    chosen = [leaf for leaf, free in zip(leaves, wanted, strict=True) if free]
    floats = [jnp.asarray(leaf, common_dtype(leaf, 1.0)) for leaf in chosen]
    slopes, (outputs, rest) = jax.jacrev(of_wanted, has_aux=True)(floats)
    return (
        outputs,
        _joined([slope.reshape(*slope.shape[:2], -1) for slope in slopes]).swapaxes(0, 1),
        rest,
    )


def tiled_total(
    net: TiledNet, x: jax.Array, derivatives: Derivatives, count: jax.Array | None
) -> jax.Array:
    """The sum of the term over the first `count` of (rows, inputs), a tile at a time."""

    def forward(weights: PyTree, x: jax.Array) -> jax.Array:
        return jacobians(lambda x: (net.forward(weights, x), None), x, [True])[1]

    # The arrays travel through the tiles side by side, as the columns of one.
    leaves, tree = jax.tree.flatten(derivatives)
    columns = [jnp.asarray(leaf).reshape(len(leaf), -1) for leaf in leaves]
    ends = np.cumsum([block.shape[1] for block in columns])[:-1]

    def losses(jacobian: jax.Array, columns: jax.Array) -> jax.Array:
        parts = zip(jnp.split(columns, ends, axis=1), leaves, strict=True)
        arrays = [part.reshape(-1, *like.shape[1:]) for part, like in parts]
        return jax.tree.unflatten(tree, arrays).losses(jacobian)

    tile = max(8, net.tile // derivatives.joined.shape[1])
    return sum_rows(net._replace(forward=forward, tile=tile), losses, x, _joined(columns), count)


def balanced_weight(y: PyTree, targets: PyTree, weight: Array | None) -> float:
    """The weight under which both terms are equal for the best constant: `var(y) / mean(dy^2)`.

    It is 1 if either is 0.

    >>> balanced_weight(np.array([1.0, 5.0]), np.array([[2.0, 0.0], [0.0, 0.0]]), None)
    4.0
    """
    values, slopes = (
        np.hstack(
            [np.reshape(leaf, (len(leaf), -1)) for leaf in jax.tree.leaves(side)], dtype=float
        )
        for side in (y, targets)
    )
    mean = partial(np.average, axis=0, weights=weight)
    variance = mean(np.square(values - values[0] - mean(values - values[0]))).mean()
    power = mean(np.square(slopes)).mean()
    return float(variance / power) if variance and power else 1.0


def _joined(arrays: Sequence[Array]) -> jax.Array:
    dtype = common_dtype(*arrays)
    return jnp.concatenate([jnp.asarray(array, dtype) for array in arrays], axis=-1)
