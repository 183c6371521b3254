"""Sweeps and their results, from Python: a file for each verb."""

from gequiv.api.exporting import export
from gequiv.api.loading import load
from gequiv.api.sweeping import run_sweep
from gequiv.api.tuning import tune

__all__ = ["export", "load", "run_sweep", "tune"]
