"""Work out how a text table is laid out, from its first lines."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gequiv.config.data import Dialect
from gequiv.data.io.cells import MISSING, to_number
from gequiv.data.io.table import name_key
from gequiv.errors import InputError

SAMPLE_RECORDS = 300
SAMPLE_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Record:
    """A row that is not blank, and the lines that it covers, counted from 1."""

    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    names: list[str] | None
    skip: int
    """The number of lines above the data."""
    width: int
    """The most cells that a row was seen to have."""


def find_layout(text: str, source: str, dialect: Dialect, expected: Sequence[str]) -> Layout:
    """The layout of `text`. Names that are `expected` in the header help to find it."""
    end = text.find("\n", SAMPLE_CHARACTERS)
    for _ in range(3):  # a few whole rows, however long they are
        end = text.find("\n", end + 1) if end >= 0 else end
    lines = (text if end < 0 else text[:end]).split("\n")
    separator = dialect.separator
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):  # Excel's own declaration
        separator, lines[0] = separator or hint[1], ""
    separator = separator or _separator(lines, source)
    records = _records(lines, separator, source)
    if not records:
        raise InputError(f"{source} is empty. Give a table with a row for each example.")
    start, has_header = _start(records, source, dialect.header, expected)
    body = records[start + has_header :]
    return Layout(
        separator,
        dialect.decimal or _decimal(body, separator, source),
        _names(records[start], separator) if has_header else None,
        records[start].last if has_header else records[start].first - 1,
        max(len(record.cells) for record in records[start:]),
    )


def _records(lines: list[str], separator: str, source: str) -> list[Record]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    records: list[Record] = []
    last = 0
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                records.append(Record(last + 1, reader.line_num, cells))
            last = reader.line_num
            if len(records) == SAMPLE_RECORDS:
                break
    except csv.Error:
        raise InputError(
            f"{source}, line {last + 1}: a cell never ends. Close its quotation mark, or set "
            "data.separator."
        ) from None
    return records


def _is_number(cell: str) -> bool:
    return not (math.isnan(to_number(cell, ".")) and math.isnan(to_number(cell, ",")))


def _mode(values: Sequence[int]) -> int:
    return max((count, value) for value, count in Counter(values).items())[1]


def _separator(lines: list[str], source: str) -> str:
    """Of those that split most rows, the one that leaves the largest share of numbers."""
    scores: dict[str, tuple[float, int]] = {}
    for separator in "\t;|, ":
        if separator == " " and scores:
            break
        try:
            records = [r for r in _records(lines, separator, source) if not r.is_comment]
        except InputError:
            continue
        widths = [len(record.cells) for record in records]
        if widths and (width := _mode(widths[len(widths) // 2 :])) > 1:
            cells = [cell for record in records[-20:] for cell in record.cells[:200] if cell]
            share = sum(map(_is_number, cells)) / max(len(cells), 1)
            scores[separator] = (share, widths.count(width))
    return max(scores, key=scores.__getitem__, default=",")


def _names(record: Record, separator: str) -> list[str]:
    """The header's cells, without the comment mark that `numpy.savetxt` puts before them."""
    first, *rest = record.cells
    if first == "#" and separator == " ":
        return rest
    return [" ".join(name.split()) for name in (first.removeprefix("# "), *rest)]


def _start(
    records: list[Record], source: str, header: bool | int | None, expected: Sequence[str]
) -> tuple[int, bool]:
    """The position of the table's first record, below any title, and whether it holds names."""
    if header is not None and not isinstance(header, bool):
        for position, record in enumerate(records):
            if record.first == header:
                return position, True
        raise InputError(f"data.header is {header}, but that line of {source} holds no names.")
    body = records[len(records) // 2 :]
    usual = _mode([record.filled for record in body])
    full = [
        position
        for position, record in enumerate(records)
        if record.filled + (record.filled > 1 and not record.cells[0]) >= usual
    ]
    heads = list(itertools.takewhile(lambda at: _holds_names(records, at), full[:20]))
    first = next((at for at in full if not records[at].is_comment), full[0])
    while first and all(_is_number(cell) for cell in records[first - 1].cells if cell):
        first -= 1  # a row with missing cells, not a title
    if header is False:
        return first, False
    wanted = {name_key(name) for name in expected}
    hits = {
        at: len(wanted & {name_key(name.removeprefix("# ")) for name in records[at].cells})
        for at in range((heads or full)[-1 if heads else 0] + 1)
        if 2 * records[at].filled >= usual and (at in heads or not heads or at < full[0])
    }
    best = max(reversed(hits), key=hits.__getitem__)
    if hits[best]:
        return best, True
    if not heads:
        above = first - 1  # a header with gaps, or with too few names
        if above >= 0 and 2 * records[above].filled > usual and not records[above].is_comment:
            return above, header or _holds_names(records, above)
        return first, bool(header)
    # A comment, or a line with a gap below it, is a title if more names follow.
    for at, below in itertools.pairwise(heads):
        if not records[at].is_comment and records[below].first == records[at].last + 1:
            return at, True
    return heads[-1], True


def _holds_names(records: list[Record], position: int) -> bool:
    """Whether a record is unlike the rows below it."""
    cells, below = records[position].cells[:200], records[position + 1 :]
    if not below:
        return position == 0 and not any(map(_is_number, cells))
    unseen, counting = [], [str(number) for number in range(len(cells))]
    for index, cell in enumerate(cells):
        column = [r.cells[index] for r in below[-100:] if index < len(r.cells) and r.cells[index]]
        if cell in MISSING or not column:
            continue
        if 2 * sum(map(_is_number, column)) >= len(column):
            if not _is_number(cell):
                return True
            if cells == counting and not all(value.isdigit() for value in column):
                return True  # pandas' default names
        elif len(set(column)) <= max(1, len(column) // 2):
            unseen.append(all(cell not in record.cells for record in below))
    return bool(unseen) and all(unseen)


def _decimal(body: list[Record], separator: str, source: str) -> str:
    votes: Counter[str] = Counter()
    doubtful = None
    for record in body:
        for cell in record.cells[:200]:
            point, comma = to_number(cell, "."), to_number(cell, ",")
            if math.isnan(point) != math.isnan(comma):
                votes["," if math.isnan(point) else "."] += 1
            elif abs(point - comma) > 0 and ("," in cell or separator == ";"):
                doubtful = doubtful or (record.first, cell, point, comma)
    if doubtful and not votes:
        line, cell, point, comma = doubtful
        raise InputError(
            f'{source}, line {line}: {cell!r} is ambiguous. Set data.decimal = "." to read it '
            f'as {point:g}, or data.decimal = "," to read it as {comma:g}.'
        )
    return "," if votes[","] > votes["."] else "."
