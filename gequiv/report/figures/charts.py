"""What each figure shows, as plain data. `drawing` turns it into pictures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gequiv.report.comparisons import Gain
from gequiv.report.study.runs import AXES, Study, logarithm
from gequiv.report.wording import number, spread

NAMES = (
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
MAX_PANELS = 6
BANDS = "Lines are geometric means over seeds, and bands run from the worst seed to the best."


class Line(NamedTuple):
    """Points (k,) of one kind. `y`, `low` and `high` are base-10 logarithms, as is a log `x`.

    A `y` of NaN leaves the band alone. `rings` and `crosses` (2, marks) are the places of chosen
    penalties and of stalled runs.
    """

    kind: str
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    dashed: bool = False
    rings: np.ndarray = np.empty((2, 0))
    crosses: np.ndarray = np.empty((2, 0))


class Panel(NamedTuple):
    title: list[str]
    lines: list[Line]


class Level(NamedTuple):
    """A dotted horizontal line."""

    height: float
    label: str


class Chart(NamedTuple):
    """Panels on shared axes.

    `styles` names the solid and the dashed lines, if there are both. `zero` is the place that
    stands for 0 on a logarithmic x axis.
    """

    name: str
    caption: str
    x_label: str
    y_label: str
    panels: list[Panel]
    styles: tuple[str, ...] = ()
    level: Level | None = None
    zero: float | None = None
    log_x: bool = True


def charts(
    study: Study, history: pd.DataFrame, by_width: list[Gain], by_neurons: list[Gain]
) -> list[Chart]:
    """The figures that this study has the runs for."""
    curves = [_curves(study, against) for against in ("width", "parameters", "samples")]
    possible = [
        _gains(study, by_width, by_neurons),
        *curves,
        _objectives(study),
        *_penalties(study),
        _learning(study, history),
    ]
    return [chart for chart in possible if chart and chart.panels]


def _panels(
    rows: pd.DataFrame,
    held: str,
    lines: Callable[[str, pd.DataFrame], list[Line]],
    fixed: str = "",
) -> tuple[list[Panel], str]:
    """A panel for each variant and value of `held`, and a sentence if some had to be left out."""
    variants = spread(rows["variant"].unique(), MAX_PANELS)
    # Four values make a square. Of more, one row is enough: the tables hold the rest.
    room = min(MAX_PANELS // len(variants), 4 if rows[held].nunique() == 4 else 3)
    panels = []
    for variant in variants:
        in_variant = rows[rows["variant"] == variant]
        for value in spread(sorted(set(in_variant[held])), room):
            size = f"{number(value)} samples" if held == "samples" else f"width {number(value)}"
            title = [", ".join(filter(None, [fixed, size])), *filter(None, [variant])]
            kinds = in_variant[in_variant[held] == value].groupby("kind", sort=False)
            panels.append(Panel(title, [line for k, runs in kinds for line in lines(str(k), runs)]))
    total = len(rows[["variant", held]].drop_duplicates())
    return panels, f" {len(panels)} of {total:,} panels are shown." if len(panels) < total else ""


def _line(kind: str, runs: pd.DataFrame, by: str, x: str, y: str) -> Line:
    """The mean and range over seeds at each value of `by`."""
    points = runs.groupby(by)
    places = points[x].mean().to_numpy()
    order = np.argsort(places, kind="stable")
    heights = (points[y].agg(name).to_numpy()[order] for name in ("mean", "min", "max"))
    return Line(kind, places[order], *heights)


def _level(study: Study) -> Level | None:
    """Where errors of zero are drawn, if there are any; or else a classifier's baseline."""
    if study.floor is not None:
        return Level(study.floor, "zero error")
    rate = study.majority_rate
    return Level(float(np.log10(1 - rate)), "commonest class") if rate and rate < 1 else None


def _curves(study: Study, against: str) -> Chart | None:
    varied, held = ("samples", "width") if against == "samples" else ("width", "samples")
    runs = study.chosen
    runs = runs.assign(x=runs[against] if against == "parameters" else logarithm(runs[against]))
    runs = runs.dropna(subset="x")
    if runs[varied].nunique() < 2:
        return None
    panels, omitted = _panels(runs, held, lambda k, part: [_line(k, part, varied, "x", "error")])
    label = {"samples": "training samples"}.get(against, against)
    return Chart(against, BANDS + omitted, label, study.measure.label, panels, level=_level(study))


