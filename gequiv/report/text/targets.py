"""Each target's own error, which a mean over targets would hide."""

import pandas as pd

from gequiv.report.study import Study
from gequiv.report.text.tables import TextTable, table
from gequiv.report.wording import clip, number
from gequiv.store.run_directory.results import target_errors

MAX_TARGETS = 200
MAX_RUNS = 8


def of_run(study: Study, run: str, most: int) -> TextTable:
    """One run's targets, the worst first."""
    worst = _worst(study.results[study.results["run"] == run].iloc[0], most)
    rows = ([clip(name, 48), *errors] for name, *errors in worst)
    return table(_caption(study, "that run", most), ["target", "relative RMSE", "RMSE"], rows)


def of_kinds(study: Study) -> TextTable:
    """The targets of each kind's best run on validation rows, or else of its largest."""
    order = ["val_loss", "samples", "width"]
    ranked = study.chosen.sort_values(order, ascending=[True, False, False], kind="stable")
    best = ranked.drop_duplicates(["variant", "kind"]).drop_duplicates("run").sort_index()
    runs = best.head(MAX_RUNS)
    shown = study.cases if study.validated else study.settings
    runs = runs.assign(variant=study.describe(runs.index, shown))
    rows = [
        [run["variant"], run["kind"], run["run"], *target]
        for index, run in runs.iterrows()
        for target in _worst(study.results.loc[index], MAX_TARGETS)
    ]
    whose = f"each kind's {'best' if study.validated else 'largest'} run"
    caption = _caption(study, whose if len(study.results) > 1 else "the run", MAX_TARGETS)
    if len(best) > MAX_RUNS:
        caption += f", for {MAX_RUNS} of {len(best):,} such runs"
    return table(caption, ["setting", "kind", "run", "target", "relative RMSE", "RMSE"], rows)


def _worst(run: pd.Series, most: int) -> list[list[str]]:
    errors = target_errors(run).sort_values("relative_rmse", ascending=False, kind="stable")
    worst = errors.head(most).itertuples()
    return [[row.Index, number(row.relative_rmse), number(row.rmse)] for row in worst]


def _caption(study: Study, whose: str, most: int) -> str:
    total = len(study.manifest.data.targets)
    cut = f" (the worst {most} of {total:,}; results.csv has them all)" if total > most else ""
    return f"Each target's {study.measure.rows} error in {whose}{cut}"
