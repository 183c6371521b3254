"""Excel workbooks. A formula counts by the value that was saved with it."""

import itertools
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd

from gequiv.datasets.io.cells import is_number
from gequiv.datasets.io.grid import CellGrid
from gequiv.datasets.io.header import HEAD_ROWS, TableHead, TextRow, find_head
from gequiv.datasets.io.table import Request, Table, listed, name_key
from gequiv.datasets.limits import check_shape
from gequiv.errors import InputError, import_extra, suggest
from gequiv.store.text import check_bytes

_Sheet = dict[int, list[object]]
"""The cells of each row that has any, by its number."""


def read_workbook(path: Path, request: Request) -> Table:
    """The sheet that the config names, or else the first with most of the requested columns."""
    sheets = _sheets(path, request.dialect.sheet)
    if not sheets:
        raise InputError(f"{path.name} is empty. Give a table with a row for each example.")
    wanted = set(map(name_key, request.names))
    start = request.dialect.header or 0
    heads = {
        title: [*itertools.islice((r for r in _records(rows) if r.first >= start), HEAD_ROWS)]
        for title, rows in sheets.items()
    }

    def fit(title: str) -> tuple[int, bool]:
        """A sheet that only describes the columns has their names too, but no numbers."""
        hits = (len(wanted & {*map(name_key, record.cells)}) for record in heads[title])
        return max(hits, default=0), any(is_number(c) for r in heads[title][-1:] for c in r.cells)

    title = max(sheets, key=fit)
    names, skip, first = find_head(heads[title], path.name, request)
    rows = {line: cells for line, cells in sheets[title].items() if line > skip}
    width = max([len(names), *map(len, rows.values())])
    check_shape(len(rows), width, path.name, copies=2)
    padding = [""] * width  # a sheet's rows end at their last value
    head = TableHead(names, skip, [(row + padding)[:width] for row in first])
    empty = [line for line in range(skip + 1, max(rows, default=0)) if line not in rows]
    grid = CellGrid(path.name, request, head, skipped={"empty": empty})
    marked = _records({line: row for line, row in rows.items() if str(row[0]).startswith("#")})
    for line in grid.comments([r._replace(cells=(r.cells + padding)[:width]) for r in marked]):
        del rows[line]
    frame = pd.DataFrame(list(rows.values()), list(rows), dtype=object)
    frame = frame.reindex(columns=range(width + 1)).infer_objects()
    table = grid.table(frame, request.dialect.decimal or grid.decimal(frame), pd.Series(dtype=int))
    if others := [other for other in sheets if other != title]:
        remark = f"read the sheet {title!r}, not {listed(others)}. data.sheet chooses."
        return replace(table, remarks=[remark])
    return table


def _sheets(path: Path, only: str | None) -> dict[str, _Sheet]:
    """The sheets that hold something. Hidden ones count only by name."""
    openpyxl = import_extra("openpyxl", "excel", "Excel")
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()), path.name, copies=2)
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheets = {}
            for sheet in book.worksheets:
                if sheet.title == only if only else sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs record wrong ones
                    sheets[sheet.title] = dict(_rows(sheet.iter_rows(values_only=True)))
            if only and not sheets:
                raise InputError(
                    f"{path.name} has no sheet {only!r}. {suggest(only, book.sheetnames)}"
                )
    except InputError:
        raise
    except (zipfile.BadZipFile, AttributeError, LookupError, SyntaxError, TypeError, ValueError):
        raise InputError(
            f"{path.name} is not an Excel workbook, is damaged or has a password. Save it again as "
            ".xlsx or CSV."
        ) from None
    return {title: rows for title, rows in sheets.items() if rows}


def _rows(values: Iterable[Sequence[object]]) -> Iterator[tuple[int, list[object]]]:
    for line, row in enumerate(values, 1):
        cells = [c if isinstance(c, int | float | None) else str(c).strip() or None for c in row]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            yield line, [*cells]


def _records(rows: _Sheet) -> Iterator[TextRow]:
    for line, cells in rows.items():
        yield TextRow(line, line, ["" if cell is None else str(cell) for cell in cells])
