"""Run directories whose errors follow known laws."""

import csv
import hashlib
import itertools
import json

import numpy as np
import tomli_w

ORDER = 4
DEFAULTS = {
    "kind": "averaged",
    "width": 16,
    "depth": 1,
    "samples": 400,
    "activation": "relu",
    "optimizer": "adam",
    "steps": 2000,
    "penalty": 0.0,
    "learning_rate": 0.01,
    "seed": 0,
}
METRICS = [
    "parameters",
    "neurons",
    "train_mse",
    "val_mse",
    "test_mse",
    "test_relative_rmse",
    "val_loss",
    "path_norm",
    "equivariance_error",
]
GRID = {
    "kind": ["plain", "averaged"],
    "width": [4, 16, 64],
    "samples": [100, 400, 1600],
    "seed": [0, 1, 2],
}


def power_law(run):
    """width^-1/2 / samples, and 3 times less with the symmetry.

    So the gain is 3 at equal width and 3/2 at equal neurons, and a third of the samples suffices.
    """
    return run["width"] ** -0.5 / run["samples"] / (1 if run["kind"] == "plain" else 3)


def realistic(run):
    """Approximation and estimation errors, a best penalty, and scatter between seeds."""
    gain = {"plain": 1, "augmented": 2.5, "averaged": 4, "len": 3.5}[run["kind"]]
    penalty = run["penalty"] if isinstance(run["penalty"], float) else 1e-4
    variance = 3 / run["samples"] / gain * (0.4 + 1 / (1 + penalty * 3e4))
    error = 0.2 / (run["width"] * gain) ** 1.1 + variance + 4 * penalty
    return error * np.exp(0.15 * np.random.RandomState(int(run["run"][1:8], 16)).randn())


def stalling(factor=100, **where):
    """Options under which seed 2 of the averaged net is `factor` times worse `where` told."""
    stalled = {"kind": "averaged", "seed": 2} | where
    return {
        "law": lambda run: power_law(run) * (factor if stalled.items() <= run.items() else 1),
        "edit": lambda row: {"objective": row["train_mse"]},
    }


def write_sweep(
    directory,
    law=power_law,
    *,
    validation=True,
    test=True,
    edit=None,
    data=None,
    notes=(),
    config=None,
    **sweep,
):
    """The product of the lists in `sweep`. `edit(row)` gives cells to change in a finished row."""
    rows, history = [], []
    for values in itertools.product(*sweep.values()):
        run = DEFAULTS | dict(zip(sweep, values, strict=True))
        row = {"run": "r" + hashlib.sha256(repr(run).encode()).hexdigest()[:10]} | run
        error, equivariant = law(row), run["kind"] in ("averaged", "len")
        row |= dict.fromkeys(METRICS) | {
            "status": "done",
            "parameters": 4 * run["width"],
            "neurons": run["width"] * (ORDER if equivariant else 1),
            "train_mse": error / 2,
            "path_norm": 9 / (1 + 1e3 * run["penalty"]) ** 0.5,
            "equivariance_error": 1e-7 if equivariant else 0.1,
        }
        if validation:
            row |= {"val_mse": 1.1 * error, "val_loss": 0.9 * error}
        if test:
            row |= {"test_mse": error, "test_relative_rmse": abs(error) ** 0.5}
        row |= edit(row) if edit else {}
        for step in range(0, run["steps"] + 1, run["steps"] // 5):
            excess = np.exp(-step / 150) + error * np.exp(-step / 700)
            loss = error + excess if validation else None
            history.append(
                {
                    "run": row["run"],
                    "step": step,
                    "train_loss": error / 2 + excess,
                    "val_loss": loss,
                }
            )
        rows.append(row if row["status"] == "done" else row | dict.fromkeys(METRICS))
    directory.mkdir(exist_ok=True, parents=True)
    for name, table in (("results.csv", rows), ("history.csv", history)):
        with (directory / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in table for key in row)))
            writer.writeheader()
            writer.writerows(table)
    tables = {"data": {"path": "grid.csv"}, "model": {"activation": "relu"}, "sweep": sweep}
    (directory / "config.toml").write_text(tomli_w.dumps(tables), encoding="utf-8")
    manifest = {
        "format_version": 1,
        "versions": {"gequiv": "0.1.0", "jax": "0.10.2"},
        "devices": {"platform": "cpu", "kind": "cpu", "count": 1, "hosts": 1},
        "implementations": {"averaged, widths up to 64": "tiled"},
        "data": {
            "fingerprint": "5e1f",
            "source": "grid.csv",
            "task": "regression",
            "schema": {},
            "inputs": ["a", "b"],
            "targets": ["stab"],
            "rows": {"available": 5000, "validation": 500 * validation, "test": 1000 * test},
            "notes": [],
        }
        | (data or {}),
        "group": {"fingerprint": "c4c4", "name": "C4", "order": ORDER},
        "notes": list(notes),
        "config": config or {},
    }
    (directory / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
    return directory
