"""A group convolution with local support."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.catalogue.grids import integer_matrices, kept_cells, per_axis
from gequiv.groups.group import require_same_group
from gequiv.groups.structure.windows import Windows
from gequiv.jax_tools.types import Params, Precision
from gequiv.ops.indexing.reorder import take, undone
from gequiv.ops.numerics import per_feature
from gequiv.pure.base import Weighted, compiled, set_fields
from gequiv.pure.linear import LENLinear
from gequiv.pure.network import Dense


@dataclass(frozen=True)
class Conv(Weighted):
    """An equivariant convolution on a grid, as a pure layer.

    Its arguments are those of `gequiv.nn.Conv`, without `rngs`. `apply` maps
    `(..., *grid, rep_in.dim)` to `(..., *new_grid, rep_out.dim)`.

    Its parameters are those of a `LENLinear` from a window's features to a cell's, so `kernel` and
    `bias` are flat vectors of free weights. One that would have no entries is left out.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("chain")  # a line of cells, and its mirror
        >>> one = space.group.trivial()
        >>> conv = gq.pure.Conv(space, one, one, 3)
        >>> params = conv.from_dense([[[1.0]], [[2.0]], [[1.0]]])
        >>> y = conv.apply(params, jnp.array([[0.0], [1.0], [0.0]]))
        >>> params["kernel"].shape, [round(cell, 3) for [cell] in y.tolist()]
        ((2,), [1.0, 2.0, 1.0])
    """

    space: Rep
    rep_in: Rep
    rep_out: Rep
    kernel_size: int | Sequence[int]
    strides: int | Sequence[int] = 1
    padding: str = "SAME"
    use_bias: bool = True
    _: KW_ONLY
    mask_corners: bool = False
    precision: Precision = "highest"

    def __post_init__(self) -> None:
        require_same_group(self.space, self.rep_in, self.rep_out)
        self._settle_weights(self.rep_in, self.rep_out)
        integer_matrices(self.space)  # refuses what is no action on a grid
        set_fields(self, kernel_size=self._windows.size, strides=self._windows.strides)
        self.parameter_specs()  # refuses a kernel that is too large

    @cached_property
    def _windows(self) -> Windows:
        size = per_axis("kernel_size", self.kernel_size, self.space.dim)
        strides = per_axis("strides", self.strides, self.space.dim)
        return Windows(self.space, size, strides, self.padding, self.mask_corners)

    @cached_property
    def _linear(self) -> LENLinear:
        return LENLinear(
            self._windows.offsets.tensor(self.rep_in),
            self.rep_out,
            self.use_bias,
            implementation="dense",
            param_dtype=self.param_dtype,
            kernel_init=self.kernel_init,
            bias_init=self.bias_init,
        )

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        return self._linear.parameter_specs()

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        x, axes = self._input(params, x, self.rep_in), self.space.dim
        if x.ndim <= axes:
            raise InputError(
                f"The input has shape {x.shape}, but this Conv's grid has {axes} axes. Give shape "
                f"(..., {'side, ' * axes}{self.rep_in.dim})."
            )
        batch, shape = x.shape[: -axes - 1], x.shape[-axes - 1 : -1]
        self._windows.require_fitting(shape)
        [(kernel, bias)] = self.to_dense(params)
        x = self._masked(x.reshape(math.prod(batch), *shape, self.rep_in.dim))
        y = self._convolved(x, kernel.astype(x.dtype))
        y = self._masked(y + per_feature(bias, y) if "bias" in params else y)
        return y.reshape(*batch, *y.shape[1:])

    def _convolved(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        margins, axes = self._windows.margins(x.shape[1:-1]), "XYZ"[: self.space.dim]
        if self.padding == "CIRCULAR":
            x, margins = jnp.pad(x, [(0, 0), *margins, (0, 0)], "wrap"), [(0, 0)] * len(axes)
        return jax.lax.conv_general_dilated(
            x,
            kernel,
            self._windows.strides,
            margins,
            dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
            precision=self.precision,
        )

    def _masked(self, x: jax.Array) -> jax.Array:
        if not self.mask_corners:
            return x
        return jnp.where(kept_cells(self.space, x.shape[1:-1])[None, ..., None], x, 0)

    @compiled
    def to_dense(self, params: Params) -> Dense:
        """Expand `params` into the kernel and bias of a plain convolution.

        Returns:
            A list of one pair, the kernel of shape `(*kernel_size, rep_in.dim, rep_out.dim)` and
            the bias of shape `(rep_out.dim,)`.
        """
        [(matrix, bias)] = self._linear.to_dense(params)
        size, support = self._windows.size, self._windows.support
        taps = matrix.reshape(len(support), self.rep_in.dim, self.rep_out.dim)
        taps = take(taps, undone(support, math.prod(size)), 0)
        return [(taps.reshape(*size, *taps.shape[1:]), bias)]

    def from_dense(self, kernel: ArrayLike, bias: ArrayLike | None = None) -> Params:
        """Find the parameters with which the layer computes a given plain convolution.

        Args:
            kernel: An equivariant kernel of shape `(*kernel_size, rep_in.dim, rep_out.dim)`.
            bias: An invariant vector of shape `(rep_out.dim,)`. By default it is zero.

        Returns:
            The parameters, in the form that `init` gives.

        Raises:
            InputError: If the convolution is not equivariant.
        """
        full, support = np.asarray(kernel), self._windows.support
        if full.shape != (shape := (*self._windows.size, self.rep_in.dim, self.rep_out.dim)):
            raise InputError(f"The dense kernel must have shape {shape}, not {full.shape}.")
        taps = full.reshape(-1, *shape[-2:])
        if np.delete(taps, support, axis=0).any():
            raise InputError(
                "The dense kernel is not equivariant: it has weight at an offset that the group "
                "moves out of its box. Set those to zero, and check the order of the grid's axes."
            )
        return self._linear.from_dense(taps[support].reshape(-1, self.rep_out.dim), bias)
