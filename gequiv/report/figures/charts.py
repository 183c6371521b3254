"""What each figure shows, as plain data. `drawing` turns it into pictures."""

import numpy as np
import pandas as pd

from gequiv.report.comparisons import Gain, Slope
from gequiv.report.figures.errors import error_chart, error_level
from gequiv.report.figures.groups import error_by_order, gain_by_order
from gequiv.report.figures.panels import BARS, Chart, Level, Line, largest, mean_line, panels_of
from gequiv.report.orders import order_gains
from gequiv.report.study.runs import Study, logarithm
from gequiv.store.run_directory.results import AXES, lowest_validation

NAMES = (
    "gain_order",
    "order",
    "gain",
    "width",
    "parameters",
    "samples",
    "objective",
    "penalty",
    "path_norm",
    "learning",
    "parity",
)


def charts(
    study: Study,
    history: pd.DataFrame,
    by_width: list[Gain],
    by_neurons: list[Gain],
    slopes: dict[str, list[Slope]],
) -> list[Chart]:
    """The figures that this study has the runs for. `slopes` are by the size that they vary."""
    possible = [
        gain_by_order(study, order_gains(study, by_width)),
        error_by_order(study),
        _gains(study, by_width, by_neurons),
        *(error_chart(study, against, fitted) for against, fitted in slopes.items()),
        _objectives(study),
        *_penalties(study),
        _learning(study, history),
    ]
    return [chart for chart in possible if chart and chart.panels]


def _objectives(study: Study) -> Chart | None:
    """Of every finished run: a choice among settings would mix objectives that differ in kind."""
    runs = study.done.assign(objective=logarithm(study.done["objective"]))
    runs = runs.dropna(subset="objective")
    runs = study.in_variants(runs.assign(x=logarithm(runs["width"])), study.tuned)
    if runs["width"].nunique() < 2:
        return None

    def lines(kind: str, of_kind: pd.DataFrame) -> list[Line]:
        stalled = of_kind.loc[of_kind["stalled"], ["x", "objective"]].round(3).drop_duplicates()
        line = mean_line(kind, of_kind, "width", "x", "objective")
        return [line._replace(crosses=stalled.to_numpy().T)]

    panels, omitted = panels_of(runs, "samples", lines)
    caption = (
        "The training loss plus the penalty, in scaled units. At a fixed penalty, a built-in net's "
        f"minimum never rises from a width to a multiple of it. {BARS}{omitted}"
    )
    if "penalty_rule" in study.results:
        caption += " Here a rule gave each run its own penalty, so a line may rise."
    return Chart("objective", caption, "width", "training objective", panels)


def _gains(study: Study, by_width: list[Gain], by_neurons: list[Gain]) -> Chart | None:
    rows = pd.DataFrame(
        [
            (*gain.place, dashed, np.nan if gain.disagree else gain.ratio.value, *gain.by_seed)
            for dashed, gains in enumerate((by_width, by_neurons))
            for gain in gains
            if not gain.bound and (gain.kind in study.equivariant or not dashed)
        ],
        columns=["variant", "kind", "width", "samples", "dashed", "value", "low", "high"],
    )
    varied, held = ("width", "samples") if rows["width"].nunique() > 1 else ("samples", "width")
    if rows[varied].nunique() < 2:
        return None

    def lines(kind: str, of_kind: pd.DataFrame) -> list[Line]:
        curves = []
        for dashed, part in of_kind.sort_values(varied).groupby("dashed"):
            y, low, high = part[["value", "low", "high"]].to_numpy(float).T
            curves.append(Line(kind, logarithm(part[varied]), y, low, high, bool(dashed)))
        return curves

    panels, omitted = panels_of(rows.join(study.variants, on="variant"), held, lines)
    caption = (
        "The plain net's error divided by each kind's: above the dotted line, the symmetry helps. "
        f"{BARS}{omitted}"
    )
    if any(gain.bound for gain in (*by_width, *by_neurons)):
        caption += " Gains that are only bounds are in the table alone."
    if rows["value"].isna().any():
        caption += " Where the seeds disagree, their range is drawn without a mean."
    styles = ("equal width", "equal neurons") if rows["dashed"].any() else ()
    label = "width" if varied == "width" else "training samples"
    return Chart(
        "gain", caption, label, "gain over plain", panels, styles, level=Level(0, "no gain")
    )


