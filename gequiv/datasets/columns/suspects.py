"""Rows and columns that would train without complaint, and are probably not data."""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gequiv.datasets.io.cells import MISSING, is_number, is_numeric
from gequiv.datasets.io.table import Table, listed
from gequiv.errors import InputError

_LAST_ROWS = 12
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum(me)?|mean|average|avg|median|mittelwert|moyenne|gesamt|"
    r"st(d|andard)?\.? ?(dev(iation)?|err(or)?)|std|variance)[.:]?",
    re.IGNORECASE,
)
_STATISTIC = re.compile(
    rf"(sd|sem?|var|min(imum)?|max(imum)?|count)[.:]?|{_SUMMARY.pattern}( .*)?", re.IGNORECASE
)
_IDENTIFIER = re.compile(
    r"(.*[ _])?(id|index|idx)|(?-i:.*[a-z]I[Dd])|row|obs|no\.?|nr\.?|#|level_0|unnamed: .*", re.I
)


class _OddRow(NamedTuple):
    line: Hashable
    is_summary: bool
    """Whether it surely is one."""
    label: str = ""


def check_summary_rows(table: Table, used: Collection[str] = ()) -> list[str]:
    """Refuse rows of totals or means at the end of a sheet, or give a note if they only may be."""
    if len(table.frame) < 3 or not table.is_text:
        return []
    columns = [*table.row_labels, *(column for _, column in table.frame.items())]
    odd = [row for column in columns for row in _odd_labels(column, is_used=column.name in used)]
    odd += _statistics(table.frame.select_dtypes("number"))
    if not odd:
        return []
    row = next((row for row in odd if row.is_summary), odd[0])
    place = f"{table.source}, line {row.line}"
    if row.label:
        place += f" ({row.label!r})"
    if row.is_summary:
        raise InputError(
            f"{place} looks like a summary of the rows above it. Delete such lines, or begin them "
            "with #."
        )
    return [f"{place} was read as an example. If it sums up other rows, or is a remark, delete it."]


def _odd_labels(column: pd.Series, is_used: bool) -> Iterator[_OddRow]:
    """A statistic's name at the end of a column or, if that is not used, anywhere.

    In such a column, so is rare text among numbers, which may be in any language.
    """
    if is_numeric(column):
        return
    for line, cell in column.iloc[-_LAST_ROWS:].items():
        if _STATISTIC.fullmatch(label := str(cell).strip()) and (column == cell).sum() == 1:
            yield _OddRow(line, is_summary=bool(_SUMMARY.fullmatch(label)), label=label)
    if is_used:
        return
    ends = column if len(column) <= 2000 else column.iloc[np.r_[:1000, -1000:0]]
    cells = ends.dropna().astype(str).str.strip()
    texts = cells[~cells.map(is_number) & ~cells.isin(MISSING)]
    for line, label in texts.items():
        if 4 * len(texts) < len(cells) or _SUMMARY.fullmatch(label):
            yield _OddRow(line, is_summary=False, label=label)


def _statistics(numbers: pd.DataFrame) -> Iterator[_OddRow]:
    """The last rows that hold the sums or the means of the rows above them."""
    with np.errstate(all="ignore"):  # an infinite cell is refused later
        totals, spread = numbers.sum(), numbers.iloc[:1000].std()
    for count in range(len(numbers) - 1, max(9, len(numbers) - 6), -1):
        row, line = numbers.iloc[count].dropna(), numbers.index[count]
        totals = totals.sub(row, fill_value=0)
        sums, varies = totals[row.index], spread[row.index] > 0
        if len(row) > 1 and np.allclose(row, sums, rtol=1e-3, atol=0) and sums.all():
            yield _OddRow(line, is_summary=count == len(numbers) - 1)
        is_near = (row - sums / count).abs() <= 0.01 * spread[row.index]
        if varies.sum() > 1 and is_near[varies].all() and (row % 1).any():
            yield _OddRow(line, is_summary=False)


def unnamed_inputs(table: Table, inputs: Sequence[str]) -> list[str]:
    """A note for the inputs that the header leaves out, if it names others."""
    names = [name for name in inputs if table.has_header and re.fullmatch(r"column\d+", name)]
    if len(names) in (0, len(inputs)):
        return []
    return [
        f"{table.source}: the input {listed(names)} has no name, and may label the rows. If so, "
        "add it to data.ignore; if not, list the inputs in data.inputs."
    ]


def refuse_row_counters(
    table: Table, inputs: Sequence[str], named: Collection[str], classes: Sequence[str]
) -> None:
    """Refuse one beside other inputs, unless it is among those that the config has `named`."""
    others = [name for name in inputs if name not in named]
    counters = row_counters(table, others) or _in_step_with(table, others, classes)
    if len(inputs) > 1 and counters:
        raise InputError(
            f"{table.source}: the input {listed(counters)} seems to number the rows, so a model "
            "could read the target from a row's place in the table. Add it to data.ignore or, if "
            "it is a real input, list the inputs in data.inputs."
        )


def _in_step_with(table: Table, names: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Where the classes come in long blocks, the columns that never turn back, as a clock does."""
    frame = table.frame
    blocks = [int((frame[name] != frame[name].shift()).sum()) for name in classes]
    if not blocks or 10 * min(blocks) > len(frame):
        return []
    numbers = {name: frame[name] for name in names if is_numeric(frame[name])}
    return [
        name
        for name, cells in numbers.items()
        if (cells.is_monotonic_increasing or cells.is_monotonic_decreasing)
        and cells.nunique() > 2 * min(blocks)
    ]


def row_counters(table: Table, names: Sequence[str], named_only: bool = False) -> list[str]:
    """Columns of whole numbers that are called an id, or that rise or fall and seldom repeat."""
    counters = []
    for name in names if len(table.frame) > 2 else ():
        cells = table.frame[name]
        if is_numeric(cells) and not (cells.iloc[:100].astype(float) % 1 > 0).any():
            steps = cells.astype(float).diff()
            is_ordered = len(cells) >= 10 and max((steps > 0).mean(), (steps < 0).mean()) >= 0.9
            counts = is_ordered and not named_only and cells.nunique() >= 0.9 * len(cells)
            is_named = _IDENTIFIER.fullmatch(name) and (
                (steps == 1).mean() > 0.5 or cells.is_unique
            )
            if is_named or counts:
                counters.append(name)
    return counters
