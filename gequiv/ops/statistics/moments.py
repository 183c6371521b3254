"""The mean and variance of some rows together with all their images."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.bases.averages import invariant_metric
from gequiv.groups.blocks import Block
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.rep_trees import Reps, RepTree
from gequiv.jax_tools.types import PyTree
from gequiv.ops.indexing.memory_order import stored
from gequiv.ops.numerics import added, floating, per_feature, phased, squared, widened
from gequiv.ops.statistics.orbits import invariant_part, mean_squares, on_features, per_orbit
from gequiv.ops.statistics.padding import only


def symmetrize_moments(rep: Reps, mean: PyTree, variance: PyTree) -> tuple[PyTree, PyTree]:
    """Turn the mean and variance of some rows into those of the rows and all their images.

    With the results, `(x - mean) / sqrt(variance)` commutes with the group, so use this on the
    statistics of any normaliser that knows no symmetry. `gequiv.nn.Normalizer` keeps such
    statistics itself. It can be jitted, and never lists the group.

    Each orbit of features gets one variance. For signed permutations, that is exactly each
    feature's own variance over the rows and their images. Otherwise it is the mean of those
    variances over the orbit, for which the rows' features count as uncorrelated.

    Args:
        rep: The group's action on the features, or a tree of representations, with None for a part
            whose statistics stay as they are.
        mean: The mean of each feature, of shape `(..., rep.dim)`, or a tree of such arrays.
        variance: The variance of each feature, which is real, in the same shapes. If you have a
            standard deviation, square it first.

    Returns:
        The new mean and the new variance, with the structure and the shapes of the old ones.

    Example:
        This group swaps the first two features, and negates the third.

        >>> import gequiv as gq
        >>> rep = gq.Rep.from_permutations([[1, 0, 2]], signs=[[1, 1, -1]])
        >>> mean, variance = gq.symmetrize_moments(rep, [2.0, 4.0, 3.0], [1.0, 1.0, 1.0])
        >>> mean.tolist(), variance.tolist()
        ([3.0, 3.0, 0.0], [2.0, 2.0, 10.0])
    """
    if isinstance(rep, Rep):
        mean, variance = as_array(mean), as_array(variance)
    tree = RepTree(rep, "rep")
    tree.group  # noqa: B018  (refuses a tree without any representation)
    require_same_group(*tree.reps)  # type: ignore[arg-type]  # refuses a Field
    reps = tree.of(mean, "the mean has the shapes")
    tree.of(variance, "the variance has the shapes")
    means = [as_array(leaf) for leaf in jax.tree.leaves(mean)]
    variances = [as_array(leaf) for leaf in jax.tree.leaves(variance)]
    if [leaf.shape for leaf in means] != [leaf.shape for leaf in variances]:
        raise InputError("The mean and the variance differ in shape. Give one of each a feature.")
    if any(map(jnp.iscomplexobj, variances)):
        raise InputError("The variance is complex. Give the mean of |x - mean|^2, which is real.")
    pooled = [
        (centre, spread) if action is None else _pooled(action, centre, spread)
        for action, centre, spread in zip(reps, means, variances, strict=True)
    ]
    return (
        jax.tree.unflatten(jax.tree.structure(mean), [centre for centre, _ in pooled]),
        jax.tree.unflatten(jax.tree.structure(variance), [spread for _, spread in pooled]),
    )


@partial(jax.jit, static_argnums=0)
def _pooled(rep: Rep, mean: jax.Array, variance: jax.Array) -> tuple[jax.Array, jax.Array]:
    mean, variance = phased(floating(mean), rep.is_complex), floating(variance)

    def within(block: Block, part: jax.Array) -> jax.Array:
        if not block.action.is_orthogonal:
            part = part * per_feature(np.diag(invariant_metric(Rep(rep.group, block.action))), part)
        return part.mean(axis=-1)

    centre = invariant_part(rep, widened(mean))
    spread = on_features(rep, per_orbit(rep, widened(variance), within))
    total = added([spread, orbit_squares(rep, widened(mean) - centre)])
    return centre.astype(mean.dtype), total.astype(variance.dtype)


def orbit_squares(rep: Rep, x: jax.Array) -> jax.Array:
    """(..., dim): for each feature, the mean of |x|^2 over its orbit and over all images."""
    return on_features(rep, squared(x, partial(mean_squares, rep)))


def feature_squares(rep: Rep, x: jax.Array) -> jax.Array:
    """(..., dim): cheaper numbers than `orbit_squares`, with the same mean over each orbit."""
    return squared(x) if rep.is_orthogonal else orbit_squares(rep, x)


class RowMoments(NamedTuple):
    mean: jax.Array
    variance: jax.Array
    count: jax.Array | int  # type: ignore[assignment]
    centred: jax.Array
    """The rows less the mean. A gradient through these and the variance sums over rows once."""


def row_moments(
    rep: Rep, x: jax.Array, axis_name: str | None, real: jax.Array | None = None
) -> RowMoments:
    """The mean and variance of (..., dim) rows and their images.

    Only those count where `real` is True, along all of the mapped axis `axis_name`.
    """

    def total(values: PyTree) -> jax.Array:
        return values if axis_name is None else jax.lax.psum(values, axis_name)

    def averaged(values: jax.Array) -> jax.Array:
        sums = stored(total(values.sum(axis=range(x.ndim - 1))))
        return sums / (count if real is None else jnp.maximum(count, 1).astype(values.dtype))

    def kept(values: jax.Array) -> jax.Array:
        return values if real is None else only(real, values)

    count = total(math.prod(x.shape[:-1]) if real is None else real.sum())
    mean = invariant_part(rep, averaged(kept(x)))
    centred = x - per_feature(stored(mean), x)
    # Orbits are pooled after the rows, when only one row is left to reorder.
    squares = averaged(feature_squares(rep, kept(centred)))
    variance = on_features(rep, per_orbit(rep, squares, lambda _, part: part.mean(axis=-1)))
    return RowMoments(mean, variance, count, centred)
