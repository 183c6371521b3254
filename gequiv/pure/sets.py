"""A linear layer on sets of any size."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError, whole_number
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.types import Params, Precision
from gequiv.ops.numerics import Numerics, per_feature, widened
from gequiv.ops.statistics.padding import CallMask, only, read_mask
from gequiv.pure.base import Weighted, compiled, set_fields
from gequiv.pure.matrices import Stacked
from gequiv.pure.parameters import ParameterSpec


@dataclass(frozen=True)
class SetLinear(Weighted):
    """An affine map on sets of any size, as a pure layer.

    Its arguments are those of `gequiv.nn.SetLinear`, without `rngs`. Its parameters are a dict with
    `kernel`, of shape `(2, features_in, features_out)`, and `bias`, of shape `(features_out,)`,
    which `use_bias=False` leaves out.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> layer = gq.pure.SetLinear(1, 1, use_bias=False)
        >>> centring = {"kernel": jnp.array([[[1.0]], [[0.0]]])}  # keeps only x - mean
        >>> layer.apply(centring, jnp.array([[1.0], [5.0]])).tolist()
        [[-2.0], [2.0]]
    """

    features_in: int
    features_out: int
    use_bias: bool = True
    precision: Precision = field(default="highest", kw_only=True)

    def __post_init__(self) -> None:
        sizes = {name: getattr(self, name) for name in ("features_in", "features_out")}
        set_fields(self, **{name: whole_number(name, size) for name, size in sizes.items()})
        self._settle_weights()

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        shape = 2, self.features_in, self.features_out
        first, shift = self._initializers()
        kernel = ParameterSpec(shape, shape[1] ** -0.5, initializer=first, matrices=Stacked(shape))
        bias = ParameterSpec((self.features_out,), initializer=shift)
        return {"kernel": kernel} | ({"bias": bias} if self.use_bias else {})

    def apply(self, params: Params, x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        """Apply the layer to each set in a batch.

        Args:
            params: The parameters, as `init` returns them.
            x: The sets, of shape `(..., n, features_in)`.
            mask: Booleans of shape `(..., n)`, True at the real elements. The others may hold
                anything, and come out as zeros. By default all are real.

        Returns:
            An array of shape `(..., n, features_out)`.
        """
        x = as_array(x)
        if x.ndim < 2 or x.shape[-1] != self.features_in:
            raise InputError(
                f"The input has shape {x.shape}, and this SetLinear takes sets of elements with "
                f"{self.features_in} features. Give shape (..., elements, {self.features_in})."
            )
        return self._apply(params, x, None if mask is None else _real_elements(mask, x))

    @compiled
    def _apply(self, params: Params, x: jax.Array, real: CallMask | None) -> jax.Array:
        def unpadded(values: jax.Array) -> jax.Array:
            return values if real is None else only(real.where, values)

        x = unpadded(self._in_dtype(params, x))
        numerics = Numerics(x.dtype, self.precision)
        centred, shared = params["kernel"]
        total = widened(x).sum(axis=-2, keepdims=True)
        count = x.shape[-2] if real is None else real.where.sum(axis=-1)[..., None, None]
        mean = total / jnp.maximum(count, 1).astype(total.dtype)
        common = numerics.einsum("...c,cd->...d", mean, shared - centred)
        if self.use_bias:
            common += per_feature(params["bias"], common)
        y = unpadded(numerics.einsum("...c,cd->...d", x, centred) + common)
        return y if real is None else real.vouched(y)


def _real_elements(mask: ArrayLike, x: jax.Array) -> CallMask:
    """(..., n), with as many leading axes as `x`."""
    mask, shape = as_array(mask), x.shape[:-1]
    leading = zip(mask.shape[-2::-1], shape[-2::-1], strict=False)
    fits = mask.ndim <= len(shape) and all(given in (1, size) for given, size in leading)
    if not fits or mask.shape[-1:] != shape[-1:]:
        raise InputError(
            f"The mask has shape {mask.shape}, and the input {x.shape}. Give one entry for each "
            f"element, True where it is real: shape {shape}."
        )
    return read_mask(mask, "an element is real", len(shape))
