"""Dropout and pooling over orbits of features."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.nn.base import declared_by, forwarded
from gequiv.nn.dropping import DroppingModule
from gequiv.pure.base import features


class Dropout(DroppingModule):
    """Drop whole orbits of features, so that the layer is equivariant for every random mask.

    Use it in place of `nnx.Dropout`, which drops single features and is equivariant only on
    average. As with that one, `model.eval()` switches it off and `model.train()` switches it on.

    A call maps `(..., rep.dim)` to the same shape. Each row gets its own mask, and the features
    that are kept are divided by `1 - rate`. There are no parameters.

    Args:
        rep: The group's action on the features.
        rate: The probability that an orbit is dropped, from 0 to 1.
        deterministic: Whether the layer starts switched off, as after `eval()`. By default it
            starts switched on.
        rngs: An `nnx.Rngs` whose "dropout" stream draws the masks. If it is left out, give one in
            each call that drops features.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> dropout = gq.nn.Dropout(8 * gq.groups.symmetric(2).natural(), 0.5, rngs=nnx.Rngs(0))
        >>> pairs = dropout(jnp.ones(16)).reshape(8, 2).tolist()
        >>> sorted(set(map(tuple, pairs)))  # a pair is dropped or kept as a whole
        [(0.0, 0.0), (2.0, 2.0)]
    """

    rep = forwarded("rep")
    rate = forwarded("rate")

    @declared_by(pure.Dropout)
    def __init__(
        self, layer: pure.Dropout, *, deterministic: bool = False, rngs: nnx.Rngs | None = None
    ) -> None:
        self.pure = layer
        """The layer from `gequiv.pure` that does the work."""
        self.deterministic = deterministic
        self.rngs = nnx.data(None) if rngs is None else rngs["dropout"].fork()

    def __call__(
        self, x: ArrayLike, *, deterministic: bool | None = None, rngs: nnx.Rngs | None = None
    ) -> jax.Array:
        """Drop random orbits from each row.

        Args:
            x: The rows, of shape `(..., rep.dim)`.
            deterministic: Whether to return `x` as it is. By default the attribute of that name
                decides.
            rngs: An `nnx.Rngs` whose "dropout" stream draws the mask, in place of the layer's own.

        Returns:
            An array in the shape of `x`.

        Raises:
            InputError: If a mask is needed, and neither the layer nor the call was given `rngs`.
        """
        key = self._dropout_key(self.rate, deterministic, rngs)
        return features(x, self.rep) if key is None else self.pure.apply(key, x)


class InvariantPool(nnx.Module):
    """Reduce each orbit of features to one invariant number.

    Use it to pass from equivariant layers to ordinary ones, since any function of its output is
    invariant. For a learnt linear map to invariant outputs, use a `LENLinear` to `G.trivial(n)`.

    A call maps `(..., rep_in.dim)` to `(..., orbits)`, in the order of `rep_in.orbits()`. There are
    no parameters.

    Args:
        rep_in: The group's action on the inputs.
        reduction: "mean" (the default), "sum", "max" or "logmeanexp" for a permutation
            representation, or "rms", the root mean square, for any representation.

    Raises:
        InputError: If the group changes the signs of features or mixes them, and the reduction is
            not "rms".

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pool = gq.nn.InvariantPool(2 * gq.groups.symmetric(3).natural(), "max")
        >>> pool(jnp.arange(6.0)).tolist(), pool.rep_out.dim
        ([2.0, 5.0], 2)
    """

    rep_in = forwarded("rep_in")
    rep_out = forwarded("rep_out")

    @declared_by(pure.InvariantPool)
    def __init__(self, layer: pure.InvariantPool) -> None:
        self.pure = layer
        """The layer from `gequiv.pure` that does the work."""

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Pool `x` of shape `(..., rep_in.dim)`, giving `(..., orbits)`."""
        return self.pure.apply(x)