def _objectives(study: Study) -> Chart | None:
    """Of every finished run: a choice among settings would mix objectives that differ in kind."""
    runs = study.done.assign(objective=logarithm(study.done["objective"]))
    runs = runs.dropna(subset="objective")
    runs = runs.assign(x=logarithm(runs["width"]), variant=study.describe(runs.index, study.tuned))
    if runs["width"].nunique() < 2:
        return None

    def lines(kind: str, of_kind: pd.DataFrame) -> list[Line]:
        stalled = of_kind.loc[of_kind["stalled"], ["x", "objective"]].round(3).drop_duplicates()
        line = _line(kind, of_kind, "width", "x", "objective")
        return [line._replace(crosses=stalled.to_numpy().T)]

    panels, omitted = _panels(runs, "samples", lines)
    caption = (
        "The training loss plus the penalty, in scaled units. At a fixed penalty, a built-in net's "
        f"minimum never rises from a width to a multiple of it. {BANDS}{omitted}"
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

    panels, omitted = _panels(rows, held, lines)
    caption = (
        "The plain net's error divided by each kind's: above the dotted line, the symmetry helps. "
        f"{BANDS}{omitted}"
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


def _widest(runs: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The runs at the largest of the widths that the most kinds have reached, and its name."""
    width = runs.groupby("width")["kind"].nunique().iloc[::-1].idxmax()
    return runs[runs["width"] == width], f"width {number(width)}"


def _penalties(study: Study) -> list[Chart]:
    if "penalty" not in study.tuned:
        return []
    runs = study.choose([key for key in study.tuned if key != "penalty"])
    if "penalty_rule" in study.results:
        runs = runs[study.results.loc[runs.index, "penalty_rule"].isna()]
    runs = runs.assign(x=logarithm(runs["penalty"]))
    if runs["penalty"].nunique() < 2 or runs["x"].isna().all():
        return []
    left, right = runs["x"].min(), runs["x"].max()
    zero = left - max(1, (right - left) / 3) if runs["x"].isna().any() else None
    runs, width = _widest(runs if zero is None else runs.fillna({"x": zero}))
    winners = runs.dropna(subset="val_loss").sort_values("val_loss", kind="stable")
    runs = runs.assign(won=runs.index.isin(winners.drop_duplicates(AXES).index))

    def chart(name: str, y: str, label: str, caption: str) -> Chart:
        def lines(kind: str, of_kind: pd.DataFrame) -> list[Line]:
            wins = of_kind.groupby("x")["won"].sum()
            best = wins.index[(wins == wins.max()) & (wins > 0)]
            # A line from zero to the least penalty would have no meaning on this axis.
            parts = [
                _line(kind, part, "x", "x", y) for _, part in of_kind.groupby(of_kind["x"] == zero)
            ]
            return [p._replace(rings=np.array([p.x, p.y])[:, np.isin(p.x, best)]) for p in parts]

        known = runs.dropna(subset=y)
        panels, omitted = _panels(known, "samples", lines, width) if len(known) else ([], "")
        return Chart(name, caption + omitted, "penalty", label, panels, zero=zero)

    caption = BANDS
    if study.validated:
        caption += " A ring marks the penalty that validation rows chose most often."
    errors = chart("penalty", "error", study.measure.label, caption)
    norms = chart(
        "path_norm", "path_norm", "path norm", "The same runs' path norms, in scaled units."
    )
    return [errors._replace(level=_level(study)), norms]


def _learning(study: Study, history: pd.DataFrame) -> Chart | None:
    recorded = history["run"].unique()
    runs = study.chosen[study.chosen["run"].isin(recorded)]
    caption = "Losses in scaled units, without the penalty. Each line is one run: the first seed's."
    if runs.empty:
        results = study.results[study.results["run"].isin(recorded)]
        runs = results.assign(variant=study.describe(results.index, study.tuned))
        caption += " Runs that did not finish are drawn as far as they got."
    if runs.empty:
        return None
    runs, width = _widest(runs)

    def lines(kind: str, of_kind: pd.DataFrame) -> list[Line]:
        run = of_kind["run"].iloc[of_kind["seed"].argmin()]
        steps = history[history["run"] == run].sort_values("step")
        x = steps["step"].to_numpy(float)
        curves = []
        for column in ("train_loss", "val_loss"):
            y = logarithm(steps[column])
            if (known := ~np.isnan(y)).any():
                band = np.full(known.sum(), np.nan)
                dashed = validated and column == "train_loss"
                curves.append(Line(kind, x[known], y[known], band, band, dashed))
        return curves

    validated = bool(history["val_loss"].notna().any())
    panels, omitted = _panels(runs, "samples", lines, width)
    label, styles = ("loss", ("validation", "training")) if validated else ("training loss", ())
    panels = [panel for panel in panels if panel.lines]
    return Chart("learning", caption + omitted, "step", label, panels, styles, log_x=False)
