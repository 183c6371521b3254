"""The parity plot: a run's predictions against the true values, and the differences."""

from typing import NamedTuple

import numpy as np

from gequiv.report.study import Study
from gequiv.report.wording import clip, number
from gequiv.store.run_directory.results import read_parity


class Scatter(NamedTuple):
    title: str
    x_label: str
    y_label: str
    x: np.ndarray
    y: np.ndarray
    slope: float
    """Of the line through 0 on which a perfect model's points would lie."""


class Parity(NamedTuple):
    """Two panels for each quantity."""

    name: str
    caption: str
    kind: str
    panels: list[Scatter]


def parity(study: Study) -> Parity | None:
    """For the run of parity.csv, if the directory has that file."""
    if not study.manifest.data.elements and "train_gradient_rmse" not in study.results:
        return None  # training writes none for such data, so a file of that name is a user's
    table = read_parity(study.directory)
    if table is None or (runs := study.done[study.done["run"] == table["run"].iloc[0]]).empty:
        return None
    run, rows, data = runs.iloc[0], study.measure.rows, study.manifest.data
    prefix = study.measure.prefix
    names = ("energy", "force") if data.elements else (clip(data.targets[0], 24), "derivative")
    errors = run[f"{prefix}_mse"] ** 0.5, run[f"{prefix}_gradient_rmse"]
    panels = []
    for quantity, name, error in zip(("target", "gradient"), names, errors, strict=True):
        pairs = table.loc[table["quantity"] == quantity, ["true", "predicted"]].to_numpy(float)
        if data.elements and quantity == "gradient":
            pairs = -pairs  # as forces
        true, predicted = pairs[np.isfinite(pairs).all(axis=1)].T
        if len(true):
            size = f"{rows} RMSE {number(error)}" if len(data.targets) == 1 else "errors"
            panels += [
                Scatter(name, f"true {name}", f"predicted {name}", true, predicted, 1),
                Scatter(size, f"true {name}", "predicted less true", true, predicted - true, 0),
            ]
    shown = (table["quantity"] == "target").sum()
    caption = f"Run {run['run']} on {shown:,} {rows} rows, in the data's own units."
    if len(panels) > 2:
        caption += f" The lower panels show one {names[1]} component of each row."
    return Parity("parity", caption, run["kind"], panels) if panels else None
