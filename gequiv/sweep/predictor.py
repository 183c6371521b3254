"""A trained run, read back from its directory."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from gequiv.data.columns.schema import Schema
from gequiv.data.scaling import Scaling
from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.ops.types import Params
from gequiv.sweep import metrics, outcomes
from gequiv.sweep.manifest import Manifest
from gequiv.sweep.nets import Net, flattened, module_of, net_of, unflattened
from gequiv.sweep.runs import Run, runs_of
from gequiv.train.checkpoints import Checkpoints


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """What `load` returns: a function from raw (..., inputs) to raw (..., outputs).

    On NumPy input, it scales in float64 and returns NumPy float64. On JAX arrays, traced or not, it
    is plain JAX in the default precision, so `jax.jit` and `jax.grad` apply. Inputs are the coded
    `features`; for classification, outputs are the logits of `classes`. `predict` takes a table.
    """

    run: str
    """The run's id."""
    config: dict[str, Any]
    """The config's tables, with this run's own settings in place of the sweep."""
    scaling: Scaling
    rep_in: Rep
    rep_out: Rep
    _settings: Run
    _schema: Schema
    _net: Net
    _params: Params

    @cached_property
    def model(self) -> Any:
        """The NNX module, which works in scaled units."""
        with jax.ensure_compile_time_eval():
            return module_of(self._net, self._params)

    @property
    def features(self) -> list[str]:
        """A name for each input. A text column gives one for each category, such as "suit=3"."""
        return self._schema.features

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The label of each output, or None for regression."""
        return self._schema.classes

    def __repr__(self) -> str:
        return f"Predictor(run={self.run!r}, inputs={self.rep_in.dim}, outputs={self.rep_out.dim})"

    def __call__(self, x: Any) -> Any:
        if isinstance(x, pd.DataFrame):
            x = self._schema.encode(x)
        x, s = x if isinstance(x, jax.Array) else np.asarray(x, np.float64), self.scaling
        if x.shape[-1:] != (self.rep_in.dim,):
            raise InputError(
                f"The input has shape {x.shape}, and the model takes (..., {self.rep_in.dim}): its "
                "features, in order. To match columns by name, pass a DataFrame."
            )
        if isinstance(x, jax.Array):
            return self._traced(x)
        with jax.enable_x64(self._net.param_dtype == "float64"):
            rows = ((x - s.x_shift) / s.x_scale).reshape(-1, self.rep_in.dim)
            out = metrics.outputs(self._net, self._params, rows)
        return (out * s.y_scale + s.y_shift).reshape(*x.shape[:-1], self.rep_out.dim)

    def _traced(self, x: jax.Array) -> jax.Array:
        x, s = x.astype(jnp.result_type(x, jnp.float32)), self.scaling
        # The shift goes in two parts, so that float32 loses nothing that x itself still holds.
        coarse = s.x_shift.astype(x.dtype)
        scaled = (x - coarse - (s.x_shift - coarse).astype(x.dtype)) / s.x_scale.astype(x.dtype)
        out = self._net.apply(jax.tree.map(lambda leaf: leaf.astype(x.dtype), self._params), scaled)
        return out * s.y_scale.astype(x.dtype) + s.y_shift.astype(x.dtype)

    def predict(self, table: pd.DataFrame | str | os.PathLike[str]) -> pd.DataFrame:
        """Columns named after the targets, from a DataFrame or file whose columns match by name."""
        if not isinstance(table, pd.DataFrame):
            return self._schema.decode(self(self._schema.read_inputs(table)))
        return self._schema.decode(self(table)).set_axis(table.index)

    @property
    def _weights(self) -> outcomes.Weights:
        return outcomes.Weights(flattened(self._params), self.scaling)


def read_predictor(directory: Path, manifest: Manifest, name: str, penalty: float) -> Predictor:
    """A finished run. `penalty` is the one in its row of results.csv."""
    config = manifest.config
    runs = runs_of(config, config.data.samples or manifest.available or 0)
    trial = next((replace(run, penalty=float(penalty)) for run in runs if run.id == name), None)
    pack = next((pack for pack in manifest.packs if trial and trial.id in pack.runs), None)
    saved = pack and Checkpoints(directory / "checkpoints" / pack.name).latest()
    if trial is None or pack is None or not saved or "outcomes" not in saved[1]:
        raise InputError(
            f"The weights of run {name} in {directory} are missing or damaged. `gequiv resume` "
            "trains it again."
        )
    weights = outcomes.weights_at(saved[0], pack.runs.index(trial.id))
    net = net_of(replace(trial, implementation="auto"), manifest.spaces)
    tables = config.as_dict()
    for key in (*tables.pop("sweep", ()), "width", "samples", "dtype", "penalty", "learning_rate"):
        home = next(
            t for t in ("model", "train", "data") if key in type(getattr(config, t)).model_fields
        )
        tables[home].pop(key, None)
        if (value := getattr(trial, key)) is not None:
            tables[home][key] = json.loads(value) if key == "orbits" else value
    reps = manifest.spaces.rep_in, manifest.spaces.rep_out
    params = unflattened(net, weights.flat)
    return Predictor(name, tables, weights.scaling, *reps, trial, manifest.schema, net, params)
