"""Normalisation layers that keep the symmetry."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.nn.base import LayerModule, declared_by, forwarded
from gequiv.pure.batch_norm import BatchNorm as PureBatchNorm


class RMSNorm(LayerModule):
    """Divide each row by its root mean square, then scale each orbit by a learnt factor.

    Use it in place of `nnx.RMSNorm`, whose separate scale for each feature would break the
    symmetry. `LayerNorm` also removes the mean. For a representation that is not orthogonal, the
    mean square runs over the row's images under the group too.

    A call maps `(..., rep.dim)` to the same shape. The parameter `scale` has one entry for each
    orbit, and starts at 1.

    Args:
        rep: The group's action on the features.
        epsilon: What is added to the mean square before its root is taken, by default 1e-6.
        use_scale: Whether to learn the factors, as it does by default.
        rngs: Optional and unused, since the initial parameters are not random.
        dtype, param_dtype: As for every layer; see `gequiv.nn`.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.nn.RMSNorm(gq.groups.symmetric(2).natural())
        >>> [round(y, 3) for y in norm(jnp.array([1.0, 7.0])).tolist()], norm.scale.shape
        ([0.2, 1.4], (1,))
    """

    _names = ("scale",)
    scale: nnx.Param | None
    """One factor for each orbit, or None under `use_scale=False`."""
    rep = forwarded("rep")

    @declared_by(pure.RMSNorm)
    def __init__(self, layer: pure.RMSNorm, *, rngs: nnx.Rngs | None = None) -> None:
        super().__init__(layer, layer.init(jax.random.key(0)))


class LayerNorm(LayerModule):
    """Centre each row, normalise it as `RMSNorm` does, and add a learnt invariant bias.

    Use it in place of `nnx.LayerNorm`. On a permutation representation it is the usual layer norm,
    with one scale and one bias for each orbit. Features whose sign can flip have no mean to remove,
    and get no bias.

    A call maps `(..., rep.dim)` to the same shape. The parameter `scale` has one entry for each
    orbit, and starts at 1. The parameter `bias` has one for each independent invariant vector, and
    starts at 0.

    Args:
        rep: The group's action on the features.
        epsilon: What is added to the variance before its root is taken, by default 1e-6.
        use_scale: Whether to learn a factor for each orbit, as it does by default.
        use_bias: Whether to learn a bias, as it does by default.
        rngs: Optional and unused, since the initial parameters are not random.
        dtype, param_dtype: As for every layer; see `gequiv.nn`.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.nn.LayerNorm(gq.groups.symmetric(2).natural())
        >>> [round(y, 3) for y in norm(jnp.array([1.0, 7.0])).tolist()], norm.scale.shape
        ([-1.0, 1.0], (1,))
    """

    _names = ("scale", "bias")
    scale: nnx.Param | None
    """One factor for each orbit, or None under `use_scale=False`."""
    bias: nnx.Param | None
    """The bias's free weights as a flat vector, or None if there are none."""
    rep = forwarded("rep")

    @declared_by(pure.LayerNorm)
    def __init__(self, layer: pure.LayerNorm, *, rngs: nnx.Rngs | None = None) -> None:
        super().__init__(layer, layer.init(jax.random.key(0)))


