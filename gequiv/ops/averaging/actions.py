"""The action of every element of a group, as tables that compiled code can use."""

from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.jax_tools.types import Array
from gequiv.ops.indexing import gathers
from gequiv.ops.numerics import common_dtype, exact, floating, mended, per_feature, phased

MAX_DENSE_TABLE = 2**16


class ElementMaps(NamedTuple):
    """One linear map an element: `x[perms[g]] * signs[g]`, or `matrices[g] @ x`."""

    perms: Array | None = None
    signs: Array | None = None
    matrices: Array | None = None

    def take(self, elements: Array | slice) -> "ElementMaps":
        return ElementMaps(*(None if field is None else field[elements] for field in self))

    def on_columns(self, columns: jax.Array) -> jax.Array:
        """Apply each map to (dim, n), giving (dim, elements, n)."""
        if self.matrices is not None:
            return exact(columns).einsum("ige,en->ign", self.matrices.swapaxes(0, 1), columns)
        assert self.perms is not None
        picked = gathers.permuted(columns, self.perms.T)
        if self.signs is None:
            return picked
        return picked * self.signs.T[..., None].astype(picked.dtype)

    def on_rows(self, x: jax.Array, *, once: bool = False) -> jax.Array:
        """Apply a table of one map, without the elements' axis, to (..., dim).

        `once` tells the compiler that a permutation reads no entry twice.
        """
        if self.matrices is not None:
            like = phased(floating(jnp.asarray(x)), jnp.iscomplexobj(self.matrices))
            return exact(like).matmul(x, self.matrices.T)
        picked = jnp.asarray(x).at[..., self.perms].get(unique_indices=once)
        if self.signs is None:
            return picked
        picked = _negatable(picked)
        return picked * per_feature(self.signs, picked)

    def monomial(self) -> tuple[Array, Array]:
        """The source and the factor of each feature, for one map whose rows have one entry each."""
        if self.matrices is not None:
            return jnp.abs(self.matrices).argmax(axis=1), self.matrices.sum(axis=1)
        assert self.perms is not None
        return self.perms, jnp.ones(len(self.perms)) if self.signs is None else self.signs


def moved(rep: Rep, element: ElementMaps, x: jax.Array, once: bool) -> jax.Array:
    """`element.on_rows(x)`, with features that are only permuted kept out of any matrix product.

    They may be masked logits, and the product would spread 0 * inf over the whole row.
    """
    if element.matrices is None:
        return element.on_rows(x, once=once)
    permuted = np.zeros(rep.dim, bool)
    for block in split_blocks(rep.generators):
        permuted[block.positions] = block.action.is_signed_permutation
    if not permuted.any():
        return element.on_rows(x)
    mask = jax.lax.broadcast_to_rank(permuted, x.ndim)
    mixed = element.on_rows(jnp.where(mask, jnp.zeros_like(x), x))
    sources, signs = element.monomial()
    picked = jnp.asarray(x, mixed.dtype)[..., sources] * per_feature(signs, mixed)
    return mended(element.on_rows(x), jnp.where(mask, picked, mixed))


def _negatable(x: jax.Array) -> jax.Array:
    """`x` in a dtype that holds `-x`: integers stay integers if a wider type exists."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    wide = jnp.dtype(common_dtype(x, jax.dtypes.canonicalize_dtype(np.int64)))
    is_too_narrow = x.dtype.kind == "u" and wide.itemsize == x.dtype.itemsize
    return floating(x) if is_too_narrow else x.astype(wide)


@lru_cache(maxsize=64)
def element_table(rep: Rep, form: str = "plain", *, small_as_dense: bool = False) -> ElementMaps:
    """The elements' maps ("plain"), or their "inverse" or "transpose".

    Moving weights by a small dense table is faster than a gather, whose gradient is a scatter.
    """
    order = rep.group.listing.order
    if rep.is_signed_permutation and not (small_as_dense and order * rep.dim**2 <= MAX_DENSE_TABLE):
        perms, signs = rep.group.listing.signed_images(rep.generators)
        if form != "plain":
            perms = np.argsort(perms, axis=1).astype(np.int32)
            signs = np.take_along_axis(signs, perms, axis=1)
        return ElementMaps(perms, None if rep.is_permutation else signs)
    matrices = rep.matrices()
    if form == "inverse":
        matrices = np.linalg.inv(matrices)
    return ElementMaps(matrices=matrices.swapaxes(1, 2) if form == "transpose" else matrices)
