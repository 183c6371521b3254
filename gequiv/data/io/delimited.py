"""CSV, TSV and their relatives."""

import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gequiv.config.data import Dialect
from gequiv.data.io.cells import is_numeric
from gequiv.data.io.layout import Layout, find_layout
from gequiv.data.io.table import Table
from gequiv.data.limits import check_shape
from gequiv.errors import InputError
from gequiv.store.text import read_text

_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}  # then the default


def read_delimited(path: Path, dialect: Dialect, expected: Sequence[str]) -> Table:
    text = read_text(path, dialect.encoding).rstrip("\x1a")
    layout = find_layout(text, path.name, dialect, expected)
    check_shape(text.count("\n"), layout.width, path.name)
    lines = text.count("\n") + (not text.endswith("\n")) - layout.skip
    stream = io.BytesIO(text.encode(errors="replace"))
    del text
    for _ in range(layout.skip):
        stream.readline()
    frame = _parse(stream, layout, path.name)
    del stream
    frame.index = _line_numbers(frame, layout.skip, lines)
    notes = []
    if (blank := _blank_rows(frame)).any():
        frame = frame[~blank]
    if layout.names and (repeats := _repeated_headers(frame, layout.names)).any():
        notes.append(f"{path.name}: skipped {repeats.sum():,} repeat(s) of the header line.")
        frame = frame[~repeats]
    _refuse_summary(frame, path.name)
    frame = _named(frame, layout.names, path.name, notes)
    return Table(frame, path.name, True, layout.names is not None, layout.decimal, notes=notes)


def _parse(stream: io.BytesIO, layout: Layout, source: str) -> pd.DataFrame:
    try:
        with warnings.catch_warnings():
            # Columns that mix numbers and text are sorted out later, cell by cell.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                stream,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                decimal=layout.decimal,
                header=None,
                names=range(layout.width + 1),  # room for a stray separator at the end of a line
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                **_EXACT_FLOATS,
            )
    except pd.errors.ParserError as error:
        if match := re.search(r"in line (\d+), saw", str(error)):
            raise _too_long(source, layout.skip + int(match[1])) from None
        match = re.search(r"string starting at row (\d+)", str(error))
        where = f", line {layout.skip + int(match[1]) + 1}" if match else ""
        raise InputError(f"{source}{where}: a quotation mark is never closed. Close it.") from None


def _too_long(source: str, line: int) -> InputError:
    return InputError(
        f"{source}, line {line} has more cells than the table has columns. Name every column, put "
        "quotes round cells that hold the separator (as decimal commas may), or set data.separator."
    )


def _text_columns(frame: pd.DataFrame) -> list[pd.Series]:
    return [column for _, column in frame.items() if not is_numeric(column)]


def _line_numbers(frame: pd.DataFrame, skip: int, lines: int) -> np.ndarray:
    spans = np.ones(len(frame), np.int64)
    if lines > len(frame):  # some quoted cells hold line breaks
        for column in _text_columns(frame):
            spans += column.map(lambda cell: str(cell).count("\n")).to_numpy(np.int64)
    return skip + 1 + np.cumsum(spans) - spans


def _blank_rows(frame: pd.DataFrame) -> np.ndarray:
    """Rows with nothing in them, or with a comment alone."""
    blank = frame.iloc[:, 1:].isna().all(axis=1).to_numpy(copy=True)
    firsts = frame.iloc[:, 0][blank].tolist()
    blank[blank] = [pd.isna(cell) or str(cell).strip()[:2] in ("", "#", "# ") for cell in firsts]
    return blank


def _repeated_headers(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Rows left by joining files end to end."""
    repeats = np.ones(len(frame), bool)
    for (_, column), name in zip(frame.items(), names, strict=False):
        if name and repeats.any():
            repeats &= (column == name).to_numpy(bool, na_value=False)
    return repeats


def _refuse_summary(frame: pd.DataFrame, source: str) -> None:
    """A row of totals would pass for an example if its label were in an ignored column."""
    for column in _text_columns(frame) if len(frame) > 2 else []:
        label = column.iloc[-1]
        if _SUMMARY.fullmatch(str(label).strip()) and (column == label).sum() == 1:
            raise InputError(
                f"{source}, line {frame.index[-1]} ({label!r}) looks like a summary of the rows "
                "above it. Delete that line."
            )


def _is_index(column: pd.Series) -> bool:
    return column.is_unique and not (is_numeric(column) and (column % 1 > 0).any())


def _named(
    frame: pd.DataFrame, names: list[str] | None, source: str, notes: list[str]
) -> pd.DataFrame:
    """Name the columns, and drop empty margins and the row numbers that pandas and R write."""
    counts = frame.count().to_numpy()
    kept: dict[int, str] = {}
    for position, count in enumerate(counts):
        name = names[position] if names and position < len(names) else ""
        beyond = position >= len(names) if names else 2 * counts[position:].max() < len(frame)
        if count and beyond and position:
            raise _too_long(source, frame[position].first_valid_index())
        if names and position == 0 and count and name in ("", "Unnamed: 0") and _is_index(frame[0]):
            notes.append(f"{source}: skipped the first column, which labels the rows.")
        elif name or count:
            kept[position] = name or f"column{position + 1}"
    return frame[list(kept)].set_axis(list(kept.values()), axis=1)
