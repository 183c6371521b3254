"""Dropout and pooling over orbits of features."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.errors import InputError
from gequiv.nn.base import declared_by, forwarded
from gequiv.pure.base import features


class Dropout(nnx.Module):
    """Drop whole orbits of features, so that the layer is equivariant for every mask.

    `model.eval()` and `model.train()` switch it off and on, as they do `nnx.Dropout`. Masks come
    from the "dropout" stream of the `rngs` given here or in the call.
    """

    rep = forwarded("rep")
    rate = forwarded("rate")

    @declared_by(pure.Dropout)
    def __init__(
        self, layer: pure.Dropout, *, deterministic: bool = False, rngs: nnx.Rngs | None = None
    ) -> None:
        self.pure = layer
        self.deterministic = deterministic
        self.rngs = nnx.data(None) if rngs is None else rngs["dropout"].fork()

    def __call__(
        self, x: ArrayLike, *, deterministic: bool | None = None, rngs: nnx.Rngs | None = None
    ) -> jax.Array:
        """(..., dim) -> (..., dim)."""
        if self.rate == 0 or (self.deterministic if deterministic is None else deterministic):
            return features(x, self.rep)
        stream = self.rngs if rngs is None else rngs["dropout"]
        if stream is None:
            raise InputError("Dropout needs random keys. Pass rngs= to it, or call model.eval().")
        return self.pure.apply(stream(), x)

    def set_view(self, deterministic: bool | None = None) -> None:
        """The hook for `nnx.view`."""
        if deterministic is not None:
            self.deterministic = deterministic


class InvariantPool(nnx.Module):
    """Reduce each orbit of features to one invariant number, in the order of `rep_in.orbits()`.

    `reduction` is "mean", "sum", "max" or "logmeanexp" for a permutation representation, or "rms"
    for any.

    >>> import gequiv as gq
    >>> pool = gq.nn.InvariantPool(2 * gq.groups.symmetric(3).natural(), "max")
    >>> pool(jax.numpy.arange(6.0)).tolist(), pool.rep_out.dim
    ([2.0, 5.0], 2)
    """

    rep_in = forwarded("rep_in")
    rep_out = forwarded("rep_out")

    @declared_by(pure.InvariantPool)
    def __init__(self, layer: pure.InvariantPool) -> None:
        self.pure = layer

    def __call__(self, x: ArrayLike) -> jax.Array:
        """(..., dim) -> (..., orbits)."""
        return self.pure.apply(x)
