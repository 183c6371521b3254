"""The comparisons that head both the page and the printed summary, as far as the seeds agree."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from gequiv.report.comparisons import Gain, Saving
from gequiv.report.study import Study
from gequiv.report.wording import count, number, power

Row = TypeVar("Row", Gain, Saving)
MAX_HEADLINES = 3


class Headline(NamedTuple):
    text: str
    supported: bool


def headlines(
    study: Study, by_width: list[Gain], by_neurons: list[Gain], saved: list[Saving]
) -> dict[str, list[str]]:
    """For a few kinds and variants: a title, and what they gain at the largest sizes.

    The comparisons on which the seeds agree come first, both within a title and among them.
    """
    found: dict[str, list[Headline]] = {}
    neurons, samples = _by_series(by_neurons), _by_series(saved)
    ranked = sorted(_by_series(by_width).items(), key=lambda item: _lead(item[1]).disagree)
    for series, gains in ranked[:MAX_HEADLINES]:
        variant, kind = series
        lines = [_gain(study, "At equal width", gains)]
        if kind in study.equivariant and series in neurons:
            lines.append(_gain(study, "At equal neuron count", neurons[series]))
        elif kind in study.equivariant:
            text = "At equal neuron count: not measured; it needs plain nets that wide."
            lines.append(Headline(text, supported=False))
        if series in samples:
            lines.append(_saving(study, samples[series]))
        title = f"Gain of {kind} over plain in {study.measure.label}"
        lines.sort(key=lambda line: not line.supported)
        found[title + (f" ({variant})" if variant else "")] = lines
    titles = sorted(found, key=lambda title: not found[title][0].supported)
    return {title: [line.text for line in found[title]] for title in titles}


def left_out(by_width: list[Gain]) -> list[str]:
    """A note, if some comparisons have no headline."""
    total = len(_by_series(by_width))
    note = f"The report's tables hold {total:,} comparisons; {MAX_HEADLINES} are quoted."
    return [note] if total > MAX_HEADLINES else []


def _by_series(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    series: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        series.setdefault((row.variant, row.kind), []).append(row)
    return series


def _lead(rows: list[Row]) -> Row:
    """The largest size. A lone seed counts only if no size has more.

    The choice must not look at the values: a size picked for its narrow interval is often one
    where few seeds fell together by chance, and that interval would claim too much.
    """
    return ([row for row in rows if row.seeds > 1] or rows)[-1]


def _gain(study: Study, label: str, gains: list[Gain]) -> Headline:
    lead = _lead(gains)
    agreed = [gain for gain in gains if not gain.disagree and (gain.seeds > 1 or lead.seeds == 1)]
    side = _common_side(gains) if any(gain.disagree for gain in gains) else ""
    if lead.disagree:
        opening = f"every seed's gain is {side}, but " * bool(side)
        text = f"{label}: {opening}{_disagreement(study, lead)}"
        if len(gains) > 1:
            text += f" They agree at {len(agreed) or 'none'} of the {len(gains):,} sizes."
        return Headline(text, supported=bool(side))
    text = f"{lead.text('x')} at {_size(lead)}"
    if len(agreed) > 1 and not any(gain.bound for gain in agreed):
        sizes, values = f"{len(gains):,} sizes", [gain.ratio.value for gain in agreed]
        if len(agreed) < len(gains):
            sizes = f"the {len(agreed):,} of {sizes} at which the seeds agree"
        text += f"; {power(min(values))}x to {power(max(values))}x over {sizes}"
    _, low, high, _ = lead.ratio
    if low is not None and high is not None and low <= 0 <= high and not lead.bound:
        text += ". The interval includes 1, so it does not show which net is better"
    text += f".{_doubts(lead)}" + f" At every size, every seed's gain is {side}." * bool(side)
    return Headline(f"{label}: {text}", supported=True)


def _common_side(gains: list[Gain]) -> str:
    """Seeds that disagree on the size of a gain may still agree on which net is better."""
    if all(gain.each[0] > 0 and gain.bound != "at most" for gain in gains):
        return "above 1"
    if all(gain.each[1] < 0 and gain.bound != "at least" for gain in gains):
        return "below 1"
    return ""


def _saving(study: Study, savings: list[Saving]) -> Headline:
    if (lead := _lead(savings)).disagree:
        return Headline(f"Samples: {_disagreement(study, lead)}", supported=False)
    bound = " (only a bound: nothing is extrapolated)" if lead.bound else ""
    flat = f" But plain does as well with {number(lead.enough)}." * int(lead.enough < lead.samples)
    text = (
        f"Samples: at width {number(lead.width)} it needs {lead.text()} to match plain with "
        f"{number(lead.samples)}, a factor of {lead.factor()}{bound}."
        f"{flat}{_doubts(lead)}"
    )
    return Headline(text, supported=True)


def _size(row: Gain | Saving) -> str:
    return f"width {number(row.width)} and {number(row.samples)} samples"


def _doubts(row: Gain | Saving) -> str:
    return f" It rests on stalled runs in {_share(row)}." if row.stalled else ""


def _share(row: Gain | Saving) -> str:
    return f"{row.stalled:,} of {row.seeds:,} seeds" if row.seeds > 1 else "its one seed"


def _disagreement(study: Study, row: Gain | Saving) -> str:
    """The seeds' own values, and why they differ."""
    scatter = row.scatter("x" if isinstance(row, Gain) else " needed")
    return f"the seeds disagree at {_size(row)} (by seed, {scatter}). {_causes(study, row)}"


def _causes(study: Study, row: Gain | Saving) -> str:
    runs, causes = study.results, []
    own = (runs["kind"] == row.kind) & (runs["width"] == row.width)
    behind = runs[(own | (runs["kind"] == "plain")) & (runs["samples"] == row.samples)]
    if row.stalled:
        causes.append(f"Runs stalled in {_share(row)}.")
    lost = " and ".join(sorted({*behind["status"]} - {"done"}))
    if lost and row.seeds < behind["seed"].nunique():
        causes.append(f"{lost.capitalize()} runs leave only {count(row.seeds, 'seed')}.")
    elif row.seeds < 3 or (not causes and row.each[1] - row.each[0] < 1):
        causes.append(f"{count(row.seeds, 'seed')} are too few: sweep over more.")
    return " ".join(causes) or "The cause is not known; more seeds would narrow the interval."
