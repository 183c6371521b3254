"""The layers of `gequiv.nn` as Flax Linen modules, with the same arguments but for `rngs`.

>>> import jax, jax.numpy as jnp, gequiv as gq
>>> G = gq.groups.symmetric(3)
>>> layer = gq.linen.LENLinear(G.natural(), 2 * G.regular())
>>> variables = layer.init(jax.random.key(0), jnp.ones(3))
>>> jax.tree.map(jnp.shape, variables)
{'params': {'bias': (2,), 'kernel': (6,)}}
"""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import jax
from flax import linen
from flax.core import FrozenDict, Scope
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.ops.rep_trees import Reps
from gequiv.ops.types import Params, PyTree
from gequiv.pure.base import features, set_fields
from gequiv.pure.initializers import Boxed, boxed_for
from gequiv.pure.network import Dense
from gequiv.pure.parameters import ParameterSpec

__all__ = [
    "LEN",
    "BatchNorm",
    "Conv",
    "Dropout",
    "GroupAveragedMLP",
    "InvariantPool",
    "LENLinear",
    "LayerNorm",
    "MultiHeadAttention",
    "Normalizer",
    "RMSNorm",
    "SetLinear",
    "Symmetrize",
]


_HASHABLE = ("mask", "hidden", "kernel_size", "strides", "kernel_init", "bias_init")
"""Arguments that may come as arrays or lists, and that the pure layer holds in a hashable form."""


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
        layer = self.pure  # bad arguments are refused here, not at the first call
        hashable = {name: getattr(layer, name) for name in _HASHABLE if hasattr(layer, name)}
        set_fields(self, **hashable)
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
        def draw(key: jax.Array, spec: ParameterSpec) -> Boxed:
            return boxed_for("linen", spec.draw(key, layer.param_dtype))

        def declare(scope: Scope, name: str, specs: Params) -> Params:
            if isinstance(specs, ParameterSpec):
                return scope.param(name, partial(draw, spec=specs))
            if isinstance(specs, list):
                return [declare(scope, f"{name}_{i}", own) for i, own in enumerate(specs)]
            inner = scope.push(name)
            return {key: declare(inner, key, own) for key, own in specs.items()}

        assert self.scope is not None
        layer, scope = self.pure, self.scope
        if (stored := self._given("params")) is not None:
            layer.checked(self._pure_tree(stored))
        self._params = {k: declare(scope, k, own) for k, own in layer.parameter_specs().items()}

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


class LEN(_Network, layer=pure.LEN):
    """`gequiv.nn.LEN`, with parameters under `layers_0`, `layers_1`, ..."""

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

    def to_dense(self) -> Dense:
        """`gequiv.to_dense`, as `module.apply(variables, method="to_dense")`."""
        return self.pure.to_dense(self._params)


class MultiHeadAttention(_Layer, layer=pure.MultiHeadAttention):
    """`gequiv.nn.MultiHeadAttention`, with parameters under `query`, `key`, `value` and `out`."""

    def __call__(
        self,
        x: ArrayLike,
        keys: ArrayLike | None = None,
        values: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """(..., tokens, dim) -> (..., tokens, dim)."""
        return self.pure.apply(self._params, x, keys, values, mask)


class BatchNorm(_Layer, layer=pure.BatchNorm):
    """`gequiv.nn.BatchNorm`, with its running statistics in the collection "batch_stats".

    As for Linen's own, say `use_running_average` here or in the call.
    """

    use_running_average: bool | None = dataclasses.field(default=None, kw_only=True)

    def setup(self) -> None:
        super().setup()
        first = self.pure.init_state()
        self._stats = {name: self.variable("batch_stats", name, first.get, name) for name in first}

    def __call__(
        self,
        x: ArrayLike,
        use_running_average: bool | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """(..., dim) -> (..., dim). `mask` is (...), and False for rows that are padding."""
        state = {name: stat.value for name, stat in self._stats.items()}
        if linen.merge_param("use_running_average", self.use_running_average, use_running_average):
            return self.pure.apply(self._params, x, state)
        if self.is_initializing():  # outside any mapped axis
            return self.pure.apply(self._params, x, state)
        for name, value in self.pure.update(state, x, mask).items():
            self._stats[name].value = value
        return self.pure.apply(self._params, x, None, mask)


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
    """`gequiv.nn.Symmetrize`, for a Linen module or a function. `linen.RNN` takes it as a cell.

    The group moves what `rep_in` describes, and further arguments of a call stay as they are.
    """

    def __post_init__(self) -> None:
        set_fields(self, rep_in=_frozen(self.rep_in), rep_out=_frozen(self.rep_out))
        super().__post_init__()

    def __call__(self, x: PyTree, *args: Any, **kwargs: Any) -> PyTree:
        averaging = self.pure.averaging
        if not isinstance(self.module, linen.Module):
            return averaging.average(partial(self.module, **kwargs), x, *args)
        inputs, arguments = averaging.bound(x, args)
        if self.is_initializing():
            self.module(*arguments(inputs), **kwargs)
        module, variables = self.module.unbind()
        rngs = {name: self.make_rng(name) for name in self.scope.rngs}  # type: ignore[union-attr]

        def call(*given: Any) -> PyTree:
            return module.apply(variables, *given, **kwargs, rngs=rngs, mutable=True)[0]

        out = averaging.average(call, x, *args)
        if not self.is_initializing() and any(map(self.is_mutable_collection, variables)):
            self.module(*arguments(inputs), **kwargs)  # under jit, only its changes of state remain
        return out

    @linen.nowrap
    def initialize_carry(self, *args: Any, **kwargs: Any) -> PyTree:
        """That of a recurrent cell. It must be invariant, as Flax's default of zeros is."""
        return self.module.initialize_carry(*args, **kwargs)

    @property
    def num_feature_axes(self) -> int:
        """That of a recurrent cell."""
        return self.module.num_feature_axes


def _frozen(reps: Reps) -> Reps:
    """The same tree, in containers that can be hashed."""
    if isinstance(reps, Mapping):
        return FrozenDict({key: _frozen(own) for key, own in reps.items()})
    return tuple(map(_frozen, reps)) if type(reps) in (list, tuple) else reps
