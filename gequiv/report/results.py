"""The table of runs, and the choice of the best one."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from gequiv.errors import InputError
from gequiv.report.files import damaged, read_csv

EQUIVARIANT = ("averaged", "len")
STATUSES = ("done", "diverged", "unfinished")
METRICS = (
    "parameters",
    "neurons",
    "train_mse",
    "val_mse",
    "test_mse",
    "test_relative_rmse",
    "excess_risk",
    "val_accuracy",
    "test_accuracy",
    "val_loss",
    "path_norm",
    "equivariance_error",
)


def read_results(directory: str | os.PathLike[str]) -> pd.DataFrame:
    """A run directory's results.csv: a row for each run, with NaN for a value that is missing."""
    path = Path(directory) / "results.csv"
    filled = ["run", "kind", "status", "width", "samples", "seed"]
    numeric = ["width", "samples", "seed", "penalty", *METRICS]
    results = read_csv(path, [*filled, "penalty", "val_loss"], numeric)
    if results.empty:
        raise damaged(path, "it lists no run")
    for name in filled:
        if results[name].isna().any():
            raise damaged(path, f"a row has no {name}")
    for name in ("width", "samples"):
        if not results[name].between(1, np.inf, inclusive="left").all():
            raise damaged(path, f"column {name!r} must hold positive counts")
    if len(unknown := results["status"][~results["status"].isin(STATUSES)]):
        raise damaged(path, f"{unknown.iloc[0]!r} is not a status")
    if len(repeated := results["run"][results["run"].duplicated()]):
        raise damaged(path, f"it lists run {repeated.iloc[0]} twice")
    return results


def best_run(results: pd.DataFrame) -> str:
    """The id of the finished run with the lowest validation loss, an equivariant one if any is.

    A lone run needs no validation rows. Test errors play no part.

    >>> results = pd.DataFrame({
    ...     "run": ["r1", "r2", "r3"], "kind": ["plain", "averaged", "len"],
    ...     "status": "done", "val_loss": [0.1, 0.3, 0.2],
    ... })
    >>> best_run(results)
    'r3'
    """
    done = results[results["status"] == "done"]
    if done.empty:
        if (results["status"] == "unfinished").any():
            raise InputError("No run has finished. Continue with `gequiv resume DIR`.")
        raise InputError("Every run diverged. Train again with a lower learning_rate.")
    if len(results) == 1:
        return str(done["run"].iloc[0])
    scored = done[done["val_loss"].notna()]
    if scored.empty:
        raise InputError(
            f"There are {len(results)} runs and no validation rows to choose between them. Name "
            f"one from results.csv, such as run={done['run'].iloc[0]!r} (or --run)."
        )
    equivariant = scored[scored["kind"].isin(EQUIVARIANT)]
    pool = scored if equivariant.empty else equivariant
    return str(pool["run"].iloc[pool["val_loss"].argmin()])
