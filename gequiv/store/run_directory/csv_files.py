"""CSV as gequiv writes it: floats that read back exactly, and text that stays text."""

import contextlib
import csv
import io
import re
from collections.abc import Container, Iterable

import numpy as np
import pandas as pd

from gequiv.errors import InputError
from gequiv.store.files import Location, replacing, unreadable
from gequiv.store.run_directory.paths import damaged_table, required_file
from gequiv.store.text import read_text

_SIGNED_NUMBER = re.compile(r"[+-](?:[\d.][\d.,]*(?:[ed][+-]?\d+)?|inf|infinity)", re.IGNORECASE)


def write_csv(frame: pd.DataFrame, path: Location, separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            frame[name] = pd.Series(list(map(_inert, column.tolist())), frame.index, object)
    with replacing(path) as draft:
        frame.rename(columns=_inert).to_csv(draft, sep=separator, index=False, lineterminator="\n")


def _inert(cell: object) -> object:
    if not isinstance(cell, str) or len(text := cell.strip()) < 2 or text[0] not in "=+-@":
        return cell
    return cell if _SIGNED_NUMBER.fullmatch(text) else f"'{cell}"


def require_last_line(path: Location) -> None:
    """A table that was cut inside its last number would otherwise read as another number."""
    if not path.read_bytes().rstrip(b"\0").endswith((b"\n", b"\r")):
        raise damaged_table(path, "its last line is cut short")


def read_csv(path: Location, required: Iterable[str], numeric: Container[str]) -> pd.DataFrame:
    """A table with the `required` columns, in which those named in `numeric` hold numbers.

    pandas' own reader pads a row that was cut short, and in older versions rounds the last digit.
    """
    required_file(path)
    try:
        text = read_text(path)
    except InputError as error:
        if isinstance(cause := error.__context__, OSError):
            raise unreadable(path, cause) from None
        raise damaged_table(path, "it is not a text file") from None
    lines = csv.reader(io.StringIO(text), strict=True)
    try:
        header, *rows = [cells for cells in lines if cells] or [[]]
    except csv.Error as error:
        raise damaged_table(path, f"it is not CSV ({error})") from None
    if absent := [name for name in required if name not in header]:
        raise damaged_table(path, f"it has no column {absent[0]!r}")
    for line, cells in enumerate(rows, start=2):
        if len(cells) != len(header):
            raise damaged_table(path, f"line {line} has {len(cells)} cells, not {len(header)}")
    columns = {}
    for index, name in enumerate(header):
        cells = [row[index] for row in rows]
        numbers = None if name in ("run", "kind", "group") else _numbers(cells)
        if numbers is None and name in numeric:
            raise damaged_table(path, f"column {name!r} must hold numbers")
        columns[name] = [cell or None for cell in cells] if numbers is None else numbers
    return pd.DataFrame(columns)


def _numbers(cells: list[str]) -> np.ndarray | None:
    with contextlib.suppress(ValueError, OverflowError):
        return np.array([int(cell) for cell in cells], np.int64)
    with contextlib.suppress(ValueError):
        return np.array([float(cell or "nan") for cell in cells])
    return None
