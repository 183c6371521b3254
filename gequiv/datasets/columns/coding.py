"""From a table's columns to features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gequiv.datasets.columns.labels import by_value, lookalikes, read_labels, to_label
from gequiv.datasets.io.cells import MISSING, is_numeric, read_numbers, to_number
from gequiv.datasets.io.table import ARRAY_COLUMN, Names, Table, listed, name_key
from gequiv.datasets.limits import WORKING_COPIES, check_shape
from gequiv.errors import InputError, suggest
from gequiv.store.files import Json


@dataclass(frozen=True)
class Column:
    """One feature, or with `categories` one feature for each of them."""

    name: str
    categories: tuple[str, ...] | None = None
    by_value: bool = False
    """Whether every spelling of a number is the same category, as 07 and 7 then are."""

    @property
    def features(self) -> list[str]:
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories]

    def to_json(self) -> Json:
        saved: Json = {"name": self.name}
        if self.categories:
            saved["categories"] = list(self.categories)
        if self.by_value:
            saved["by_value"] = True
        return saved

    @classmethod
    def from_json(cls, saved: Json) -> Self:
        categories = tuple(saved.get("categories", ())) or None
        return cls(saved["name"], categories, saved.get("by_value", False))


def matched(table: Table, names: Sequence[str], others: Sequence[str] = ()) -> Table:
    """The columns called `names`, spelled that way. No column of `others` passes for one."""
    known = {*names, *others}
    present = set(table.columns)
    spare = Names([column for column in table.columns if column not in known])
    matches = {name: [name] if name in present else spare.find(name) for name in names}
    spellings = {columns[0]: name for name, columns in matches.items() if len(columns) == 1}
    taken = set(spellings.values())
    if missing := [name for name in names if name not in taken]:
        noun = "columns" if len(missing) > 1 else "column"
        advice = f"It has {listed(table.columns)}. Add or rename what is missing."
        if not table.has_header:
            advice = table.advice(missing[0])
        advice = table.unusable.get(missing[0].partition("[")[0], advice)
        raise InputError(f"{table.source} lacks the {noun} {listed(missing)}. {advice}")
    expected = {name_key(name) for name in known}
    for column in table.columns:
        match = ARRAY_COLUMN.fullmatch(column)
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
    check_shape(rows, sum(sizes), table.source, copies=WORKING_COPIES)
    coded = np.zeros((rows, sum(sizes)))
    for column, start in zip(columns, np.cumsum([0, *sizes]), strict=False):
        if column.categories is None:
            coded[:, start] = read_numbers(table.frame[column.name], table.decimal)
        else:
            codes = _codes(table, column)
            coded[np.arange(rows), start + codes.clip(0)] = np.where(codes < 0, np.nan, 1)
    return coded


def _codes(table: Table, column: Column) -> np.ndarray:
    """The position of each cell's category, or -1."""
    name, categories = column.name, column.categories or ()
    labels = read_labels(table, name, categories, column.by_value)
    if is_numeric(table.frame[name]):
        held = set(map(by_value, labels.categories))
        if alike := lookalikes((c for c in categories if by_value(c) in held), by_value):
            raise InputError(
                f"Column {name!r} of {table.source} holds numbers, which cannot tell the "
                f"categories {listed(alike)} apart. Give it as text."
            )
    return labels.set_categories(categories).codes.astype(int)


def bad_cell(table: Table, columns: Sequence[Column], coded: np.ndarray) -> str:
    """A message about the first bad cell that `code` met."""
    bad = ~np.isfinite(coded)
    row = int(bad.any(axis=1).argmax())
    column = [column for column in columns for _ in column.features][bad[row].argmax()]
    cell = table.frame[column.name].iloc[row]
    shown = "empty or NaN" if pd.isna(cell) else repr(str(cell).strip()[:60])
    if pd.isna(cell) or to_label(cell) in MISSING:
        problem = f"the value is missing ({shown}). Fill it in."
    elif column.categories is not None:
        problem = f"{shown} is not a known category. {suggest(to_label(cell), column.categories)}"
    elif math.isinf(to_number(cell, table.decimal)):
        problem = f"{shown} is not a finite number. Correct it."
    elif math.isfinite(to_number(cell, other := ".,".replace(table.decimal, ""))):
        problem = f'{shown} is not a number here. Correct it, or set data.decimal = "{other}".'
    else:
        problem = f"{shown} is not a number. Correct it."
    count = int(bad.any(axis=1).sum())
    more = f" In all, {count:,} rows have a bad cell." if count > 1 else ""
    return f"{table.place(row, column.name)}: {problem}{more}"
