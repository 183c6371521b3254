"""The random keys of a module that may have dropout."""

from typing import Any

import jax
from flax import linen


def dropout_key(module: Any, deterministic: bool | None) -> jax.Array | None:
    """That of one call, or None if it drops nothing. Only a module with dropout needs a mode."""
    if not module.dropout_rate:
        return None
    is_off = linen.merge_param("deterministic", module.deterministic, deterministic)
    return None if is_off else module.make_rng("dropout")
