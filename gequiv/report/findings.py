"""The sentences that head both the page and the printed summary."""

import math
from collections.abc import Sequence
from typing import TypeVar

from gequiv.report.comparisons import Gain, Saving
from gequiv.report.study import Study
from gequiv.report.wording import clip, count, number, power, setting, whole

Row = TypeVar("Row", Gain, Saving)
MAX_HEADLINES = 3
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
}


def progress(study: Study) -> str:
    data, group = study.manifest.data, study.manifest.group
    text = f"{len(study.done):,} of {count(len(study.results), 'run')} finished"
    text += f" on {clip(data.source, 60)}" if data.source else ""
    facts = [clip(group.name, 40)] if group.name else []
    facts += [f"order {whole(math.log10(group.order))}"] if group.order else []
    return text + (f" (group: {', '.join(facts)})." if facts else ".")


def best(study: Study) -> tuple[str, dict[str, str]]:
    """A sentence on the run that `gequiv.load` takes, and its scores by name."""
    if (run := study.best_run) is None:
        if study.done.empty:
            return "No run has finished, so there are no errors to show.", {}
        return "No best run: there are no validation rows to choose on.", {}
    row = study.results[study.results["run"] == run].iloc[0]
    facts = [str(row["kind"]), f"width {number(row['width'])}", f"{number(row['samples'])} samples"]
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
        {SCORES[column]: number(scores[column]) for column in columns},
    )


def headlines(
    study: Study, by_width: list[Gain], by_neurons: list[Gain], saved: list[Saving]
) -> dict[str, list[str]]:
    """For the first few kinds and variants: a title, and what they gain at the largest sizes."""
    found = {}
    neurons, samples = _by_series(by_neurons), _by_series(saved)
    for series, gains in list(_by_series(by_width).items())[:MAX_HEADLINES]:
        variant, kind = series
        lines = [_gain("width", gains)]
        if kind in study.equivariant and series in neurons:
            lines.append(_gain("neuron count", neurons[series]))
        elif kind in study.equivariant:
            lines.append("At equal neuron count: not measured; it needs plain nets that wide.")
        if series in samples:
            lines.append(_saving(samples[series][-1]))
        title = f"Gain of {kind} over plain in {study.measure.label}"
        found[title + (f" ({variant})" if variant else "")] = lines
    return found


def left_out(by_width: list[Gain]) -> list[str]:
    """A note, if some comparisons have no headline."""
    total = len(_by_series(by_width))
    note = f"The report's tables hold {total:,} comparisons; the first {MAX_HEADLINES} are quoted."
    return [note] if total > MAX_HEADLINES else []


def _by_series(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    series: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        series.setdefault((row.variant, row.kind), []).append(row)
    return series


def _gain(equal: str, gains: list[Gain]) -> str:
    last, values = gains[-1], [gain.ratio.value for gain in gains]
    text = (
        f"At equal {equal}: {last.text('x')} at width {number(last.width)} "
        f"and {number(last.samples)} samples"
    )
    if len(gains) > 1 and not any(gain.bound for gain in gains):
        text += f"; {power(min(values))}x to {power(max(values))}x over {len(gains):,} sizes"
    return text + "."


def _saving(saving: Saving) -> str:
    bound = " (only a bound: nothing is extrapolated)" if saving.bound else ""
    flat = f" But plain does as well with {number(saving.enough)}."
    return (
        f"Samples: at width {number(saving.width)} it needs {saving.text()} to match plain with "
        f"{number(saving.samples)}, a factor of {saving.factor()}{bound}."
    ) + (flat if saving.enough < saving.samples else "")
