"""The rows of results.csv and history.csv, from the outcomes so far."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from gequiv.config.sweep import DATA_OPTIONS, MODEL_OPTIONS
from gequiv.config.tables import DEFAULT_WIDTH
from gequiv.datasets.dataset import Dataset
from gequiv.errors import InputError, LimitError
from gequiv.store.checkpoints.outcomes import Outcome
from gequiv.store.files import Json, Location
from gequiv.store.run_directory import results
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.runs import Run
from gequiv.sweep.planning.sweep import Sweep

UNFINISHED = Outcome("unfinished", {}, [])


def write_tables(
    directory: Location, sweep: Sweep, outcomes: dict[str, Outcome], manifest: Manifest
) -> None:
    rows, history = [], []
    parities: dict[str, dict] = {}
    for run, candidates in sweep.candidates.items():
        penalty, outcome = _chosen(candidates, outcomes)
        rule = run.penalty if isinstance(run.penalty, str) else None
        row = run.as_dict() | {"run": run.id, "penalty": penalty, "penalty_rule": rule}
        if run.kind == "auto":  # whose other open settings stay empty
            row |= {"width": run.width or DEFAULT_WIDTH, "optimizer": run.optimizer or "auto"}
            row |= {"steps": sweep.searches[run.id].steps} if run.epochs else {}
        rows.append(row | _case_cells(sweep, run) | {"status": outcome.status} | outcome.metrics)
        history += [(run.id, int(step), *losses) for step, *losses in outcome.history]
        if outcome.parity:
            parities[run.id] = outcome.parity
    axes = [*results.AXES, *results.case_columns(sweep.config.sweep)]
    table = pd.DataFrame(rows, columns=["run", "status", *axes, *results.COMMON_METRICS])
    may_win = table["val_loss"].notna() | ~table.duplicated(axes, keep=False)
    chosen = set(results.lowest_validation(table[may_win & (table["status"] == "done")], axes))
    for number, row in enumerate(rows):
        row["chosen"] = number in chosen
    absent = manifest.absent_metrics
    columns = [name for name in _further_columns(sweep) if name.partition("[")[0] not in absent]
    results.write_history(directory, history)
    results.write_results(directory, rows, columns)
    if parities:
        shown = next(iter(parities))  # where there are no validation rows to choose on
        with suppress(InputError):
            table.attrs |= results.choice_attributes(manifest)
            shown = results.best_run(table)
        results.write_parity(directory, shown, parities[shown])


def _further_columns(sweep: Sweep) -> Iterator[str]:
    """Those of results.csv that depend on the sweep and its data, in their order."""
    data = sweep.dataset
    yield from (key for key in sweep.config.sweep if key not in results.SETTINGS)
    if "group" in sweep.config.sweep:
        yield from ("group_order", "delta_mean") if data.target else ("group_order",)
    if any(isinstance(run.penalty, str) for run in sweep.runs):
        yield "penalty_rule"
    if data.target is not None:
        yield from results.SYNTHETIC_METRICS
    if data.task == "classification":
        yield from results.CLASSIFICATION_METRICS
        yield from results.BALANCE_METRICS
    elif len(data.schema.targets) > 1:
        yield from _target_columns(data)
    if data.has_gradients:
        yield from results.GRADIENT_METRICS
    if any(run.residual_penalty is not None for run in sweep.runs):
        yield "plain_share"
    yield from ("objective", "chosen")


def _case_cells(sweep: Sweep, run: Run) -> Json:
    """Its options, each under the key that sweeps it, and what is known of a swept group."""
    cells = {MODEL_OPTIONS + name: value for name, value in run.options.items()}
    cells |= {DATA_OPTIONS + name: value for name, value in run.data_options.items()}
    cells["options"] = run.options or None
    cells = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in cells.items()}
    if run.group:
        case = sweep.case(run)
        with suppress(LimitError):
            cells["group_order"] = case.symmetry.rep_in.group.order
        if not sweep.kinds[run.kind].ignores_group:
            cells["delta_mean"] = case.delta(run.activation)
    return cells


def _target_columns(data: Dataset) -> list[str]:
    """The errors of each of several targets."""
    rows = "test" if data.test else "val" if data.validation else "train"
    metrics = f"{rows}_rmse", f"{rows}_relative_rmse"
    targets = data.schema.targets
    columns = [results.target_column(metric, target) for target in targets for metric in metrics]
    return columns if data.test else [metrics[1], *columns]


def _chosen(
    candidates: list[Run], outcomes: dict[str, Outcome]
) -> tuple[float | str | None, Outcome]:
    """The penalty with the lowest validation loss, once every one has been tried."""
    tried = [(trial.penalty, outcomes.get(trial.id, UNFINISHED)) for trial in candidates]
    if len(tried) > 1 and any(outcome is UNFINISHED for _, outcome in tried):
        return None, UNFINISHED
    return min(tried, key=lambda pair: pair[1].metrics.get("val_loss", math.inf))
