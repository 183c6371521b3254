"""CSV, TSV and their relatives. pandas parses them."""

import csv
import io
import itertools
import re
import statistics
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gequiv.data.io.cells import decimal_mark, is_number
from gequiv.data.io.grid import Grid
from gequiv.data.io.header import HEAD_ROWS, Record, find_header
from gequiv.data.io.table import Request, Table
from gequiv.data.limits import check_shape
from gequiv.errors import InputError
from gequiv.store.text import read_text

_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}  # then the default


def read_delimited(path: Path, request: Request) -> Table:
    text = read_text(path, request.dialect.encoding).encode(errors="replace")
    stream, separator = io.BytesIO(text), request.dialect.separator
    lines = [line.decode() for line in (*stream.readlines(10**6), *itertools.islice(stream, 3))]
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\W*', lines[0])):  # Excel's own declaration
        separator, lines[0] = separator or hint[1], ""
    separator = separator or max(",\t;| ", key=partial(_fit, lines))
    head = list(_records(lines, separator))
    names, skip = find_header(head, path.name, request)
    body = text[sum(map(len, itertools.islice(io.BytesIO(text), skip))) :]
    del text, stream
    rows = [record.cells for record in head if record.last > skip] or [names]
    width = statistics.mode(map(len, rows))
    if names and width == len(names) + 1 and rows[0][-1]:  # R names every column but the rows'
        is_counted = separator != "," and [row[0] for row in rows[:3]] == ["1", "2", "3"]
        names = ["", *names] if is_counted or body.startswith(b'"') else names
    grid = Grid(path.name, request, names, max(map(len, [names, *rows])), skip, separator)
    check_shape(body.count(b"\n"), width, path.name, copies=2)
    if grid.has_comments and b"#" in body:
        body = _without_comments(body, grid, width)
    frame, decimal = _cells(body, grid)
    return grid.table(frame, decimal, _widths(body, grid, frame, len(names) or width))


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The first rows, and any comments among them."""
    lines = (line.replace('"', "") if line.startswith("#") else line for line in lines)
    lines = (line.replace("\t", " ").strip() if separator == " " else line for line in lines)
    reader, last, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0, 0
    try:
        while rows < HEAD_ROWS and (row := next(reader, None)) is not None:
            record = Record(last + 1, last := reader.line_num, [cell.strip() for cell in row])
            if record.filled:
                rows += not record.is_comment
                yield record
    except csv.Error:  # a cell that never ends, which pandas will place
        return


def _fit(lines: list[str], separator: str) -> tuple[float, ...]:
    """The best separator splits most rows, and leaves the largest share of numbers."""
    rows = [record.cells for record in _records(lines, separator) if not record.is_comment]
    widths = [len(row) for row in rows]
    if (width := max(statistics.multimode(widths[len(rows) // 2 :]), default=0)) < 2:
        return ()
    numbers = [is_number(cell) for row in rows[-20:] for cell in row[:200] if cell]
    return separator != " ", sum(numbers) / max(len(numbers), 1), widths.count(width)


def _without_comments(body: bytes, grid: Grid, width: int) -> bytes:
    """Empty the lines that begin with # and cannot be rows. The grid judges the others."""
    parts, line, quotes = re.split(rb"\n( *#.*)", b"\n" + body), grid.skip, 0
    for at in range(1, len(parts), 2):
        line, quotes = line + parts[at - 1].count(b"\n") + 1, quotes + parts[at - 1].count(b'"')
        cells = next(_records([parts[at].decode().strip()], grid.separator)).cells
        if not quotes % 2 and (len(cells) != width or parts[at].count(b'"') % 2):
            grid.skip_line(line, cells)
            parts[at] = b""
        quotes += parts[at].count(b'"')
        parts[at] = b"\n" + parts[at]
    return b"".join(parts)[1:]


def _cells(body: bytes, grid: Grid) -> tuple[pd.DataFrame, str | None]:
    """The cells, and their decimal mark if anything tells it."""

    def read(mark: str | None) -> pd.DataFrame:
        labels = dict.fromkeys(grid.positions(grid.request.labels), object)
        return grid.converted(_parse(body, grid, decimal=mark or ".", dtype=labels), mark or ".")

    if mark := grid.request.dialect.decimal:
        return read(mark), mark
    # The first rows suggest a mark, which stands if no other cell speaks against it.
    head = _parse(body, grid, dtype=object, nrows=HEAD_ROWS)
    if mark := decimal_mark(head[grid.numeric]):
        frame = read(mark)
        if grid.request.legacy or decimal_mark(frame[grid.numeric]) in (None, mark):
            return frame, mark
    elif not re.search(rb'"[^",\n]*\d,\d' if grid.separator == "," else rb",", body):
        if b"." not in body or "." not in grid.doubted_marks:
            return read(None), None
    mark = grid.decimal(head if grid.request.legacy else _parse(body, grid, dtype=object))
    return read(mark), mark


def _parse(body: bytes, grid: Grid, **options: Any) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(body),
                sep=r"\s+" if grid.separator == " " else grid.separator,
                header=None,
                names=range(grid.width + 1),  # room for a stray separator at the end of a line
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                **_EXACT_FLOATS | options,
            )
    except pd.errors.ParserError as error:
        if match := re.search(r"in line (\d+), saw", str(error)):
            raise grid.too_long(grid.skip + int(match[1])) from None
        match = re.search(r"string starting at row (\d+)", str(error))
        where = grid.source + (f", line {grid.skip + int(match[1]) + 1}" if match else "")
        raise InputError(f"{where}: a quotation mark is never closed. Close it.") from None
    spans = np.ones(len(frame), np.int64)
    if b'"' in body and body.count(b"\n", 0, -1) >= len(frame):  # quoted cells hold line breaks
        for _, column in frame.select_dtypes(exclude="number").items():
            spans += column.map(lambda cell: str(cell).count("\n")).to_numpy(np.int64)
    return frame.set_axis(grid.skip + 1 + np.cumsum(spans) - spans)


def _widths(body: bytes, grid: Grid, frame: pd.DataFrame, full: int) -> pd.Series:
    """How many cells were written in each row that ends in a gap. pandas pads short rows."""
    gaps = frame[max(full, 1) - 1].isna().to_numpy()
    if grid.separator == " " or not gaps.any():
        return frame[gaps].count(axis=1)
    breaks = np.r_[0, np.flatnonzero(np.frombuffer(body, np.uint8) == ord("\n")), len(body)]
    edges = breaks[np.r_[frame.index - grid.skip - 1, -1]]
    counts = map(partial(body.count, grid.separator.encode()), edges[:-1][gaps], edges[1:][gaps])
    return pd.Series(list(counts), frame.index[gaps]) + 1
