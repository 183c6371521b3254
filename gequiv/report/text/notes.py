"""What a reader must know before trusting the numbers."""

from gequiv.report.study import Study
from gequiv.report.study.measures import MSES, RELATIVE_RMSES
from gequiv.report.wording import count, number


def caveats(study: Study) -> list[str]:
    status = study.results["status"]
    total = count(len(status), "run")
    tuned = ", ".join(study.tuned)
    notes = []
    if unfinished := (status == "unfinished").sum():
        notes.append(
            f"Unfinished: {unfinished:,} of {total}, so choices and means may still change. "
            "Continue with gequiv resume."
        )
    if diverged := (status == "diverged").sum():
        notes.append(f"Diverged, and left out of every mean: {diverged:,} of {total}.")
    if study.done.empty:
        return notes
    if study.stalls:
        notes.append(
            f"Stalled: {len(study.stalls):,} of {total}. The means include "
            f"{len(study.stalls.keys() & study.chosen.index):,} of them. Try more steps, a wider "
            'net or, for a built-in net of depth 1 in regression, optimizer = "exchange".'
        )
    if unscored := study.done["error"].isna().sum():
        notes.append(f"No finite {study.measure.label}, and left out: {unscored:,} of {total}.")
    if study.measure.rows == "training":
        notes.append("There are no test or validation rows. Errors are on the training rows.")
    elif study.measure.rows == "validation":
        bias = ", which also chose the settings, so they are optimistic" if tuned else ""
        notes.append(f"There are no test rows. Errors are on the validation rows{bias}.")
    notes += _baselines(study)
    if len(status) > 1 and any("width" not in s.bound for s in study.manifest.searches.values()):
        notes.append(
            'A run of the kind "auto" is listed under width 64, but its nets have their own.'
        )
    if tuned and study.validated:
        each = "case, kind" if study.cases else "kind"
        notes.append(f"Chosen on validation rows, for each {each}, size and seed: {tuned}.")
    elif tuned:
        notes.append(f"With no validation rows to choose on, these are shown apart: {tuned}.")
    if study.floor is not None:
        notes.append(
            f"An error of zero counts as {number(10**study.floor)}, and is left out of slopes. "
            "A mean or a gain that rests on one is a bound."
        )
    if len(status) > 1 and study.chosen["seed"].nunique() == 1:
        notes.append("One seed gives no ranges or intervals. Sweep over three or more.")
    return notes


def _baselines(study: Study) -> list[str]:
    """What the errors are to be held against."""
    label = study.measure.label
    if (rate := study.majority_rate) is not None:
        note = f"Always answering the commonest class has a {label} of {number(1 - rate)}."
        if idle := (study.done[study.measure.column] <= rate + 1e-9).sum():
            note += f" No better than that: {idle:,} of {count(len(study.done), 'finished run')}."
        return [note]
    if study.measure in RELATIVE_RMSES:
        return [
            "A relative RMSE is in units of a target's own deviation: always answering the "
            f"mean scores 1. The {label} counts the targets alike, whatever their units."
        ]
    if study.measure in MSES and len(study.manifest.data.targets) > 1:
        return [f"The {label} follows the target with the largest units."]
    return []
