"""The training objective, and the rule by which a run has stalled.

A run has stalled if both its training and its held-out objective are more than twice both of
another run's, of the same case, kind, sample size and settings and of no greater width. The
held-out objective keeps a hard draw of training rows, or a rival that only memorised its own, from
raising the flag.
"""

import numpy as np
import pandas as pd

from gequiv.store.files import Location
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.results import last_training_losses

FACTOR = 2
NEGLIGIBLE = 1e-6
"""The least that a loss counts as, in the targets' variance."""
NEGLIGIBLE_WITHOUT_HELD_OUT = 2.5e-3
"""The same where no held-out loss shows how small a loss is worth having."""


def objectives(directory: Location, done: pd.DataFrame, manifest: Manifest) -> pd.Series:
    """Each finished run's training loss plus its penalty, from its history if none is recorded."""
    if "objective" in done:
        return done["objective"].astype(float)
    losses = done["run"].map(last_training_losses(directory)).astype(float)
    penalties = done["penalty"]
    charges = (penalties * done.get("path_norm", np.nan) ** 2).where(penalties != 0, 0)
    patience = done.get("patience", manifest.config.get("train", {}).get("patience"))
    # Under early stopping, the last loss is of other weights than those that were kept.
    return (losses + charges).where(pd.Series(patience, done.index).isna())


def stalled_runs(runs: pd.DataFrame, settings: pd.DataFrame, manifest: Manifest) -> dict[int, int]:
    """The row of each stalled run, and the row of the best run that shows it.

    `runs` have their objectives, and `settings` are their cases and tuned settings. A rule may set
    the penalty anew for each run, so the others are scored under that of the run in question.
    """
    runs = runs[np.isfinite(runs["objective"])]
    widths, penalties = runs["width"].to_numpy(), runs["penalty"].to_numpy(float)
    squared_norms = runs["path_norm"].fillna(0).to_numpy(float) ** 2
    charges = penalties * squared_norms
    lesser, greater = _losses(runs, runs["objective"].to_numpy() - charges, manifest)
    alike = settings.loc[runs.index].join(runs[["kind", "samples"]])
    stalled = {}
    for peers in alike.groupby(list(alike.columns), dropna=False).indices.values():
        for run in peers:
            rivals = peers[widths[peers] <= widths[run]]
            scores = greater[rivals] + penalties[run] * squared_norms[rivals]
            if (lesser[run] + charges[run]) / FACTOR > scores.min():
                stalled[runs.index[run]] = runs.index[rivals[scores.argmin()]]
    return stalled


def _losses(
    runs: pd.DataFrame, training: np.ndarray, manifest: Manifest
) -> tuple[np.ndarray, np.ndarray]:
    """The lesser and the greater of each run's training and held-out loss, in scaled units."""
    relative, variance = runs["test_relative_rmse"] ** 2, 1.0
    is_unscaled = manifest.config.get("data", {}).get("scale") == "none"
    if is_unscaled and manifest.data.task == "regression" and relative.gt(0).any():
        own = runs["test_mse"] / relative.where(relative > 0)  # each case has its own targets
        variance = own.fillna(own.median()).to_numpy()
    held_out = runs["val_loss"].fillna(relative * variance).to_numpy(float)
    least = variance * np.where(np.isnan(held_out), NEGLIGIBLE_WITHOUT_HELD_OUT, NEGLIGIBLE)
    return np.fmin(training, held_out), np.fmax(training, held_out).clip(min=least)
