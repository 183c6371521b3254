"""What the symmetry bought at the largest sizes. It heads both the page and the printed summary."""

from collections.abc import Sequence
from typing import TypeVar

from gequiv.report.comparisons import Gain, Saving
from gequiv.report.study import Study
from gequiv.report.text.flags import flags
from gequiv.report.text.tables import TextTable, table
from gequiv.report.wording import ABSENT, number

Comparison = TypeVar("Comparison", Gain, Saving)
MAX_HEADLINES = 3
HEADER = ["comparison", "width", "samples", "result", "seeds", "flags"]


def headlines(
    study: Study, by_width: list[Gain], by_neurons: list[Gain], savings: list[Saving]
) -> list[TextTable]:
    """A table for each of the first few kinds and variants."""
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


def left_out(by_width: list[Gain]) -> list[str]:
    """A note, if some comparisons have no headline."""
    total = len(_at_largest_size(by_width))
    note = f"The report's tables hold {total:,} comparisons; {MAX_HEADLINES} are quoted."
    return [note] if total > MAX_HEADLINES else []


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
