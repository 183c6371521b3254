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
    """For the first few kinds and variants: a title, and what they gain at the largest sizes.

    The comparisons on which the seeds agree come first, both within a title and among them.
    """
    found: dict[str, list[Headline]] = {}
    neurons, samples = _by_series(by_neurons), _by_series(saved)
    for series, gains in list(_by_series(by_width).items())[:MAX_HEADLINES]:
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
    note = f"The report's tables hold {total:,} comparisons; the first {MAX_HEADLINES} are quoted."
    return [note] if total > MAX_HEADLINES else []


def _by_series(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    series: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        series.setdefault((row.variant, row.kind), []).append(row)
    return series


def _gain(study: Study, label: str, gains: list[Gain]) -> Headline:
    """The last gain on which the seeds agree. A lone seed counts only if no size has more."""
    judged = [gain for gain in gains if gain.ratio.seeds > 1] or gains
    agreed = [gain for gain in judged if not gain.disagree]
    side = _common_side(gains) if len(agreed) < len(judged) else ""
    if not agreed:
        opening = f"every seed's gain is {side}, but " * bool(side)
        return Headline(f"{label}: {opening}{_disagreement(study, judged)}", bool(side))
    lead, values = agreed[-1], [gain.ratio.value for gain in agreed]
    text = f"{lead.text('x')} at {_size(lead)}{_place(agreed, gains)}"
    if len(agreed) > 1 and not any(gain.bound for gain in agreed):
        sizes = f"{len(gains):,} sizes"
        if len(agreed) < len(gains):
            sizes = f"the {len(agreed):,} of {sizes} at which the seeds agree"
        text += f"; {power(min(values))}x to {power(max(values))}x over {sizes}"
    _, low, high, _ = lead.ratio
    if low is not None and high is not None and low <= 0 <= high and not lead.bound:
        text += ". The interval includes 1, so it does not show which net is better"
    text += f".{_doubts(study, lead, judged[-1])}"
    text += f" At all {len(gains):,} sizes, every seed's gain is {side}." * bool(side)
    return Headline(f"{label}: {text}", supported=True)


def _common_side(gains: list[Gain]) -> str:
    """Seeds that disagree on the size of a gain may still agree on which net is better."""
    if all(gain.each[0] > 0 and gain.bound != "at most" for gain in gains):
        return "above 1"
    if all(gain.each[1] < 0 and gain.bound != "at least" for gain in gains):
        return "below 1"
    return ""


def _saving(study: Study, savings: list[Saving]) -> Headline:
    agreed = [saving for saving in savings if not saving.disagree]
    if not agreed:
        return Headline(f"Samples: {_disagreement(study, savings)}", supported=False)
    lead = agreed[-1]
    bound = " (only a bound: nothing is extrapolated)" if lead.bound else ""
    flat = f" But plain does as well with {number(lead.enough)}." * int(lead.enough < lead.samples)
    text = (
        f"Samples: at width {number(lead.width)} it needs {lead.text()} to match plain with "
        f"{number(lead.samples)}{_place(agreed, savings)}, a factor of {lead.factor()}{bound}."
        f"{flat}{_doubts(study, lead, savings[-1])}"
    )
    return Headline(text, supported=True)


def _size(row: Gain | Saving) -> str:
    return f"width {number(row.width)} and {number(row.samples)} samples"


def _place(agreed: list[Row], rows: list[Row]) -> str:
    which = "largest size" if len(agreed) > 1 else f"only one of {len(rows):,} sizes"
    return "" if agreed[-1] is rows[-1] else f", the {which} at which the seeds agree"


def _doubts(study: Study, lead: Row, last: Row) -> str:
    """The stalled runs behind the quoted value, and why a larger size is not quoted."""
    text = f" It rests on stalled runs in {_share(lead)}." if lead.stalled else ""
    return text if lead is last else f"{text} But {_disagreement(study, [last])}"


def _share(row: Gain | Saving) -> str:
    return f"{row.stalled:,} of {count(row.seeds, 'seed')}"


def _disagreement(study: Study, rows: list[Row]) -> str:
    """The seeds' own values in the last of these rows, and why they differ."""
    row, every = rows[-1], f"all {len(rows):,} sizes, such as " * (len(rows) > 1)
    scatter = row.scatter("x" if isinstance(row, Gain) else " needed")
    return f"the seeds disagree at {every}{_size(row)} (by seed, {scatter}). {_causes(study, row)}"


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
