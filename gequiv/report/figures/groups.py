"""The gain and the error against the order of the group."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gequiv.report.figures.errors import error_level
from gequiv.report.figures.panels import (
    BARS,
    Chart,
    GroupTick,
    Guide,
    Level,
    Line,
    largest,
    mean_line,
    panels_of,
)
from gequiv.report.orders import OrderGain, shared_deltas
from gequiv.report.study.runs import Study, logarithm
from gequiv.report.wording import whole


def gain_by_order(study: Study, gains: list[OrderGain]) -> Chart | None:
    points = []
    for condition, group, _, delta, gain in gains:
        value, low, high, _ = gain.ratio
        heights = (np.nan, *gain.by_seed) if gain.disagree else (value, low, high)
        if not gain.bound:
            points.append((condition, group, delta, *gain.place[1:], *heights))
    columns = ["condition", "group", "delta_mean", "kind", "width", "samples", "y", "low", "high"]
    rows = pd.DataFrame(points, columns=columns).astype({"low": float, "high": float})
    rows = rows.fillna({"low": rows["y"], "high": rows["y"]})

    def lines(kind: str, part: pd.DataFrame) -> list[Line]:
        return [Line(kind, *part.sort_values("x")[["x", "y", "low", "high"]].to_numpy(float).T)]

    def guides(part: pd.DataFrame, _: list[Line]) -> list[Guide]:
        deltas = shared_deltas(part, ["x"])
        guide = Guide("1/δ", deltas.index.to_numpy(), -logarithm(deltas))
        return [guide] if deltas.notna().any() else []

    label = "gain over plain"
    if (chart := _by_order(study, "gain_order", label, rows, lines, guides)) is None:
        return None
    caption = (
        f"The plain net's {study.measure.label} divided by each kind's, at equal width. Points are "
        "geometric means over seeds, and bars are 95% intervals."
    )
    if chart.guides:
        caption += (
            " 1/δ is the factor by which the group lowers Theorem 1's bound on the approximation "
            "error. It is no bound on the gain of a trained net."
        )
    if any(row.gain.bound for row in gains):
        caption += " Gains that are only bounds are in the table alone."
    if any(np.isnan(line.y).any() for line in chart.lines):
        caption += " Where the seeds disagree, their range is drawn without a mean."
    if any(row.gain.stalled for row in gains):
        caption += " Some gains rest on stalled runs, which the table flags."
    return chart._replace(caption=caption + chart.caption, level=Level(0, "no gain"))


def error_by_order(study: Study) -> Chart | None:
    def lines(kind: str, runs: pd.DataFrame) -> list[Line]:
        return [mean_line(kind, runs, "x", "x", "error")]

    if (chart := _by_order(study, "order", study.measure.label, study.chosen, lines)) is None:
        return None
    return chart._replace(caption=BARS + chart.caption, level=error_level(study))


def _by_order(
    study: Study,
    name: str,
    label: str,
    rows: pd.DataFrame,
    lines: Callable[[str, pd.DataFrame], list[Line]],
    guides: Callable[[pd.DataFrame, list[Line]], list[Guide]] = lambda rows, lines: [],
) -> Chart | None:
    """A panel for each condition and width, or for each sample size if there is only one width."""
    orders = pd.Series(logarithm(np.array([*study.groups.values()])), list(study.groups)).dropna()
    rows = rows[rows["group"].isin(orders.index)]
    if rows["group"].nunique() < 2:
        return None
    held, other = ("width", "samples") if rows["width"].nunique() > 1 else ("samples", "width")
    rows, fixed = largest(rows, other)
    places = pd.Series(_side_by_side(orders.to_numpy()), orders.index)
    drawn = places[places.index.isin(rows["group"])]
    ticks = [GroupTick(x, group, whole(orders[group])) for group, x in drawn.items()]
    rows = rows.assign(x=rows["group"].map(places), variant=rows["condition"], group="")
    panels, caption = panels_of(rows, held, lines, fixed, guides)
    if study.manifest.target_per_group:
        caption += " Each group has a target of its own, and some are harder than others."
    if not np.allclose(places, orders):
        caption += " Groups of equal or nearly equal order are set side by side."
    if len(orders) < len(study.groups):
        caption += " Groups of unknown order are in the tables alone."
    return Chart(name, caption, "group and its order", label, panels, groups=ticks)


def _side_by_side(logs: np.ndarray) -> np.ndarray:
    """These rising places, with those that nearly coincide moved apart about their middle.

    >>> _side_by_side(np.array([0.0, 0.5, 0.5, 1.2])).round(2).tolist()
    [0.0, 0.45, 0.55, 1.2]
    """
    steps = np.arange(len(logs)) * max(np.ptp(logs), 0.3) / max(12, 1.5 * len(logs))
    rest = logs - steps
    return steps + (np.maximum.accumulate(rest) + np.minimum.accumulate(rest[::-1])[::-1]) / 2
