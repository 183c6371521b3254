"""Runs that ended well above an objective which another run shows to be within reach."""

from pathlib import Path

import numpy as np
import pandas as pd

from gequiv.store.manifest import Manifest
from gequiv.store.results import BASELINES, EQUIVARIANT, METRICS, last_training_losses

ABOVE_SIBLING = 3  # times what a sibling's net scores, even on rows that it never saw
ABOVE_NARROWER = 1.5  # times a narrower net's objective, and by more than ...
HELD_OUT_SHARE = 0.1  # ... this share of that net's held-out loss
NEGLIGIBLE, UNMEASURED = 1e-6, 0.05  # the least held-out loss, and a guess at it, in variances


class Stalls:
    """The objectives of the finished runs, and the runs that have stalled.

    `flagged` has a row for each of those. Its "sibling" and "narrower" are the rows of the results
    that show it, one of which may be NaN. Runs are compared only if they agree in their `tuned`
    settings and in the penalty's value, which a rule may set anew for each.
    """

    def __init__(
        self, directory: Path, done: pd.DataFrame, manifest: Manifest, tuned: pd.DataFrame
    ) -> None:
        self._manifest = manifest
        settings = ["run", "kind", "width", "samples", "seed", "penalty"]
        runs = done.reindex(columns=[*settings, *METRICS])
        for key, table in {"depth": "model", "optimizer": "train", "patience": "train"}.items():
            runs[key] = done.get(key, manifest.config.get(table, {}).get(key))
        charge = (runs["penalty"] * runs["path_norm"] ** 2).where(runs["penalty"] != 0, 0)
        if "objective" not in done:  # under early stopping, the last loss is of other weights
            losses = runs["run"].map(last_training_losses(directory)).astype(float)
            runs["objective"] = (losses + charge).where(runs["patience"].isna())
        alike = pd.concat([runs[["kind", "samples", "penalty"]], tuned.loc[runs.index]], axis=1)
        groups = alike.groupby([alike.iloc[:, i] for i in range(alike.shape[1])], dropna=False)
        runs = runs.assign(group=groups.ngroup(), charge=charge, held_out=self._held_out(runs))
        self._runs, self.objective = runs, runs["objective"].astype(float)
        runs = runs[np.isfinite(self.objective)]
        shown = {"sibling": _above_siblings(runs), "narrower": _above_narrower(runs)}
        self.flagged = pd.DataFrame(shown).sort_index()

    def _held_out(self, runs: pd.DataFrame) -> pd.Series:
        """Each net's loss on rows that it was not trained on, in scaled units."""
        relative, variance = runs["test_relative_rmse"] ** 2, 1.0
        unscaled = self._manifest.config.get("data", {}).get("scale") == "none"
        if unscaled and self._manifest.data.task == "regression" and relative.gt(0).any():
            variance = (runs["test_mse"] / relative).median()
        losses = runs["val_loss"].fillna(relative.fillna(UNMEASURED) * variance)
        return losses.clip(lower=NEGLIGIBLE * variance)

    def remedy(self, rows: pd.Index) -> str:
        """What to try for these flagged rows of the results."""
        runs = self._runs.loc[rows]
        exact = _is_built_in(runs) & (runs["depth"] == 1) & (runs["optimizer"] != "exchange")
        exact &= self._manifest.data.task == "regression"
        more = "more steps" + " and patience" * bool(runs["patience"].notna().any())
        others = f"{more}, a wider net or another optimizer"
        if not exact.any():
            return f"Try {others}."
        advice = 'Set optimizer = "exchange", which reaches the minimum'
        return f"{advice}." if exact.all() else f"{advice} for some; for the rest, try {others}."


def _is_built_in(runs: pd.DataFrame) -> pd.Series:
    return runs["kind"].isin([*BASELINES, *EQUIVARIANT])


def _above_siblings(runs: pd.DataFrame) -> pd.Series:
    """Seeds draw their own rows, on which another's net would score about its held-out loss.

    An outlier among a seed's rows raises its objective too, but a stall shows on all rows.
    """
    objective, unseen = runs["objective"], runs["held_out"] + runs["charge"].fillna(0)
    measured = runs[["val_loss", "test_relative_rmse"]].notna().any(axis=1)
    low, high = np.fmin(objective, unseen.where(measured)), np.fmax(objective, unseen)
    ranked = runs.assign(low=low, high=high, row=runs.index).sort_values("high", kind="stable")
    best = ranked.groupby(["group", "width"])[["high", "row"]].transform("first")
    return best["row"][ranked["low"] > ABOVE_SIBLING * best["high"]]


def _above_narrower(runs: pd.DataFrame) -> pd.Series:
    """On the same rows, a built-in net can equal any whose width divides its own.

    Early stopping and weight decay aim at something other than the objective.
    """
    runs = runs[_is_built_in(runs) & runs["patience"].isna() & (runs["optimizer"] != "adamw")]
    objective, widths = runs["objective"], np.unique(runs["width"])
    limit = np.maximum(ABOVE_NARROWER * objective, objective + HELD_OUT_SHARE * runs["held_out"])
    multiples = pd.DataFrame(
        [(m, wide) for m in widths for wide in widths[widths % m == 0][1:]],
        columns=["width", "wide"],
        dtype=widths.dtype,
    )
    runs = runs[["group", "seed", "width", "objective"]].assign(row=runs.index)
    narrow = runs.assign(limit=limit).merge(multiples).drop(columns=["width", "objective"])
    wide = runs.rename(columns={"width": "wide", "row": "flagged"})
    pairs = narrow.merge(wide).query("objective > limit").sort_values("limit", kind="stable")
    return pairs.groupby("flagged")["row"].first()
