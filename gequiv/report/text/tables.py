"""A study's numbers as rows of text, for the page and the printed summary."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gequiv.report.comparisons import Gain, Saving, Slope
from gequiv.report.seeds import seed_mean
from gequiv.report.study.runs import AXES, RunGrid, Study
from gequiv.report.wording import ABSENT, exponent, number, power, setting, whole
from gequiv.store.results import METRICS, is_target_column

MAX_RUNS = 500


class TextTable(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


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


def _stalled(seeds: int) -> str:
    return f"{seeds:,}" if seeds else ""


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
                counts = [str(len(logs)), _stalled(grid.stalled[seeds].sum())]
                rows.append([variant, kind, *size, *error, *counts, *costs])
    header = ["setting", "kind", "samples", "width", study.measure.label, "range", "seeds"]
    header += ["stalled", "parameters", "neurons"]
    return table("Errors: geometric means over seeds", header, rows)


def gain_table(by_width: list[Gain], by_neurons: list[Gain]) -> TextTable:
    cells: dict[tuple, list[str]] = {}
    for column, gains in enumerate((by_width, by_neurons)):
        for gain in gains:
            size = number(gain.samples), number(gain.width)
            row = cells.setdefault((gain.variant, gain.kind, *size), [ABSENT, ABSENT])
            row[column] = gain.text() + f", {gain.stalled:,} stalled" * bool(gain.stalled)
    return table(
        "Gains over the plain net",
        ["setting", "kind", "samples", "width", "at equal width", "at equal neurons"],
        ([*key, *row] for key, row in cells.items()),
    )


def saving_table(savings: list[Saving]) -> TextTable:
    return table(
        "Samples needed to match the plain net of the same width",
        [
            "setting",
            "kind",
            "width",
            "plain's samples",
            "samples needed",
            "factor saved",
            "stalled",
        ],
        (
            [
                row.variant,
                row.kind,
                number(row.width),
                number(row.samples),
                row.text(),
                row.factor(),
                _stalled(row.stalled),
            ]
            for row in savings
        ),
    )


def slope_table(slopes: list[Slope], against: str) -> TextTable:
    held = "width" if against == "samples" else "samples"
    return table(
        f"Slopes against {against}",
        ["setting", "kind", held, "slope", "last step", "sizes", "seeds", "stalled"],
        (
            [
                row.variant,
                row.kind,
                number(row.held),
                row.text(),
                exponent(row.last) if row.sizes > 2 and not row.disagree else "",
                str(row.sizes),
                str(row.fit.seeds),
                _stalled(row.stalled),
            ]
            for row in slopes
        ),
    )


def stall_table(study: Study) -> TextTable:
    """The flagged runs, from the highest objective down, and the runs that show them to be."""
    results, objective, flagged = study.results, study.stalls.objective, study.stalls.flagged
    shown = objective[flagged.index].nlargest(MAX_RUNS).index

    def witnesses(column: str, key: str) -> list[str]:
        return [
            "" if pd.isna(row) else f"{number(objective[row])} ({key} {setting(results[key][row])})"
            for row in flagged.loc[shown, column].astype("Int64")
        ]

    columns = {
        "setting": study.describe(shown, study.tuned),
        **{key: list(map(setting, results.loc[shown, key])) for key in ("run", *AXES)},
        "objective": list(map(number, objective[shown])),
        "another seed's": witnesses("sibling", "seed"),
        "a narrower net's": witnesses("narrower", "width"),
    }
    cut = f" (the highest {MAX_RUNS} of {len(flagged):,})" * (len(flagged) > MAX_RUNS)
    rows = map(list, zip(*columns.values(), strict=True))
    return table(f"Stalled runs{cut}", list(columns), rows)


def choice_table(study: Study) -> TextTable:
    """How often validation chose each value of each tuned setting."""
    rows = []
    for key in study.tuned if study.validated else []:
        values = study.settings[key]
        wins = Counter(zip(values[study.chosen.index], study.chosen["kind"], strict=True))
        rows += [
            [key, value, *(f"{wins[value, kind]:,}" for kind in study.kinds)]
            for value in values.unique()
        ]
    return table("Times chosen on validation rows", ["setting", "value", *study.kinds], rows)


def run_table(study: Study) -> TextTable:
    """The runs that did not finish, then the rest."""
    results = study.results.dropna(axis="columns", how="all")
    results = results.drop(columns=list(filter(is_target_column, results.columns)))
    shown = results.sort_values("status", key=lambda status: status == "done", kind="stable")
    columns = [
        map(number if name in METRICS else setting, values)
        for name, values in shown.head(MAX_RUNS).items()
    ]
    caption = "Runs"
    if len(results) > MAX_RUNS:
        caption = f"{MAX_RUNS} of the {len(results):,} runs in results.csv"
    return table(caption, list(results.columns), map(list, zip(*columns, strict=True)))
