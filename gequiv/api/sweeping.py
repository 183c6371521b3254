"""`run_sweep`: from a config to a run directory."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gequiv import hosts
from gequiv.api.data_files import data_files
from gequiv.config.reading import ConfigSource, read_config
from gequiv.config.tables import Config
from gequiv.errors import InputError
from gequiv.models.kinds import Models
from gequiv.report.page.seal import is_up_to_date
from gequiv.report.page.writing import import_libraries, write_report
from gequiv.store.files import PathLike, location
from gequiv.store.outputs import owner
from gequiv.store.run_directory.results import read_results
from gequiv.sweep.execution.stages import train_directory
from gequiv.train.records.events import Callback, checked_callbacks
from gequiv.train.runtime.signals import held_among_hosts


def run_sweep(
    config: ConfigSource | Config,
    out: PathLike,
    data: object = None,
    *,
    models: Models | None = None,
    callbacks: Iterable[Callback] = (),
    report: bool = True,
    progress: bool = True,
) -> pd.DataFrame:
    """Train every run of a config into a run directory, and return the table of results.

    This is `gequiv sweep` from Python. It reads, splits and scales the data, and trains a model for
    each combination of the values under `[sweep]`, or one model if the config has no such table. A
    config with only "data" and "symmetry" gets the kind "auto", which chooses its own nets. On a
    directory that holds the same work, it trains only what is missing. Under `jax.distributed`,
    every process must call it.

    Args:
        config: The path of a TOML file, or a dict of its tables, which are "data", "symmetry",
            "molecule", "model", "train" and "sweep". A `Rep`, or a pair of them for the inputs and
            the outputs, may stand for "symmetry" and for each entry of the sweep's "group".
        out: The run directory, which is made if it does not exist. It may be any URL of fsspec,
            such as "s3://bucket/run". A process that is still working there stops at its next save.
        data: Data to use in place of the config's file or target. Give `(x, y)`, of shapes
            (rows, inputs) and (rows, outputs) or (rows,); a dict of arrays; a DataFrame; a
            `Target`; or a function that makes a `Target` from the `Rep` of each swept group. By
            default the config says where the data are.
        models: A dict of your own kinds of model, under the names that the config's `kind` uses.
            Each is a function `(rep_in, rep_out, run, rngs)` that returns an NNX module from scaled
            (rows, inputs) to (rows, outputs). Images and tokens keep their shapes. Matrix products
            that name no precision take the run's, except in the backward rule of a `custom_vjp`.
            `Run` has an example.
        callbacks: Functions of an `Event`, called for each record of each run's history. Each
            candidate of the kind "auto" has an id of its own there.
        report: Whether to write report.html and figures/ at the end, unless they are up to date.
            The default is True.
        progress: Whether to show progress on standard error. The default is True.

    Returns:
        The directory's results.csv as a DataFrame. It has a row for each run, with the run's id,
        settings, status and errors, as `gequiv.report.read_results` describes.

    Raises:
        InputError: If the config or the data are wrong, or the directory holds other work. Also if
            the data contradict their gradients, or a symmetry that every run relies on.
        LimitError: If the sweep is past a limit, or its largest run would not fit in memory.
        StorageError: If a checkpoint cannot be read, or it or a result cannot be written. Also if
            a newer process has taken the directory over.
        Interrupted: After SIGTERM or Ctrl-C, once all is saved. The same call continues the sweep.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> results[["kind", "width", "steps", "status"]]
               kind  width  steps status
        0  averaged      8    200   done
        >>> bool(results["test_relative_rmse"][0] < 0.2)
        True
    """
    directory = location(out)
    listeners = checked_callbacks(callbacks)
    settings = config if isinstance(config, Config) else read_config(config)
    for file in data_files(settings):
        if (holder := owner(Path(file))) and holder.resolve() == directory.resolve():
            raise InputError(f"Training would overwrite its own data, {file}. Move that file.")

    def write_any_report() -> None:
        if reports and not is_up_to_date(directory):
            write_report(directory)

    with held_among_hosts():
        reports = report and hosts.is_primary()
        train_directory(
            settings,
            directory,
            data,
            models=models,
            callbacks=listeners,
            progress=progress,
            imports=[import_libraries] if reports else [],
            afterwards=write_any_report,
        )
    return read_results(directory)
