"""The gains of a sweep of groups, each beside its group's order and the theory's delta."""

from typing import NamedTuple

import pandas as pd

from gequiv.report.comparisons import Gain
from gequiv.report.study import Study


class OrderGain(NamedTuple):
    """A gain at equal width. `order` and `delta` are NaN where they are not known."""

    condition: str
    group: str
    order: float
    delta: float
    gain: Gain

    @property
    def series(self) -> tuple[str, str]:
        return self.condition, self.gain.kind


def order_gains(study: Study, by_width: list[Gain]) -> list[OrderGain]:
    """By condition, kind, sample size and width, and then by rising order. Empty for one group."""
    if len(study.groups) < 2:
        return []
    runs = study.chosen.fillna({"delta_mean": 0})  # a seed without one differs from the others
    deltas = shared_deltas(runs, ["variant", "kind", "width", "samples"]).to_dict()
    groups, conditions = (study.variants[name].to_dict() for name in ("group", "condition"))
    rank = {name: i for i, name in enumerate(dict.fromkeys(conditions.values()))}

    def place(gain: Gain) -> tuple[float, ...]:
        kind = study.kinds.index(gain.kind)
        return rank[conditions[gain.variant]], kind, gain.samples, gain.width

    rows = []
    for gain in sorted(by_width, key=place):
        condition, group = conditions[gain.variant], groups[gain.variant]
        rows.append(OrderGain(condition, group, study.groups[group], deltas[gain.place], gain))
    return rows


def shared_deltas(runs: pd.DataFrame, keys: list[str]) -> pd.Series:
    """The delta of the runs with equal `keys`. It is NaN if they differ, as activations may."""
    deltas = pd.to_numeric(runs["delta_mean"], "coerce").groupby([runs[key] for key in keys])
    least = deltas.min()
    return least.where((least == deltas.max()) & (least > 0))
