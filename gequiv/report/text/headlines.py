"""What the symmetry bought at the largest sizes. It heads both the page and the printed summary."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from gequiv.report.comparisons import Gain, Saving
from gequiv.report.orders import OrderGain, order_gains
from gequiv.report.study import Study
from gequiv.report.text.flags import flags
from gequiv.report.text.tables import TextTable, order_table, table
from gequiv.report.wording import ABSENT, number, spread

Comparison = TypeVar("Comparison", Gain, Saving)
MAX_HEADLINES = 3
MAX_ORDER_ROWS = 12
HEADER = ["comparison", "width", "samples", "result", "seeds", "flags"]


def headlines(
    study: Study, by_width: list[Gain], by_neurons: list[Gain], savings: list[Saving]
) -> list[TextTable]:
    """A table for each of the first few kinds and variants, or one for a sweep of groups."""
    if by_order := order_gains(study, by_width):
        return [_by_order(study, by_order)]
    at_neurons, saved = _at_largest_size(by_neurons), _at_largest_size(savings)
    tables = []
    for (variant, kind), gain in list(_at_largest_size(by_width).items())[:MAX_HEADLINES]:
        rows = [
            _row("at plain's width" if kind == "auto" else "at equal width", gain, gain.text("x"))
        ]
        if kind in study.equivariant:
            if neuron_gain := at_neurons.get((variant, kind)):
                rows.append(_row("at equal neurons", neuron_gain, neuron_gain.text("x")))
            else:
                rows.append(["at equal neurons", ABSENT, ABSENT, "no plain net that wide", "", ""])
        if saving := saved.get((variant, kind)):
            rows.append(_row("samples needed", saving, saving.text()))
            if not saving.disagree:
                rows.append(_row("factor saved", saving, saving.factor()))
        caption = f"Gain of {kind} over plain in {study.measure.label}"
        tables.append(table(f"{caption} ({variant})" if variant else caption, HEADER, rows))
    return tables


def _by_order(study: Study, gains: list[OrderGain]) -> TextTable:
    """At one size: the largest that has the most comparisons, with several seeds if any has."""
    sizes = [(row.gain.samples, row.gain.width) for row in gains]
    counts = Counter(sizes)
    repeated = Counter(size for size, row in zip(sizes, gains, strict=True) if row.gain.seeds > 1)
    samples, width = max(counts, key=lambda size: (repeated[size], counts[size], size))
    sized = [row for size, row in zip(sizes, gains, strict=True) if size == (samples, width)]
    groups = spread([*dict.fromkeys(row.group for row in sized)], MAX_ORDER_ROWS)
    series = [*dict.fromkeys(row.series for row in sized)][: MAX_ORDER_ROWS // len(groups)]
    shown = [row for row in sized if row.group in groups and row.series in series]
    kinds = {row.gain.kind for row in shown}
    whose = f" of {min(kinds)}" if len(kinds) == 1 else ""
    caption = (
        f"Gain{whose} over plain in {study.measure.label}, at width {number(width)} and "
        f"{number(samples)} samples"
    )
    if len(shown) < len(sized):
        caption += f" ({len(shown)} of {len(sized):,} rows; the report has them all)"
    return order_table(caption, shown, ["samples", "width", *(["kind"] if whose else [])])


def left_out(study: Study, by_width: list[Gain]) -> list[str]:
    """A note, if some comparisons have no headline. That of a sweep of groups says so itself."""
    total = len(_at_largest_size(by_width))
    note = f"The report's tables hold {total:,} comparisons; {MAX_HEADLINES} are quoted."
    return [note] if total > MAX_HEADLINES and len(study.groups) < 2 else []


def _at_largest_size(comparisons: Sequence[Comparison]) -> dict[tuple[str, str], Comparison]:
    """The last of each variant and kind. A lone seed counts only if no size has more.

    The choice must not look at the values: a size picked for its narrow interval is often one
    where few seeds fell together by chance, and that interval would claim too much.
    """
    last = {(row.variant, row.kind): row for row in comparisons}
    return last | {(row.variant, row.kind): row for row in comparisons if row.seeds > 1}


def _row(label: str, comparison: Gain | Saving, result: str) -> list[str]:
    size = [number(comparison.width), number(comparison.samples)]
    return [label, *size, result, str(comparison.seeds), flags(comparison)]
