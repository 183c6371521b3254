"""The finished runs of a directory, and the choice among those that differ in a tuned setting."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gequiv.errors import InputError
from gequiv.report.study.measures import ERROR_RATES, measure_of
from gequiv.report.study.stalls import objectives, stalled_runs
from gequiv.report.wording import setting
from gequiv.store.files import Location, PathLike, location
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.paths import (
    CONFIG,
    RESULTS,
    damaged_table,
    required_file,
    restoring_config,
)
from gequiv.store.run_directory.results import (
    AXES,
    BASELINES,
    EQUIVARIANT,
    METRICS,
    best_run,
    case_columns,
    equivariant_kinds,
    lowest_validation,
    read_results,
)
from gequiv.store.text import read_text, read_toml

KINDS = [*BASELINES, *EQUIVARIANT]
_SETTINGS = ["learning_rate", "steps", "penalty", "optimizer", "activation", "depth"]


class RunGrid(NamedTuple):
    """One kind's chosen runs. Each array is (seeds, widths, samples), with NaN for no run.

    `error`, `parameters` and `neurons` are base-10 logarithms. `zero` marks the errors that were
    zero, and stand at the study's floor. `stalled` marks the runs that have stalled.
    """

    error: np.ndarray
    parameters: np.ndarray
    neurons: np.ndarray
    zero: np.ndarray
    stalled: np.ndarray


class Study:
    """The runs of a directory, and the choice among those that differ in a tuned setting.

    The `cases` are the keys that say what was asked: the group, the noise and a target's options.
    A tuned setting is any other that tells runs apart, but for the four `AXES`. With validation
    rows, each seed takes its best. A variant is a case and, without validation rows, a combination
    of tuned settings, and it is never mixed with another. Its condition is all of it but the group.
    Each is "" where there is only one.

    `settings` holds the cases and the tuned settings of every run, as text. `groups` takes the
    swept groups to their orders, which rise, and are NaN if unknown.

    `stalls` takes the row of each stalled run to that of a run which shows it. `floor` is the
    logarithm that stands for an error of zero, if there is one.
    """

    def __init__(self, directory: PathLike | Location) -> None:
        self.directory = location(directory)
        self.results = read_results(directory)
        self.manifest = Manifest.read(self.directory)
        self.config, swept = _read_config(self.directory)
        self.settings = self._settings(swept)
        self.cases = case_columns(self.settings.columns)
        self.tuned: list[str] = [key for key in self.settings if key not in self.cases]
        self.groups = self._groups()
        done = self.results[self.results["status"] == "done"]
        self.validated = bool(done["val_loss"].notna().any())
        self.measure = measure_of(done, self.manifest.data)
        runs = done.reindex(columns=["run", *AXES, "penalty", "delta_mean", *METRICS]).assign(
            objective=objectives(self.directory, done, self.manifest)
        )
        self.stalls = stalled_runs(runs, self.settings, self.manifest)
        errors = runs[self.measure.column].to_numpy(float)
        if self.measure in ERROR_RATES:
            errors = 1 - errors
        self.floor = self._floor(errors)
        self.done = runs.assign(
            kind=runs["kind"].astype(str),
            zero=errors <= 0,
            stalled=runs.index.isin(list(self.stalls)),
            error=np.where(errors <= 0, self.floor or 0, logarithm(errors)),
            **{name: logarithm(runs[name]) for name in ("parameters", "neurons", "path_norm")},
        )
        self.chosen = self.choose(self.tuned)
        kinds = dict.fromkeys(self.results["kind"].astype(str))
        self.kinds = [kind for kind in dict.fromkeys([*KINDS, *kinds]) if kind in kinds]
        self.equivariant = equivariant_kinds(self.results)
        self.widths = np.unique(self.results["width"])
        self.samples = np.unique(self.results["samples"])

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
        rates = self.done[column].dropna() if self.measure in ERROR_RATES else ()
        return float(max(rates)) if len(rates) else None

    def _settings(self, swept: list[str]) -> pd.DataFrame:
        results = self.results
        keys = case_columns(results.dropna(axis="columns", how="all").columns)
        keys += [
            key
            for key in results.columns
            if key in (*_SETTINGS, *swept) or key.startswith("options.")
            if key not in (*keys, *AXES, *METRICS, "run", "status")
        ]
        labels = pd.DataFrame({key: [setting(value) for value in results[key]] for key in keys})
        if "group" in labels:
            labels["group"] = labels["group"].where(results["group"].notna(), "")
        if "penalty_rule" in results:
            rule = results["penalty_rule"]
            labels["penalty"] = labels["penalty"].where(rule.isna(), rule.astype(str))

        def tells_apart(names: list[str]) -> bool:
            return not results[[*AXES]].join(labels[names]).duplicated().any()

        if not tells_apart(keys):
            raise damaged_table(self.directory / RESULTS, "two runs have the same settings")
        # A default may follow the width or the optimiser. That does not make it a choice.
        for key in [key for key in _SETTINGS if key in keys and key not in swept]:
            if tells_apart(rest := [other for other in keys if other != key]):
                keys = rest
        return labels[[key for key in keys if labels[key].nunique() > 1]]

    def _groups(self) -> dict[str, float]:
        if "group" not in self.cases:
            return {}
        orders = self.results.reindex(columns=["group_order"])["group_order"]
        by_group = pd.to_numeric(orders, "coerce").groupby(self.settings["group"], sort=False).max()
        return dict(by_group.drop("", errors="ignore").astype(float).sort_values(kind="stable"))

    def _floor(self, errors: np.ndarray) -> float | None:
        """Half a mistake for an error rate, and otherwise half the least positive error."""
        if not (errors <= 0).any():
            return None
        least = min(errors[np.isfinite(errors) & (errors > 0)], default=2e-16)
        if self.measure in ERROR_RATES and (rows := self.manifest.data.rows.get(self.measure.rows)):
            least = 1 / rows
        return float(np.log10(least) - np.log10(2))

    def describe(self, rows: pd.Index, keys: Iterable[str]) -> list[str]:
        """For each of these rows of the results, its values of some settings."""
        shown = self.settings.loc[rows, list(keys)]
        names = [key.replace("data.options.", "target ") for key in shown]
        return [
            ", ".join(f"{name} {value}" for name, value in zip(names, row, strict=True) if value)
            for row in shown.to_numpy()
        ]

    def in_variants(self, runs: pd.DataFrame, apart: Sequence[str]) -> pd.DataFrame:
        """The runs with their `group`, `condition` and `variant`, which keeps `apart` apart too.

        A run that has no group is every group's baseline, so its row is repeated for each.
        """
        keys = [key for key in (*self.cases, *apart) if key != "group"]
        runs = runs.assign(group="", condition=self.describe(runs.index, keys))
        if not self.groups:
            return runs.assign(variant=runs["condition"])
        own = self.settings.loc[runs.index, "group"]
        runs = pd.concat(runs[own.isin([group, ""])].assign(group=group) for group in self.groups)
        runs = runs.iloc[np.argsort(pd.factorize(runs["condition"])[0], kind="stable")]
        names = zip(runs["group"], runs["condition"], strict=True)
        return runs.assign(variant=[f"group {g}, {rest}".removesuffix(", ") for g, rest in names])

    def choose(self, keys: Sequence[str]) -> pd.DataFrame:
        """The finished runs in their variants, less those that lose a choice of `keys`."""
        runs = self.done
        if self.validated:
            kept = self.settings.drop(columns=list(keys))
            rivals = runs[[*AXES, "val_loss"]].join(kept)
            runs = runs.loc[lowest_validation(rivals, [*AXES, *kept])]
        runs = self.in_variants(runs, [] if self.validated else keys)
        # Only after the choice, on which a test error must have no bearing.
        return runs[runs["error"].notna()]

    @cached_property
    def variants(self) -> pd.DataFrame:
        """The `group` and the `condition` of each variant that has a chosen run, by its name."""
        return self.chosen.groupby("variant", sort=False)[["group", "condition"]].first()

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


def _read_config(directory: Location) -> tuple[str, list[str]]:
    """The text of config.toml, and the keys that it sweeps."""
    path = required_file(directory / CONFIG)
    try:
        text, sweep = read_text(path), read_toml(path).get("sweep", {})
        if not isinstance(sweep, dict):
            raise InputError(f"{path} is damaged: [sweep] is not a table.")
    except InputError as error:
        raise InputError(f"{error} {restoring_config(directory)}") from None
    return text, list(sweep)


def logarithm(values: pd.Series | np.ndarray) -> np.ndarray:
    """Base 10, and NaN for a value that is not positive and finite."""
    array = np.asarray(values, float)
    return np.log10(np.where(np.isfinite(array) & (array > 0), array, np.nan))
