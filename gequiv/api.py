"""Sweeps and their results, from Python."""

import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from gequiv.config.reading import ConfigSource, read_config
from gequiv.errors import InputError, suggest
from gequiv.report import best_run, read_results, write_report
from gequiv.sweep import engine
from gequiv.sweep.exporting import write_export
from gequiv.sweep.manifest import Manifest
from gequiv.sweep.predictor import Predictor, read_predictor
from gequiv.sweep.study import Study
from gequiv.train.storage import local_path

PathLike = str | os.PathLike[str]


def run_sweep(
    config: ConfigSource,
    out: PathLike,
    data: Any = None,
    *,
    report: bool = True,
    progress: bool = True,
) -> pd.DataFrame:
    """Train every run of a config into the directory `out`, and return its results.csv.

    On a directory that holds the same work, this trains only what is missing. SIGTERM or Ctrl-C
    saves and raises `Interrupted`. Under `jax.distributed`, every process must call it.

    Args:
        config: The path of a TOML file, or a dict of its tables.
        out: The run directory.
        data: In place of the config's file or target: `(x, y)`, a dict of arrays, a DataFrame or a
            `Target`.
        report: Whether to write report.html and figures/.
        progress: Whether to show progress on standard error.
    """
    directory = local_path(out)
    return run_study(Study.of(read_config(config), data), directory, report, progress)


def run_study(study: Study, directory: Path, report: bool, progress: bool) -> pd.DataFrame:
    engine.train(study, directory, load, write_report if report else None, progress)
    return read_results(directory)


def load(directory: PathLike, run: str | None = None) -> Predictor:
    """A finished run as a function from raw inputs to raw outputs. Its data file is not needed.

    `run` is an id from results.csv. The default is the run with the lowest validation loss, an
    equivariant one if there is any.
    """
    path = local_path(directory)
    manifest, results = Manifest.read(path), read_results(path)
    name = best_run(results) if run is None else run
    rows = results[results["run"] == name]
    if rows.empty:
        raise InputError(f"{path} has no run {run!r}. {suggest(run, results['run'])}")
    if (status := rows["status"].iloc[0]) != "done":
        advice = "Continue it with `gequiv resume`" if status == "unfinished" else "Pick another"
        raise InputError(f"Run {name} is marked {status}, so it has no model. {advice}.")
    if run is None and (results["status"] == "unfinished").any():
        warnings.warn(f"The sweep is unfinished; {name} is its best run so far.", stacklevel=2)
    return read_predictor(path, manifest, name, rows["penalty"].iloc[0])


def export(
    directory: PathLike, out: PathLike, run: str | None = None, *, dtype: str | None = None
) -> None:
    """Write a run, chosen as by `load`, in a form that runs without gequiv.

    Args:
        out: A file ending in ".npz", for plain matrices with the scaling folded in; or in ".jax",
            for a serialised `jax.export` function of (rows, inputs).
        dtype: "float32" or "float64". By default matrices are float64, and a function is float32
            unless that would cost accuracy.
    """
    write_export(load(directory, run), local_path(out), dtype)
