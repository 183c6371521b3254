"""The columns that a model reads and writes, and their coding as features."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from gequiv.config.data import Dialect
from gequiv.data.io.cells import read_labels, read_numbers, to_label, to_number
from gequiv.data.io.reading import as_table, read_table
from gequiv.data.io.table import ELEMENT, Names, Table, listed, name_key
from gequiv.data.limits import check_shape
from gequiv.errors import InputError, suggest
from gequiv.store.files import Json


@dataclass(frozen=True)
class Column:
    """One feature, or with `categories` one feature for each of them."""

    name: str
    categories: tuple[str, ...] | None = None

    @property
    def features(self) -> list[str]:
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories]


@dataclass(frozen=True)
class Schema:
    """Turns named columns into a model's inputs, and its outputs into named columns."""

    input_columns: tuple[Column, ...]
    target_columns: tuple[Column, ...]
    ignored: tuple[str, ...] = ()
    dialect: Dialect = field(default_factory=Dialect)

    @property
    def inputs(self) -> list[str]:
        return [column.name for column in self.input_columns]

    @property
    def targets(self) -> list[str]:
        return [column.name for column in self.target_columns]

    @property
    def features(self) -> list[str]:
        """A name for each coded input, such as "suit=3"."""
        return [name for column in self.input_columns for name in column.features]

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The label of each output, or None for regression."""
        return self.target_columns[0].categories

    def to_json(self) -> Json:
        def entries(columns: Sequence[Column]) -> list[Json]:
            return [
                {"name": c.name} | ({"categories": list(c.categories)} if c.categories else {})
                for c in columns
            ]

        return {
            "inputs": entries(self.input_columns),
            "targets": entries(self.target_columns),
            "ignored": list(self.ignored),
            "dialect": self.dialect.model_dump(exclude_none=True),
        }

    @classmethod
    def from_json(cls, saved: Json) -> Self:
        inputs, targets = (
            tuple(Column(c["name"], tuple(c.get("categories", ())) or None) for c in saved[side])
            for side in ("inputs", "targets")
        )
        return cls(inputs, targets, tuple(saved["ignored"]), Dialect(**saved["dialect"]))

    def read_inputs(self, path: str | os.PathLike[str]) -> np.ndarray:
        """(rows, features) float64 from a file, whose columns may come in any order.

        The training file's `separator`, `decimal`, `encoding` and `header` apply only if the file
        cannot be read without them.
        """
        try:
            return self._coded(read_table(path, None, self.inputs))
        except InputError:
            if self.dialect == Dialect():
                raise
            return self._coded(read_table(path, self.dialect, self.inputs))

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """(rows, features) float64 from a DataFrame, whose columns may come in any order."""
        return self._coded(as_table(frame, self.inputs))

    def decode(self, outputs: ArrayLike) -> pd.DataFrame:
        """Columns named after the targets, from (rows, outputs) values or logits.

        Logits give the likeliest class, then `<target>_prob_<class>` for each class.
        """
        values = np.asarray(outputs, np.float64)
        if self.classes is None:
            return pd.DataFrame(values, columns=self.targets)
        name = self.targets[0]
        names = [f"{name}_prob_{label}" for label in self.classes]
        frame = pd.DataFrame(special.softmax(values, axis=1), columns=names)
        labels: list[Any] = list(self.classes)
        if all(label.removeprefix("-").isdecimal() for label in labels):
            labels = [int(label) for label in labels]
        frame.insert(0, name, np.array(labels)[values.argmax(axis=1)])
        return frame

    def _coded(self, table: Table) -> np.ndarray:
        if not table.has_header and len(table.columns) == len(self.inputs):
            by_position = all(name.removeprefix("column").isdigit() for name in self.inputs)
            if by_position:
                order = sorted(self.inputs, key=lambda name: (len(name), name))
                table = table.renamed(dict(zip(table.columns, order, strict=True)))
        table = matched(table, self.inputs, [*self.targets, *self.ignored])
        x = code(table, self.input_columns)
        if not np.isfinite(x).all():
            raise InputError(bad_cell(table, self.input_columns, x))
        return x


def matched(table: Table, names: Sequence[str], others: Sequence[str] = ()) -> Table:
    """The columns called `names`, spelled that way. No column of `others` passes for one."""
    known = {*names, *others}
    present = set(table.columns)
    spare = Names(column for column in table.columns if column not in known)
    found = {name: [name] if name in present else spare.find(name) for name in names}
    spellings = {columns[0]: name for name, columns in found.items() if len(columns) == 1}
    taken = set(spellings.values())
    if missing := [name for name in names if name not in taken]:
        problem = f"{table.source} lacks the column{'s' * (len(missing) > 1)} {listed(missing)}."
        reason = table.unusable.get(missing[0].partition("[")[0])
        advice = f"It has {listed(table.columns)}. Add or rename what is missing."
        raise InputError(
            f"{problem} {reason or (advice if table.has_header else table.advice(missing[0]))}"
        )
    expected = {name_key(name) for name in known}
    for column in table.columns:
        match = ELEMENT.fullmatch(column)
        if (
            match
            and name_key(column) not in expected
            and table.names.find(match[1])[0] in spellings
        ):
            raise InputError(
                f"{match[1]!r} in {table.source} has more columns than in the training data: "
                f"{column!r} is one too many. Give arrays of the same width."
            )
    return table.renamed(spellings)


def code(table: Table, columns: Sequence[Column]) -> np.ndarray:
    """(rows, features) float64. A bad cell leaves NaN or infinity in its features."""
    sizes = [len(column.features) for column in columns]
    rows = len(table.frame)
    check_shape(rows, sum(sizes), table.source)
    coded = np.zeros((rows, sum(sizes)))
    for column, start in zip(columns, np.cumsum([0, *sizes]), strict=False):
        cells = table.frame[column.name]
        if column.categories is None:
            coded[:, start] = read_numbers(cells, table.decimal)
        else:
            codes = read_labels(cells, table.decimal).set_categories(column.categories).codes
            coded[np.arange(rows), start + codes.clip(0).astype(int)] = np.where(
                codes < 0, np.nan, 1
            )
    return coded


def bad_cell(table: Table, columns: Sequence[Column], coded: np.ndarray) -> str:
    """A message about the first bad cell that `code` met."""
    bad = ~np.isfinite(coded)
    row = int(bad.any(axis=1).argmax())
    column = [column for column in columns for _ in column.features][bad[row].argmax()]
    cell = table.frame[column.name].iloc[row]
    shown = repr(str(cell).strip()[:60])
    if pd.isna(cell) or not str(cell).strip():
        problem = "the value is missing (empty or NaN). Fill it in."
    elif (label := to_label(cell, table.decimal)) is None:
        problem = f"the value is missing ({shown}). Fill it in."
    elif column.categories is not None:
        problem = f"{shown} is not a known category. {suggest(label, column.categories)}"
    elif math.isinf(to_number(cell, table.decimal)):
        problem = f"{shown} is not a finite number. Correct it."
    elif math.isfinite(to_number(cell, other := ".,".replace(table.decimal, ""))):
        problem = f'{shown} is not a number here. Correct it, or set data.decimal = "{other}".'
    else:
        problem = f"{shown} is not a number. Correct it."
    count = int(bad.any(axis=1).sum())
    more = f" In all, {count:,} rows have a bad cell." if count > 1 else ""
    return f"{table.place(row, column.name)}: {problem}{more}"
