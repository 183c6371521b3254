"""Which of a run's errors the report shows."""

from typing import NamedTuple

import pandas as pd

from gequiv.store.run_directory.manifest import DataRecord
from gequiv.store.run_directory.results import target_errors

LIKE_DEVIATIONS = 10
"""The ratio up to which a synthetic target's outputs count as alike."""


class Measure(NamedTuple):
    """An error: its column, its name, and the rows that it is taken on."""

    column: str
    label: str
    rows: str

    @property
    def prefix(self) -> str:
        """That of the other columns for the same rows."""
        return self.column.partition("_")[0]


ERROR_RATES = [
    Measure("test_accuracy", "test error rate", "test"),
    Measure("val_accuracy", "validation error rate", "validation"),
]
RELATIVE_RMSES = [
    Measure("test_relative_rmse", "test relative RMSE", "test"),
    Measure("val_relative_rmse", "validation relative RMSE", "validation"),
    Measure("train_relative_rmse", "training relative RMSE", "training"),
]
EXCESS_RISK = Measure("excess_risk", "excess risk", "test")
MSES = [
    Measure("test_mse", "test MSE", "test"),
    Measure("val_mse", "validation MSE", "validation"),
    Measure("train_mse", "training MSE", "training"),
]


def measure_of(done: pd.DataFrame, data: DataRecord) -> Measure:
    """The first that suits the data, and that some finished run has."""
    relative = RELATIVE_RMSES if _mixes_units(done, data) else []
    for measure in (*ERROR_RATES, *relative, EXCESS_RISK, *MSES):
        if _is_recorded(done, measure):
            return measure
    return MSES[0]


def _is_recorded(done: pd.DataFrame, measure: Measure) -> bool:
    return measure.column in done and bool(done[measure.column].notna().any())


def _mixes_units(done: pd.DataFrame, data: DataRecord) -> bool:
    """Whether a mean of squared errors could follow the largest target and hide the others."""
    if data.task != "regression" or len(data.targets) < 2:
        return False
    if not _is_recorded(done, EXCESS_RISK):
        return True
    errors = target_errors(done.iloc[0])  # the excess risk is worth keeping where it is fair
    deviations = errors["rmse"] / errors["relative_rmse"]
    return bool(deviations.max() > LIKE_DEVIATIONS * deviations.min())
