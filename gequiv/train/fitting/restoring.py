"""The model that a `fit`'s checkpoint holds, read without its data or its solver."""

import warnings

import jax
import numpy as np
import optax
from flax import nnx

from gequiv.errors import InputError
from gequiv.jax_tools.types import PyTree
from gequiv.store.checkpoints.arrays import Arrays
from gequiv.store.checkpoints.state import DIVERGED, stored_runs
from gequiv.store.files import Json, Location
from gequiv.train.fitting.pack import validation_loss
from gequiv.train.problem.module_model import ModuleModel
from gequiv.train.solvers import solver_for


def fitted_state(model: nnx.Module, arrays: Arrays, note: Json, directory: Location) -> PyTree:
    """What `fit` would return at this checkpoint, as a pure dict of `model`'s state on the host."""
    graph, params, *rest = nnx.split(model, nnx.Param, ...)
    # An abstract network cannot give its tree of parameters. These zeros take no memory.
    zeros = jax.tree.map(lambda leaf: np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape), params)
    pure = ModuleModel(nnx.merge(graph, zeros, *rest), named="state.params.0" not in arrays)
    # The arrays are stored by position. An earlier release did not note whose they are.
    if strange := sorted({*note.get("paths", pure.paths)} ^ {*pure.paths}):
        raise InputError(
            f"Of this model and the one in {directory}, only one has {strange[0]}. Build it as "
            "before."
        )
    try:
        state = min(stored_runs(pure.weight_shapes(), arrays), key=validation_loss)
    except InputError as error:  # which names an array by its position
        raise InputError(
            f"The arrays of the fit in {directory} do not have this model's shapes. Build it as "
            "before."
        ) from error
    if state.status == DIVERGED:
        warnings.warn(f"The fit in {directory} diverged by step {state.step}.", stacklevel=3)
    name = note["fit"]["optimizer"]
    scales = pure.scales(solver_for(optax.identity() if name == "custom" else name).output_gain)
    weights = state.result
    return pure.pure_dict(
        weights._replace(params=jax.tree.map(np.multiply, weights.params, scales))
    )
