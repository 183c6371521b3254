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

from gequiv.datasets.io.cells import decimal_mark, is_number
from gequiv.datasets.io.grid import CellGrid
from gequiv.datasets.io.header import HEAD_ROWS, TableHead, TextRow, find_head
from gequiv.datasets.io.table import Request, Table
from gequiv.datasets.limits import check_shape
from gequiv.errors import InputError
from gequiv.store.text import read_utf8

_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}  # then the default


def read_delimited(path: Path, request: Request) -> Table:
    text = read_utf8(path, request.dialect.encoding)
    lines = _first_lines(text, blanked=max(0, (request.dialect.header or 0) - 1))
    separator = request.dialect.separator
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\W*', lines[0])):  # Excel's own declaration
        separator = separator or hint[1]
        lines[0] = ""
    separator = separator or max("\t;|, ", key=partial(_fit, lines))
    names, skip, rows = find_head([*_records(lines, separator)], path.name, request)
    start = _below(text, skip).tell()
    width = statistics.mode(map(len, rows))
    is_quoted = text.startswith(b'"', start)
    is_counted = separator != "," and "".join(row[0] for row in rows[:3]) in ("012", "123")
    if width == len(names) + 1 > 1 and rows[0][-1] and (is_counted or is_quoted):
        names = ["", *names]  # R names every column but that of the rows' labels
    grid = CellGrid(path.name, request, TableHead(names, skip, rows), separator)
    check_shape(text.count(b"\n", start), width, path.name, copies=2)
    if text.find(b"#", start) >= 0:
        text = b"\n" * skip + _without_comments(text[start:], grid)
    frame, mark = _numbers(text, grid)
    return grid.table(frame, mark, _widths(text, frame, grid))


def _first_lines(text: bytes, blanked: int) -> list[str]:
    """About a megabyte of them, below some that are left empty."""
    stream = io.BytesIO(text)
    lines = ["" for _ in itertools.islice(stream, blanked)]
    lines += [line.decode() for line in (*stream.readlines(10**6), *itertools.islice(stream, 3))]
    return lines


def _below(text: bytes, lines: int) -> io.BytesIO:
    stream = io.BytesIO(text)
    for _ in range(lines):
        stream.readline()
    return stream


def _records(lines: Iterable[str], separator: str) -> Iterator[TextRow]:
    """The first rows, and any comments among them."""
    lines = (line.replace('"', "") if line.startswith("#") else line for line in lines)
    lines = (line.replace("\t", " ").strip() if separator == " " else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    last = rows = 0
    try:
        while rows < HEAD_ROWS and (row := next(reader, None)) is not None:
            record = TextRow(last + 1, reader.line_num, [cell.strip() for cell in row])
            last = record.last
            if record.filled:
                rows += not record.is_comment
                yield record
    except csv.Error:  # a cell that never ends, which pandas will place
        return


def _fit(lines: list[str], separator: str) -> tuple[int, ...]:
    """The best separator splits most rows, and leaves most numbers."""
    rows = [record.cells for record in _records(lines, separator) if not record.is_comment]
    widths = [len(row) for row in rows]
    if (width := max(statistics.multimode(widths[len(rows) // 2 :]), default=0)) < 2:
        return ()
    numbers = [is_number(cell) for row in rows[-20:] for cell in row[:200] if cell]
    return separator != " ", sum(numbers), widths.count(width), -len(numbers)


def _without_comments(body: bytes, grid: CellGrid) -> bytes:
    """A line that begins inside a quoted cell is none. A spreadsheet may quote a whole comment."""
    are_rows = all(row[0].startswith("#") for row in grid.rows)  # as in #1, #2
    indent = rb"(?: *|[ \t]*(?=# ))" if grid.separator == "\t" else rb"[ \t]*"
    comment = rb'\n(?:%s#%s|"# [^"\n]*").*' % (indent, rb"(?!\S)" if are_rows else b"")
    quoted = rb'(?<=[\n\t %s])"(?:[^"]++|"")*+"' % re.escape(grid.separator.encode())
    rows = rb"(?:[^\"\n]++|%s|\"|(?!%s)\n)*+" % (quoted, comment)
    parts: list[bytes] = []
    marked = {}
    line = grid.skip
    for plain, remark in re.findall(b"(%s)(%s)?" % (rows, comment), b"\n" + body):
        line += plain.count(b"\n") + 1
        parts += plain, remark
        for record in _records([remark.decode().strip()], grid.separator):
            marked[line] = len(parts) - 1, TextRow(line, line, record.cells)
    for line in grid.comments([record for _, record in marked.values()]):
        parts[marked[line][0]] = b"\n"
    return b"".join(parts)[1:]


def _numbers(text: bytes, grid: CellGrid) -> tuple[pd.DataFrame, str | None]:
    """The cells, and their decimal mark. If the first rows show none, every cell is looked at."""
    request = grid.request
    head = _parse(text, grid, dtype=object, nrows=HEAD_ROWS)
    labels = dict.fromkeys(grid.positions(request.labels), object)
    mark = request.dialect.decimal or decimal_mark(head[grid.numeric])
    frame = _parse(text, grid, decimal=mark or ".", dtype=labels)
    comma = re.compile(rb'"[^",\n]*\d,\d' if grid.separator == "," else rb",\d")
    if mark or all(frame[at].dtype.kind == "i" for at in grid.numeric):
        return frame, mark
    start = _below(text, grid.skip).tell()
    doubts_points = "." in grid.doubted_marks
    if request.late_points:
        doubts_points &= any("." in str(cell) for cell in head[grid.numeric].to_numpy().flat)
    if comma.search(text, start) or (doubts_points and text.find(b".", start) >= 0):
        mark = grid.decimal(_parse(text, grid, dtype=object))
    return (_parse(text, grid, decimal=mark, dtype=labels) if mark == "," else frame), mark


def _parse(text: bytes, grid: CellGrid, **options: Any) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                _below(text, grid.skip),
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
    if len(frame) and not isinstance(frame.index, pd.RangeIndex):  # pandas indexes by a surplus
        raise grid.too_long(grid.skip + 1)
    if b'"' in text and text.count(b"\n", 0, -1) >= grid.skip + len(frame):  # cells hold breaks
        breaks = _inside_cells("\n", frame)
        frame.index += np.cumsum(breaks) - breaks
    return frame.set_axis(frame.index + grid.skip + 1)


def _inside_cells(mark: str, frame: pd.DataFrame) -> np.ndarray:
    """How often it occurs in each row."""
    counts = np.zeros(len(frame), int)
    for _, column in frame.select_dtypes(exclude="number").items():
        codes, cells = pd.factorize(column)
        counts += np.array([*(str(cell).count(mark) for cell in cells.tolist()), 0])[codes]
    return counts


def _widths(text: bytes, frame: pd.DataFrame, grid: CellGrid) -> pd.Series:
    """How many cells were written in each row that ends in a gap. pandas pads short rows."""
    gaps = frame[(len(grid.names) or grid.width) - 1].isna().to_numpy()
    if not gaps.any():
        return pd.Series(dtype=int)
    if grid.separator == " ":
        return frame[gaps].count(axis=1)
    raw = np.frombuffer(text, np.uint8)
    starts = np.r_[0, np.flatnonzero(raw == ord("\n"))][frame.index - 1]
    marks = np.searchsorted(np.flatnonzero(raw == ord(grid.separator)), np.r_[starts, len(raw)])
    widths = np.diff(marks) + 1 - (_inside_cells(grid.separator, frame) if b'"' in text else 0)
    return pd.Series(widths, frame.index)[gaps]
