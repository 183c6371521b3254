"""The parts of a chart, as plain data, and the way from a table of runs to its panels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gequiv.report.wording import number, spread

MAX_PANELS = 6
BARS = (
    "Points are geometric means over seeds, and bars run from the worst seed to the best. The "
    "kinds are set a little apart sideways."
)


class Line(NamedTuple):
    """Points (k,) of one kind. `y`, `low` and `high` are base-10 logarithms, as is a log `x`.

    A `y` of NaN leaves the bar alone. `rings` and `crosses` (2, marks) are the places of chosen
    penalties and of stalled runs. `slope` is the fitted one, as it is to be written.
    """

    kind: str
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    dashed: bool = False
    rings: np.ndarray = np.empty((2, 0))
    crosses: np.ndarray = np.empty((2, 0))
    slope: str = ""


class Guide(NamedTuple):
    """What the theory says, in the coordinates of a `Line`."""

    label: str
    x: np.ndarray
    y: np.ndarray


class Panel(NamedTuple):
    title: list[str]
    lines: list[Line]
    guides: Sequence[Guide] = ()


class Level(NamedTuple):
    """A dotted horizontal line."""

    height: float
    label: str


class GroupTick(NamedTuple):
    place: float
    name: str
    order: str


class Chart(NamedTuple):
    """Panels on shared axes.

    `styles` names the solid and the dashed lines, if there are both. `zero` is the place that
    stands for 0 on a logarithmic x axis. `groups` label that axis, if there are any.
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
    groups: Sequence[GroupTick] = ()

    @property
    def lines(self) -> list[Line]:
        return [line for panel in self.panels for line in panel.lines]

    @property
    def guides(self) -> list[Guide]:
        return [guide for panel in self.panels for guide in panel.guides]


def panels_of(
    rows: pd.DataFrame,
    held: str,
    lines: Callable[[str, pd.DataFrame], list[Line]],
    fixed: str = "",
    guides: Callable[[pd.DataFrame, list[Line]], list[Guide]] = lambda rows, lines: [],
) -> tuple[list[Panel], str]:
    """A panel for each variant and value of `held`, and a sentence if some had to be left out."""
    # Of several groups and conditions, each condition that is shown gets the same groups.
    conditions = rows["condition"].unique()
    groups = spread(rows["group"].unique(), MAX_PANELS if len(conditions) == 1 else 3)
    conditions = spread(conditions, MAX_PANELS // len(groups))
    shown = rows[rows["group"].isin(groups) & rows["condition"].isin(conditions)]
    # Four values make a square. Of more, one row is enough: the tables hold the rest.
    room = min(MAX_PANELS // (len(groups) * len(conditions)), 4 if rows[held].nunique() == 4 else 3)
    panels = []
    for variant, in_variant in shown.groupby("variant", sort=False):
        for value in spread(sorted(set(in_variant[held])), room):
            title = [", ".join(filter(None, [fixed, _size(held, value)])), *filter(None, [variant])]
            sized = in_variant[in_variant[held] == value]
            kinds = sized.groupby("kind", sort=False)
            drawn = [line for kind, runs in kinds for line in lines(str(kind), runs)]
            panels.append(Panel(title, drawn, guides(sized, drawn)))
    total = len(rows[["variant", held]].drop_duplicates())
    return panels, f" {len(panels)} of {total:,} panels are shown." if len(panels) < total else ""


def mean_line(kind: str, runs: pd.DataFrame, by: str, x: str, y: str) -> Line:
    """The mean and range over seeds at each value of `by`."""
    points = runs.groupby(by)
    places = points[x].mean().to_numpy()
    order = np.argsort(places, kind="stable")
    heights = (points[y].agg(name).to_numpy()[order] for name in ("mean", "min", "max"))
    return Line(kind, places[order], *heights)


def largest(rows: pd.DataFrame, size: str) -> tuple[pd.DataFrame, str]:
    """The rows at the largest `size` that the most kinds and groups have reached, and its name."""
    reached = rows.drop_duplicates([size, "kind", "group"]).groupby(size).size()
    value = reached.iloc[::-1].idxmax()
    return rows[rows[size] == value], _size(size, value)


def _size(name: str, value: float) -> str:
    return f"{number(value)} samples" if name == "samples" else f"width {number(value)}"
