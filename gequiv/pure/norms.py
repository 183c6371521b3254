"""Normalisation that commutes with the group."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.averages import group_mean, orbit_numbers
from gequiv.groups.group import require_same_group
from gequiv.ops.linear import dense, layout
from gequiv.ops.linear.features import as_given
from gequiv.ops.numerics import common_dtype, per_feature, squared, unrounded, widened
from gequiv.ops.orbits import invariant_part, mean_squares
from gequiv.ops.types import DType, Params, PyTree
from gequiv.pure.base import Layer, compiled, features
from gequiv.pure.parameters import ParameterSpec, checked_parameters


@dataclass(frozen=True)
class RMSNorm(Layer):
    """`gequiv.nn.RMSNorm`, with parameters `{"scale": (orbits,)}`."""

    rep: Rep
    _: KW_ONLY
    epsilon: float = 1e-6
    use_scale: bool = True

    def __post_init__(self) -> None:
        require_same_group(self.rep)

    @cached_property
    def _labels(self) -> np.ndarray:
        return orbit_numbers(self.rep)

    def parameter_specs(self) -> Params:
        return (
            {"scale": ParameterSpec((int(self._labels.max()) + 1,), mean=1.0)}
            if self.use_scale
            else {}
        )

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        x = self._input(params, x, self.rep)
        return self._normalized(params, widened(x)).astype(x.dtype)

    def _normalized(self, params: Params, x: jax.Array) -> jax.Array:
        if self.rep.is_orthogonal:
            squares = squared(x)
        else:
            squares = squared(x, partial(mean_squares, self.rep))[..., self._labels]
        x = x * jax.lax.rsqrt(squares.mean(axis=-1, keepdims=True) + self.epsilon).astype(x.dtype)
        return x * per_feature(params["scale"][self._labels], x) if self.use_scale else x


@dataclass(frozen=True, kw_only=True)
class LayerNorm(RMSNorm):
    """`gequiv.nn.LayerNorm`, with parameters `{"scale": (orbits,), "bias": (biases,)}`."""

    use_bias: bool = True

    def parameter_specs(self) -> Params:
        biases = layout.weight_count(self._one, self.rep) if self.use_bias else 0
        return super().parameter_specs() | ({"bias": ParameterSpec((biases,))} if biases else {})

    @cached_property
    def _one(self) -> Rep:
        return self.rep.group.trivial()

    @cached_property
    def _centring(self) -> tuple[np.ndarray, np.ndarray]:
        """The invariant parts of the all-ones direction and of the mean, scaled to project."""
        ones = np.ones(self.rep.dim)
        direction, functional = group_mean(self.rep, ones), group_mean(self.rep.dual(), ones)
        overlap = direction @ functional
        return direction, functional / overlap if abs(overlap) > 1e-6 else 0 * functional

    def _normalized(self, params: Params, x: jax.Array) -> jax.Array:
        direction, functional = (per_feature(vector, x) for vector in self._centring)
        centred = x - (x * functional).sum(axis=-1, keepdims=True) * direction
        out = super()._normalized(params, centred)
        if "bias" not in params:
            return out
        bias = dense.matrix(as_given(self._one), as_given(self.rep), params["bias"])[0]
        return out + per_feature(bias, out)


@dataclass(frozen=True)
class Normalizer:
    """`gequiv.nn.Normalizer`, with state `{"mean": (dim,), "variance": (dim,), "count": ()}`."""

    rep: Rep
    _: KW_ONLY
    epsilon: float = 1e-8
    axis_name: str | None = None
    param_dtype: DType = jnp.float32

    def __post_init__(self) -> None:
        require_same_group(self.rep)

    def init(self) -> Params:
        """The state before any rows, in which `apply` changes nothing."""
        zeros = jnp.zeros(self.rep.dim, jax.dtypes.canonicalize_dtype(self.param_dtype))
        return {"mean": zeros, "variance": zeros.real + 1, "count": widened(zeros.real[0])}

    def checked(self, state: Params) -> Params:
        """`state` as `init` gives it. A missing, unknown or misshapen entry is refused by name."""
        vector = ParameterSpec((self.rep.dim,))
        specs = {"mean": vector, "variance": vector, "count": ParameterSpec(())}
        return checked_parameters(state, specs, self.param_dtype, "Normalizer")

    def update(self, state: Params, x: ArrayLike) -> Params:
        """The state after the (..., dim) rows `x`, and their images, have been counted too."""
        return self._update(state, features(x, self.rep))

    @compiled
    def _update(self, state: Params, x: jax.Array) -> Params:
        if jnp.iscomplexobj(x) and not jnp.iscomplexobj(state["mean"]):
            raise InputError(
                "The rows are complex, and this Normalizer's mean is real. Build it with "
                "param_dtype=jnp.complex64."
            )
        dtype = common_dtype(x, state["mean"], jnp.float32)
        rows = jax.lax.stop_gradient(x.astype(dtype).reshape(-1, self.rep.dim))
        old = {name: value.real.astype(jnp.finfo(dtype).dtype) for name, value in state.items()}
        old["mean"] = state["mean"].astype(dtype)
        if not len(rows):
            return state

        def total(values: PyTree) -> jax.Array:
            return values if self.axis_name is None else jax.lax.psum(values, self.axis_name)

        def squares(values: jax.Array) -> jax.Array:
            return squared(values, partial(mean_squares, self.rep))[..., orbit_numbers(self.rep)]

        count = total(len(rows))
        mean = invariant_part(self.rep, total(rows.sum(axis=0)) / count)
        variance = total(squares(rows - mean[None]).sum(axis=0)) / count
        share, gap = count / (old["count"] + count), mean - old["mean"]
        merged = {
            "mean": old["mean"] + share.astype(dtype) * gap,
            "variance": (1 - share) * (old["variance"] + share * squares(gap)) + share * variance,
            "count": old["count"] + count,
        }
        return {name: value.astype(state[name].dtype) for name, value in merged.items()}

    def apply(self, state: Params, x: ArrayLike) -> jax.Array:
        """(..., dim) -> (..., dim)."""
        return self._apply(state, features(x, self.rep))

    @compiled
    def _apply(self, state: Params, x: jax.Array) -> jax.Array:
        x = x.astype(common_dtype(unrounded(x), state["mean"]))
        scale = jax.lax.rsqrt(state["variance"] + self.epsilon)
        return (x - per_feature(state["mean"], x)) * per_feature(scale, x)
