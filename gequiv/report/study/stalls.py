"""Runs that ended well above an objective which another run shows to be within reach."""

from pathlib import Path

import numpy as np
import pandas as pd

from gequiv.report.wording import count
from gequiv.store.manifest import Manifest
from gequiv.store.results import BASELINES, EQUIVARIANT, METRICS, last_training_losses

ABOVE_SIBLING = 3
"""How many times the score of another seed's net is a stall."""
ABOVE_NARROWER = 1.5
"""How many times the score of a narrower net on the same rows is a stall."""
HELD_OUT_SHARE = 0.1
"""On the same rows, a gap is ignored below this share of the better net's held-out loss."""
NEGLIGIBLE, UNMEASURED = 1e-6, 0.05
"""The least held-out loss, and the one assumed without held-out rows, in the targets' variance."""
BUILT_IN = (*BASELINES, *EQUIVARIANT)


class Stalls:
    """The objectives of the finished runs, and the runs that have stalled.

    `flagged` has a row for each of those. Its "sibling" and "narrower" are the rows of the results
    that show it, one of which may be NaN. Runs are compared only if they agree in their `tuned`
    settings. A rule may set the penalty anew for each, so a net is scored under the penalty of
    the run that it is compared with.
    """

    def __init__(
        self, directory: Path, done: pd.DataFrame, manifest: Manifest, tuned: pd.DataFrame
    ) -> None:
        self._manifest = manifest
        settings = ["run", "kind", "width", "samples", "seed", "penalty"]
        runs = done.reindex(columns=[*settings, *METRICS])
        for key, table in {"depth": "model", "optimizer": "train", "patience": "train"}.items():
            runs[key] = done.get(key, manifest.config.get(table, {}).get(key))
        charge = _charge(runs["penalty"], runs["path_norm"])
        if "objective" not in done:  # under early stopping, the last loss is of other weights
            losses = runs["run"].map(last_training_losses(directory)).astype(float)
            runs["objective"] = (losses + charge).where(runs["patience"].isna())
        alike = pd.concat([runs[["kind", "samples"]], tuned.loc[runs.index]], axis=1)
        groups = alike.groupby([alike.iloc[:, i] for i in range(alike.shape[1])], dropna=False)
        runs = runs.assign(group=groups.ngroup(), held_out=self._held_out(runs), row=runs.index)
        runs["loss"] = runs["objective"] - charge
        self._runs, self.objective = runs, runs["objective"].astype(float)
        runs = runs[np.isfinite(self.objective)]
        same_rows = runs["samples"] == manifest.data.rows.get("available")
        same_rows |= manifest.config.get("data", {}).get("split") == "tail"
        shown = {"sibling": _above_siblings(runs, same_rows), "narrower": _above_narrower(runs)}
        self.flagged = pd.DataFrame(shown).sort_index()

    def _held_out(self, runs: pd.DataFrame) -> pd.Series:
        """Each net's loss on rows that it was not trained on, in scaled units."""
        relative, variance = runs["test_relative_rmse"] ** 2, 1.0
        unscaled = self._manifest.config.get("data", {}).get("scale") == "none"
        if unscaled and self._manifest.data.task == "regression" and relative.gt(0).any():
            variance = (runs["test_mse"] / relative).median()
        losses = runs["val_loss"].fillna(relative.fillna(UNMEASURED) * variance)
        return losses.clip(lower=NEGLIGIBLE * variance)

    def signs(self) -> str:
        """How many runs each comparison flags. A run may count in both."""
        words = {"sibling": "far above another seed's", "narrower": "above a narrower net's"}
        found = self.flagged.count()
        return " and ".join(f"{words[k]} in {count(found[k], 'run')}" for k in words if found[k])

    def remedy(self) -> str:
        """What to try for the flagged runs."""
        runs = self._runs.loc[self.flagged.index]
        suited = runs["kind"].isin(BUILT_IN) & (runs["depth"] == 1)
        suited &= self._manifest.data.task == "regression"
        suited &= ~runs["optimizer"].astype(str).str.startswith("exchange")
        more = "more steps" + " and patience" * bool(runs["patience"].notna().any())
        others = f"{more}, a wider net or another optimizer"
        if not suited.any():
            return f"Try {others}."
        advice = 'Try optimizer = "exchange", which escapes local minima'
        return f"{advice}." if suited.all() else f"{advice}; where it does not apply, {others}."


