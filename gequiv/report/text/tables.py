"""A study's numbers as rows of text, for the page and the printed summary."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gequiv.report.comparisons import Gain, Saving, Slope
from gequiv.report.orders import OrderGain
from gequiv.report.seeds import seed_mean
from gequiv.report.study.runs import RunGrid, Study
from gequiv.report.text.flags import MEANINGS, flags, row_flags
from gequiv.report.wording import ABSENT, clip, exponent, number, power, setting, whole
from gequiv.store.run_directory.results import AXES, METRICS, is_target_column

MAX_RUNS = 500


class TextTable(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]

    @property
    def legend(self) -> list[str]:
        """A line for each flag that the table uses."""
        columns = [i for i, name in enumerate(self.header) if name == "flags"]
        raised = "\n".join(row[i] for row in self.rows for i in columns)
        return [f"{flag}: {meaning}" for flag, meaning in MEANINGS.items() if flag in raised]


def table(caption: str, header: list[str], rows: Iterable[list[str]]) -> TextTable:
    """A table without the columns that are blank throughout."""
    cells = list(rows)
    kept = [i for i in range(len(header)) if any(row[i] for row in cells)]
    return TextTable(caption, [header[i] for i in kept], [[row[i] for i in kept] for row in cells])


def mean_error(grid: RunGrid, i: int, j: int) -> str:
    """The geometric mean over seeds at the i-th width and j-th sample size."""
    errors, zeros = grid.error[:, i, j], grid.zero[:, i, j].sum()
    if zeros and zeros == (~np.isnan(errors)).sum():
        return "0"
    return ("< " if zeros else "") + power(float(seed_mean(errors)))


def error_table(study: Study) -> TextTable:
    rows = []
    for variant, grids in study.grids.items():
        for j, i in np.ndindex(len(study.samples), len(study.widths)):
            for kind, grid in grids.items():
                seeds = ~np.isnan(grid.error[:, i, j]), i, j
                if not seeds[0].any():
                    continue
                logs = np.sort(np.where(grid.zero[seeds], -np.inf, grid.error[seeds]))
                ends = ["0" if np.isinf(log) else power(log) for log in logs[[0, -1]]]
                size = [number(study.samples[j]), number(study.widths[i])]
                error = [mean_error(grid, i, j), " to ".join(ends) if len(logs) > 1 else ""]
                costs = [whole(cost[seeds].mean()) for cost in (grid.parameters, grid.neurons)]
                stalled = row_flags(grid.stalled[seeds].sum())
                rows.append([variant, kind, *size, *error, str(len(logs)), *costs, stalled])
    header = ["setting", "kind", "samples", "width", study.measure.label, "range", "seeds"]
    header += ["parameters", "neurons", "flags"]
    return table("Errors: geometric means over seeds", header, rows)


def gain_table(by_width: list[Gain], by_neurons: list[Gain]) -> TextTable:
    columns = [{gain.place: gain for gain in gains} for gains in (by_width, by_neurons)]
    rows = []
    for place in columns[0] | columns[1]:
        variant, kind, width, samples = place
        row = [variant, kind, number(samples), number(width)]
        for gains in columns:
            row += [gains[place].text(), flags(gains[place])] if place in gains else [ABSENT, ""]
        rows.append(row)
    header = ["setting", "kind", "samples", "width"]
    header += ["at equal width", "flags", "at equal neurons", "flags"]
    return table("Gains over the plain net", header, rows)


def order_table(caption: str, gains: list[OrderGain], omitted: Container[str] = ()) -> TextTable:
    """The gains at equal width, group by group, without the `omitted` columns."""
    header = ["setting", "kind", "samples", "width", "group", "order", "gain", "1/delta", "seeds"]
    header.append("flags")
    rows = []
    for condition, group, order, delta, gain in gains:
        place = [clip(condition, 48), gain.kind, number(gain.samples), number(gain.width)]
        result = [gain.text("x"), "" if np.isnan(delta) else number(1 / delta), str(gain.seeds)]
        cells = [*place, clip(group, 24), number(order), *result, flags(gain)]
        rows.append(["" if name in omitted else c for name, c in zip(header, cells, strict=True)])
    return table(caption, header, rows)


def saving_table(savings: list[Saving]) -> TextTable:
    header = ["setting", "kind", "width", "plain's samples"]
    header += ["samples needed", "factor saved", "flags"]
    rows = []
    for saving in savings:
        place = [saving.variant, saving.kind, number(saving.width), number(saving.samples)]
        rows.append([*place, saving.text(), saving.factor(), flags(saving)])
    return table("Samples needed to match the plain net of the same width", header, rows)


def slope_table(slopes: list[Slope], against: str) -> TextTable:
    held = "width" if against == "samples" else "samples"
    header = ["setting", "kind", held, "slope", "last step", "sizes", "seeds", "flags"]
    rows = []
    for slope in slopes:
        place = [slope.variant, slope.kind, number(slope.held)]
        last = exponent(slope.last) if slope.sizes > 2 and not slope.disagree else ""
        counts = [str(slope.sizes), str(slope.fit.seeds)]
        rows.append([*place, slope.text(), last, *counts, flags(slope)])
    return table(f"Slopes against {against}", header, rows)


def stall_table(study: Study) -> TextTable:
    """The stalled runs, from the highest objective down, each beside the run that shows it."""
    objectives = study.done["objective"]
    shown = objectives[sorted(study.stalls)].nlargest(MAX_RUNS).index
    better = [study.stalls[row] for row in shown]
    columns = {
        "setting": study.describe(shown, study.settings),
        **{key: map(setting, study.done.loc[shown, key]) for key in ("run", *AXES)},
        "objective": map(number, objectives[shown]),
        "better run": [
            f"{number(run.objective)} (width {run.width}, seed {run.seed})"
            for run in study.done.loc[better].itertuples()
        ],
    }
    caption = "Stalled runs"
    if len(study.stalls) > MAX_RUNS:
        caption += f" (the highest {MAX_RUNS} of {len(study.stalls):,})"
    return table(caption, list(columns), map(list, zip(*columns.values(), strict=True)))


def choice_table(study: Study) -> TextTable:
    """How often validation chose each value of each tuned setting."""
    rows, chosen = [], study.chosen.drop_duplicates("run")
    for key in study.tuned if study.validated else []:
        values = study.settings[key]
        wins = Counter(zip(values[chosen.index], chosen["kind"], strict=True))
        rows += [
            [key, value, *(f"{wins[value, kind]:,}" for kind in study.kinds)]
            for value in values.unique()
        ]
    return table("Times chosen on validation rows", ["setting", "value", *study.kinds], rows)


def _shown_as(column: str) -> Callable[[Any], str]:
    if column in ("group", "group_order"):  # which a shared baseline lacks
        return lambda value: ABSENT if pd.isna(value) else setting(value)
    return number if column in (*METRICS, "delta_mean") else setting


def run_table(study: Study) -> TextTable:
    """The runs that did not finish, then the rest."""
    results = study.results.dropna(axis="columns", how="all")
    results = results.drop(columns=list(filter(is_target_column, results.columns)))
    shown = results.sort_values("status", key=lambda status: status == "done", kind="stable")
    columns = [map(_shown_as(name), values) for name, values in shown.head(MAX_RUNS).items()]
    caption = "Runs"
    if len(results) > MAX_RUNS:
        caption = f"{MAX_RUNS} of the {len(results):,} runs in results.csv"
    return table(caption, list(results.columns), map(list, zip(*columns, strict=True)))
