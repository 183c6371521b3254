"""The layers of `gequiv.nn` as Flax Linen modules, with the same arguments but for `rngs`.

>>> import jax, jax.numpy as jnp, gequiv as gq
>>> G = gq.groups.symmetric(3)
>>> layer = gq.linen.LENLinear(G.natural(), 2 * G.regular())
>>> variables = layer.init(jax.random.key(0), jnp.ones(3))
>>> jax.tree.map(jnp.shape, variables)
{'params': {'bias': (2,), 'kernel': (6,)}}
"""

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar

import jax
from flax import linen
from flax.core import Scope
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.ops.types import Params, PyTree
from gequiv.pure.base import features, set_fields
from gequiv.pure.network import Dense

__all__ = [
    "LEN",
    "Conv",
    "Dropout",
    "GroupAveragedMLP",
    "InvariantPool",
    "LENLinear",
    "LayerNorm",
    "Normalizer",
    "RMSNorm",
    "SetLinear",
    "Symmetrize",
]


class _Declared(linen.Module):
    """A subclass names a pure `layer`, and gets that layer's fields ahead of its own."""

    _layer: ClassVar[Any]

    def __init_subclass__(cls, layer: Any = None, **options: Any) -> None:
        if layer is not None:
            declared = [field for field in dataclasses.fields(layer) if field.init]
            for field in declared:
                copy = dataclasses.field(default=field.default, kw_only=field.kw_only)
                setattr(cls, field.name, copy)
            cls.__annotations__ = {f.name: f.type for f in declared} | cls.__annotations__
            cls._layer = layer
        super().__init_subclass__(**options)

    if TYPE_CHECKING:

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __post_init__(self) -> None:
        self.pure  # noqa: B018  (bad arguments are refused here, not at the first call)
        super().__post_init__()

    @property
    def pure(self) -> Any:
        """The layer from `gequiv.pure` that does the work."""
        names = [field.name for field in dataclasses.fields(self._layer) if field.init]
        return self._layer(**{name: getattr(self, name) for name in names})

    @linen.nowrap
    def _given(self, collection: str) -> Params | None:
        """What the caller gave in `collection`, if it must be exactly this layer's variables.

        A subclass, or a module that shares this scope, may keep others there.
        """
        assert self.scope is not None
        stored = linen.meta.unbox(self.variables.get(collection, {}))
        is_alone = "_layer" in vars(type(self)) and self.scope.name == self.name
        is_new = self.is_initializing() or (not stored and self.is_mutable_collection(collection))
        return stored if is_alone and not is_new else None


class _Layer(_Declared):
    def setup(self) -> None:
        def declare(scope: Scope, initial: Params) -> Params:
            if "layers" in initial:
                layers = enumerate(initial["layers"])
                return {"layers": [declare(scope.push(f"layers_{i}"), own) for i, own in layers]}
            return {k: scope.param(k, leaf.draw, self.param_dtype) for k, leaf in initial.items()}

        assert self.scope is not None
        if (stored := self._given("params")) is not None:
            self.pure.checked(self._pure_tree(stored))
        self._params = declare(self.scope, self.pure.parameter_specs())

    @linen.nowrap
    def _pure_tree(self, stored: Params) -> Params:
        """The parameters as the pure layer names them."""
        return stored

    def __call__(self, x: ArrayLike) -> jax.Array:
        """(..., inputs) -> (..., outputs)."""
        return self.pure.apply(self._params, x)


class _Network(_Layer):
    def risk(self, x: ArrayLike, y: ArrayLike, **options: Any) -> jax.Array:
        """`gequiv.risk`, as `module.apply(variables, x, y, method="risk")`."""
        return self.pure.risk(self._params, x, y, **options)

    def path_norm(self, *, plus_one: bool = True) -> jax.Array:
        """`gequiv.path_norm`, as `module.apply(variables, method="path_norm")`."""
        return self.pure.path_norm(self._params, plus_one=plus_one)

    def to_dense(self) -> Dense:
        """`gequiv.to_dense`, as `module.apply(variables, method="to_dense")`."""
        return self.pure.to_dense(self._params)


class GroupAveragedMLP(_Network, layer=pure.GroupAveragedMLP):
    """`gequiv.nn.GroupAveragedMLP`, with parameters `w`, `b` and `a`."""


class LENLinear(_Network, layer=pure.LENLinear):
    """`gequiv.nn.LENLinear`, with parameters `kernel` and `bias`."""

    def __post_init__(self) -> None:
        set_fields(self, mask=self.pure.mask)  # which, unlike an array, is hashable
        super().__post_init__()