def _penalties(study: Study) -> list[Chart]:
    if "penalty" not in study.tuned:
        return []
    runs = study.choose([key for key in study.tuned if key != "penalty"])
    if "penalty_rule" in study.results:
        runs = runs[study.results.loc[runs.index, "penalty_rule"].isna().to_numpy()]
    runs = runs.assign(x=logarithm(runs["penalty"])).reset_index(drop=True)
    if runs["penalty"].nunique() < 2 or runs["x"].isna().all():
        return []
    left, right = runs["x"].min(), runs["x"].max()
    zero = left - max(1, (right - left) / 3) if runs["x"].isna().any() else None
    runs, width = largest(runs if zero is None else runs.fillna({"x": zero}), "width")
    winners = lowest_validation(runs.dropna(subset="val_loss"), [*AXES, "variant"])
    runs = runs.assign(won=runs.index.isin(winners))

    def chart(name: str, y: str, label: str, caption: str) -> Chart:
        def lines(kind: str, of_kind: pd.DataFrame) -> list[Line]:
            wins = of_kind.groupby("x")["won"].sum()
            best = wins.index[(wins == wins.max()) & (wins > 0)]
            # A line from zero to the least penalty would have no meaning on this axis.
            parts = [
                mean_line(kind, part, "x", "x", y)
                for _, part in of_kind.groupby(of_kind["x"] == zero)
            ]
            return [p._replace(rings=np.array([p.x, p.y])[:, np.isin(p.x, best)]) for p in parts]

        known = runs.dropna(subset=y)
        panels, omitted = panels_of(known, "samples", lines, width) if len(known) else ([], "")
        return Chart(name, caption + omitted, "penalty", label, panels, zero=zero)

    caption = BARS
    if study.validated:
        caption += " A ring marks the penalty that validation rows chose most often."
    errors = chart("penalty", "error", study.measure.label, caption)
    norms = chart(
        "path_norm", "path_norm", "path norm", "The same runs' path norms, in scaled units."
    )
    return [errors._replace(level=error_level(study)), norms]


def _learning(study: Study, history: pd.DataFrame) -> Chart | None:
    recorded = history["run"].unique()
    runs = study.chosen[study.chosen["run"].isin(recorded)]
    caption = "Losses in scaled units, without the penalty. Each line is one run: the first seed's."
    if runs.empty:
        results = study.results[study.results["run"].isin(recorded)]
        runs = study.in_variants(results, study.tuned)
        caption += " Runs that did not finish are drawn as far as they got."
    if runs.empty:
        return None
    runs, width = largest(runs, "width")

    def lines(kind: str, of_kind: pd.DataFrame) -> list[Line]:
        run = of_kind["run"].iloc[of_kind["seed"].argmin()]
        steps = history[history["run"] == run].sort_values("step")
        x = steps["step"].to_numpy(float)
        curves = []
        for column in ("train_loss", "val_loss"):
            y = logarithm(steps[column])
            if (known := ~np.isnan(y)).any():
                bar = np.full(known.sum(), np.nan)
                dashed = validated and column == "train_loss"
                curves.append(Line(kind, x[known], y[known], bar, bar, dashed))
        return curves

    validated = bool(history["val_loss"].notna().any())
    panels, omitted = panels_of(runs, "samples", lines, width)
    label, styles = ("loss", ("validation", "training")) if validated else ("training loss", ())
    panels = [panel for panel in panels if panel.lines]
    return Chart("learning", caption + omitted, "step", label, panels, styles, log_x=False)
