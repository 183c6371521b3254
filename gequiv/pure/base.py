"""What all layers share: initialisation from a description, dtypes, and checks of the input."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.ops.numerics import common_dtype
from gequiv.ops.types import DType, Params

compiled: Any = partial(jax.jit, static_argnums=0)
"""`jit` for a method of a frozen layer."""


@dataclass(frozen=True, eq=False)
class ParameterSpec:
    """A parameter's shape, and the normal distribution of its first value."""

    shape: tuple[int, ...]
    std: float | np.ndarray = 0.0
    mean: float = 0.0

    def draw(self, key: jax.Array, dtype: DType) -> jax.Array:
        dtype = jax.dtypes.canonicalize_dtype(dtype)
        if not np.any(self.std):
            return jnp.full(self.shape, self.mean, dtype)
        return self.mean + jax.random.normal(key, self.shape, dtype) * jnp.asarray(self.std, dtype)


@dataclass(frozen=True, kw_only=True)
class Layer(ABC):
    dtype: DType | None = None
    param_dtype: DType = jnp.float32

    @abstractmethod
    def parameter_specs(self) -> Params:
        """The parameters' tree, with a `ParameterSpec` for each leaf."""

    @abstractmethod
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        """Subclasses compile this, so that a call outside `jit` is quick too."""

    def apply(self, params: Params, x: ArrayLike) -> jax.Array:
        """(..., inputs) -> (..., outputs)."""
        return self._apply(params, jnp.asarray(x))

    def init(self, key: jax.Array) -> Params:
        """New parameters."""
        leaves, tree = jax.tree.flatten(self.parameter_specs())
        keys = jax.random.split(key, len(leaves))
        drawn = [leaf.draw(key, self.param_dtype) for leaf, key in zip(leaves, keys, strict=True)]
        return jax.tree.unflatten(tree, drawn)

    def own_tree(self, params: Params) -> Params:
        """The same arrays, from any tree that has them in order, in the tree that `init` gives."""
        return jax.tree.unflatten(
            jax.tree.structure(self.parameter_specs()), jax.tree.leaves(params)
        )

    def _input(self, params: Params, x: ArrayLike, rep: Rep) -> jax.Array:
        """`x` in the dtype of the arithmetic, once it and `params` are known to fit."""
        shapes, wanted = (
            jax.tree.map(lambda p: p.shape, t) for t in (params, self.parameter_specs())
        )
        if jax.tree.leaves(shapes) != jax.tree.leaves(wanted):
            raise InputError(
                f"This {type(self).__name__} has parameters of shapes {wanted}, but was given "
                f"{shapes}. Use the parameters that its own init returned."
            )
        x = features(x, rep)
        dtype = self.dtype or common_dtype(x, *jax.tree.leaves(params), 1.0)
        return x.astype(jax.dtypes.canonicalize_dtype(dtype))


def features(x: ArrayLike, rep: Rep) -> jax.Array:
    x = jnp.asarray(x)
    if x.shape[-1:] != (rep.dim,):
        raise InputError(
            f"The input has shape {x.shape}, but its representation has {rep.dim} features. "
            f"Features are the last axis: give shape (..., {rep.dim})."
        )
    return x


def arguments(layer: Any) -> dict[str, Any]:
    """What a pure layer was built from."""
    return {field.name: getattr(layer, field.name) for field in fields(layer) if field.init}


def set_fields(layer: object, **values: object) -> None:
    """Set a frozen dataclass's fields to their resolved values, from `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(layer, name, value)
