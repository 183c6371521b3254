"""What all layers share: initialisation from a description, dtypes, and checks of the input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial, wraps
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.jax_tools.conversion import as_array, is_inexact
from gequiv.jax_tools.types import DType, Params, PyTree
from gequiv.ops.numerics import common_dtype, unrounded
from gequiv.pure.initializers import Boxed, Initializer, Initializers, Recipe, one_each, unboxed
from gequiv.pure.parameters import checked_parameters


class Initial:
    """Layers that the first release pickled name this class, in a cache that nothing reads."""


class PicklesFields:
    """A dataclass whose pickles leave out its caches, which name classes that may move."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}


class Parametrised(Protocol):
    def checked(self, params: Params, /) -> Params: ...


def compiled(method: Callable[..., PyTree]) -> Any:
    """`jit` for a method `(layer, params, ...)`, which gets what the layer's `checked` returns."""

    @partial(jax.jit, static_argnums=0)
    @wraps(method)
    def jitted(self: Parametrised, params: Params, *args: object, **kwargs: object) -> PyTree:
        return method(self, self.checked(params), *args, **kwargs)

    @wraps(method)
    def call(self: Parametrised, params: Params, *args: object, **kwargs: object) -> PyTree:
        return jitted(self, ready_for_jit(self, params), *args, **kwargs)

    return call


def ready_for_jit(layer: Parametrised, params: Params) -> Params:
    """`params`, checked at once only if `jit` could wrap an integer round or reject a leaf."""
    return params if all(map(is_inexact, jax.tree.leaves(params))) else layer.checked(params)


@dataclass(frozen=True, kw_only=True)
class Layer(PicklesFields, ABC):
    dtype: DType | None = None
    param_dtype: DType = jnp.float32

    @abstractmethod
    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""

    @abstractmethod
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        """Subclasses compile this, so that a call outside `jit` is quick too."""

    def apply(self, params: Params, x: ArrayLike) -> jax.Array:
        """Apply the layer to `x` of shape `(..., inputs)`, giving `(..., outputs)`.

        `params` are the parameters, as `init` returns them.
        """
        return self._apply(params, as_array(x))

    def init(self, key: jax.Array) -> Params:
        """Draw new parameters from the random `key`, and return them as a tree of plain arrays."""
        return self.init_boxed(key, unboxed)

    def init_boxed(self, key: jax.Array, finish: Callable[[Boxed], Boxed]) -> Params:
        """Draw new parameters as `init` does, for the Flax modules that wrap this layer.

        `finish` gets each parameter in the box that a partitioned initialiser gave it, or else
        bare, and returns the leaf to store.
        """
        leaves, tree = jax.tree.flatten(self.parameter_specs())
        pairs = zip(leaves, jax.random.split(key, len(leaves)), strict=True)
        drawn = [finish(spec.draw(spec_key, self.param_dtype)) for spec, spec_key in pairs]
        return jax.tree.unflatten(tree, drawn)

    def as_parameter_tree(self, params: Params) -> Params:
        """Arrange the leaves of any tree `params`, in order, in the tree that `init` returns."""
        return jax.tree.unflatten(
            jax.tree.structure(self.parameter_specs()), jax.tree.leaves(params)
        )

    def checked(self, params: Params) -> Params:
        """Return `params` in the form that `init` gives, as plain dicts and lists of arrays.

        Raises:
            InputError: If a parameter is missing, unknown or of the wrong shape. The message names
                it.
        """
        specs = self.parameter_specs()
        return checked_parameters(params, specs, self.param_dtype, type(self).__name__)

    def _settle_dtype(self, *reps: Rep) -> None:
        set_fields(self, param_dtype=dtype_for(self.param_dtype, *reps))

    def _input(self, params: Params, x: ArrayLike, rep: Rep) -> jax.Array:
        return self._in_dtype(params, features(x, rep))

    def _in_dtype(self, params: Params, x: jax.Array) -> jax.Array:
        """`x` in the dtype of the arithmetic."""
        x = unrounded(x)
        common = common_dtype(x, *jax.tree.leaves(params), 1.0)
        dtype = jax.dtypes.canonicalize_dtype(self.dtype or common)
        is_complex = jnp.issubdtype(common, jnp.complexfloating)
        if not jnp.issubdtype(dtype, jnp.complexfloating if is_complex else jnp.inexact):
            raise InputError(
                f"This {type(self).__name__} computes in dtype={dtype.name}, which cannot hold the "
                f"{'complex values' if is_complex else 'fractions'} of its inputs or parameters. "
                f"Leave out dtype=, or use {jnp.dtype(common).name}."
            )
        return x.astype(dtype)


@dataclass(frozen=True, kw_only=True)
class Weighted(Layer):
    """A layer with kernels. Its initialisers are compared through `_recipe`."""

    kernel_init: Initializers = field(default=None, compare=False)
    bias_init: Initializers = field(default=None, compare=False)
    _recipe: Recipe = field(default=Recipe(), init=False, repr=False)

    def _settle_weights(self, *reps: Rep, layers: int = 1) -> None:
        self._settle_dtype(*reps)
        for name in ("kernel_init", "bias_init"):
            given = getattr(self, name)
            by_layer = one_each(name, given, layers)
            if isinstance(given, list | tuple):
                set_fields(self, **{name: tuple(by_layer)})
        set_fields(self, _recipe=Recipe((self.kernel_init, self.bias_init)))

    def _initializers(self, layer: int = 0) -> tuple[Initializer | None, Initializer | None]:
        """Those of one layer's kernel and bias."""

        def picked(given: Initializers) -> Initializer | None:
            return given[layer] if isinstance(given, Sequence) else given

        return picked(self.kernel_init), picked(self.bias_init)


def dtype_for(param_dtype: DType, *reps: Rep) -> DType:
    """Parameters are complex wherever a representation is."""
    is_complex = any(rep.is_complex for rep in reps)
    return common_dtype(param_dtype, jnp.complex64) if is_complex else param_dtype


def features(x: ArrayLike, rep: Rep) -> jax.Array:
    x = as_array(x)
    if x.shape[-1:] != (rep.dim,):
        raise InputError(
            f"The input has shape {x.shape}, but its representation has {rep.dim} features. "
            f"Features are the last axis: give shape (..., {rep.dim})."
        )
    return x


def arguments(layer: Any) -> dict[str, Any]:
    """What a pure layer was built from."""
    names = [declared.name for declared in fields(layer) if declared.init]
    return {name: getattr(layer, name) for name in names}


def set_fields(layer: object, **values: object) -> None:
    """Set a frozen dataclass's fields to their resolved values, from `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(layer, name, value)
