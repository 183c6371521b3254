"""Run directories whose errors follow known laws."""

import csv
import hashlib
import itertools
import json

import numpy as np
import tomli_w

from gequiv.report.comparisons import gains, slopes
from gequiv.report.figures.charts import charts
from gequiv.report.study import Study
from gequiv.store.run_directory.results import read_history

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
    skip=lambda run: False,
    data=None,
    notes=(),
    config=None,
    **sweep,
):
    """The product of the lists in `sweep`. `edit(row)` gives cells to change in a finished row."""
    rows, history = [], []
    for values in itertools.product(*sweep.values()):
        run = DEFAULTS | dict(zip(sweep, values, strict=True))
        if skip(run):
            continue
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


def chart_of(directory):
    """What each figure would show, by its name."""
    study = Study(directory)
    fitted = {against: slopes(study, against) for against in ("width", "parameters", "samples")}
    gained = gains(study, "width"), gains(study, "neurons")
    return {chart.name: chart for chart in charts(study, read_history(directory), *gained, fitted)}


ORDERS = {"C2xC2": 4, "D4": 8, "S4": 24} | {f"C{n}": n for n in range(1, 33)}


def order_law(run):
    """As `realistic`, but a group of order g gains g^0.8, and less of it with noise."""
    power = {"plain": 0, "augmented": 0.6, "averaged": 0.8, "len": 0.75}[run["kind"]]
    noise = run.get("noise", 0)
    gain = ORDERS.get(run["group"], 5) ** (power * (1 - noise))
    error = (0.2 / run["width"] ** 1.3 + (0.3 + 10 * noise) / run["samples"]) / gain
    return error * np.exp(0.15 * np.random.RandomState(int(run["run"][1:8], 16)).randn())


def write_groups(directory, law=order_law, *, chain=False, delta=True, edit=None, **options):
    """A synthetic target's sweep of `group`. In a `chain`, the plain net is trained only once."""

    def cells(row):
        order, is_plain = ORDERS.get(row["group"]), row["kind"] == "plain"
        more = {"group_order": order, "excess_risk": row["test_mse"], "objective": row["train_mse"]}
        if delta:
            more["delta_mean"] = None if is_plain or not order else order**-0.5
        if chain and is_plain:
            more |= {"group": None, "group_order": None}
        return more | (edit(row) if edit else {})

    def skip(run):
        return chain and run["kind"] == "plain" and run["group"] != options["group"][0]

    config = {"data": {"noise": 0.0}}
    return write_sweep(directory, law, edit=cells, skip=skip, **{"config": config} | options)
