"""Normalisation layers that keep the symmetry."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.nn.base import LayerModule, declared_by, forwarded


class RMSNorm(LayerModule):
    """Divide each row by its root mean square, then scale each orbit by a learnt factor.

    For a representation that is not orthogonal, the mean runs over the row's images too.
    Initialisation is not random, so `rngs` is optional.
    """

    _names = ("scale",)
    rep = forwarded("rep")

    @declared_by(pure.RMSNorm)
    def __init__(self, layer: pure.RMSNorm, *, rngs: nnx.Rngs | None = None) -> None:
        super().__init__(layer, layer.init(jax.random.key(0)))


class LayerNorm(LayerModule):
    """`RMSNorm` after centring each row, with an invariant bias.

    On a permutation representation this is the usual layer norm, with one scale and bias an orbit.
    Features whose sign can flip have no mean to remove, and get no bias.

    >>> import gequiv as gq, jax.numpy as jnp
    >>> norm = gq.nn.LayerNorm(16 * gq.groups.dihedral(4).regular())
    >>> norm(jnp.ones((5, 128))).shape, norm.scale.shape
    ((5, 128), (16,))
    """

    _names = ("scale", "bias")
    rep = forwarded("rep")

    @declared_by(pure.LayerNorm)
    def __init__(self, layer: pure.LayerNorm, *, rngs: nnx.Rngs | None = None) -> None:
        super().__init__(layer, layer.init(jax.random.key(0)))


class Normalizer(nnx.Module):
    """Standardise inputs by the running statistics of the rows seen so far and of their images.

    Calling it never changes them; `update` does. `mean` and `variance`, each (dim,), and `count`
    are `nnx.BatchStat`s. Under `shard_map` or `vmap`, `axis_name` pools the rows of that axis.

    >>> import gequiv as gq, jax.numpy as jnp
    >>> norm = gq.nn.Normalizer(gq.Rep.from_permutations([[1, 0, 2]], [[1, 1, -1]]))
    >>> norm.update(jnp.array([[1.0, 3.0, 2.0], [3.0, 5.0, 4.0]]))
    >>> norm.mean[...].tolist(), norm.variance[...].tolist()
    ([3.0, 3.0, 0.0], [2.0, 2.0, 10.0])
    """

    rep = forwarded("rep")

    @declared_by(pure.Normalizer)
    def __init__(self, layer: pure.Normalizer) -> None:
        self.pure, state = layer, layer.init()
        self.mean = nnx.BatchStat(state["mean"])
        self.variance = nnx.BatchStat(state["variance"])
        self.count = nnx.BatchStat(state["count"])

    def __call__(self, x: ArrayLike) -> jax.Array:
        """(..., dim) -> (..., dim)."""
        return self.pure.apply(self._state(), x)

    def update(self, x: ArrayLike) -> None:
        """Count the (..., dim) rows `x`."""
        for name, value in self.pure.update(self._state(), x).items():
            getattr(self, name)[...] = value

    def _state(self) -> dict[str, jax.Array]:
        return {"mean": self.mean[...], "variance": self.variance[...], "count": self.count[...]}
