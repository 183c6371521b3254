"""The sentences on progress and on the best run, for both the page and the printed summary."""

import math

import pandas as pd

from gequiv.report.study import Study
from gequiv.report.wording import clip, count, number, setting, spread, whole

MAX_SHARES = 4
SCORES = {
    "excess_risk": "excess risk",
    "test_accuracy": "test accuracy",
    "test_balanced_accuracy": "test balanced accuracy",
    "test_majority_rate": "test majority rate",
    "test_mse": "test MSE",
    "test_relative_rmse": "test relative RMSE",
    "val_accuracy": "validation accuracy",
    "val_balanced_accuracy": "validation balanced accuracy",
    "val_majority_rate": "validation majority rate",
    "val_relative_rmse": "validation relative RMSE",
    "val_loss": "validation loss",
    "train_relative_rmse": "training relative RMSE",
    "train_mse": "training MSE",
    "path_norm": "path norm",
    "equivariance_error": "equivariance error",
    "plain_share": "share of the plain part",
}


def progress(study: Study) -> str:
    data, group = study.manifest.data, study.manifest.group
    text = f"{len(study.done):,} of {count(len(study.results), 'run')} finished"
    text += f" on {clip(data.source, 60)}" if data.source else ""
    if study.groups:
        return f"{text} (groups: {clip(', '.join(study.groups), 80)})."
    facts = [clip(group.name, 40)] if group.name else []
    facts += [f"order {whole(math.log10(group.order))}"] if group.order else []
    return text + (f" (group: {', '.join(facts)})." if facts else ".")


def best(study: Study) -> tuple[str, dict[str, str]]:
    """A sentence on the run that `gequiv.load` takes, and its scores by name."""
    if (run := study.best_run) is None:
        if study.done.empty:
            return "No run has finished, so there are no errors to show.", {}
        if study.validated:
            return "No best run: the cases have different data, so losses cannot be compared.", {}
        return "No best run: there are no validation rows to choose on.", {}
    row = study.results[study.results["run"] == run].iloc[0]
    facts = [str(row["kind"])]
    if row["kind"] != "auto":
        facts.append(f"width {number(row['width'])}")
    facts.append(f"{number(row['samples'])} samples")
    facts += filter(None, study.describe(pd.Index([row.name]), study.cases))
    facts += [f"{key} {setting(row[key])}" for key in (*study.tuned, "seed")]
    title = "Run"
    if len(study.results) > 1:
        outdone = (study.done["val_loss"] < row["val_loss"]).any()
        title = f"Best {'equivariant ' if outdone else ''}run on validation rows:"
    scores = row.dropna()
    lead = study.measure.column if "relative" in study.measure.column else None
    columns = sorted((column for column in SCORES if column in scores), key=lambda c: c != lead)
    return (
        f"{title} {run} ({clip(', '.join(facts), 200)}).",
        _with_gradients(study, scores) | {SCORES[c]: number(scores[c]) for c in columns},
    )


def plain_shares(study: Study) -> list[str]:
    """How much of a residual net's output breaks the symmetry, in a few of the variants."""
    variants = list(study.chosen.dropna(subset="plain_share").groupby("variant", sort=False))
    lines = [_plain_share(runs) for _, runs in spread(variants, MAX_SHARES)]
    if lines:
        lines[-1] += (
            " That is its root mean square over the deviation of the whole, on "
            f"{study.measure.rows} rows. It is 0% for an exact symmetry, and includes whatever "
            "else the equivariant part has not learnt."
        )
    return lines


def _plain_share(runs: pd.DataFrame) -> str:
    """At the largest sizes."""
    for axis in ("samples", "width"):
        runs = runs[runs[axis] == runs[axis].max()]
    shares, first = runs["plain_share"], runs.iloc[0]
    scatter = ""
    if len(runs) > 1:
        scatter = f" ({shares.min():.1%} to {shares.max():.1%} over {len(runs):,} runs)"
    variant = f" ({clip(first['variant'], 100)})" if first["variant"] else ""
    return (
        f"The plain part carries {shares.median():.1%} of the residual net's output{scatter}, at "
        f"width {number(first['width'])} and {number(first['samples'])} samples{variant}."
    )


def _with_gradients(study: Study, scores: pd.Series) -> dict[str, str]:
    """The errors in the data's units, under the names that chemists give them for a molecule."""
    is_molecule = bool(study.manifest.data.elements)
    rows = study.measure.rows
    prefix = study.measure.prefix
    errors = {}
    if is_molecule and f"{prefix}_mse" in scores:
        errors[f"{rows} energy RMSE"] = number(scores[f"{prefix}_mse"] ** 0.5)
    if (column := f"{prefix}_gradient_rmse") in scores:
        errors[f"{rows} {'force' if is_molecule else 'gradient'} RMSE"] = number(scores[column])
    return errors
