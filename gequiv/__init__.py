"""Neural networks in JAX that obey a finite symmetry exactly.

Describe a symmetry with a `Rep`, which is a group's action on features. Build a network for it from
`gequiv.nn` (Flax NNX), `gequiv.linen` (Flax Linen) or `gequiv.pure` (plain functions), and train it
in your own loop or, if it is an NNX module, with `fit`. To go from a data file to a comparison of
models instead, give a config to `run_sweep`, and open the result with `load`.

`gequiv.groups` has a catalogue of groups, `gequiv.data` scales data and tests a symmetry against
them, `gequiv.report` reads a sweep's results, and `gequiv.theory` measures what a symmetry buys.
Everything loads on first use, so importing a layer never imports Orbax, pandas or Matplotlib.

Example:
    >>> import numpy as np
    >>> from flax import nnx
    >>> import gequiv as gq
    >>> rep = gq.groups.symmetric(3).natural()  # every reordering of three inputs
    >>> net = gq.nn.GroupAveragedMLP(rep, 32, rngs=nnx.Rngs(0))
    >>> y = net(np.array([[1.0, 2.0, 3.0], [3.0, 1.0, 2.0]]))
    >>> np.allclose(y[0], y[1], atol=1e-6)
    True
"""

import importlib
from typing import TYPE_CHECKING, Any

from gequiv import pickles
from gequiv.errors import InputError, Interrupted, LimitError, StorageError
from gequiv.version import __version__ as __version__

if TYPE_CHECKING:
    from gequiv import data, groups, linen, nn, pure, report, theory
    from gequiv.api.exporting import export
    from gequiv.api.loading import load
    from gequiv.api.sweeping import run_sweep
    from gequiv.api.tuning import tune
    from gequiv.datasets.synthetic.target import Target
    from gequiv.equivariance.checks import assert_equivariant, equivariance_error
    from gequiv.groups import Field, Group, Rep, intertwiner_dim
    from gequiv.models.finished.predictor import Predictor
    from gequiv.models.finished.surface import Surface
    from gequiv.models.saving import restore_model, save_model
    from gequiv.nn.freezing import freeze
    from gequiv.nn.measures import path_norm, risk, to_dense
    from gequiv.ops.statistics.moments import symmetrize_moments
    from gequiv.store.run_directory.runs import Run
    from gequiv.train.fitting.fit import fit
    from gequiv.train.fitting.matrices import with_matrices
    from gequiv.train.fitting.result import FitResult
    from gequiv.train.records.events import Event
    from gequiv.train.records.tensorboard import TensorBoard

__all__ = [
    "Event",
    "Field",
    "FitResult",
    "Group",
    "InputError",
    "Interrupted",
    "LimitError",
    "Predictor",
    "Rep",
    "Run",
    "StorageError",
    "Surface",
    "Target",
    "TensorBoard",
    "assert_equivariant",
    "data",
    "equivariance_error",
    "export",
    "fit",
    "freeze",
    "groups",
    "intertwiner_dim",
    "linen",
    "load",
    "nn",
    "path_norm",
    "pure",
    "report",
    "restore_model",
    "risk",
    "run_sweep",
    "save_model",
    "symmetrize_moments",
    "theory",
    "to_dense",
    "tune",
    "with_matrices",
]

_HOMES = {
    "api.exporting": ("export",),
    "api.loading": ("load",),
    "api.sweeping": ("run_sweep",),
    "api.tuning": ("tune",),
    "datasets.synthetic.target": ("Target",),
    "groups": ("Field", "Group", "Rep", "intertwiner_dim"),
    "nn.freezing": ("freeze",),
    "nn.measures": ("path_norm", "risk", "to_dense"),
    "equivariance.checks": ("assert_equivariant", "equivariance_error"),
    "ops.statistics.moments": ("symmetrize_moments",),
    "models.finished.predictor": ("Predictor",),
    "models.finished.surface": ("Surface",),
    "store.run_directory.runs": ("Run",),
    "train.records.events": ("Event",),
    "train.fitting.matrices": ("with_matrices",),
    "train.records.tensorboard": ("TensorBoard",),
    "train.fitting.fit": ("fit",),
    "train.fitting.result": ("FitResult",),
    "models.saving": ("restore_model", "save_model"),
}

pickles.keep_released_paths()


def __getattr__(name: str) -> Any:
    if name in ("data", "groups", "linen", "nn", "pure", "report", "theory"):
        return importlib.import_module(f"gequiv.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"gequiv.{home}"), name)
    raise AttributeError(f"module 'gequiv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
