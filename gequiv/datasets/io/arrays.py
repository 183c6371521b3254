"""From arrays and DataFrames in memory to a table."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gequiv.datasets.io.table import Table, element_names, name_key
from gequiv.datasets.limits import check_shape
from gequiv.errors import InputError


def as_table(source: object, expected: Sequence[str] = ()) -> Table:
    """A table from a DataFrame, a pair `(x, y)` of arrays, or a dict of arrays."""
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return from_frame(source, "the DataFrame")
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = fields(source)
    if isinstance(source, tuple | list) and len(source) == 2:
        source = dict(zip("xy", source, strict=True))
    if not isinstance(source, Mapping):
        raise InputError(
            f"Data must be a pair (x, y) of arrays, a dict of arrays, a DataFrame or a Target, "
            f"not {type(source).__name__}. A file goes in the config, as data.path."
        )
    arrays = {str(name): unmasked(array) for name, array in source.items()}
    return from_arrays(arrays, "the data", expected, {})


def from_frame(frame: pd.DataFrame, source: str) -> Table:
    """Cells that hold vectors of one length become the columns of an array."""
    swapped = {
        name: dtype.newbyteorder()
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, np.dtype) and not dtype.isnative
    }
    if swapped:
        frame = frame.astype(swapped)
    frame = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
    table = Table(frame.reset_index(drop=True), source)
    arrays: dict[str, Any] = dict(table.frame.items())
    nested = [
        name
        for name, column in arrays.items()
        if column.dtype == object and not column.map(pd.api.types.is_scalar).all()
    ]
    if not nested and not any(column.dtype.kind == "c" for column in arrays.values()):
        return table
    unusable = {}
    for name in nested:
        try:
            arrays[name] = np.array(arrays[name].tolist(), np.float64)
        except (TypeError, ValueError):
            del arrays[name]
            unusable[name] = f"Column {name!r} of {source} must hold numbers, as many in each row."
    return from_arrays({k: np.asarray(v) for k, v in arrays.items()}, source, (), unusable)


def from_arrays(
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
        elif array.dtype.kind not in "biufUSO" or (array.size and np.ndim(array.flat[0])):
            unusable[name] = (
                f"In {source}, {name!r} holds {array.dtype}. Give real numbers or text."
            )
        else:
            size = math.prod(array.shape[1:])
            check_shape(rows, size, f"{name!r} in {source}")
            if array.size and isinstance(array.flat[0], bytes):
                # An escape for each byte that is not UTF-8 keeps different labels different.
                array = np.char.decode(array.astype(bytes), "utf-8", "backslashreplace")
            cells = array.reshape(rows, size).astype(array.dtype.newbyteorder("="), copy=False)
            parts.append(pd.DataFrame(cells, columns=element_names(name, size), copy=False))
    return Table(pd.concat(parts, axis=1), source, unusable=unusable, arrays=arrays)


def from_matrix(array: np.ndarray, source: str) -> Table:
    """One array as a table. Its fields are the columns, or else they count from `column1`."""
    if array.dtype.names:
        return from_arrays(fields(array), source, (), {})
    table = from_arrays({"array": array}, source, (), {})
    names = [f"column{at + 1}" for at in range(len(table.columns))]
    return Table(table.frame.set_axis(names, axis=1), source, has_header=False)


def fields(array: np.ndarray) -> dict[str, np.ndarray]:
    return {name: array[name] for name in array.dtype.names or ()}


def unmasked(values: object) -> np.ndarray:
    """A masked cell is a missing one."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        cells = values.data.astype(float if values.dtype.kind in "biuf" else object)
        return np.where(values.mask, np.nan, cells)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError("The rows of an array differ in length. Make them all equal.") from None
