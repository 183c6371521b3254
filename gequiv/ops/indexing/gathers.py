"""Gathers that read an entry many times, as shared weights need.

The gradient of a plain one adds into the same place repeatedly. An accelerator does that with
atomic additions, whose order, and so whose rounding, changes from run to run. There, each entry is
first repeated and then read once, so that the gradient is a permutation and an ordinary sum.
"""

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.device.profile import profile
from gequiv.jax_tools.types import Array
from gequiv.ops.indexing.reorder import joined, take, undone


def shared(rows: jax.Array, index: np.ndarray) -> jax.Array:
    """`rows[index]`."""
    return rows[index] if profile().has_cheap_scatters else repeated(rows, index)


def repeated(rows: jax.Array, index: np.ndarray) -> jax.Array:
    """`rows[index]`, whose gradient has no scatter."""
    used = index.ravel()
    uses = np.bincount(used, minlength=len(rows))
    copies, readers = [], []
    # Rows that are used equally often are repeated together, so nothing is padded.
    for count in np.unique(uses[used]).tolist():
        alike = take(rows, np.flatnonzero(uses == count), 0)
        copies.append(jax.lax.collapse(jnp.broadcast_to(alike, (count, *alike.shape)), 0, 2))
        reads = np.flatnonzero(uses[used] == count)
        by_row = reads[np.argsort(used[reads], kind="stable")]
        readers.append(by_row.reshape(-1, count).T.ravel())
    order = undone(np.concatenate(readers), index.size)
    return take(joined(copies, 0), order, 0).reshape(*index.shape, *rows.shape[1:])


def permuted(rows: jax.Array, perms: Array) -> jax.Array:
    """`rows[perms]`, where each column of `perms` is a permutation. They may be traced."""
    if profile().has_cheap_scatters:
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
