"""Normalisation layers that keep the symmetry."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.nn.base import LayerModule, declared_by, forwarded
from gequiv.pure.batch_norm import BatchNorm as PureBatchNorm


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


class BatchNorm(LayerModule):
    """Standardise a batch by the statistics of its rows and their images, then scale and shift it.

    The mean is invariant and each orbit has one variance, so moving any one row moves only its own
    output. As for `nnx.BatchNorm`, a call in training moves the running `mean` and `variance`, and
    after `model.eval()` a call uses them instead.

    Args:
        rep: The group's action on the features.
        momentum: The share of the running statistics that a batch leaves in place.
        axis_name: Under `shard_map` or `vmap`, the axis whose rows are pooled.
        use_running_average: Whether it starts as after `eval()`.

    >>> import gequiv as gq, jax.numpy as jnp
    >>> norm = gq.nn.BatchNorm(gq.groups.symmetric(2).natural(), momentum=0.5)
    >>> norm(jnp.array([[1.0, 3.0], [1.0, 3.0]])).round(3).tolist(), norm.mean[...].tolist()
    ([[-1.0, 1.0], [-1.0, 1.0]], [1.0, 1.0])
    """

    _names = ("scale", "bias")
    pure: PureBatchNorm
    rep = forwarded("rep")

    @declared_by(PureBatchNorm)
    def __init__(
        self,
        layer: PureBatchNorm,
        *,
        use_running_average: bool = False,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        super().__init__(layer, layer.init(jax.random.key(0)))
        self.use_running_average, state = use_running_average, layer.init_state()
        self.mean, self.variance = nnx.BatchStat(state["mean"]), nnx.BatchStat(state["variance"])

    def __call__(
        self,
        x: ArrayLike,
        use_running_average: bool | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """(..., dim) -> (..., dim). `mask` is (...), and False for rows that are padding."""
        state = {"mean": self.mean[...], "variance": self.variance[...]}
        if self.use_running_average if use_running_average is None else use_running_average:
            return self.pure.apply(self.params, x, state)
        for name, value in self.pure.update(state, x, mask).items():
            getattr(self, name)[...] = value
        return self.pure.apply(self.params, x, None, mask)

    def set_view(self, use_running_average: bool | None = None) -> None:
        """The hook for `nnx.view`."""
        if use_running_average is not None:
            self.use_running_average = use_running_average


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
