"""Group convolutions with local support."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.catalogue.grids import Shape, integer_matrices, kept_cells, per_axis
from gequiv.groups.group import require_same_group
from gequiv.groups.structure.windows import Padding, TransposedWindows, Windows, read_padding
from gequiv.jax_tools.types import Params, Precision
from gequiv.ops.indexing.reorder import take, undone
from gequiv.ops.numerics import per_feature
from gequiv.pure.base import Weighted, compiled, set_fields
from gequiv.pure.grids import batched, padded
from gequiv.pure.linear import LENLinear
from gequiv.pure.network import Dense


@dataclass(frozen=True)
class Convolution(Weighted):
    """A kernel whose weights are those of a `LENLinear` from a window's features to a cell's."""

    space: Rep
    rep_in: Rep
    rep_out: Rep
    kernel_size: int | Sequence[int]
    strides: int | Sequence[int] = 1
    padding: Padding = "SAME"
    use_bias: bool = True
    _: KW_ONLY
    mask_corners: bool = False
    precision: Precision = "highest"

    def __post_init__(self) -> None:
        require_same_group(self.space, self.rep_in, self.rep_out)
        self._settle_weights(self.rep_in, self.rep_out)
        integer_matrices(self.space)  # refuses what is no action on a grid
        windows = self._windows
        set_fields(self, kernel_size=windows.size, strides=windows.strides, padding=windows.padding)
        self.parameter_specs()  # refuses a kernel that is too large

    @property
    @abstractmethod
    def _windows(self) -> Windows: ...

    @abstractmethod
    def _mapped(self, params: Params, x: jax.Array) -> jax.Array:
        """The layer on one batch axis, without the mask of the corners."""

    @property
    def _size_and_strides(self) -> tuple[Shape, Shape]:
        size = per_axis("kernel_size", self.kernel_size, self.space.dim)
        return size, per_axis("strides", self.strides, self.space.dim)

    @property
    def _read(self) -> Rep:
        """The action on the features that an output reads at one offset."""
        return self.rep_in

    @cached_property
    def _linear(self) -> LENLinear:
        options = ("dtype", "param_dtype", "precision", "kernel_init", "bias_init")
        shared = {name: getattr(self, name) for name in options}
        window = self._windows.offsets.tensor(self._read)
        return LENLinear(window, self.rep_out, self.use_bias, **shared)

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        return self._linear.parameter_specs()

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        batch, x = batched(self.space, self._input(params, x, self.rep_in))
        self._windows.require_fitting(x.shape[1:-1])
        y = self._masked(self._mapped(params, self._masked(x)))
        return y.reshape(*batch, *y.shape[1:])

    def _convolved(self, x: jax.Array, kernel: jax.Array, **options: Any) -> jax.Array:
        axes = "XYZ"[: self.space.dim]
        layout = f"N{axes}C", f"{axes}IO", f"N{axes}C"
        return jax.lax.conv_general_dilated(
            x, kernel.astype(x.dtype), dimension_numbers=layout, precision=self.precision, **options
        )

    def _masked(self, x: jax.Array) -> jax.Array:
        if not self.mask_corners or self.space.is_signed_permutation:
            return x
        return jnp.where(kept_cells(self.space, x.shape[1:-1])[None, ..., None], x, 0)

    @compiled
    def to_dense(self, params: Params) -> Dense:
        """Expand `params` into the kernel and bias of a plain convolution.

        Returns:
            A list of one pair, the kernel of shape `(*kernel_size, rep_in.dim, rep_out.dim)` and
            the bias of shape `(rep_out.dim,)`. A depthwise kernel has 1 for `rep_in.dim`.
        """
        [(matrix, bias)] = self._linear.to_dense(params)
        size, support = self._windows.size, self._windows.support
        taps = matrix.reshape(len(support), self._read.dim, self.rep_out.dim)
        taps = take(taps, undone(support, math.prod(size)), 0)
        return [(taps.reshape(*size, *taps.shape[1:]), bias)]

    def from_dense(
        self, kernel: ArrayLike, bias: ArrayLike | None = None, *, project: bool = False
    ) -> Params:
        """Find the parameters with which the layer computes a given plain convolution.

        Args:
            kernel: An equivariant kernel, in the shape that `to_dense` gives.
            bias: An invariant vector of shape `(rep_out.dim,)`. By default it is zero.
            project: Whether to take the nearest equivariant kernel and bias, in place of refusing
                others.

        Returns:
            The parameters, in the form that `init` gives.

        Raises:
            InputError: If the convolution is not equivariant, and `project` is False.
        """
        full, support = np.asarray(kernel), self._windows.support
        if full.shape != (shape := (*self._windows.size, self._read.dim, self.rep_out.dim)):
            raise InputError(f"The dense kernel must have shape {shape}, not {full.shape}.")
        taps = full.reshape(-1, *shape[-2:])
        if not project and np.delete(taps, support, axis=0).any():
            raise InputError(
                "The dense kernel is not equivariant: it has weight at an offset that the group "
                "moves out of its box. Check the order of the grid's axes, or pass project=True to "
                "drop those weights."
            )
        matrix = taps[support].reshape(-1, self.rep_out.dim)
        return self._linear.from_dense(matrix, bias, project=project)


@dataclass(frozen=True, kw_only=True)
class Conv(Convolution):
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

    kernel_dilation: int | Sequence[int] = 1
    depthwise: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        steps = np.unique(self._windows.dilation).tolist()  # equal ones compare as one number
        set_fields(self, kernel_dilation=steps[0] if len(steps) == 1 else self._windows.dilation)
        if self.depthwise and not (self.rep_in == self.rep_out and self.rep_in.is_permutation):
            raise InputError(
                "A depthwise kernel filters each feature alone, so rep_in and rep_out must be the "
                "same permutation representation, such as 8 * G.regular(). Change the features "
                "with a Conv of kernel_size=1 before or after it."
            )

    @cached_property
    def _windows(self) -> Windows:
        padding = read_padding(self.padding, self.space.dim)
        dilation = per_axis("kernel_dilation", self.kernel_dilation, self.space.dim)
        return Windows(self.space, *self._size_and_strides, padding, self.mask_corners, dilation)

    @property
    def _read(self) -> Rep:
        return self.space.group.trivial() if self.depthwise else self.rep_in

    def _mapped(self, params: Params, x: jax.Array) -> jax.Array:
        windows = self._windows
        is_pointwise = max(windows.size) == 1 and not np.any(windows.margins(x.shape[1:-1]))
        if is_pointwise and not self.depthwise:
            cells = jax.lax.slice(x, (0,) * x.ndim, x.shape, (1, *windows.strides, 1))
            return self._linear.apply(params, cells)
        [(kernel, bias)] = self.to_dense(params)
        x, margins = padded(windows, x)
        y = self._convolved(
            x,
            kernel,
            window_strides=windows.strides,
            padding=margins,
            rhs_dilation=np.broadcast_to(windows.dilation, self.space.dim).tolist(),
            feature_group_count=self.rep_in.dim // self._read.dim,
        )
        return y + per_feature(bias, y) if "bias" in params else y


@dataclass(frozen=True)
class ConvTranspose(Convolution):
    """An equivariant transposed convolution, which enlarges a grid, as a pure layer.

    Its arguments are those of `gequiv.nn.ConvTranspose`, without `rngs`. `apply` maps
    `(..., *grid, rep_in.dim)` to `(..., *new_grid, rep_out.dim)`. Its parameters are those of a
    `Conv` with the same kernel.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("chain")
        >>> one = space.group.trivial()
        >>> up = gq.pure.ConvTranspose(space, one, one, 2, 2)
        >>> y = up.apply(up.from_dense([[[1.0]], [[1.0]]]), jnp.array([[1.0], [2.0]]))
        >>> [round(cell, 3) for [cell] in y.tolist()]
        [1.0, 1.0, 2.0, 2.0]
    """

    @cached_property
    def _windows(self) -> Windows:
        return TransposedWindows(
            self.space, *self._size_and_strides, str(self.padding), self.mask_corners
        )

    def _mapped(self, params: Params, x: jax.Array) -> jax.Array:
        """A plain convolution that gives each cell's share of the finer grid as its features.

        Spreading the input with zeros would multiply those, and a CPU is slow at its gradient.
        """
        [(kernel, bias)], windows = self.to_dense(params), self._windows
        size, strides, axes = np.array(windows.size), np.array(windows.strides), self.space.dim
        taps, evens, odds = -(-size // strides), range(0, 2 * axes, 2), range(1, 2 * axes, 2)
        kernel = jnp.pad(kernel, [*((extra, 0) for extra in taps * strides - size), (0, 0), (0, 0)])
        kernel = jnp.flip(kernel.reshape(*np.ravel([taps, strides], "F"), *kernel.shape[-2:]), odds)
        kernel = kernel.transpose(*evens, -2, *odds, -1).reshape(*taps, self.rep_in.dim, -1)
        # Margins other than "SAME" ones would send the gradient down a CPU's slow path too.
        wider = jnp.pad(x, [(0, 0), *((count - 1, count - 1) for count in taps), (0, 0)])
        y = self._convolved(wider, kernel, window_strides=(1,) * axes, padding="VALID")
        y = y.reshape(*y.shape[:-1], *strides, self.rep_out.dim)
        y = y.transpose(0, *np.arange(1, 2 * axes + 1).reshape(2, -1).ravel("F"), -1)
        for axis in range(1, axes + 1):  # a sharded array is merged one axis at a time
            y = jax.lax.collapse(y, axis, axis + 2)
        starts = size - 1 - np.array(windows.margins(x.shape[1:-1]))[:, 0]
        y = y[:, *map(slice, starts, starts + windows.outputs(np.array(x.shape[1:-1])))]
        return y + per_feature(bias, y) if "bias" in params else y
