"""A learnt value for each cell of a grid."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import jax

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.catalogue.grids import grid_cells, per_axis
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.types import Params
from gequiv.ops.indexing.memory_order import stored
from gequiv.ops.linear import dense, layout
from gequiv.ops.linear.features import as_given
from gequiv.pure.base import Layer, compiled, set_fields
from gequiv.pure.parameters import ParameterSpec

FIRST_DEVIATION = 0.02


@dataclass(frozen=True)
class PositionEmbedding(Layer):
    """A learnt value that is added to each cell of a grid, as a pure layer.

    Its arguments are those of `gequiv.nn.PositionEmbedding`, without `rngs`. Its one parameter is
    `embedding`, a flat vector of free weights, which is left out if it would have no entries.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("chain")
        >>> layer = gq.pure.PositionEmbedding(space, 3, space)  # a vector, which the mirror negates
        >>> y = layer.apply({"embedding": jnp.array([2**0.5])}, jnp.zeros((3, 1)))
        >>> [round(cell, 3) for [cell] in y.tolist()]
        [1.0, 0.0, -1.0]
    """

    space: Rep
    shape: int | Sequence[int]
    rep: Rep
    _: KW_ONLY
    periodic: bool = False

    def __post_init__(self) -> None:
        require_same_group(self.space, self.rep)
        self._settle_dtype(self.rep)
        self.parameter_specs()  # refuses a shape that lacks the symmetry
        set_fields(self, shape=self._grid)

    @property
    def _grid(self) -> tuple[int, ...]:
        return per_axis("shape", self.shape, self.space.dim)

    @cached_property
    def _cells(self) -> Rep:
        return grid_cells(self.space, self.shape, periodic=self.periodic)

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        count = layout.weight_count(self._cells, self.rep)
        return {"embedding": ParameterSpec((count,), FIRST_DEVIATION)} if count else {}

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        x, shape = self._input(params, x, self.rep), (*self._grid, self.rep.dim)
        if x.shape[-len(shape) :] != shape:
            raise InputError(
                f"The input has shape {x.shape}, but this PositionEmbedding's cells have {shape}. "
                "Add it to a grid of that shape, before the cells are flattened into tokens."
            )
        if "embedding" not in params:
            return x
        # The values are the rows of an equivariant map from a cell's number to its features.
        values = dense.matrix(as_given(self._cells), as_given(self.rep), params["embedding"])
        values = stored(values).reshape(shape).astype(x.dtype)
        return x + jax.lax.broadcast_to_rank(values, x.ndim)
