"""Write a table so that a reader never sees half of it."""

import math
import os
import uuid
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gequiv.data.io.cells import is_numeric, to_number
from gequiv.data.io.reading import NEEDS_PYARROW, PARQUET_SUFFIXES
from gequiv.data.io.table import ELEMENT, element_names
from gequiv.errors import InputError, StorageError


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV, NPZ or Parquet, by the path's suffix. Floats read back exactly.

    In CSV and TSV, text that a spreadsheet would run as a formula gains a leading apostrophe. In
    NPZ, columns `Y[0]`, `Y[1]`, ... become one array `Y`.
    """
    path = Path(path)
    write = _WRITERS.get(path.suffix.lower())
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give the name of a file, such as out.csv.")
    if write is None:
        raise InputError(f"Cannot write {path.name}: end it in .csv, .tsv, .npz or .parquet.")
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write(frame, draft)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{path} could not be written: {error.strerror or error}.") from None


def _inert(cell: object) -> object:
    if not isinstance(cell, str) or len(text := cell.strip()) < 2 or text[0] not in "=+-@":
        return cell
    return f"'{cell}" if math.isnan(to_number(text)) else cell


def _write_text(frame: pd.DataFrame, path: Path, separator: str) -> None:
    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        if not is_numeric(column):
            cells = [_inert(cell) for cell in column.tolist()]
            frame[name] = pd.Series(cells, frame.index, object)
    frame.rename(columns=_inert).to_csv(path, sep=separator, index=False, lineterminator="\n")


def _write_npz(frame: pd.DataFrame, path: Path) -> None:
    groups: dict[str, list[str]] = {}
    for name in frame.columns:
        match = ELEMENT.fullmatch(name)
        groups.setdefault(match[1] if match else name, []).append(name)
    with zipfile.ZipFile(path, "w") as archive:  # `savez` cannot name an array "file"
        for array, names in groups.items():
            whole = len(names) > 1 and names == element_names(array, len(names))
            parts = {array: frame[names]} if whole else {name: frame[name] for name in names}
            for name, part in parts.items():
                values = part.to_numpy()
                with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                    np.save(stream, values.astype(str) if values.dtype == object else values)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    try:
        frame.to_parquet(path, engine="pyarrow", index=False)
    except ImportError:
        raise InputError(NEEDS_PYARROW) from None


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": partial(_write_text, separator=","),
    ".tsv": partial(_write_text, separator="\t"),
    ".npz": _write_npz,
    **dict.fromkeys(PARQUET_SUFFIXES, _write_parquet),
}
