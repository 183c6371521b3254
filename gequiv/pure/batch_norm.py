"""Batch normalisation by the statistics of the rows and all their images."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError, non_negative
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.types import Params
from gequiv.ops.numerics import common_dtype, per_feature, widened
from gequiv.ops.statistics.moments import RowMoments, row_moments
from gequiv.ops.statistics.padding import CallMask, is_finite, only, read_mask
from gequiv.pure.base import Layer, compiled, features
from gequiv.pure.norms import bias_specs, rescaled, scale_specs
from gequiv.pure.parameters import ParameterSpec, checked_parameters


@dataclass(frozen=True)
class BatchNorm(Layer):
    """Batch normalisation over the rows and their images, as a pure layer.

    Its arguments are those of `gequiv.nn.BatchNorm`, without `rngs` and `use_running_average`. Its
    parameters are a dict with `scale`, with one entry for each orbit, and `bias`, with one for each
    independent invariant vector. One that is switched off or would have no entries is left out.

    The running statistics are a separate state, which `init_state` starts. In training, call
    `apply` without it, and then `update`. In evaluation, pass it to `apply`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.pure.BatchNorm(gq.groups.symmetric(2).natural(), momentum=0.5)
        >>> params, state = norm.init(jax.random.key(0)), norm.init_state()
        >>> x = jnp.array([[1.0, 3.0], [1.0, 3.0]])
        >>> norm.apply(params, x).round(3).tolist(), norm.update(state, x)["mean"].tolist()
        ([[-1.0, 1.0], [-1.0, 1.0]], [1.0, 1.0])
    """

    rep: Rep
    _: KW_ONLY
    momentum: float = 0.99
    epsilon: float = 1e-5
    use_scale: bool = True
    use_bias: bool = True
    axis_name: str | None = None

    def __post_init__(self) -> None:
        require_same_group(self.rep)
        self._settle_dtype(self.rep)
        non_negative("epsilon", self.epsilon)
        if non_negative("momentum", self.momentum) > 1:
            raise InputError(
                "momentum is the share of the old statistics kept, from 0 to 1; got "
                f"{self.momentum}."
            )

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        return scale_specs(self.rep, self.use_scale) | bias_specs(self.rep, self.use_bias)

    def init_state(self) -> Params:
        """Return the running statistics before any batch.

        They are a dict with a `mean` of 0 and a `variance` of 1, each of shape `(rep.dim,)`.
        """
        zeros = jnp.zeros(self.rep.dim, common_dtype(self.param_dtype, jnp.float32))
        return {"mean": zeros, "variance": zeros.real + 1}

    def apply(
        self,
        params: Params,
        x: ArrayLike,
        state: Params | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """Normalise a batch by the running statistics, or else by its own.

        Args:
            params: The parameters, as `init` returns them.
            x: The batch, of shape `(..., rep.dim)`.
            state: The running statistics, from `init_state` or `update`. By default the batch's own
                are used, as in training.
            mask: Booleans of shape `(...)`, False for rows that are padding and do not count
                towards the batch's statistics. By default every row counts.

        Returns:
            An array in the shape of `x`.
        """
        x = features(x, self.rep)
        state = None if state is None else self._checked_state(state)
        real = _real_rows(mask, x, self.axis_name if state is None else None)
        return self._apply(params, x, state, real)

    def update(self, state: Params, x: ArrayLike, *, mask: ArrayLike | None = None) -> Params:
        """Move the running statistics towards those of one more batch.

        Args:
            state: The running statistics so far.
            x: The batch, of shape `(..., rep.dim)`.
            mask: Booleans of shape `(...)`, False for rows that are padding and do not count
                towards the batch's statistics. By default every row counts.

        Returns:
            The new state.
        """
        x, state = features(x, self.rep), self._checked_state(state)
        if jnp.iscomplexobj(x) and not jnp.iscomplexobj(state["mean"]):
            raise InputError(
                "The rows are complex, and this BatchNorm's mean is real. Build it with "
                "param_dtype=jnp.complex64."
            )
        return self._updated(state, x, _real_rows(mask, x, self.axis_name)) if x.size else state

    @compiled
    def _apply(
        self, params: Params, x: jax.Array, state: Params | None, real: CallMask | None
    ) -> jax.Array:
        x = self._in_dtype(params, x)
        wide = widened(x if real is None else only(real.where | is_finite(x), x))
        if state is None:
            _, variance, _, centred = self._moments(wide, real)
        else:
            variance, centred = state["variance"], wide - per_feature(state["mean"], wide)
        scale = jax.lax.rsqrt(variance + self.epsilon)
        y = rescaled(self.rep, params, centred, scale).astype(x.dtype)
        return y if real is None else real.vouched(y)

    @partial(jax.jit, static_argnums=0)
    def _updated(self, state: Params, x: jax.Array, real: CallMask | None) -> Params:
        rows = jax.lax.stop_gradient(x.astype(common_dtype(x, state["mean"])))
        mean, variance, count, _ = self._moments(rows, real)

        def towards(old: jax.Array, new: jax.Array) -> jax.Array:
            return jnp.where(
                count > 0, old + (1 - self.momentum) * (new.astype(old.dtype) - old), old
            )

        moved = jax.tree.map(towards, state, {"mean": mean, "variance": variance})
        return moved if real is None else jax.tree.map(real.vouched, moved)

    def _moments(self, x: jax.Array, real: CallMask | None) -> RowMoments:
        return row_moments(self.rep, x, self.axis_name, None if real is None else real.where)

    def _checked_state(self, state: Params) -> Params:
        specs = dict.fromkeys(("mean", "variance"), ParameterSpec((self.rep.dim,)))
        return checked_parameters(state, specs, self.param_dtype, "BatchNorm's state")


def _real_rows(mask: ArrayLike | None, x: jax.Array, axis_name: str | None) -> CallMask | None:
    if mask is None:
        return None
    mask = as_array(mask)
    if mask.shape not in (x.shape[:-1], (*x.shape[:-1], 1)):
        raise InputError(
            f"The mask has shape {mask.shape}, and the input {x.shape}. Give one entry for each "
            f"row, True where it counts: shape {x.shape[:-1]}."
        )
    real = read_mask(mask, "a row counts", mask.ndim, axis_name)
    return real._replace(where=real.where.reshape(x.shape[:-1]))
