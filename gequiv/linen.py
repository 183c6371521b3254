"""The layers of `gequiv.nn` as Flax Linen modules, with the same arguments but for `rngs`.

>>> import jax, gequiv as gq
>>> G = gq.groups.symmetric(3)
>>> layer = gq.linen.LENLinear(G.natural(), 2 * G.regular())
>>> variables = layer.init(jax.random.key(0), jnp.ones(3))
>>> jax.tree.map(jnp.shape, variables)
{'params': {'bias': (2,), 'kernel': (6,)}}
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import linen
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.groups import Rep
from gequiv.ops.activations import Activation
from gequiv.ops.types import Params
from gequiv.pure.base import features
from gequiv.pure.network import Dense
from gequiv.pure.symmetrize import Averaging

__all__ = [
    "LEN",
    "Dropout",
    "GroupAveragedMLP",
    "InvariantPool",
    "LENLinear",
    "LayerNorm",
    "Normalizer",
    "RMSNorm",
    "Symmetrize",
]


class _Front(linen.Module):
    _kind: ClassVar[Any]

    def __post_init__(self) -> None:
        self.pure  # noqa: B018  (bad arguments are refused here, not at the first call)
        super().__post_init__()

    @property
    def pure(self) -> Any:
        """The layer from `gequiv.pure` that does the work."""
        names = [field.name for field in dataclasses.fields(self._kind) if field.init]
        return self._kind(**{name: getattr(self, name) for name in names})


class _Layer(_Front, kw_only=True):
    dtype: Any = None
    param_dtype: Any = jnp.float32

    def setup(self) -> None:
        def declare(scope: Any, initial: Params) -> Params:
            if "layers" in initial:
                layers = enumerate(initial["layers"])
                return {"layers": [declare(scope.push(f"layers_{i}"), own) for i, own in layers]}
            return {k: scope.param(k, leaf.draw, self.param_dtype) for k, leaf in initial.items()}

        self._params = declare(self.scope, self.pure.parameter_specs())

    def __call__(self, x: ArrayLike) -> jax.Array:
        """(..., inputs) -> (..., outputs)."""
        return self.pure.apply(self._params, x)


class _Network(_Layer, kw_only=True):
    implementation: str = "auto"
    precision: Any = "highest"

    def risk(self, x: ArrayLike, y: ArrayLike, **options: Any) -> jax.Array:
        """`gequiv.risk`, as `module.apply(variables, x, y, method="risk")`."""
        return self.pure.risk(self._params, x, y, **options)

    def path_norm(self, *, plus_one: bool = True) -> jax.Array:
        """`gequiv.path_norm`, as `module.apply(variables, method="path_norm")`."""
        return self.pure.path_norm(self._params, plus_one=plus_one)

    def to_dense(self) -> Dense:
        """`gequiv.to_dense`, as `module.apply(variables, method="to_dense")`."""
        return self.pure.to_dense(self._params)


class GroupAveragedMLP(_Network):
    """`gequiv.nn.GroupAveragedMLP`, with parameters `w`, `b` and `a`."""

    _kind = pure.GroupAveragedMLP
    rep_in: Rep
    width: int
    rep_out: Rep | None = None
    activation: Activation = "relu"


class LENLinear(_Network):
    """`gequiv.nn.LENLinear`, with parameters `kernel` and `bias`."""

    _kind = pure.LENLinear
    rep_in: Rep
    rep_out: Rep
    use_bias: bool = True


class LEN(_Network):
    """`gequiv.nn.LEN`, with parameters under `layers_0`, `layers_1`, ..."""

    _kind = pure.LEN
    rep_in: Rep
    hidden: Sequence[Rep]
    rep_out: Rep | None = None
    activation: Activation = "relu"
    use_bias: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", self.pure.hidden)  # a tuple, so the module is hashable
        super().__post_init__()


class _Norm(_Layer, kw_only=True):
    epsilon: float = 1e-6
    use_scale: bool = True


class RMSNorm(_Norm):
    """`gequiv.nn.RMSNorm`, with the parameter `scale`."""

    _kind = pure.RMSNorm
    rep: Rep


class LayerNorm(_Norm):
    """`gequiv.nn.LayerNorm`, with parameters `scale` and `bias`."""

    _kind = pure.LayerNorm
    rep: Rep
    _: dataclasses.KW_ONLY
    use_bias: bool = True


class Normalizer(_Front):
    """`gequiv.nn.Normalizer`, with its state in the collection "batch_stats".

    Update it with `module.apply(variables, x, method="update", mutable="batch_stats")`.
    """

    _kind = pure.Normalizer
    rep: Rep
    _: dataclasses.KW_ONLY
    epsilon: float = 1e-8
    axis_name: str | None = None
    param_dtype: Any = jnp.float32

    def setup(self) -> None:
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


class Dropout(_Front):
    """`gequiv.nn.Dropout`. As for Linen's own, say `deterministic` here or in the call."""

    _kind = pure.Dropout
    rep: Rep
    rate: float
    _: dataclasses.KW_ONLY
    deterministic: bool | None = None

    def __call__(self, x: ArrayLike, deterministic: bool | None = None) -> jax.Array:
        """(..., dim) -> (..., dim)."""
        if linen.merge_param("deterministic", self.deterministic, deterministic) or not self.rate:
            return features(x, self.rep)
        return self.pure.apply(self.make_rng("dropout"), x)


class InvariantPool(_Front):
    """`gequiv.nn.InvariantPool`."""

    _kind = pure.InvariantPool
    rep_in: Rep
    reduction: str = "mean"

    def __call__(self, x: ArrayLike) -> jax.Array:
        """(..., dim) -> (..., orbits)."""
        return self.pure.apply(x)


class Symmetrize(linen.Module):
    """`gequiv.nn.Symmetrize`, for a Linen module or a function."""

    module: Callable[..., Any]
    rep_in: Rep
    rep_out: Rep | None = None
    _: dataclasses.KW_ONLY
    chunk_size: int | None = None

    def __call__(self, x: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        averaging = Averaging.of(self.module, self.rep_in, self.rep_out, self.chunk_size)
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
