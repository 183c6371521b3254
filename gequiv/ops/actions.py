"""The action of every element of a group, as tables that compiled code can use."""

from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.ops import gathers
from gequiv.ops.numerics import common_dtype, exact, floating, per_feature
from gequiv.ops.types import Array

MAX_DENSE_TABLE = 2**16


class Table(NamedTuple):
    """One linear map an element: `x[perms[g]] * signs[g]`, or `matrices[g] @ x`."""

    perms: Array | None = None
    signs: Array | None = None
    matrices: Array | None = None

    def take(self, elements: Array | slice) -> "Table":
        return Table(*(None if field is None else field[elements] for field in self))

    def on_columns(self, columns: jax.Array) -> jax.Array:
        """Apply each map to (dim, n), giving (dim, elements, n)."""
        if self.matrices is not None:
            return exact(columns).einsum("ige,en->ign", self.matrices.swapaxes(0, 1), columns)
        assert self.perms is not None
        moved = gathers.permuted(columns, self.perms.T)
        if self.signs is None:
            return moved
        return moved * self.signs.T[..., None].astype(moved.dtype)

    def on_rows(self, x: jax.Array, *, once: bool = False) -> jax.Array:
        """Apply a table of one map, without the elements' axis, to (..., dim).

        `once` tells the compiler that a permutation reads no entry twice.
        """
        if self.matrices is not None:
            return exact(floating(jnp.asarray(x))).matmul(x, self.matrices.T)
        moved = jnp.asarray(x).at[..., self.perms].get(unique_indices=once)
        if self.signs is None:
            return moved
        moved = _negatable(moved)
        return moved * per_feature(self.signs, moved)


def _negatable(x: jax.Array) -> jax.Array:
    """`x` in a dtype that holds `-x`: integers stay integers if a wider type exists."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    wide = jnp.dtype(common_dtype(x, jax.dtypes.canonicalize_dtype(np.int64)))
    is_too_narrow = x.dtype.kind == "u" and wide.itemsize == x.dtype.itemsize
    return floating(x) if is_too_narrow else x.astype(wide)


@lru_cache(maxsize=64)
def element_table(rep: Rep, form: str = "plain", *, small_as_dense: bool = False) -> Table:
    """The elements' maps ("plain"), or their "inverse" or "transpose".

    Moving weights by a small dense table is faster than a gather, whose gradient is a scatter.
    """
    order = rep.group.listing.order
    if rep.is_signed_permutation and not (small_as_dense and order * rep.dim**2 <= MAX_DENSE_TABLE):
        perms, signs = rep.group.listing.signed_images(rep.generators)
        if form != "plain":
            perms = np.argsort(perms, axis=1).astype(np.int32)
            signs = np.take_along_axis(signs, perms, axis=1)
        return Table(perms, None if rep.is_permutation else signs)
    matrices = rep.matrices()
    if form == "inverse":
        matrices = np.linalg.inv(matrices)
    return Table(matrices=matrices.swapaxes(1, 2) if form == "transpose" else matrices)
