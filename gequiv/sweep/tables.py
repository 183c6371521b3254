"""results.csv and history.csv. They hold no timings, so equal runs give equal files."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from gequiv.data.io.writing import write_table
from gequiv.sweep.outcomes import Outcome
from gequiv.sweep.runs import Run
from gequiv.sweep.study import Study

SETTINGS = (
    *("kind", "width", "depth", "samples", "activation", "optimizer", "steps", "penalty"),
    *("learning_rate", "seed"),
)
METRICS = (
    *("parameters", "neurons", "train_mse", "val_mse", "test_mse", "test_relative_rmse"),
    *("val_loss", "path_norm", "equivariance_error"),
)
UNFINISHED = Outcome("unfinished", {}, [])


def write_tables(directory: Path, study: Study, outcomes: dict[str, Outcome]) -> None:
    swept = [key for key in study.config.sweep if key not in SETTINGS]
    extra = ["excess_risk"] if study.dataset.target is not None else []
    extra += ["val_accuracy", "test_accuracy"] if study.loss == "cross_entropy" else []
    rules = ["penalty_rule"] if any(isinstance(run.penalty, str) for run in study.runs) else []
    rows, history = [], []
    for run, candidates in study.candidates.items():
        penalty, outcome = _chosen(candidates, outcomes)
        row: dict[str, Any] = {key: getattr(run, key) for key in (*SETTINGS, *swept)}
        row |= {"run": run.id, "penalty": penalty, "status": outcome.status, **outcome.metrics}
        row["penalty_rule"] = run.penalty if isinstance(run.penalty, str) else None
        rows.append(row)
        history += [(run.id, int(step), *losses) for step, *losses in outcome.history]
    columns = ["run", *SETTINGS, "status", *METRICS, *swept, *rules, *extra]
    history_columns = ["run", "step", "train_loss", "val_loss"]
    write_table(pd.DataFrame(history, columns=history_columns), directory / "history.csv")
    write_table(pd.DataFrame(rows, columns=columns, dtype=object), directory / "results.csv")


def _chosen(candidates: list[Run], outcomes: dict[str, Outcome]) -> tuple[Any, Outcome]:
    """The penalty with the lowest validation loss, once every one has been tried."""
    tried = [(trial.penalty, outcomes.get(trial.id, UNFINISHED)) for trial in candidates]
    if len(tried) > 1 and any(outcome is UNFINISHED for _, outcome in tried):
        return None, UNFINISHED
    return min(tried, key=lambda pair: pair[1].metrics.get("val_loss", math.inf))
