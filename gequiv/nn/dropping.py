"""The mode and the random keys of a module that has dropout."""

import jax
from flax import nnx

from gequiv.errors import InputError


class DroppingModule(nnx.Module):
    deterministic: bool
    """Whether dropout is switched off. `eval()` sets it, and `train()` clears it."""
    rngs: nnx.RngStream | None
    """The layer's own stream of keys for dropout, or None if it has none."""

    def _dropout_key(
        self, rate: float, deterministic: bool | None, rngs: nnx.Rngs | None
    ) -> jax.Array | None:
        """That of one call, with its own `deterministic` and `rngs`. None if it drops nothing."""
        if rate == 0 or (self.deterministic if deterministic is None else deterministic):
            return None
        stream = self.rngs if rngs is None else rngs["dropout"]
        if stream is None:
            raise InputError("Dropout needs random keys. Pass rngs= to it, or call model.eval().")
        return stream()

    def set_view(self, deterministic: bool | None = None) -> None:
        """Set `deterministic`, unless it is None. `nnx.view` calls this."""
        if deterministic is not None:
            self.deterministic = deterministic
