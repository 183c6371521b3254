"""Gathers that read an entry many times, as shared weights need.

The gradient of a plain one adds into the same place repeatedly. An accelerator does that with
atomic additions, whose order, and so whose rounding, changes from run to run. There, each entry is
first repeated and then read once, so that the gradient is a permutation and an ordinary sum.
"""

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.ops.platform import platform
from gequiv.ops.types import Array


def shared(rows: jax.Array, index: np.ndarray) -> jax.Array:
    """`rows[index]`."""
    if platform() == "cpu":
        return rows[index]
    flat = index.ravel()
    uses = np.bincount(flat, minlength=len(rows))
    # Rows that are used equally often are repeated together, so nothing is padded.
    copies = [
        jnp.repeat(once(rows, np.flatnonzero(uses == count)), int(count), axis=0)
        for count in np.unique(uses[flat])
    ]
    places = np.argsort(np.lexsort((flat, uses[flat])))
    return once(jnp.concatenate(copies), places.reshape(index.shape))


def permuted(rows: jax.Array, perms: Array) -> jax.Array:
    """`rows[perms]`, where each column of `perms` is a permutation. They may be traced."""
    if platform() == "cpu":
        return rows[perms]
    copies = jnp.broadcast_to(rows[:, None], (*perms.shape, *rows.shape[1:]))
    return once(copies, (perms, np.arange(perms.shape[1], dtype=np.int32)[None]))


def once(array: jax.Array, index: Array | tuple) -> jax.Array:
    """`array[index]`, where no entry is read twice."""
    # JAX keeps one cast of an int64 array for both x64 modes.
    index = jax.tree.map(
        lambda i: i.astype(np.int32, copy=False) if hasattr(i, "dtype") else i, index
    )
    return array.at[index].get(unique_indices=True)
