"""A user's own module between flat rows, which are all that training and exports know."""

import jax
import jax.numpy as jnp
from flax import nnx

from gequiv.datasets.columns.layout import RowLayout, flattened
from gequiv.jax_tools.types import PyTree
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.module_model import ModuleModel


class ShapedModel(ModuleModel):
    """The module gets each row in the layout's shape, and as integers if that `has_ids`."""

    def __init__(self, module: nnx.Module, layout: RowLayout, precision: str | None = None) -> None:
        super().__init__(module, precision=precision)
        self.layout = layout
        if layout.input_shape:
            self.network = None  # a tiled loss would give it flat rows

    def given(self, x: jax.Array) -> jax.Array:
        """What the module gets for (rows, inputs)."""
        x = jnp.asarray(self.layout.inputs(x))
        return jnp.round(x).astype(jnp.int32) if self.layout.has_ids else x

    def outputs(self, weights: Weights, x: PyTree, training: bool) -> tuple[PyTree, PyTree]:
        out, state = super().outputs(weights, self.given(x), training)
        shape = self.layout.target_shape
        is_shaped = getattr(out, "shape", None) == (len(x), *shape)
        return flattened(out, shape) if is_shaped else out, state
