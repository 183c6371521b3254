"""The finished runs of a directory, and the choice among those that differ in a tuned setting."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gequiv.errors import InputError
from gequiv.report.study.stalls import Stalls
from gequiv.report.wording import count, number, setting
from gequiv.store.directory import CONFIG, RESULTS, damaged_table, required_file, restoring_config
from gequiv.store.files import PathLike, expanded
from gequiv.store.manifest import Manifest
from gequiv.store.results import (
    BASELINES,
    EQUIVARIANT,
    METRICS,
    best_run,
    equivariant_kinds,
    read_results,
    target_errors,
)
from gequiv.store.text import read_text, read_toml

AXES = ["kind", "width", "samples", "seed"]
KINDS = [*BASELINES, *EQUIVARIANT]
LIKE_DEVIATIONS = 10  # the ratio up to which a synthetic target's outputs count as alike
_SETTINGS = ["learning_rate", "steps", "penalty", "optimizer", "activation", "depth"]


class Measure(NamedTuple):
    """The error that the report shows: its column, its name, and the rows that it is taken on."""

    column: str
    label: str
    rows: str


_REGRESSION = [
    Measure("excess_risk", "excess risk", "test"),
    Measure("test_mse", "test MSE", "test"),
    Measure("val_mse", "validation MSE", "validation"),
    Measure("train_mse", "training MSE", "training"),
]
_RELATIVE = [
    Measure("test_relative_rmse", "test relative RMSE", "test"),
    Measure("val_relative_rmse", "validation relative RMSE", "validation"),
    Measure("train_relative_rmse", "training relative RMSE", "training"),
]
_CLASSIFICATION = [
    Measure("test_accuracy", "test error rate", "test"),
    Measure("val_accuracy", "validation error rate", "validation"),
]


class RunGrid(NamedTuple):
    """One kind's chosen runs. Each array is (seeds, widths, samples), with NaN for no run.

    `error`, `parameters` and `neurons` are base-10 logarithms. `zero` marks the errors that were
    zero, and stand at the study's floor. `stalled` marks the flagged runs.
    """

    error: np.ndarray
    parameters: np.ndarray
    neurons: np.ndarray
    zero: np.ndarray
    stalled: np.ndarray


class Study:
    """The runs of a directory, and the choice among those that differ in a tuned setting.

    A tuned setting is any that tells runs apart, other than the four `AXES`. With validation rows,
    each seed takes its best. Without them each combination is a variant, which is never mixed with
    another. The variant is "" where there is only one.
    """

    def __init__(self, directory: PathLike) -> None:
        self.directory = expanded(directory)
        self.results = read_results(directory)
        self.manifest = Manifest.read(self.directory)
        path = required_file(self.directory / CONFIG)
        try:
            self.config, swept = read_text(path), read_toml(path).get("sweep", {})
            if not isinstance(swept, dict):
                raise InputError(f"{path} is damaged: [sweep] is not a table.")
        except InputError as error:
            raise InputError(f"{error} {restoring_config(self.directory)}") from None
        self.settings = self._tuned_settings(list(swept))
        self.tuned: list[str] = list(self.settings.columns)
        done = self.results[self.results["status"] == "done"]
        self.validated = bool(done["val_loss"].notna().any())
        measures = _CLASSIFICATION + _RELATIVE * self._mixes_units(done) + _REGRESSION
        scored = (m for m in measures if m.column in done and done[m.column].notna().any())
        self.measure = next(scored, _REGRESSION[1])
        self.floor: float | None = None
        self.stalls = Stalls(self.directory, done, self.manifest, self.settings)
        self.done = self._with_logarithms(done)
        self.chosen = self.choose(self.tuned)
        kinds = dict.fromkeys(self.results["kind"].astype(str))
        self.kinds = [kind for kind in dict.fromkeys([*KINDS, *kinds]) if kind in kinds]
        self.equivariant = equivariant_kinds(self.results)
        self.widths = np.unique(self.results["width"])
        self.samples = np.unique(self.results["samples"])

    def _mixes_units(self, done: pd.DataFrame) -> bool:
        """Whether a mean of squared errors could follow the largest target and hide the others."""
        data = self.manifest.data
        if data.task != "regression" or len(data.targets) < 2 or done.empty:
            return False
        if "excess_risk" not in done or done["excess_risk"].isna().all():
            return True
        errors = target_errors(done.iloc[0])  # the excess risk is worth keeping where it is fair
        deviations = errors["rmse"] / errors["relative_rmse"]
        return bool(deviations.max() > LIKE_DEVIATIONS * deviations.min())

    @cached_property
    def best_run(self) -> str | None:
        """The id of the run that `gequiv.load` takes, if it can choose one."""
        with suppress(InputError):
            return best_run(self.results)
        return None

    @cached_property
    def majority_rate(self) -> float | None:
        """The accuracy of always answering the commonest class, on the measure's rows."""
        column = self.measure.column.replace("accuracy", "majority_rate")
        rates = self.done[column].dropna() if self.measure in _CLASSIFICATION else ()
        return float(max(rates)) if len(rates) else None

    def _tuned_settings(self, swept: list[str]) -> pd.DataFrame:
        """The tuned settings of every run, as text."""
        results = self.results
        keys = [
            key
            for key in results.columns
            if key in (*_SETTINGS, *swept) and key not in (*AXES, *METRICS, "run", "status")
        ]
        labels = pd.DataFrame({key: [setting(value) for value in results[key]] for key in keys})
        if "penalty_rule" in results:
            rule = results["penalty_rule"]
            labels["penalty"] = labels["penalty"].where(rule.isna(), rule.astype(str))

        def tells_apart(names: list[str]) -> bool:
            return not results[AXES].join(labels[names]).duplicated().any()

        if not tells_apart(keys):
            raise damaged_table(self.directory / RESULTS, "two runs have the same settings")
        # A default may follow the width or the optimiser. That does not make it a choice.
        for key in [key for key in _SETTINGS if key in keys and key not in swept]:
            if tells_apart(rest := [other for other in keys if other != key]):
                keys = rest
        return labels[[key for key in keys if labels[key].nunique() > 1]]

    def _with_logarithms(self, done: pd.DataFrame) -> pd.DataFrame:
        table = done.reindex(columns=["run", *AXES, "penalty", *METRICS])
        error = table[self.measure.column].to_numpy(float)
        tested = None
        if self.measure in _CLASSIFICATION:
            error, tested = 1 - error, self.manifest.data.rows.get(self.measure.rows)
        zero = error <= 0
        if zero.any():
            positive = error[np.isfinite(error) & ~zero]
            least = 1 / tested if tested else min(positive, default=2e-16)
            self.floor = float(np.log10(least) - np.log10(2))
        return table.assign(
            kind=table["kind"].astype(str),
            zero=zero,
            stalled=table.index.isin(self.stalls.flagged.index),
            objective=logarithm(self.stalls.objective),
            error=np.where(zero, self.floor or 0, logarithm(error)),
            **{name: logarithm(table[name]) for name in ("parameters", "neurons", "path_norm")},
        )

    def describe(self, rows: pd.Index, keys: Sequence[str]) -> list[str]:
        """For each of these rows of the results, its values of some tuned settings."""
        values = self.settings.loc[rows, list(keys)].to_numpy()
        return [", ".join(map(" ".join, zip(keys, row, strict=True))) for row in values]

    def choose(self, keys: Sequence[str]) -> pd.DataFrame:
        """The finished runs with their `variant`, less those that lose a choice of `keys`."""
        runs = self.done.assign(
            variant="" if self.validated else self.describe(self.done.index, keys)
        )
        if self.validated:
            kept = self.settings.drop(columns=list(keys))
            ranked = runs.sort_values("val_loss", kind="stable")
            runs = ranked[~ranked[AXES].join(kept).duplicated()].sort_index()
        # Only after the choice, on which a test error must have no bearing.
        return runs[runs["error"].notna()]

    @cached_property
    def grids(self) -> dict[str, dict[str, RunGrid]]:
        """The chosen runs by variant and kind, over `widths` and `samples`."""
        runs = self.chosen
        seeds, seed = np.unique(runs["seed"], return_inverse=True)
        width = np.searchsorted(self.widths, runs["width"])
        samples = np.searchsorted(self.samples, runs["samples"])
        values = runs[list(RunGrid._fields)].to_numpy(float).T
        groups = runs.groupby(["variant", "kind"], sort=False).indices
        grids: dict[str, dict[str, RunGrid]] = {variant: {} for variant in runs["variant"]}
        for variant, kinds in grids.items():
            for kind in self.kinds:
                if (rows := groups.get((variant, kind))) is not None:
                    cube = np.full((5, len(seeds), len(self.widths), len(self.samples)), np.nan)
                    cube[:, seed[rows], width[rows], samples[rows]] = values[:, rows]
                    kinds[kind] = RunGrid(cube[0], cube[1], cube[2], *(cube[3:] == 1))
        return grids

    def caveats(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        notes, status, tuned = [], self.results["status"], ", ".join(self.tuned)
        total = count(len(status), "run")
        if unfinished := (status == "unfinished").sum():
            notes.append(
                f"Unfinished: {unfinished:,} of {total}, so choices and means may still change. "
                "Continue with gequiv resume."
            )
        if diverged := (status == "diverged").sum():
            notes.append(f"Diverged, and left out of every mean: {diverged:,} of {total}.")
        if self.done.empty:
            return notes
        if stalled := len(self.stalls.flagged):
            kept = self.chosen["stalled"].sum()
            notes.append(
                f"Stalled: {stalled:,} of {total}. The training objective is "
                f"{self.stalls.signs()}. The means include "
                f"{'them all' if kept == stalled else f'{kept:,} of them'}. {self.stalls.remedy()}"
            )
        if unscored := self.done["error"].isna().sum():
            notes.append(f"No finite {self.measure.label}, and left out: {unscored:,} of {total}.")
        if self.measure.rows == "training":
            notes.append("There are no test or validation rows. Errors are on the training rows.")
        elif self.measure.rows == "validation":
            bias = ", which also chose the settings, so they are optimistic" if tuned else ""
            notes.append(f"There are no test rows. Errors are on the validation rows{bias}.")
        notes += self._baselines()
        if tuned and self.validated:
            notes.append(f"Chosen on validation rows, for each kind, size and seed: {tuned}.")
        elif tuned:
            notes.append(f"With no validation rows to choose on, these are shown apart: {tuned}.")
        if self.floor is not None:
            notes.append(
                f"An error of zero counts as {number(10**self.floor)}, and is left out of slopes. "
                "A mean or a gain that rests on one is a bound."
            )
        if len(status) > 1 and self.chosen["seed"].nunique() == 1:
            notes.append("One seed gives no bands or intervals. Sweep over three or more.")
        return notes

    def _baselines(self) -> list[str]:
        """What the errors are to be held against."""
        label, targets = self.measure.label, len(self.manifest.data.targets)
        if (rate := self.majority_rate) is not None:
            note = f"Always answering the commonest class has a {label} of {number(1 - rate)}."
            if idle := (self.done[self.measure.column] <= rate + 1e-9).sum():
                total = count(len(self.done), "finished run")
                note += f" No better than that: {idle:,} of {total}."
            return [note]
        is_absent = "val_majority_rate" in self.manifest.absent_metrics
        if self.manifest.data.task == "classification" and is_absent:
            return ["This directory records no majority rate, so accuracies have no baseline."]
        if self.measure in _RELATIVE:
            return [
                "A relative RMSE is in units of a target's own deviation: always answering the "
                f"mean scores 1. The {label} counts the targets alike, whatever their units."
            ]
        if self.measure in _REGRESSION[1:] and targets > 1 and len(self.done):
            return [f"The {label} follows the target with the largest units."]
        return []


def logarithm(values: pd.Series | np.ndarray) -> np.ndarray:
    """Base 10, and NaN for a value that is not positive and finite."""
    array = np.asarray(values, float)
    return np.log10(np.where(np.isfinite(array) & (array > 0), array, np.nan))
