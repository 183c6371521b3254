"""Normalisation that commutes with the group."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError, non_negative
from gequiv.groups import Rep
from gequiv.groups.bases.averages import group_mean
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.types import DType, Params
from gequiv.ops.indexing.memory_order import stored
from gequiv.ops.linear import dense, layout
from gequiv.ops.linear.features import as_given
from gequiv.ops.numerics import common_dtype, per_feature, unrounded, widened
from gequiv.ops.statistics.moments import feature_squares, orbit_squares, row_moments
from gequiv.ops.statistics.orbits import on_features, orbit_count
from gequiv.pure.base import Layer, compiled, dtype_for, features, set_fields
from gequiv.pure.parameters import ParameterSpec, checked_parameters


@dataclass(frozen=True)
class RMSNorm(Layer):
    """Root-mean-square normalisation with one scale for each orbit, as a pure layer.

    Its arguments are those of `gequiv.nn.RMSNorm`, without `rngs`. Its one parameter is `scale`,
    with an entry for each orbit, which `use_scale=False` leaves out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.pure.RMSNorm(gq.groups.symmetric(2).natural())
        >>> params = norm.init(jax.random.key(0))
        >>> [round(y, 3) for y in norm.apply(params, jnp.array([1.0, 7.0])).tolist()]
        [0.2, 1.4]
    """

    rep: Rep
    _: KW_ONLY
    epsilon: float = 1e-6
    use_scale: bool = True

    def __post_init__(self) -> None:
        require_same_group(self.rep)
        non_negative("epsilon", self.epsilon)
        self._settle_dtype(self.rep)

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        return scale_specs(self.rep, self.use_scale)

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        x = self._input(params, x, self.rep)
        return rescaled(self.rep, params, self._normalized(widened(x))).astype(x.dtype)

    def _normalized(self, x: jax.Array) -> jax.Array:
        mean = feature_squares(self.rep, x).mean(axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(mean + self.epsilon).astype(x.dtype)


@dataclass(frozen=True, kw_only=True)
class LayerNorm(RMSNorm):
    """Layer normalisation that keeps the symmetry, as a pure layer.

    Its arguments are those of `gequiv.nn.LayerNorm`, without `rngs`. Its parameters are `scale`,
    with one entry for each orbit, and `bias`, with one for each independent invariant vector. One
    that is switched off or would have no entries is left out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.pure.LayerNorm(gq.groups.symmetric(2).natural())
        >>> params = norm.init(jax.random.key(0))
        >>> [round(y, 3) for y in norm.apply(params, jnp.array([1.0, 7.0])).tolist()]
        [-1.0, 1.0]
    """

    use_bias: bool = True

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        return super().parameter_specs() | bias_specs(self.rep, self.use_bias)

    @cached_property
    def _centring(self) -> tuple[np.ndarray, np.ndarray]:
        """The invariant parts of the all-ones direction and of the mean, scaled to project."""
        ones = np.ones(self.rep.dim)
        direction, functional = group_mean(self.rep, ones), group_mean(self.rep.dual(), ones)
        overlap = direction @ functional
        return direction, functional / overlap if abs(overlap) > 1e-6 else 0 * functional

    def _normalized(self, x: jax.Array) -> jax.Array:
        direction, functional = (per_feature(vector, x) for vector in self._centring)
        return super()._normalized(x - (x * functional).sum(axis=-1, keepdims=True) * direction)


def scale_specs(rep: Rep, is_used: bool) -> Params:
    return {"scale": ParameterSpec((orbit_count(rep),), mean=1.0)} if is_used else {}


def bias_specs(rep: Rep, is_used: bool) -> Params:
    biases = layout.weight_count(rep.group.trivial(), rep) if is_used else 0
    return {"bias": ParameterSpec((biases,))} if biases else {}


def rescaled(rep: Rep, params: Params, x: jax.Array, factors: jax.Array | None = None) -> jax.Array:
    """`x * factors`, with a scale for each orbit and an invariant bias, if `params` has them."""
    if "scale" in params:
        scale = on_features(rep, params["scale"]).astype(x.dtype)
        factors = scale if factors is None else scale * factors.astype(x.dtype)
    if factors is not None:
        x *= per_feature(stored(factors), x)
    if "bias" not in params:
        return x
    bias = dense.matrix(as_given(rep.group.trivial()), as_given(rep), params["bias"])[0]
    return x + per_feature(stored(bias), x)


@dataclass(frozen=True)
class Normalizer:
    """Standardisation by the running statistics of rows and their images, as a pure layer.

    Its arguments are those of `gequiv.nn.Normalizer`. It has no parameters, so `init` takes no key
    and returns a state, which `apply` takes in their place. That is a dict with `mean` and
    `variance` of shape `(rep.dim,)` and the scalar `count`.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.pure.Normalizer(gq.groups.symmetric(2).natural())
        >>> x = jnp.array([[1.0, 3.0]])
        >>> state = norm.update(norm.init(), x)
        >>> state["mean"].tolist(), norm.apply(state, x).round(3).tolist()
        ([2.0, 2.0], [[-1.0, 1.0]])
    """

    rep: Rep
    _: KW_ONLY
    epsilon: float = 1e-8
    axis_name: str | None = None
    param_dtype: DType = jnp.float32

    def __post_init__(self) -> None:
        require_same_group(self.rep)
        set_fields(self, epsilon=non_negative("epsilon", self.epsilon))
        set_fields(self, param_dtype=dtype_for(self.param_dtype, self.rep))

    def init(self) -> Params:
        """Return the state before any rows, with a mean of 0, a variance of 1 and a count of 0."""
        zeros = jnp.zeros(self.rep.dim, jax.dtypes.canonicalize_dtype(self.param_dtype))
        return {"mean": zeros, "variance": zeros.real + 1, "count": widened(zeros.real[0])}

    def checked(self, state: Params) -> Params:
        """Return `state` in the form that `init` gives, as a plain dict of arrays.

        Raises:
            InputError: If an entry is missing, unknown or of the wrong shape. The message names it.
        """
        vector = ParameterSpec((self.rep.dim,))
        specs = {"mean": vector, "variance": vector, "count": ParameterSpec(())}
        return checked_parameters(state, specs, self.param_dtype, "Normalizer")

    def update(self, state: Params, x: ArrayLike) -> Params:
        """Return `state` with the rows `x`, of shape `(..., rep.dim)`, and their images added."""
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
        mean, variance, count, _ = row_moments(self.rep, rows, self.axis_name)
        share, gap = count / (old["count"] + count), mean - old["mean"]
        spread = old["variance"] + share * orbit_squares(self.rep, gap)
        merged = {
            "mean": old["mean"] + share.astype(dtype) * gap,
            "variance": (1 - share) * spread + share * variance,
            "count": old["count"] + count,
        }
        return {name: value.astype(state[name].dtype) for name, value in merged.items()}

    def apply(self, state: Params, x: ArrayLike) -> jax.Array:
        """Return `(x - mean) / sqrt(variance + epsilon)` for `x` of shape `(..., rep.dim)`.

        The mean and the variance are those in `state`, and the result has the shape of `x`.
        """
        return self._apply(state, features(x, self.rep))

    @compiled
    def _apply(self, state: Params, x: jax.Array) -> jax.Array:
        x = x.astype(common_dtype(unrounded(x), state["mean"]))
        scale = jax.lax.rsqrt(state["variance"] + self.epsilon)
        return (x - per_feature(state["mean"], x)) * per_feature(scale, x)
