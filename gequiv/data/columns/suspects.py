"""Rows and columns that would train without complaint, and are probably not data."""

import re
from collections.abc import Sequence

import numpy as np

from gequiv.data.io.cells import is_numeric
from gequiv.data.io.table import Table
from gequiv.errors import InputError

_LAST_ROWS = 12
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum(me)?|mean|average|avg|median|mittelwert|moyenne|gesamt|"
    r"st(d|andard)?\.? ?(dev(iation)?|err(or)?)|std|variance)[.:]?",
    re.IGNORECASE,
)
_STATISTIC = re.compile(r"(sd|sem?|var|min(imum)?|max(imum)?|count)[.:]?", re.IGNORECASE)
_IDENTIFIER = re.compile(r"(.*[ _])?(id|index|idx)|row|no\.?|nr\.?|#|level_0|unnamed: .*", re.I)


def check_summary_rows(table: Table) -> list[str]:
    """Refuse rows of totals or means at the end of a sheet, or give a note if they only may be."""
    frame, notes = table.frame, []
    if len(frame) < 3 or not table.is_text or table.legacy:
        return []
    for _, column in frame.select_dtypes(exclude=["number", bool]).items():
        for line, cell in column.iloc[-_LAST_ROWS:].items():
            words = [kind for kind in (_SUMMARY, _STATISTIC) if kind.fullmatch(str(cell).strip())]
            if words and (column == cell).sum() == 1:
                notes.append(f"{table.source}, line {line} ({cell!r}) {_looks_like(words[0])}")
                if words[0] is _SUMMARY:
                    raise InputError(notes[-1])
    numbers = frame.select_dtypes("number")
    last, above = numbers.iloc[-1].dropna(), numbers.iloc[:-1]
    if len(above) >= 10 and len(last) > 1 and not notes:
        totals = above.sum()[last.index]
        if np.allclose(last, totals, rtol=1e-3, atol=0) and totals.all():
            raise InputError(f"{table.source}, line {frame.index[-1]} {_looks_like(_SUMMARY)}")
        if np.allclose(last, totals / len(above), rtol=1e-3, atol=0) and (last % 1).any():
            notes.append(f"{table.source}, line {frame.index[-1]} {_looks_like(_STATISTIC)}")
    return notes[:1]


def _looks_like(kind: re.Pattern[str]) -> str:
    if kind is _SUMMARY:
        return "looks like a summary of the rows above it. Delete such lines, or begin them with #."
    return "was read as an example. If it sums up the rows above it, delete it."


def row_counters(table: Table, names: Sequence[str], named_only: bool = False) -> list[str]:
    """Columns of whole numbers that are called an id, or that go up by one from row to row."""
    counters = []
    for name in names if len(table.frame) > 2 else ():
        cells = table.frame[name]
        if is_numeric(cells) and not (cells.iloc[:100].astype(float) % 1 > 0).any():
            counts = len(cells) >= 10 and (cells.astype(float).diff() == 1).mean() >= 0.9
            is_named = _IDENTIFIER.fullmatch(name) and (counts or cells.is_unique)
            if is_named or (counts and not named_only):
                counters.append(name)
    return counters