def _charge(penalty: pd.Series, path_norm: pd.Series) -> pd.Series:
    """The penalty's part of the objective. Without a penalty, a net need not have a path norm."""
    return (penalty * path_norm**2).where(penalty != 0, 0)


def _aims_at_objective(runs: pd.DataFrame) -> pd.Series:
    """Early stopping and weight decay aim at something else."""
    return runs["patience"].isna() & (runs["optimizer"] != "adamw")


def _best_siblings(runs: pd.DataFrame, losses: pd.Series) -> pd.DataFrame:
    """For each run, the "row" and "held_out" of its best seed by `losses`, and that net's score."""
    scores = losses + _charge(runs["penalty"], runs["path_norm"])
    ranked = runs.assign(loss=losses).loc[scores.sort_values(kind="stable").index]
    columns = ["loss", "path_norm", "held_out", "row"]
    best = ranked.groupby(["group", "width"])[columns].transform("first").loc[runs.index]
    return best.assign(score=best["loss"] + _charge(runs["penalty"], best["path_norm"]))


def _limit(score: pd.Series, held_out: pd.Series, factor: float) -> pd.Series:
    """The highest objective that passes, beside a net with this score on the same rows."""
    return np.maximum(factor * score, score + HELD_OUT_SHARE * held_out)


def _above_siblings(runs: pd.DataFrame, same_rows: pd.Series) -> pd.Series:
    """If seeds draw their own rows, another's net would score about its held-out loss on them.

    An outlier among a seed's rows raises its objective too, but a stall shows on held-out rows as
    well. So without any, nothing tells a stall from a hard draw.
    """
    direct = same_rows & _aims_at_objective(runs)
    same = runs[direct]
    best = _best_siblings(same, same["loss"])
    found = best["row"][same["objective"] > _limit(best["score"], best["held_out"], ABOVE_SIBLING)]

    own = runs[~direct].dropna(subset=["val_loss", "test_relative_rmse"], how="all")
    best = _best_siblings(own, own[["loss", "held_out"]].max(axis=1))
    unseen = own["held_out"] + _charge(own["penalty"], own["path_norm"])
    above = np.fmin(own["objective"], unseen) > ABOVE_SIBLING * best["score"]
    return pd.concat([found, best["row"][above]])


def _above_narrower(runs: pd.DataFrame) -> pd.Series:
    """On the same rows, a built-in net can equal any whose width divides its own."""
    runs = runs[runs["kind"].isin(BUILT_IN) & _aims_at_objective(runs)]
    widths = np.unique(runs["width"])
    multiples = pd.DataFrame(
        [(m, wide) for m in widths for wide in widths[widths % m == 0][1:]],
        columns=["width", "wide"],
        dtype=widths.dtype,
    )
    narrow = runs[["group", "seed", "width", "loss", "path_norm", "held_out", "row"]]
    wide = runs[["group", "seed", "width", "objective", "penalty", "row"]]
    pairs = narrow.merge(multiples).merge(wide.rename(columns={"width": "wide", "row": "flagged"}))
    score = pairs["loss"] + _charge(pairs["penalty"], pairs["path_norm"])
    limit = _limit(score, pairs["held_out"], ABOVE_NARROWER)
    above = pairs.assign(score=score)[pairs["objective"] > limit]
    return above.sort_values("score", kind="stable").groupby("flagged")["row"].first()
