"""Names for the types that JAX leaves open."""

from typing import Any, TypeAlias

import jax
import numpy as np

Array: TypeAlias = jax.Array | np.ndarray
"""On a device, traced, or on the host."""

PyTree: TypeAlias = Any
"""Arrays, in any nest of dicts, lists and tuples."""

Params: TypeAlias = PyTree
"""A model's parameters."""

DType: TypeAlias = jax.typing.DTypeLike
Precision: TypeAlias = jax.lax.PrecisionLike
Device: TypeAlias = jax.Device
