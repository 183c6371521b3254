"""From a file, arrays or a DataFrame to a table."""

import math
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gequiv.config.data import Dialect
from gequiv.data.io.delimited import read_delimited
from gequiv.data.io.table import Table, element_names, name_key
from gequiv.data.limits import check_shape
from gequiv.errors import InputError
from gequiv.store.text import check_bytes, opening

PARQUET_SUFFIXES = (".parquet", ".pq")
NEEDS_PYARROW = 'Parquet needs pyarrow. Install it with: pip install "gequiv[parquet]"'

_OTHER_FORMATS = {
    **dict.fromkeys([".xlsx", ".xls", ".ods", ".numbers"], "Save the sheet as CSV."),
    **dict.fromkeys([".gz", ".zip", ".bz2", ".xz", ".zst"], "Unpack it first."),
    ".npy": "Save named arrays with numpy.savez(path, x=x, y=y).",
    **dict.fromkeys(
        [".json", ".jsonl", ".pkl", ".pickle", ".h5", ".hdf5", ".mat", ".pt", ".feather"],
        "Convert it to CSV, NPZ or Parquet.",
    ),
}


def read_table(
    path: str | os.PathLike[str], dialect: Dialect | None = None, expected: Sequence[str] = ()
) -> Table:
    """Read a file by its suffix. `expected` names help to find its header and its rows."""
    path = Path(path)
    suffix = path.suffix.lower()
    with opening(path):
        if suffix in _OTHER_FORMATS:
            raise InputError(f"{path.name}: {suffix} files are not read. {_OTHER_FORMATS[suffix]}")
        if suffix == ".npz":
            return _read_npz(path, expected)
        if suffix in PARQUET_SUFFIXES:
            return _read_parquet(path)
        return read_delimited(path, dialect or Dialect(), expected)


def as_table(source: object, expected: Sequence[str] = ()) -> Table:
    """A table from a DataFrame, a pair `(x, y)` of arrays, or a dict of arrays."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the DataFrame")
    if isinstance(source, tuple | list) and len(source) == 2:
        source = dict(zip("xy", source, strict=True))
    if not isinstance(source, Mapping):
        raise InputError(
            f"Data must be a pair (x, y) of arrays, a dict of arrays, a DataFrame or a Target, "
            f"not {type(source).__name__}. A file goes in the config, as data.path."
        )
    try:
        arrays = {str(name): np.asarray(array) for name, array in source.items()}
    except ValueError:
        raise InputError("The rows of an array differ in length. Make them all equal.") from None
    return _from_arrays(arrays, "the data", expected, {})


def _from_frame(frame: pd.DataFrame, source: str) -> Table:
    """Cells that hold vectors of one length become the columns of an array."""
    frame = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
    table = Table(frame.reset_index(drop=True), source)
    arrays: dict[str, Any] = dict(table.frame.items())
    nested = [
        name
        for name, column in arrays.items()
        if column.dtype == object and not column.map(pd.api.types.is_scalar).all()
    ]
    if not nested:
        return table
    unusable = {}
    for name in nested:
        try:
            arrays[name] = np.array(arrays[name].tolist(), np.float64)
        except (TypeError, ValueError):
            del arrays[name]
            unusable[name] = f"Column {name!r} of {source} must hold numbers, as many in each row."
    return _from_arrays({k: np.asarray(v) for k, v in arrays.items()}, source, (), unusable)


def _from_arrays(
    arrays: dict[str, np.ndarray], source: str, expected: Sequence[str], unusable: dict[str, str]
) -> Table:
    """The first axis counts rows, and the others are flattened. Scalars are left out."""
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    wanted = {name_key(name.partition("[")[0]) for name in expected}
    leading = [name for name in arrays if name_key(name) in wanted] or list(arrays)
    rows = max(Counter(len(arrays[name]) for name in leading).most_common(1), default=(0, 0))[0]
    parts = [pd.DataFrame(index=range(rows))]
    for name, array in arrays.items():
        if len(array) != rows:
            other = next(other for other in leading if len(arrays[other]) == rows)
            unusable[name] = (
                f"In {source}, {name!r} has {len(array):,} rows and {other!r} has {rows:,}. The "
                "first axis of every array must count the examples."
            )
        elif array.dtype.kind not in "biufUSO":
            unusable[name] = (
                f"In {source}, {name!r} holds {array.dtype}. Give real numbers or text."
            )
        else:
            size = math.prod(array.shape[1:])
            check_shape(rows, size, f"{name!r} in {source}")
            if array.dtype.kind == "S":
                array = np.char.decode(array, "utf-8", "replace")
            cells = array.reshape(rows, size).astype(array.dtype.newbyteorder("="), copy=False)
            parts.append(pd.DataFrame(cells, columns=element_names(name, size), copy=False))
    return Table(pd.concat(parts, axis=1), source, unusable=unusable)


def _read_npz(path: Path, expected: Sequence[str]) -> Table:
    arrays, unusable = {}, {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()), path.name)
            for member in archive.namelist():
                name = member.removesuffix(".npy")
                try:
                    with archive.open(member) as stream:
                        arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
                except (ValueError, MemoryError):
                    unusable[name] = (
                        f"In {path.name}, {name!r} is not a plain array, and pickled objects are "
                        "never loaded. Save it with a numeric or string dtype."
                    )
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(
            f"{path.name} is not an NPZ file, or is damaged. Write it again with numpy.savez."
        ) from None
    return _from_arrays(arrays, path.name, expected, unusable)


def _read_parquet(path: Path) -> Table:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(NEEDS_PYARROW) from None
    try:
        with parquet.ParquetFile(path) as file:
            check_shape(file.metadata.num_rows, file.metadata.num_columns, path.name)
            frame = file.read().to_pandas()
    except pyarrow.ArrowException:
        raise InputError(f"{path.name} is not a Parquet file, or is damaged.") from None
    return _from_frame(frame, path.name)
