"""The error against a size, with its fitted slopes and the theorems' rates."""

import numpy as np
import pandas as pd

from gequiv.report.comparisons import Slope
from gequiv.report.figures.panels import BARS, Chart, Guide, Level, Line, mean_line, panels_of
from gequiv.report.study.measures import EXCESS_RISK
from gequiv.report.study.runs import Study, logarithm
from gequiv.report.wording import exponent

_COVERED_KINDS = ("plain", "averaged", "len")


def error_chart(study: Study, against: str, slopes: list[Slope]) -> Chart | None:
    """`against` "width", "parameters" or "samples", as the `slopes` are."""
    varied, held = ("samples", "width") if against == "samples" else ("width", "samples")
    runs = study.chosen
    runs = runs.assign(x=runs[against] if against == "parameters" else logarithm(runs[against]))
    runs = runs.dropna(subset="x")
    if runs[varied].nunique() < 2:
        return None
    fitted = {
        (slope.variant, slope.kind, slope.held): (
            slope.text() if slope.disagree else exponent(slope.fit.value)
        )
        for slope in slopes
    }
    gap = max(0.05, 0.07 * np.ptp(runs["error"].to_numpy()))

    def lines(kind: str, part: pd.DataFrame) -> list[Line]:
        slope = fitted.get((part["variant"].iloc[0], kind, part[held].iloc[0]), "")
        return [mean_line(kind, part, varied, "x", "error")._replace(slope=slope)]

    def guides(part: pd.DataFrame, drawn: list[Line]) -> list[Guide]:
        rate = _rate(study, part, against) if part[varied].nunique() > 1 else None
        return [_beneath(drawn, *rate, gap)] if rate else []

    panels, omitted = panels_of(runs, held, lines, guides=guides)
    caption = f"{BARS} Each kind's fitted slope is above its panel."
    if any(panel.guides for panel in panels):
        caption += (
            " The grey line has the slope of the bound in Yang and Zhu (arXiv:2509.23474), at an "
            "arbitrary height."
        )
    label, level = {"samples": "training samples"}.get(against, against), error_level(study)
    return Chart(against, caption + omitted, label, study.measure.label, panels, level=level)


def error_level(study: Study) -> Level | None:
    """Where errors of zero are drawn, if there are any; or else a classifier's baseline."""
    if study.floor is not None:
        return Level(study.floor, "zero error")
    rate = study.majority_rate
    return Level(float(np.log10(1 - rate)), "commonest class") if rate and rate < 1 else None


def _rate(study: Study, runs: pd.DataFrame, against: str) -> tuple[str, float] | None:
    """The name and the exponent of the bound on these runs of one case, if there is one.

    The theorems bound the excess risk of one hidden layer with one output, on a bounded domain.
    Such a net's parameters are in proportion to its width. With noise, Theorem 2's bound does not
    fall at the least penalty, and falls fastest at a penalty in proportion to samples^(-1/4).
    """
    data = study.manifest.config.get("data", {})
    defaults = {
        "noise": data.get("noise"),
        "data.options.domain": (data.get("options") or {}).get("domain"),
    }
    rows = study.results.loc[runs.index].reindex(columns=["kind", "depth", *defaults])
    noise, domain = ([*rows[key].dropna(), value][0] for key, value in defaults.items())
    is_shallow = (rows["kind"].isin(_COVERED_KINDS) & (rows["depth"] == 1)).any()
    is_bounded = study.measure == EXCESS_RISK and domain != "gaussian"
    if not (is_shallow and is_bounded and len(study.manifest.data.targets) == 1):
        return None
    if against != "samples":
        return "Theorem 1: slope -1", -1
    if noise is None:  # of a target that was made in Python
        return None
    return ("Theorem 2, noisy: slope -1/4", -0.25) if noise else ("Theorem 2: slope -1/2", -0.5)


def _beneath(lines: list[Line], label: str, slope: float, gap: float) -> Guide:
    """A line of this slope over the first half of the sizes, at least `gap` below every bar."""
    x = np.concatenate([line.x for line in lines])
    ends = np.array([x.min(), (x.min() + x.max()) / 2])
    heights: list[float] = []
    for line in lines:
        near = np.append(line.x[line.x <= ends[1]], ends[1])
        heights += list(np.interp(near, line.x, line.low) - slope * near)
    return Guide(label, ends, min(heights) - gap + slope * ends)
