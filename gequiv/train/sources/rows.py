"""A user's inputs, targets and weights as numbered rows, whether or not they fit in memory."""

import warnings
from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import cast

import jax
import numpy as np
from jax.typing import ArrayLike
from numpy.lib.npyio import NpzFile

from gequiv.errors import InputError, LimitError
from gequiv.jax_tools.conversion import require_unmasked
from gequiv.jax_tools.trees import stacked_shape
from gequiv.jax_tools.types import PyTree
from gequiv.memory import available_bytes
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import Derivatives, balanced_weight
from gequiv.train.sources.columns import (
    SAMPLED_RECORDS,
    ArrayColumn,
    RecordColumn,
    RecordSource,
    columns_of,
    is_numbers,
    is_source,
    numeric,
)
from gequiv.train.sources.gradients import flat_gradients

MAX_ROWS = 2**31 - 1
QUIET_LOAD_BYTES = 2**30
BALANCING_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class UserRows:
    """Rows of weight 0 are left out, so that nothing, not even a batch statistic, sees them."""

    columns: PyTree
    """A pair of trees of columns, or one column whose records are pairs."""
    label: str
    kept: np.ndarray | None
    """The user's numbers of the rows, or None if all are kept."""
    weight: np.ndarray | None
    """As the user gave them. None if the kept rows count alike."""
    mean_weight: float
    weight_dtype: np.dtype
    gradients: PyTree = None
    """A tree of columns, if the derivatives have targets too."""
    gradient_weight: float = 1.0

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.columns)[0] if self.kept is None else self.kept)

    @property
    def in_memory(self) -> bool:
        return all(column.in_memory for column in jax.tree.leaves((self.columns, self.gradients)))

    @property
    def row_bytes(self) -> int:
        return sum(leaf.nbytes for leaf in jax.tree.leaves(self.blank()))

    def blank(self, *leading: int) -> Batch:
        """Zeros in the shapes of `leading` rows, which take no memory."""
        rows = jax.tree.map(lambda column: column.row, (self.columns, self.gradients))
        (x, y), gradients = jax.tree.map(lambda row: np.zeros((1, *row.shape), row.dtype), rows)
        weight = None if self.weight is None else np.zeros(1, self.weight_dtype)
        return self._batch(x, y, weight, gradients).map_rows(
            lambda row: np.broadcast_to(np.zeros((), row.dtype), (*leading, *row.shape[1:]))
        )

    def take(self, positions: np.ndarray | slice) -> Batch:
        """Some of the kept rows, once they are known to be finite."""
        numbers = self.numbers(positions)
        (x, y), gradients = jax.tree.map(
            lambda column: column.take(numbers), (self.columns, self.gradients)
        )
        for name, side in (("x", x), ("y", y), ("gradients", gradients)):
            for path, leaf in jax.tree.leaves_with_path(side):
                if not (finite := np.isfinite(leaf)).all():
                    row = finite.reshape(len(leaf), -1).all(axis=1).argmin()
                    raise InputError(
                        f"Row {row if isinstance(numbers, slice) else numbers[row]} of "
                        f"{self.label}{name}{jax.tree_util.keystr(path)} holds NaN or infinity. "
                        "Remove that row, or give it a weight of 0."
                    )
        return self._batch(x, y, self.weights_of(numbers), gradients)

    def with_gradients(self, gradients: PyTree) -> "UserRows":
        """With targets for the derivatives, whose structure is checked against that of x."""
        name, blank = f"{self.label}gradients", self.blank()
        gradients = dict(gradients) if isinstance(gradients, NpzFile) else gradients
        is_table = isinstance(gradients, list) and jax.tree_util.all_leaves(blank[:2])
        columns = ArrayColumn(gradients, name) if is_table else columns_of(gradients, name)
        first = jax.tree.leaves(self.columns)[0]
        _require_equal_rows({"x": first, "gradients": columns}, self.label)
        extended = replace(self, gradients=columns)
        extended.blank()  # which refuses another structure
        return extended

    def balanced_weight(self) -> float:
        """The default `gradient_weight`, from evenly spaced rows if there are very many."""
        most = max(2, min(SAMPLED_RECORDS, BALANCING_BYTES // self.row_bytes))
        batch = self.take(np.arange(0, len(self), -(-len(self) // most)))
        assert batch.derivatives is not None
        return balanced_weight(batch.y, batch.derivatives.targets, batch.weight)

    def whole(self) -> Batch:
        """All rows, in memory."""
        if not self.in_memory and (size := len(self) * self.row_bytes) > QUIET_LOAD_BYTES:
            need = f"All {size / 1e9:,.1f} GB of the {self.label}rows must be in memory at once"
            advice = "Use fewer." if self.label else "To read a few at a time, set batch_size."
            if size > available_bytes() // 2:
                raise LimitError(f"{need}, and the limit is half of what is free. {advice}")
            warnings.warn(f"{need}. {advice}", stacklevel=4)
        return self.take(slice(None))

    def numbers(self, positions: np.ndarray | slice) -> np.ndarray | slice:
        """The user's numbers of the rows that have these positions among the kept ones."""
        return positions if self.kept is None else self.kept[positions]

    def weights_of(self, numbers: np.ndarray | slice) -> np.ndarray | None:
        """Scaled to a mean of 1 over all kept rows."""
        if self.weight is None:
            return None
        return (self.weight[numbers].astype(float) / self.mean_weight).astype(self.weight_dtype)

    def _batch(self, x: PyTree, y: PyTree, weight: np.ndarray | None, gradients: PyTree) -> Batch:
        batch = Batch(x, y, weight)
        if gradients is None:
            return batch
        targets = flat_gradients(gradients, x, y, f"{self.label}gradients")
        derivatives = Derivatives.weighted(targets, self.gradient_weight, self.weight_dtype)
        return batch._replace(derivatives=derivatives)


def rows_of(x: PyTree, y: PyTree, weight: ArrayLike | None, label: str = "") -> UserRows:
    """Check the structure of a user's data. Only the first record of a source is read."""
    x, y = (dict(side) if isinstance(side, NpzFile) else side for side in (x, y))
    columns = _paired(x, label) if y is None else _sides(x, y, label)
    if (count := len(jax.tree.leaves(columns)[0])) > MAX_ROWS:
        raise LimitError(f"{label}x has {count:,} rows; the limit is {MAX_ROWS:,}. Use a part.")
    dtype = jax.dtypes.canonicalize_dtype(float)
    if weight is None:
        return UserRows(columns, label, None, None, 1.0, dtype)
    weight = _checked_weights(weight, count, f"{label}weights" if label else "sample_weight")
    kept = None if weight.all() else np.flatnonzero(weight)
    count = count if kept is None else len(kept)
    is_uniform = np.count_nonzero(weight == weight.max()) == count
    mean = float(np.einsum("i,->", weight, 1 / count, dtype=float))  # neither overflows nor copies
    return UserRows(columns, label, kept, None if is_uniform else weight, mean, dtype)


def _paired(source: object, label: str) -> RecordColumn:
    has_records = is_source(source) or isinstance(source, list)
    column = (
        RecordColumn(cast(RecordSource, source), f"{label}x", pairs=True) if has_records else None
    )
    if column is None or not isinstance(column.row, tuple | list) or len(column.row) != 2:
        raise InputError("Give y, or as x a source whose records are (x, y) pairs of arrays.")
    return column


def _sides(x: PyTree, y: PyTree, label: str) -> tuple[PyTree, PyTree]:
    """A list of equally shaped arrays holds rows, unless it fits its partner only as a tree."""
    y_counts = _row_counts(y)
    shared = [count for count in _row_counts(x) if count in y_counts]

    def columns(side: PyTree, name: str) -> PyTree:
        holds_rows = _is_stackable(side) and (not shared or shared[0] == len(side))
        return (ArrayColumn if holds_rows else columns_of)(side, label + name)

    sides = {"x": columns(x, "x"), "y": columns(y, "y")}
    _require_equal_rows(sides, label)
    return sides["x"], sides["y"]


def _require_equal_rows(sides: dict[str, PyTree], label: str) -> None:
    (first, rows), *others = (
        (f"{name}{jax.tree_util.keystr(path)}", len(column))
        for name, side in sides.items()
        for path, column in jax.tree.leaves_with_path(side)
    )
    for other, count in others:
        if count != rows:
            raise InputError(
                f"{label}{first} has {rows:,} rows, but {other} has {count:,}. Give every array "
                "the same leading axis. A tuple is a tree, so apply np.stack to a tuple of rows."
            )


def _is_stackable(side: PyTree) -> bool:
    return type(side) is list and not is_numbers(side) and bool(stacked_shape(side))


def _row_counts(side: PyTree) -> list[int]:
    """The numbers of rows that it may have: as a list of rows, and then as a tree."""
    counts = [len(side)] if _is_stackable(side) else []
    for first in jax.tree.leaves(side, is_leaf=is_numbers)[:1]:
        if hasattr(first, "shape"):
            counts += first.shape[:1]
        elif isinstance(first, Sized):
            counts.append(len(first))
    return counts


def _checked_weights(given: ArrayLike, count: int, name: str) -> np.ndarray:
    if np.iscomplexobj(weight := numeric(given, name)):
        raise InputError(f"{name} is complex. Give real weights, such as its absolute values.")
    if weight.shape != (count,):
        raise InputError(f"{name} has shape {weight.shape}. Give one for each row: ({count},).")
    require_unmasked(name, weight)
    if not (weight.min() >= 0 and np.isfinite(weight.max())):
        row = int((np.isfinite(weight) & (weight >= 0)).argmin())
        raise InputError(
            f"{name} is {weight[row]} in row {row}. Weights must be finite, and not negative."
        )
    if not weight.any():
        raise InputError(f"{name} is zero in every row. Give some row a positive weight.")
    return weight
