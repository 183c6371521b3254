"""A linear layer on sets of any size."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError, whole_number
from gequiv.ops.arrays import as_array
from gequiv.ops.numerics import Numerics, per_feature, widened
from gequiv.ops.types import Params, Precision
from gequiv.pure.base import Layer, compiled, set_fields
from gequiv.pure.parameters import ParameterSpec


@dataclass(frozen=True)
class SetLinear(Layer):
    """`gequiv.nn.SetLinear`, with parameters `{"kernel": (2, in, out), "bias": (out,)}`."""

    features_in: int
    features_out: int
    use_bias: bool = True
    precision: Precision = field(default="highest", kw_only=True)

    def __post_init__(self) -> None:
        sizes = {name: getattr(self, name) for name in ("features_in", "features_out")}
        set_fields(self, **{name: whole_number(name, size) for name, size in sizes.items()})

    def parameter_specs(self) -> Params:
        kernel = ParameterSpec((2, self.features_in, self.features_out), self.features_in**-0.5)
        bias = {"bias": ParameterSpec((self.features_out,))} if self.use_bias else {}
        return {"kernel": kernel} | bias

    def apply(self, params: Params, x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        """(..., n, features_in) -> (..., n, features_out). `mask` is (..., n), True where real."""
        x = as_array(x)
        if x.ndim < 2 or x.shape[-1] != self.features_in:
            raise InputError(
                f"The input has shape {x.shape}, and this SetLinear takes sets of elements with "
                f"{self.features_in} features. Give shape (..., elements, {self.features_in})."
            )
        return self._apply(params, x, None if mask is None else _real_elements(mask, x))

    @compiled
    def _apply(self, params: Params, x: jax.Array, real: jax.Array | None) -> jax.Array:
        def unpadded(values: jax.Array) -> jax.Array:
            return values if real is None else jnp.where(real, values, jnp.zeros((), values.dtype))

        x = unpadded(self._in_dtype(params, x))
        numerics, (own, shared) = Numerics(x.dtype, self.precision), params["kernel"]
        total = widened(x).sum(axis=-2, keepdims=True)
        count = x.shape[-2] if real is None else real.sum(axis=-2, keepdims=True)
        mean = total / jnp.maximum(count, 1).astype(total.dtype)
        common = numerics.einsum("...c,cd->...d", mean, shared - own)
        if self.use_bias:
            common += per_feature(params["bias"], common)
        return unpadded(numerics.einsum("...c,cd->...d", x, own) + common)


def _real_elements(mask: ArrayLike, x: jax.Array) -> jax.Array:
    """(..., n, 1) booleans, with as many axes as `x`."""
    mask, shape = as_array(mask), x.shape[:-1]
    leading = zip(mask.shape[-2::-1], shape[-2::-1], strict=False)
    fits = mask.ndim <= len(shape) and all(own in (1, size) for own, size in leading)
    if not fits or mask.shape[-1:] != shape[-1:]:
        raise InputError(
            f"The mask has shape {mask.shape}, and the input {x.shape}. Give one entry for each "
            f"element, True where it is real: shape {shape}."
        )
    is_known = not isinstance(mask, jax.core.Tracer)
    if mask.dtype != bool and is_known and not np.isin(np.asarray(mask), (0, 1)).all():
        raise InputError(
            "The mask has values other than 0 and 1. Give True where an element is real, such as "
            "`mask == 0` for an additive one."
        )
    return jax.lax.broadcast_to_rank(mask.astype(bool)[..., None], x.ndim)
