"""Find the line of names, below any title."""

import re
from collections.abc import Sequence
from statistics import multimode
from typing import NamedTuple

from gequiv.datasets.io.cells import MISSING, is_number
from gequiv.datasets.io.table import Request, name_key
from gequiv.errors import InputError

HEAD_ROWS = 300


class TableHead(NamedTuple):
    names: list[str]
    """Empty if there is no header."""
    skip: int
    """The number of lines above the data."""
    rows: list[list[str]]
    """The first rows of the data."""


class TextRow(NamedTuple):
    """A row that is not blank, and the lines that it covers, counted from 1."""

    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not self.cells[0].lstrip("#")[:1].strip()


def find_head(records: Sequence[TextRow], source: str, request: Request) -> TableHead:
    """The header has most of the requested names, or is the fullest line of text above the data."""
    if not records:
        raise InputError(f"{source} is empty. Give a table with a row for each example.")
    header = request.dialect.header
    rows = [r for r in records if not r.is_comment] or records
    usual = max(multimode(row.filled for row in rows[len(rows) // 2 :]))
    width = len(rows[-1].cells)
    rows = [r for r in rows if r.cells[0][:1] != "#" or 2 * r.filled > usual]
    wanted = {name_key(name) for name in (*request.names, *request.ignored)}
    by_place = bool(wanted) and all(re.fullmatch(r"column\d+", name) for name in wanted)

    def names(record: TextRow) -> list[str]:
        for first, *rest in (record.cells, record.cells[0].split() or [""]):  # numpy.savetxt's
            if first in ("#", "##", "%") and len(rest) == width:
                return rest
        first, *rest = (" ".join(cell.split()) for cell in record.cells)
        return [first if name_key(first) in wanted else first.lstrip("# ") or first, *rest]

    def holds_names(record: TextRow) -> bool:
        cells = names(record)
        filled = sum(map(bool, cells))
        if record.is_comment:
            is_spread = record.filled == filled or record.cells[0] == "#"
            fits = filled == usual and is_spread and not by_place
        else:
            fits = 2 * filled > usual
        below = (row for row in rows[-100:] if row.first > record.last)
        return fits and _are_names(cells, list(below), by_place)

    def rank(record: TextRow) -> tuple[int, ...]:
        """A title lies above the header, often with a gap. A row of units lies right below it."""
        cells = names(record)
        later = [row.first for row in above if row.first > record.last]
        is_wide = len(cells) in (usual, width) if record.is_comment else 2 * len(cells) >= usual
        has_names = holds_names(record)
        hits = len(wanted & {*map(name_key, cells)}) if is_wide or has_names else 0
        leads = not record.is_comment and record.last + 1 in later
        fullness = min(1 + sum(map(bool, cells[1:])), usual)  # row labels need no name
        if record.is_comment:
            fullness -= usual
        order = -record.first if leads else record.first
        return hits, has_names, -len(later) * hits, fullness, leads, order

    whole = [row for row in rows if row.filled >= usual]
    data = next((row for row in whole[:20] if not holds_names(row)), whole[0])
    above = rows[: rows.index(data) + 1]
    best = max((record for record in records if record.first <= data.first), key=rank)
    if type(header) is int and (best := records[0]).first != header:
        raise InputError(f"data.header is {header}, but that line of {source} holds no names.")
    if header is False or not (type(header) is int or any(rank(best)[:2])):
        start = rows.index(whole[0])
        while start and _is_row_with_gaps(rows[start - 1], usual):
            start -= 1
        if not header:
            return TableHead([], rows[start].first - 1, [row.cells for row in rows[start:]])
        best = rows[start]
    body = [row.cells for row in rows if row.last > best.last]
    return TableHead(names(best), best.last, body or [names(best)])


def _is_row_with_gaps(row: TextRow, usual: int) -> bool:
    return 2 * row.filled > usual or all(map(is_number, filter(None, row.cells)))


def _are_names(cells: list[str], below: Sequence[TextRow], strict: bool) -> bool:
    """Whether the cells are text above numbers or, unless `strict`, are new among categories."""
    counting = cells == [str(number) for number in range(len(cells))]
    unseen = []
    for index, cell in enumerate(cells[:200]):
        column = [row.cells[index] for row in below if any(row.cells[index : index + 1])]
        if cell in MISSING or not column:
            continue
        if 2 * sum(map(is_number, column)) >= len(column):
            if not is_number(cell.lstrip("#")) or (counting and not "".join(column).isdigit()):
                return True
        elif not strict and len(set(column)) <= max(1, len(column) // 2):
            unseen.append(all({cell, cell.lstrip("#")}.isdisjoint(row.cells) for row in below))
    return bool(unseen) and all(unseen) if below else not any(map(is_number, cells))
