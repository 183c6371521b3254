"""A finished run as a function of raw inputs."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
import pandas as pd
from flax import nnx
from jax.typing import ArrayLike

from gequiv.data.scaling import Scaling
from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.models.loading import FinishedRun
from gequiv.ops.numerics import widened
from gequiv.ops.types import Array
from gequiv.store.files import Json, PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """What `load` returns: a function from raw (..., inputs) to raw (..., outputs).

    On NumPy input, it scales in float64 and returns NumPy float64. On JAX arrays, traced or not, it
    is plain JAX in the default precision, so `jax.jit` and `jax.grad` apply. Inputs are the coded
    `features`; for classification, outputs are the logits of `classes`. `predict` takes a table.
    """

    run: str
    """The run's id."""
    config: Json
    """The config's tables, with this run's own settings in place of the sweep."""
    scaling: Scaling
    rep_in: Rep
    rep_out: Rep
    _finished: FinishedRun

    @cached_property
    def model(self) -> nnx.Module:
        """The NNX module, which works in scaled units."""
        with jax.ensure_compile_time_eval():
            return self._finished.architecture.module(self._finished.weights)

    @property
    def features(self) -> list[str]:
        """A name for each input. A text column gives one for each category, such as "suit=3"."""
        return self._finished.schema.features

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The label of each output, or None for regression."""
        return self._finished.schema.classes

    def __repr__(self) -> str:
        return f"Predictor(run={self.run!r}, inputs={self.rep_in.dim}, outputs={self.rep_out.dim})"

    def __call__(self, x: ArrayLike | pd.DataFrame) -> Array:
        if isinstance(x, pd.DataFrame):
            x = self._finished.schema.encode(x)
        x, s = x if isinstance(x, jax.Array) else np.asarray(x, np.float64), self.scaling
        if x.shape[-1:] != (self.rep_in.dim,):
            raise InputError(
                f"The input has shape {x.shape}, and the model takes (..., {self.rep_in.dim}): its "
                "features, in order. To match columns by name, pass a DataFrame."
            )
        if isinstance(x, jax.Array):
            return self._traced(x)
        rows = ((x - s.x_shift) / s.x_scale).reshape(-1, self.rep_in.dim)
        out = self._finished.architecture.outputs(self._finished.weights, rows)
        return (out * s.y_scale + s.y_shift).reshape(*x.shape[:-1], self.rep_out.dim)

    def _traced(self, x: jax.Array) -> jax.Array:
        x, s = widened(x), self.scaling
        # The shift goes in two parts, so that float32 loses nothing that x itself still holds.
        coarse = s.x_shift.astype(x.dtype)[None]
        centred = x.reshape(-1, self.rep_in.dim) - coarse - (s.x_shift - coarse).astype(x.dtype)
        out = self._finished.apply(centred / s.x_scale.astype(x.dtype)[None])
        out = out * s.y_scale.astype(x.dtype)[None] + s.y_shift.astype(x.dtype)[None]
        return out.reshape(*x.shape[:-1], self.rep_out.dim)

    def predict(self, table: pd.DataFrame | PathLike) -> pd.DataFrame:
        """Columns named after the targets, from a DataFrame or file whose columns match by name."""
        if not isinstance(table, pd.DataFrame):
            return self._finished.schema.decode(self(self._finished.schema.read_inputs(table)))
        return self._finished.schema.decode(self(table)).set_axis(table.index)


def predictor_of(finished: FinishedRun) -> Predictor:
    reps = finished.symmetry.rep_in, finished.symmetry.rep_out
    return Predictor(finished.name, finished.tables, finished.scaling, *reps, finished)
