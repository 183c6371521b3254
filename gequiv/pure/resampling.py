"""Layers without parameters that make a grid coarser or finer."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError, suggest
from gequiv.groups import Rep
from gequiv.groups.catalogue.grids import Shape, integer_matrices, per_axis
from gequiv.groups.group import require_same_group
from gequiv.groups.structure.windows import Padding, Windows, read_padding, require_alike
from gequiv.ops.numerics import floating, widened
from gequiv.pure.base import PicklesFields, features, set_fields
from gequiv.pure.grids import batched, padded


@dataclass(frozen=True)
class Pool(PicklesFields):
    """The maximum or the mean of each window of a grid, as a pure layer.

    Its arguments are those of `gequiv.nn.Pool`. It has no parameters and no `init`, and `apply`
    takes the input alone.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("chain")
        >>> pool = gq.pure.Pool(space, space.group.trivial(), 2)
        >>> pool.apply(jnp.array([[1.0], [4.0], [3.0], [2.0]])).tolist()
        [[4.0], [3.0]]
    """

    space: Rep
    rep: Rep
    window: int | Sequence[int]
    strides: int | Sequence[int] | None = None
    reduction: str = "max"
    _: KW_ONLY
    padding: Padding = "VALID"

    def __post_init__(self) -> None:
        require_same_group(self.space, self.rep)
        if self.reduction not in (known := ("max", "mean")):
            advice = suggest(self.reduction, known)
            raise InputError(f"Unknown reduction {self.reduction!r}. {advice}")
        if self.reduction == "max" and not self.rep.is_permutation:
            raise InputError(
                "The maximum of a window keeps the symmetry only if the group permutes the "
                "features without changing signs or mixing them. Use reduction='mean'."
            )
        windows = self._windows
        is_wide = (
            not isinstance(windows.padding, str)
            and (np.max(windows.padding, 1) >= windows.size).any()
        )
        if self.reduction == "max" and is_wide:
            raise InputError(
                f"With padding={self.padding!r}, a window could hold no cell, and so no maximum. "
                "Pad each end by less than the window's side."
            )
        set_fields(self, window=windows.size, strides=windows.strides, padding=windows.padding)

    @cached_property
    def _windows(self) -> Windows:
        size, axes = _box(self.space, "window", self.window), self.space.dim
        strides = size if self.strides is None else per_axis("strides", self.strides, axes)
        padding = read_padding(self.padding, axes)
        return Windows(self.space, size, strides, padding, size_name="window")

    def apply(self, x: ArrayLike) -> jax.Array:
        """Pool `x` of shape `(..., *grid, rep.dim)`, giving `(..., *new_grid, rep.dim)`."""
        return self._apply(features(x, self.rep))

    @partial(jax.jit, static_argnums=0)
    def _apply(self, x: jax.Array) -> jax.Array:
        batch, x = batched(self.space, floating(x))
        self._windows.require_fitting(x.shape[1:-1])
        x, margins = padded(self._windows, x)
        size, strides = self._windows.size, self._windows.strides
        margins = (0, 0), *margins, (0, 0)
        if self.reduction == "mean":
            windows = (1, *size, 1), (1, *strides, 1), margins
            y = jax.lax.reduce_window(widened(x), 0.0, jax.lax.add, *windows) / math.prod(size)
        elif jnp.iscomplexobj(x):
            raise InputError("Complex numbers have no maximum. Pool abs(x), or take the mean.")
        else:
            y = _maxima(jnp.pad(x, margins, constant_values=-np.inf), size, strides)
        return y.astype(x.dtype).reshape(*batch, *y.shape[1:])


@dataclass(frozen=True)
class Upsample(PicklesFields):
    """A grid that is finer by a whole factor, as a pure layer.

    Its arguments are those of `gequiv.nn.Upsample`. It has no parameters and no `init`, and `apply`
    takes the input alone.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("chain")
        >>> up = gq.pure.Upsample(space, space.group.trivial(), 2, "linear")
        >>> up.apply(jnp.array([[0.0], [4.0]])).tolist()
        [[0.0], [1.0], [3.0], [4.0]]
    """

    space: Rep
    rep: Rep
    factor: int | Sequence[int]
    method: str = "nearest"

    def __post_init__(self) -> None:
        require_same_group(self.space, self.rep)
        if self.method not in (known := ("nearest", "linear")):
            raise InputError(f"Unknown method {self.method!r}. {suggest(self.method, known)}")
        set_fields(self, factor=_box(self.space, "factor", self.factor))

    def apply(self, x: ArrayLike) -> jax.Array:
        """Enlarge `x` of shape `(..., *grid, rep.dim)`, giving `(..., *new_grid, rep.dim)`."""
        return self._apply(features(x, self.rep))

    @partial(jax.jit, static_argnums=0)
    def _apply(self, x: jax.Array) -> jax.Array:
        batch, x = batched(self.space, floating(x))
        factors = np.broadcast_to(self.factor, self.space.dim)
        if self.method == "linear":
            x = jax.image.resize(x, np.multiply(x.shape, (1, *factors, 1)).tolist(), "linear")
        else:
            for axis, factor in enumerate(factors.tolist(), 1):
                x = jnp.repeat(x, factor, axis)
        return x.reshape(*batch, *x.shape[1:])


def _maxima(x: jax.Array, size: Shape, strides: Shape) -> jax.Array:
    """The gradient of `reduce_window` is slow on a CPU, and adds in no fixed order on a GPU."""
    if size == strides and not np.mod(x.shape[1:-1], size).any():
        for axis in range(len(size), 0, -1):  # a sharded array is split one axis at a time
            split = x.shape[axis] // size[axis - 1], size[axis - 1]
            x = x.reshape(*x.shape[:axis], *split, *x.shape[axis + 1 :])
        return x.max(range(2, x.ndim - 1, 2))
    for axis, (side, stride) in enumerate(zip(size, strides, strict=True), 1):
        starts = x.shape[axis] - side + 1
        shifted = (jax.lax.slice_in_dim(x, i, i + starts, stride, axis) for i in range(side))
        x = reduce(jnp.maximum, shifted)
    return x


def _box(space: Rep, name: str, sides: int | Sequence[int]) -> Shape:
    """The sides of a box of cells that are all treated alike, so the group must keep it whole."""
    integer_matrices(space)  # refuses what is no action on a grid
    if not space.is_signed_permutation:
        raise InputError(
            f"This group, like a hexagonal one, keeps no box of cells, so any {name} would break "
            "the symmetry. Use a Conv or a ConvTranspose with strides and mask_corners=True."
        )
    require_alike(space, name, box := per_axis(name, sides, space.dim))
    return box
