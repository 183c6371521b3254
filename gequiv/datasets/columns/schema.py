"""The columns that a model reads and writes, and how its training file was written."""

import itertools
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from gequiv.config.data import Dialect
from gequiv.datasets.columns.coding import Column, bad_cell, code, matched
from gequiv.datasets.columns.labels import by_value
from gequiv.datasets.columns.layout import RowLayout
from gequiv.datasets.io.arrays import as_table, from_matrix
from gequiv.datasets.io.cells import decimal_mark
from gequiv.datasets.io.reading import read_table
from gequiv.datasets.io.table import Request, Table
from gequiv.errors import InputError
from gequiv.store.files import Json


@dataclass(frozen=True)
class Schema:
    """Turns named columns into a model's inputs, and its outputs into named columns."""

    input_columns: tuple[Column, ...]
    target_columns: tuple[Column, ...]
    ignored: tuple[str, ...] = ()
    dialect: Dialect = field(default_factory=Dialect)
    """What the config said about the training file."""
    found: Dialect = field(default_factory=Dialect)
    """What it was found to have where the config did not say, such as its separator."""
    gradients: tuple[str, ...] = ()
    """The columns that held the targets' derivatives."""
    elements: tuple[str, ...] = ()
    """For a molecule: the element of each atom. The input columns are then the positions."""
    late_points: bool = False
    """As in `Request`, for a file to predict. It is never written: training asks for the mark."""
    layout: RowLayout = field(default_factory=RowLayout)

    @property
    def inputs(self) -> list[str]:
        return [column.name for column in self.input_columns]

    @property
    def targets(self) -> list[str]:
        return [column.name for column in self.target_columns]

    @property
    def features(self) -> list[str]:
        """A name for each coded input, such as "suit=3", or for each pair, such as "C0-O1"."""
        if self.elements:
            atoms = [f"{element}{number}" for number, element in enumerate(self.elements)]
            return list(map("-".join, itertools.combinations(atoms, 2)))
        return [name for column in self.input_columns for name in column.features]

    @property
    def outputs(self) -> list[str]:
        """A name for each target, or for each class."""
        return [name for column in self.target_columns for name in column.features]

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The label of each output, or None for regression."""
        return self.target_columns[0].categories

    @property
    def _decimal(self) -> Literal[".", ","] | None:
        return self.dialect.decimal or self.found.decimal

    def has_columns_of(self, other: "Schema") -> bool:
        both = self.input_columns + self.target_columns + other.input_columns + other.target_columns
        spelled = by_value if any(column.by_value for column in both) else str

        def outline(columns: Sequence[Column]) -> list[list[str]]:
            return [[column.name, *map(spelled, column.categories or ())] for column in columns]

        return (
            outline(self.input_columns) == outline(other.input_columns)
            and outline(self.target_columns) == outline(other.target_columns)
            and self.elements == other.elements
        )

    def to_json(self) -> Json:
        optional = {"gradients": self.gradients, "elements": self.elements}
        return {
            "inputs": [column.to_json() for column in self.input_columns],
            "targets": [column.to_json() for column in self.target_columns],
            "ignored": list(self.ignored),
            "dialect": self.dialect.model_dump(exclude_none=True),
            **{key: list(names) for key, names in optional.items() if names},
            "found": self.found.model_dump(exclude_none=True),
            **self.layout.to_json(),
        }

    @classmethod
    def from_json(cls, saved: Json) -> Self:
        return cls(
            input_columns=tuple(map(Column.from_json, saved["inputs"])),
            target_columns=tuple(map(Column.from_json, saved["targets"])),
            ignored=tuple(saved["ignored"]),
            dialect=Dialect(**saved["dialect"]),
            found=Dialect(**saved["found"]),
            gradients=tuple(saved.get("gradients", ())),
            elements=tuple(saved.get("elements", ())),
            late_points=saved.get("late_points", False),
            layout=RowLayout.from_json(saved),
        )

    def read_inputs(self, path: str | os.PathLike[str]) -> np.ndarray:
        """(rows, features) float64 from a file, whose columns may come in any order.

        The file is read as the training file was. If its cells do not allow that, its own form is
        worked out. An empty row among the others keeps its place, and is all NaN.
        """
        errors = []
        for request in self._requests():
            try:
                table = read_table(path, request)
                x = self._coded(table)
                break
            except InputError as error:
                errors.append(error)
        else:  # a bad cell says more than the columns that a wrong separator loses
            raise next((e for e in errors if ", column " in str(e)), errors[-1])
        lines = table.frame.index
        empty = [line for line in table.skipped.get("empty", ()) if line < lines[-1]]
        notes = list(table.notes)
        if not table.has_header and table.skipped.get("title"):
            notes.append(f"{table.source} has no header, and its rows begin on line {lines[0]}.")
        if empty:
            notes.append(
                f"{table.source} has {len(empty):,} empty row(s), from line {empty[0]}. Their "
                "predictions are empty too, so that the others stay in line."
            )
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return np.insert(x, lines.searchsorted(empty), np.nan, axis=0) if empty else x

    def _requests(self) -> list[Request]:
        """For the training file's settings, and then for a file that is written another way."""
        usual = dict.fromkeys("\t;| ", self.dialect.decimal) if self.dialect.decimal else {}
        separator = self.dialect.separator or self.found.separator
        if decimal := self._decimal:
            usual |= {separator or "": decimal, "": decimal}  # a sheet has no separator
        labels = [column.name for column in self.input_columns if column.categories]
        comments = self.found.comments if self.dialect.comments is None else self.dialect.comments
        as_trained = {"separator": separator, "decimal": None, "comments": comments}
        request = Request(
            self.dialect.model_copy(update=as_trained),
            names=self.inputs,
            complete=True,
            labels=labels,
            usual_decimal=usual,
            usual_comments=self.found.comments,
            late_points=self.late_points,
        )
        return [request, replace(request, dialect=Dialect(comments=self.dialect.comments))]

    def encode(self, columns: object) -> np.ndarray:
        """(rows, features) float64 from named columns in any order, or from a matrix of inputs."""
        if isinstance(columns, np.ndarray) and not columns.dtype.names:
            table = from_matrix(columns, "the array")
        else:
            table = as_table(columns, self.inputs)
        numbers = [c.name for c in self.input_columns if not c.categories]
        shown = decimal_mark(table.frame.filter(numbers)) if self._decimal else None
        return self._coded(replace(table, shown_decimal=shown or self._decimal))

    def decode(self, outputs: ArrayLike) -> pd.DataFrame:
        """Columns named after the targets, from (rows, outputs) values or logits.

        Logits give the likeliest class, then `<target>_prob_<class>` for each class.
        """
        values = np.asarray(outputs, np.float64)
        if self.classes is None:
            return pd.DataFrame(values, columns=self.targets)
        name = self.targets[0]
        names = [f"{name}_prob_{label}" for label in self.classes]
        frame = pd.DataFrame(scipy.special.softmax(values, axis=1), columns=names)
        labels = np.array(self.classes)
        for kind, spelling in ((int, r"0|-?[1-9]\d{0,17}"), (float, r"(0|-?[1-9]\d{0,14})\.0")):
            if all(re.fullmatch(spelling, label) for label in self.classes):
                labels = labels.astype(kind)
        frame.insert(0, name, labels[values.argmax(axis=1)])
        return frame

    def _coded(self, table: Table) -> np.ndarray:
        if not table.has_header and len(table.columns) == len(self.inputs):
            order = self.inputs
            if numbered := all(name.removeprefix("column").isdigit() for name in order):
                order = sorted(order, key=lambda name: (len(name), name))
            if numbered or not table.is_text:
                table = table.renamed(dict(zip(table.columns, order, strict=True)))
        table = matched(table, self.inputs, [*self.targets, *self.gradients, *self.ignored])
        x = code(table, self.input_columns)
        if not np.isfinite(x).all():
            raise InputError(bad_cell(table, self.input_columns, x))
        return x
