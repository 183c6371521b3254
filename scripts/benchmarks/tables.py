"""The public tables that the suite `defaults` trains on, each with its symmetry."""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
Rows = tuple[np.ndarray, np.ndarray]


class Problem(NamedTuple):
    name: str
    pool: Rows
    rows: int
    """How many of the pool a seed draws."""
    test: Rows
    symmetry: dict
    target: float
    """The relative RMSE to reach."""


def data_folder() -> Path:
    if not (folder := Path(os.environ.get("GEQUIV_DATA", ""), "grid_stability")).is_dir():
        raise SystemExit("Set GEQUIV_DATA to the folder of data sets. docs/results.md lists them.")
    return folder.parent


def regressions() -> Iterator[Problem]:
    """The targets are 1.05 times the best that a search by hand or any peer had reached."""
    table = pd.read_csv(data_folder() / "grid_stability" / "Data_for_UCI_named.csv")
    x, y = table.iloc[:, :12].to_numpy(), table[["stab"]].to_numpy()
    orders = [0, 2, 1, 3], [0, 2, 3, 1]
    grid = {"generators": [{"perm": np.add.outer([0, 4, 8], o).ravel().tolist()} for o in orders]}
    pool, test = (x[:8000], y[:8000]), (x[8000:], y[8000:])
    for rows, best in (200, 0.237), (1000, 0.166), (8000, 0.131):
        yield Problem(f"grid, {rows:,}", pool, rows, test, grid, 1.05 * best)

    files = (np.load(data_folder() / "bolt_momentum" / f"{part}.npz") for part in ("val", "test"))
    pool, test = ((file["X"], file["Y"]) for file in files)
    mirror = tomllib.loads((EXPERIMENTS / "bolt.toml").read_text())["symmetry"]
    for rows, best in (200, 0.811), (1000, 0.324), (15_000, 0.033):
        yield Problem(f"Bolt, {rows:,}", pool, rows, test, mirror, 1.05 * best)

    noise = np.random.default_rng(0).normal(size=y.shape)
    pool, test = (x[:8000], noise[:8000]), (x[8000:], noise[8000:])
    for rows in 200, 4000:
        yield Problem(f"noise, {rows:,}", pool, rows, test, grid, 1.05)
