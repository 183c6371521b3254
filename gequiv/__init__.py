"""Neural networks in JAX that obey a finite symmetry exactly.

Groups load at once. Everything else loads on first use, so importing a layer never imports Orbax,
pandas or Matplotlib.
"""

import importlib
from typing import TYPE_CHECKING, Any

from gequiv import groups
from gequiv.errors import InputError, Interrupted, LimitError, StorageError
from gequiv.groups import Group, Rep, intertwiner_dim
from gequiv.version import __version__ as __version__

if TYPE_CHECKING:
    from gequiv import data, linen, nn, pure, report, theory
    from gequiv.api import export, load, run_sweep, tune
    from gequiv.data.synthetic.target import Target
    from gequiv.models.predictor import Predictor
    from gequiv.models.surface import Surface
    from gequiv.nn.measures import path_norm, risk, to_dense
    from gequiv.ops.equivariance import assert_equivariant, equivariance_error
    from gequiv.ops.moments import symmetrize_moments
    from gequiv.store.models import restore_model, save_model
    from gequiv.store.runs import Run
    from gequiv.train.events import Event
    from gequiv.train.fit import FitResult, fit
    from gequiv.train.matrices import with_matrices
    from gequiv.train.tensorboard import TensorBoard

__all__ = [
    "Event",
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
    "api": ("export", "load", "run_sweep", "tune"),
    "data.synthetic.target": ("Target",),
    "nn.measures": ("path_norm", "risk", "to_dense"),
    "ops.equivariance": ("assert_equivariant", "equivariance_error"),
    "ops.moments": ("symmetrize_moments",),
    "models.predictor": ("Predictor",),
    "models.surface": ("Surface",),
    "store.runs": ("Run",),
    "train.events": ("Event",),
    "train.matrices": ("with_matrices",),
    "train.tensorboard": ("TensorBoard",),
    "train.fit": ("FitResult", "fit"),
    "store.models": ("restore_model", "save_model"),
}


def __getattr__(name: str) -> Any:
    if name in ("data", "linen", "nn", "pure", "report", "theory"):
        return importlib.import_module(f"gequiv.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"gequiv.{home}"), name)
    raise AttributeError(f"module 'gequiv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