class BatchNorm(LayerModule):
    """Standardise a batch by the statistics of its rows and their images, then scale and shift it.

    Use it in place of `nnx.BatchNorm`. The mean is invariant and each orbit has one variance, so
    moving any one row by the group moves only that row's output. As for `nnx.BatchNorm`, a call in
    training updates the running statistics, and after `model.eval()` a call uses them instead of
    the batch's. To standardise a model's inputs, use `Normalizer`.

    A call maps `(..., rep.dim)` to the same shape, and takes its statistics over all leading axes.
    The parameters `scale` and `bias` are as in `LayerNorm`. The running `mean` and `variance` are
    `nnx.BatchStat` variables of shape `(rep.dim,)`.

    Args:
        rep: The group's action on the features.
        momentum: The share of the running statistics that a batch leaves in place, from 0 to 1. By
            default it is 0.99.
        epsilon: What is added to the variance before its root is taken, by default 1e-5.
        use_scale: Whether to learn a factor for each orbit, as it does by default.
        use_bias: Whether to learn an invariant bias, as it does by default.
        axis_name: Under `shard_map` or `vmap`, the name of the axis whose rows are pooled. By
            default there is none.
        use_running_average: Whether the layer starts as it would be after `eval()`. By default it
            starts in training.
        rngs: Optional and unused, since the initial parameters are not random.
        dtype, param_dtype: As for every layer; see `gequiv.nn`.

    Example:
        Both features have the mean 2, since each row counts together with its swapped image.

        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.nn.BatchNorm(gq.groups.symmetric(2).natural(), momentum=0.5)
        >>> norm(jnp.array([[1.0, 3.0], [1.0, 3.0]])).round(3).tolist()
        [[-1.0, 1.0], [-1.0, 1.0]]
        >>> norm.mean[...].tolist()  # halfway from 0 to 2
        [1.0, 1.0]
    """

    _names = ("scale", "bias")
    pure: PureBatchNorm
    """The layer from `gequiv.pure` that does the work, and whose methods take `params`."""
    scale: nnx.Param | None
    """One factor for each orbit, or None under `use_scale=False`."""
    bias: nnx.Param | None
    """The bias's free weights as a flat vector, or None if there are none."""
    mean: nnx.BatchStat
    """The running mean, of shape `(rep.dim,)`. It is invariant, and starts at 0."""
    variance: nnx.BatchStat
    """The running variance, of shape `(rep.dim,)`. It is equal within an orbit, and starts at 1."""
    use_running_average: bool
    """Whether a call uses the running statistics. `eval()` sets it, and `train()` clears it."""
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
        self.use_running_average = use_running_average
        state = layer.init_state()
        self.mean, self.variance = nnx.BatchStat(state["mean"]), nnx.BatchStat(state["variance"])

    def __call__(
        self,
        x: ArrayLike,
        use_running_average: bool | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """Normalise a batch and, in training, update the running statistics.

        Args:
            x: The batch, of shape `(..., rep.dim)`.
            use_running_average: Whether to use the running statistics and leave them as they are.
                By default the attribute of that name decides.
            mask: Booleans of shape `(...)`, False for rows that are padding and do not count
                towards the statistics. By default every row counts.

        Returns:
            An array in the shape of `x`.
        """
        state = {"mean": self.mean[...], "variance": self.variance[...]}
        if self.use_running_average if use_running_average is None else use_running_average:
            return self.pure.apply(self.params, x, state, mask=mask)
        for name, value in self.pure.update(state, x, mask=mask).items():
            getattr(self, name)[...] = value
        return self.pure.apply(self.params, x, mask=mask)

    def set_view(self, use_running_average: bool | None = None) -> None:
        """Set `use_running_average`, unless it is None. `nnx.view` calls this."""
        if use_running_average is not None:
            self.use_running_average = use_running_average


class Normalizer(nnx.Module):
    """Standardise inputs by the running statistics of all rows seen so far and of their images.

    Use it on a model's inputs when their scale is not known beforehand, as with observations in
    reinforcement learning. Unlike `BatchNorm`, it weighs all rows equally, and a call never changes
    its statistics: only `update` does. To convert the statistics of another normaliser, use
    `gequiv.symmetrize_moments`.

    A call maps `(..., rep.dim)` to the same shape. There are no parameters. The state is three
    `nnx.BatchStat` variables, `mean` and `variance` of shape `(rep.dim,)` and the scalar `count`.

    Args:
        rep: The group's action on the features.
        epsilon: What is added to the variance before its root is taken, by default 1e-8.
        axis_name: Under `shard_map` or `vmap`, the name of the axis whose rows `update` pools. By
            default there is none.
        param_dtype: The type that the statistics are stored in. By default it is float32, or
            complex64 for the mean if the representation is complex.

    Example:
        This group swaps the first two features, and negates the third.

        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.nn.Normalizer(gq.Rep.from_permutations([[1, 0, 2]], signs=[[1, 1, -1]]))
        >>> norm.update(jnp.array([[1.0, 3.0, 2.0], [3.0, 5.0, 4.0]]))
        >>> norm.mean[...].tolist(), norm.variance[...].tolist()
        ([3.0, 3.0, 0.0], [2.0, 2.0, 10.0])
    """

    mean: nnx.BatchStat
    """The running mean, of shape `(rep.dim,)`. It is invariant, and starts at 0."""
    variance: nnx.BatchStat
    """The running variance, of shape `(rep.dim,)`. It is equal within an orbit, and starts at 1."""
    count: nnx.BatchStat
    """The number of rows counted so far, as a floating-point scalar."""
    rep = forwarded("rep")

    @declared_by(pure.Normalizer)
    def __init__(self, layer: pure.Normalizer) -> None:
        self.pure = layer
        """The layer from `gequiv.pure` that does the work."""
        state = layer.init()
        self.mean = nnx.BatchStat(state["mean"])
        self.variance = nnx.BatchStat(state["variance"])
        self.count = nnx.BatchStat(state["count"])

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Return `(x - mean) / sqrt(variance + epsilon)` for `x` of shape `(..., rep.dim)`."""
        return self.pure.apply(self._state(), x)

    def update(self, x: ArrayLike) -> None:
        """Add the rows `x`, of shape `(..., rep.dim)`, and their images to the statistics."""
        for name, value in self.pure.update(self._state(), x).items():
            getattr(self, name)[...] = value

    def _state(self) -> dict[str, jax.Array]:
        return {"mean": self.mean[...], "variance": self.variance[...], "count": self.count[...]}
