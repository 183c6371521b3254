"""What the layers on grids do to their inputs first."""

import math

import jax
import jax.numpy as jnp

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.structure.windows import Margins, Windows

_MODES = {"CIRCULAR": "wrap", "REFLECT": "reflect"}


def batched(space: Rep, x: jax.Array) -> tuple[tuple[int, ...], jax.Array]:
    """The batch axes of `(..., *grid, features)`, and the array with them merged into one."""
    if x.ndim <= space.dim:
        raise InputError(
            f"The input has shape {x.shape}, but this layer's grid has {space.dim} axes. Give "
            f"shape (..., {'side, ' * space.dim}{x.shape[-1]})."
        )
    batch = x.shape[: -space.dim - 1]
    return batch, x.reshape(math.prod(batch), *x.shape[len(batch) :])


def padded(windows: Windows, x: jax.Array) -> tuple[jax.Array, Margins]:
    """A batch with the margins that repeat its own cells, and those that are left to fill."""
    margins = windows.margins(x.shape[1:-1])
    if (mode := _MODES.get(str(windows.padding))) is None:
        return x, margins
    return jnp.pad(x, [(0, 0), *margins, (0, 0)], mode), ((0, 0),) * len(margins)
