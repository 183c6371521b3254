"""Normalisation that commutes with the group."""

import dataclasses

import jax
from flax import linen
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.linen.base import DeclaredModule, LayerModule


class BatchNorm(LayerModule, layer=pure.BatchNorm):
    """Batch normalisation over the rows and their images, as a Linen module.

    Its arguments are those of `gequiv.nn.BatchNorm`, without `rngs`. As for Linen's own,
    `use_running_average` defaults to None, and must be given either here or in the call.

    Its parameters are `scale`, with one entry for each orbit, and `bias`, with one for each
    independent invariant vector. One that is switched off or would have no entries is left out. The
    running `mean` and `variance`, each of shape `(rep.dim,)`, are in the collection "batch_stats",
    which must be mutable in training.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> norm = gq.linen.BatchNorm(pair, momentum=0.5, use_running_average=False)
        >>> x = jnp.array([[1.0, 3.0], [1.0, 3.0]])
        >>> y, updated = norm.apply(norm.init(jax.random.key(0), x), x, mutable="batch_stats")
        >>> y.round(3).tolist(), updated["batch_stats"]["mean"].tolist()
        ([[-1.0, 1.0], [-1.0, 1.0]], [1.0, 1.0])
    """

    use_running_average: bool | None = dataclasses.field(default=None, kw_only=True)
    """Whether to use the running statistics, or None if each call says so."""

    def setup(self) -> None:
        """Declare the parameters and the running statistics. Linen calls this itself."""
        super().setup()
        first = self.pure.init_state()
        self._stats = {name: self.variable("batch_stats", name, first.get, name) for name in first}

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
                Give it only if the module was built without it.
            mask: Booleans of shape `(...)`, False for rows that are padding and do not count
                towards the batch's statistics. By default every row counts.

        Returns:
            An array in the shape of `x`.
        """
        state = {name: stat.value for name, stat in self._stats.items()}
        if linen.merge_param("use_running_average", self.use_running_average, use_running_average):
            return self.pure.apply(self._params, x, state, mask=mask)
        if self.is_initializing():  # outside any mapped axis
            return self.pure.apply(self._params, x, state)
        for name, value in self.pure.update(state, x, mask=mask).items():
            self._stats[name].value = value
        return self.pure.apply(self._params, x, mask=mask)


class RMSNorm(LayerModule, layer=pure.RMSNorm):
    """Root-mean-square normalisation with one scale for each orbit, as a Linen module.

    Its arguments are those of `gequiv.nn.RMSNorm`, without `rngs`. Its one parameter is `scale`,
    with an entry for each orbit, which `use_scale=False` leaves out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.linen.RMSNorm(gq.groups.symmetric(2).natural())
        >>> x = jnp.array([1.0, 7.0])
        >>> variables = norm.init(jax.random.key(0), x)
        >>> [round(y, 3) for y in norm.apply(variables, x).tolist()]
        [0.2, 1.4]
    """


class LayerNorm(LayerModule, layer=pure.LayerNorm):
    """Layer normalisation that keeps the symmetry, as a Linen module.

    Its arguments are those of `gequiv.nn.LayerNorm`, without `rngs`. Its parameters are `scale`,
    with one entry for each orbit, and `bias`, with one for each independent invariant vector. One
    that is switched off or would have no entries is left out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.linen.LayerNorm(gq.groups.symmetric(2).natural())
        >>> x = jnp.array([1.0, 7.0])
        >>> variables = norm.init(jax.random.key(0), x)
        >>> [round(y, 3) for y in norm.apply(variables, x).tolist()]
        [-1.0, 1.0]
    """


class Normalizer(DeclaredModule, layer=pure.Normalizer):
    """Standardisation by the running statistics of rows and their images, as a Linen module.

    Its arguments are those of `gequiv.nn.Normalizer`. It has no parameters. Its state is in the
    collection "batch_stats", as `mean` and `variance` of shape `(rep.dim,)` and the scalar `count`.
    Only the method `update` changes it.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.linen.Normalizer(gq.groups.symmetric(2).natural())
        >>> x = jnp.array([[1.0, 3.0]])
        >>> variables = norm.init(jax.random.key(0), x)
        >>> _, variables = norm.apply(variables, x, method="update", mutable="batch_stats")
        >>> variables["batch_stats"]["mean"].tolist(), norm.apply(variables, x).round(3).tolist()
        ([2.0, 2.0], [[-1.0, 1.0]])
    """

    def setup(self) -> None:
        """Declare the statistics, and check any that were given. Linen calls this itself."""
        if (stored := self._given("batch_stats")) is not None:
            self.pure.checked(stored)
        first = self.pure.init()
        self._stats = {name: self.variable("batch_stats", name, first.get, name) for name in first}

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Return `(x - mean) / sqrt(variance + epsilon)` for `x` of shape `(..., rep.dim)`."""
        return self.pure.apply({name: stat.value for name, stat in self._stats.items()}, x)

    def update(self, x: ArrayLike) -> None:
        """Add the rows `x`, of shape `(..., rep.dim)`, and their images to the statistics.

        Call it as `module.apply(variables, x, method="update", mutable="batch_stats")`. It does
        nothing during `init`.
        """
        state = {name: stat.value for name, stat in self._stats.items()}
        if not self.is_initializing():
            for name, value in self.pure.update(state, x).items():
                self._stats[name].value = value