class LEN(_Network, layer=pure.LEN):
    """`gequiv.nn.LEN`, with parameters under `layers_0`, `layers_1`, ..."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", self.pure.hidden)  # a tuple, so the module is hashable
        super().__post_init__()

    @linen.nowrap
    def _pure_tree(self, stored: Params) -> Params:
        others = dict(stored)
        layers = [others.pop(f"layers_{i}", {}) for i in range(len(self.hidden) + 1)]
        return {"layers": layers} | others


class SetLinear(_Layer, layer=pure.SetLinear):
    """`gequiv.nn.SetLinear`, with parameters `kernel` and `bias`."""

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        """(..., n, features_in) -> (..., n, features_out). `mask` is (..., n), True where real."""
        return self.pure.apply(self._params, x, mask)


class Conv(_Layer, layer=pure.Conv):
    """`gequiv.nn.Conv`, with parameters `kernel` and `bias`."""

    def __post_init__(self) -> None:
        layer = self.pure
        set_fields(self, kernel_size=layer.kernel_size, strides=layer.strides)  # hashable tuples
        super().__post_init__()

    def to_dense(self) -> Dense:
        """`gequiv.to_dense`, as `module.apply(variables, method="to_dense")`."""
        return self.pure.to_dense(self._params)


class RMSNorm(_Layer, layer=pure.RMSNorm):
    """`gequiv.nn.RMSNorm`, with the parameter `scale`."""


class LayerNorm(_Layer, layer=pure.LayerNorm):
    """`gequiv.nn.LayerNorm`, with parameters `scale` and `bias`."""


class Normalizer(_Declared, layer=pure.Normalizer):
    """`gequiv.nn.Normalizer`, with its state in the collection "batch_stats".

    Update it with `module.apply(variables, x, method="update", mutable="batch_stats")`.
    """

    def setup(self) -> None:
        if (stored := self._given("batch_stats")) is not None:
            self.pure.checked(stored)
        first = self.pure.init()
        self._stats = {name: self.variable("batch_stats", name, first.get, name) for name in first}

    def __call__(self, x: ArrayLike) -> jax.Array:
        """(..., dim) -> (..., dim)."""
        return self.pure.apply({name: stat.value for name, stat in self._stats.items()}, x)

    def update(self, x: ArrayLike) -> None:
        """Count the (..., dim) rows `x`. It does nothing during `init`."""
        state = {name: stat.value for name, stat in self._stats.items()}
        if not self.is_initializing():
            for name, value in self.pure.update(state, x).items():
                self._stats[name].value = value


class Dropout(_Declared, layer=pure.Dropout):
    """`gequiv.nn.Dropout`. As for Linen's own, say `deterministic` here or in the call."""

    deterministic: bool | None = dataclasses.field(default=None, kw_only=True)

    def __call__(self, x: ArrayLike, deterministic: bool | None = None) -> jax.Array:
        """(..., dim) -> (..., dim)."""
        if linen.merge_param("deterministic", self.deterministic, deterministic) or not self.rate:
            return features(x, self.rep)
        return self.pure.apply(self.make_rng("dropout"), x)


class InvariantPool(_Declared, layer=pure.InvariantPool):
    """`gequiv.nn.InvariantPool`."""

    def __call__(self, x: ArrayLike) -> jax.Array:
        """(..., dim) -> (..., orbits)."""
        return self.pure.apply(x)


class Symmetrize(_Declared, layer=pure.Symmetrize):
    """`gequiv.nn.Symmetrize`, for a Linen module or a function.

    The group moves `x` alone, and further arguments of a call stay as they are. To move one, join
    it to `x` along the last axis, and add its representation to `rep_in`.
    """

    def __call__(self, x: ArrayLike, *args: Any, **kwargs: Any) -> PyTree:
        averaging, x = self.pure.averaging, features(x, self.rep_in)
        if not isinstance(self.module, linen.Module):
            return averaging.average(lambda x: self.module(x, *args, **kwargs), x)
        if self.is_initializing():
            self.module(x, *args, **kwargs)
        module, variables = self.module.unbind()
        rngs = {name: self.make_rng(name) for name in self.scope.rngs}  # type: ignore[union-attr]
        out = averaging.average(
            lambda x: module.apply(variables, x, *args, **kwargs, rngs=rngs, mutable=True)[0], x
        )
        if not self.is_initializing() and any(map(self.is_mutable_collection, variables)):
            self.module(x, *args, **kwargs)  # under jit, only the changes of state remain of this
        return out
