"""One leaf of a user's `x` or `y`: an array, or a source that gives a record for a row number."""

import mmap
import numbers
from collections.abc import Iterator, Mapping
from typing import Protocol, TypeGuard, cast, runtime_checkable

import jax
import numpy as np
from scipy import sparse

from gequiv.chunks import chunks
from gequiv.errors import InputError
from gequiv.jax_tools.conversion import host_array, require_unmasked
from gequiv.jax_tools.trees import same_structure
from gequiv.jax_tools.types import PyTree

BLOCK_BYTES = 2**24
SAMPLED_RECORDS = 2**14


@runtime_checkable
class RecordSource(Protocol):
    """Random access to records, as Grain defines it. A record is an array or a tree of them."""

    def __len__(self) -> int: ...
    def __getitem__(self, number: int, /) -> PyTree: ...


class ArrayColumn:
    """Rows come out in JAX's dtype, as it was when the column was made.

    Integers that are too wide for that become floats, or are refused if they are not in memory.
    An HDF5 or Zarr array stays on its disk, as a mapped file does.
    """

    def __init__(self, values: object, name: str) -> None:
        is_chunked = all(hasattr(values, key) for key in ("chunks", "shape", "dtype"))
        self._values = cast(np.ndarray, values) if is_chunked else numeric(values, name)
        if not self._values.shape or 0 in self._values.shape:
            raise InputError(f"{name} must be an array of numbers with at least one row.")
        self.row = _row_type(np.asarray(numeric(self._values[:1], name))[0, ...])
        self._name = name
        if self.in_memory and _wraps(self._values, self.row.dtype):
            self.row = _row_type(np.zeros(self.row.shape, float))

    def __len__(self) -> int:
        return self._values.shape[0]

    @property
    def in_memory(self) -> bool:
        owner: object = self._values
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return isinstance(self._values, np.ndarray) and not isinstance(owner, mmap.mmap)

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        order: np.ndarray | slice = slice(None)
        numbers = range(len(self))[rows] if isinstance(rows, slice) else rows
        if not isinstance(self._values, np.ndarray) and not isinstance(rows, slice):
            rows, order = np.unique(rows, return_inverse=True)  # HDF5 takes rising numbers alone
        values = host_array(self._values[rows])[order]
        require_unmasked(self._name, values, numbers)
        _require_room(values, self.row.dtype, self._name)
        with np.errstate(over="ignore"):  # the infinity is refused, with its row
            return values.astype(self.row.dtype, copy=False)

    def fingerprinted_rows(self, count: int) -> Iterator[slice]:
        """The positions that a fingerprint reads, of `count`: all of them, in blocks."""
        return chunks(count, BLOCK_BYTES // (self.row.size * self.row.dtype.itemsize))


class RecordColumn:
    in_memory = False

    def __init__(self, source: RecordSource, name: str, *, pairs: bool = False) -> None:
        self._source, self._name, self._pairs = source, name, pairs
        if not len(source):
            raise InputError(f"{name} must be an array of numbers with at least one row.")
        self.row = jax.tree.map(_row_type, self._record(0))

    def __len__(self) -> int:
        return len(self._source)

    def take(self, rows: np.ndarray | slice) -> PyTree:
        wanted = range(len(self))[rows] if isinstance(rows, slice) else rows.tolist()
        leaves, tree = jax.tree.flatten(self.row)
        stacks = [np.empty((len(wanted), *leaf.shape), leaf.dtype) for leaf in leaves]
        for position, number in enumerate(wanted):
            record = self._record(number)
            arrays = jax.tree.leaves(record)
            if not same_structure(record, self.row) or not all(map(_fits, arrays, leaves)):
                raise InputError(
                    f"Record {number} of {self._name} is {_typed(record)}, but record 0 is "
                    f"{_typed(self.row)}. Give all records the same structure, shapes and types."
                )
            for stack, leaf in zip(stacks, arrays, strict=True):
                require_unmasked(self._name, leaf[None], range(number, number + 1))
                _require_room(leaf, stack.dtype, self._name)
                stack[position] = leaf
        return jax.tree.unflatten(tree, stacks)

    def fingerprinted_rows(self, count: int) -> Iterator[slice]:
        """Of a long source, evenly spaced ones: reading all may take longer than the training."""
        stride = -(-count // SAMPLED_RECORDS)
        row_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(self.row))
        span = stride * max(1, BLOCK_BYTES // max(1, row_bytes))
        return (slice(chunk.start, chunk.stop, stride) for chunk in chunks(count, span))

    def _record(self, number: int) -> PyTree:
        record = self._source[number]

        def is_array(node: object) -> bool:
            return is_numbers(node) and not (self._pairs and node is record)

        return jax.tree.map(lambda leaf: numeric(leaf, self._name), record, is_leaf=is_array)


Column = ArrayColumn | RecordColumn


def columns_of(tree: PyTree, name: str) -> PyTree:
    """The tree, with a column in the place of each array, list of numbers and source."""

    def column(path: tuple, leaf: object) -> Column:
        label = name + jax.tree_util.keystr(path)
        return RecordColumn(leaf, label) if is_source(leaf) else ArrayColumn(leaf, label)

    columns = jax.tree.map_with_path(column, tree, is_leaf=is_numbers)
    if not jax.tree.leaves(columns):
        raise InputError(f"{name} must be an array of numbers with at least one row.")
    return columns


def is_source(node: object) -> TypeGuard[RecordSource]:
    """Arrays and containers have the same two methods, and are read otherwise."""
    is_array = hasattr(node, "__array__") or sparse.issparse(node)
    is_container = isinstance(node, str | bytes | list | tuple | Mapping)
    return isinstance(node, RecordSource) and not is_array and not is_container


def is_numbers(node: object) -> bool:
    """Whether it is a plain list or tuple that NumPy would read as one array of numbers."""
    if type(node) not in (list, tuple):
        return False
    assert isinstance(node, list | tuple)
    ends = [*node[:1], *node[-1:]]
    return all(isinstance(end, numbers.Number | np.bool_) or is_numbers(end) for end in ends)


def numeric(values: object, name: str) -> np.ndarray:
    try:
        array = host_array(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in shape. Pad them to one shape.") from None
    if array.dtype.kind not in "biufcV" or array.dtype.names:
        raise InputError(f"{name} must be an array of numbers with at least one row.")
    return array


def _row_type(row: np.ndarray) -> jax.ShapeDtypeStruct:
    dtype = row.dtype if row.dtype.isnative else row.dtype.newbyteorder()
    return jax.ShapeDtypeStruct(row.shape, jax.dtypes.canonicalize_dtype(dtype))


def _fits(leaf: np.ndarray, like: jax.ShapeDtypeStruct) -> bool:
    """A number of a wider kind than record 0 had would be cut without a word."""
    is_safe = like.dtype.kind not in "biu" or np.can_cast(_row_type(leaf).dtype, like.dtype)
    return (
        leaf.shape == like.shape and is_safe and (leaf.dtype.kind != "c" or like.dtype.kind == "c")
    )


def _wraps(values: np.ndarray, dtype: np.dtype) -> bool:
    """Whether they are integers, and some would wrap around in these narrower ones."""
    if dtype.kind not in "iu" or values.itemsize <= dtype.itemsize or not values.size:
        return False
    return bool(values.min() < np.iinfo(dtype).min or values.max() > np.iinfo(dtype).max)


def _require_room(values: np.ndarray, dtype: np.dtype, name: str) -> None:
    if _wraps(values, dtype):
        raise InputError(
            f"{name} holds whole numbers that do not fit in JAX's {dtype}. Give them as floats, or "
            "turn on jax_enable_x64."
        )


def _typed(record: PyTree) -> str:
    return str(jax.tree.map(lambda leaf: f"{leaf.dtype.name}{list(leaf.shape)}", record))
