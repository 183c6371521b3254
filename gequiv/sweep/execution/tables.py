"""The rows of results.csv and history.csv, from the outcomes so far."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from gequiv.datasets.dataset import Dataset
from gequiv.errors import InputError
from gequiv.store import results
from gequiv.store.manifest import Manifest
from gequiv.store.outcomes import Outcome
from gequiv.store.runs import Run
from gequiv.sweep.planning.sweep import Sweep

UNFINISHED = Outcome("unfinished", {}, [])


def write_tables(
    directory: Path, sweep: Sweep, outcomes: dict[str, Outcome], manifest: Manifest
) -> None:
    rows, history, parities = [], [], dict[str, dict]()
    for run, candidates in sweep.candidates.items():
        penalty, outcome = _chosen(candidates, outcomes)
        rule = run.penalty if isinstance(run.penalty, str) else None
        own = {"run": run.id, "penalty": penalty, "penalty_rule": rule, "status": outcome.status}
        rows.append(run.as_dict() | own | outcome.metrics)
        parities |= {run.id: outcome.parity} if outcome.parity else {}
        history += [(run.id, int(step), *losses) for step, *losses in outcome.history]
    columns = [key for key in sweep.config.sweep if key not in results.SETTINGS]
    columns += ["penalty_rule"] if any(row["penalty_rule"] for row in rows) else []
    columns += results.SYNTHETIC_METRICS if sweep.dataset.target is not None else ()
    columns += results.CLASSIFICATION_METRICS if sweep.dataset.task == "classification" else ()
    columns += _details(sweep.dataset)
    columns += results.GRADIENT_METRICS if sweep.dataset.has_gradients else ()
    columns += (
        ["plain_share"] if any(run.residual_penalty is not None for run in sweep.runs) else []
    )
    columns += ["objective"]
    columns = [name for name in columns if name.partition("[")[0] not in manifest.absent_metrics]
    results.write_history(directory, history)
    results.write_results(directory, rows, columns)
    if parities:
        shown = next(iter(parities))  # where there are no validation rows to choose on
        with suppress(InputError):
            table = pd.DataFrame(rows, columns=["run", "kind", "status", *results.COMMON_METRICS])
            table.attrs["contradicted"] = manifest.is_contradicted
            shown = results.best_run(table)
        results.write_parity(directory, shown, parities[shown])


def _details(data: Dataset) -> Sequence[str]:
    if data.task == "classification":
        return results.BALANCE_METRICS
    if len(data.schema.targets) == 1:
        return []
    rows = "test" if data.test else "val" if data.validation else "train"
    metrics = f"{rows}_rmse", f"{rows}_relative_rmse"
    own = [results.target_column(m, target) for target in data.schema.targets for m in metrics]
    return own if data.test else [metrics[1], *own]


def _chosen(
    candidates: list[Run], outcomes: dict[str, Outcome]
) -> tuple[float | str | None, Outcome]:
    """The penalty with the lowest validation loss, once every one has been tried."""
    tried = [(trial.penalty, outcomes.get(trial.id, UNFINISHED)) for trial in candidates]
    if len(tried) > 1 and any(outcome is UNFINISHED for _, outcome in tried):
        return None, UNFINISHED
    return min(tried, key=lambda pair: pair[1].metrics.get("val_loss", math.inf))
