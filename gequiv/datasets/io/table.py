"""Named columns, with what a message needs to point at one of their cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gequiv.config.data import Dialect
from gequiv.errors import InputError, suggest

ARRAY_COLUMN = re.compile(r"(.+)\[(\d+)\]")
"""The name of one column of an array, such as `X[3]`."""
_DOUBTFUL_LINES = {
    "short": "",
    "repeated header": "",
    "commented-out": " Set data.comments = false to read them.",
}


def name_key(name: str) -> str:
    """What two spellings of a name share: letter case, spaces and underscores do not count."""
    return re.sub(r"[\s_\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def element_names(array: str, size: int) -> list[str]:
    return [array] if size == 1 else [f"{array}[{index}]" for index in range(size)]


def by_array(columns: Iterable[str]) -> dict[str, list[str]]:
    """The columns of each array. Any other column stands alone, under its own name.

    >>> by_array(["X[0]", "y", "X[1]"])
    {'X': ['X[0]', 'X[1]'], 'y': ['y']}
    """
    arrays: dict[str, list[str]] = {}
    for name in columns:
        match = ARRAY_COLUMN.fullmatch(name)
        arrays.setdefault(match[1] if match else name, []).append(name)
    return arrays


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


class Names:
    """Finds columns by name. An array's name, `X`, stands for all of `X[0]`, `X[1]`, ..."""

    def __init__(self, columns: Collection[str]) -> None:
        self._exact = by_array(columns) | {name: [name] for name in columns}
        self._loose: dict[str, list[str]] = {}
        for name in self._exact:
            self._loose.setdefault(name_key(name), []).append(name)

    def find(self, name: str) -> list[str]:
        """The columns that `name` means; none if it is unknown."""
        if name in self._exact:
            return self._exact[name]
        spellings = self._loose.get(name_key(name), [])
        if len(spellings) > 1:
            raise InputError(f"{name!r} could mean {listed(spellings)}. Spell it exactly.")
        return self._exact[spellings[0]] if spellings else []

    def suggest(self, name: str) -> str:
        return suggest(name, self._exact)


class XyzNames(NamedTuple):
    """What to call the parts of an XYZ file that it does not name itself."""

    positions: str = "positions"
    energy: str = "energy"
    vectors: str = "forces"


@dataclass(frozen=True)
class Request:
    """What is known of a file before it is read."""

    dialect: Dialect = field(default_factory=Dialect)
    names: Sequence[str] = ()
    """Columns that will be used. They help to find the header."""
    complete: bool = False
    """Whether no other column will be used."""
    ignored: Sequence[str] = ()
    labels: Sequence[str] = ()
    """Columns whose cells stay text, even if they look like numbers."""
    usual_decimal: Mapping[str, str] = field(default_factory=dict)
    """For a separator, the decimal mark to assume if no cell shows one."""
    drop_short_rows: bool = False
    usual_comments: bool | None = None
    """False to take a line that begins with # for a row, if it may be either."""
    late_points: bool = False
    """Whether a point is a decimal mark, if the first rows leave no doubt and none has a comma."""
    xyz: XyzNames | None = None
    """For a molecule."""


@dataclass(frozen=True, eq=False)
class Table:
    """A file's cells. For a text file or a sheet, the frame's index holds the line numbers."""

    frame: pd.DataFrame
    source: str
    is_text: bool = False
    has_header: bool = True
    separator: str | None = None
    shown_decimal: str | None = None
    """The decimal mark, if the config or some cell tells it."""
    skipped: dict[str, list[int]] = field(default_factory=dict)
    """The numbers of the lines that are not rows, by what they are."""
    unusable: dict[str, str] = field(default_factory=dict)
    """Arrays that could not become columns, each with the reason."""
    row_labels: Sequence[pd.Series] = ()
    """The unnamed columns at the left, which were skipped."""
    remarks: list[str] = field(default_factory=list)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Those that it was made from, in their own shapes, whether or not they became columns."""

    def __post_init__(self) -> None:
        if twice := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise InputError(
                f"{self.source} has more than one column named {listed(twice)}. Rename them."
            )
        if self.frame.empty:
            reason = next(iter(self.unusable.values()), None)
            advice = " ".join(self.notes) or "Check the file."
            raise InputError(reason or f"{self.source} has no rows of data. {advice}")

    @property
    def notes(self) -> list[str]:
        """What was left out and might have been data."""
        notes = []
        if self.row_labels:
            notes.append(f"skipped {len(self.row_labels)} column(s) of row labels.")
        for kind, advice in _DOUBTFUL_LINES.items():
            if lines := self.skipped.get(kind):
                notes.append(f"skipped {len(lines):,} {kind} row(s), from line {lines[0]}.{advice}")
        return [f"{self.source}: {note}" for note in [*notes, *self.remarks]]

    @property
    def decimal(self) -> str:
        return self.shown_decimal or "."

    @cached_property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    @cached_property
    def names(self) -> Names:
        return Names(self.columns)

    def select(self, names: Sequence[str], key: str) -> list[str]:
        """The columns that the config's `key` names. A key without a table is in `[data]`."""
        key = key if "." in key else f"data.{key}"
        columns = []
        for name in names:
            if not (matches := self.names.find(name)):
                problem = f"{key} names {name!r}, but {self.source} has no such column."
                raise InputError(self.unusable.get(name) or f"{problem} {self.advice(name)}")
            columns += matches
        if twice := [name for name, count in Counter(columns).items() if count > 1]:
            raise InputError(f"{key} names {listed(twice)} twice. List each column once.")
        return columns

    def array(self, name: str) -> np.ndarray | None:
        """The array of that name, or else the columns that it stands for, if there are any."""
        if spellings := Names(self.arrays).find(name):
            return self.arrays[spellings[0]]
        return self.frame[columns].to_numpy() if (columns := self.names.find(name)) else None

    def shape_of(self, name: str) -> tuple[int, ...]:
        """Of one row of a known `array`."""
        array = self.array(name)
        assert array is not None
        return array.shape[1:]

    def renamed(self, names: dict[str, str]) -> "Table":
        """Only the columns in `names`, each under its new name."""
        return replace(self, frame=self.frame[list(names)].set_axis(list(names.values()), axis=1))

    def advice(self, missing: str) -> str:
        """What to do about a column that is not there."""
        if self.has_header:
            return self.names.suggest(missing)
        return (
            f"It has no header line, so its columns are called column1 to {self.columns[-1]}. "
            "Use those names or, in text, add a line of names or set data.header to its number."
        )

    def place(self, row: int, column: str) -> str:
        """Where a cell is, given its row's position in the frame."""
        if self.is_text:
            where = f"line {self.frame.index[row]} (data row {row + 1})"
        else:
            where = f"row {row} (counted from 0)"
        return f"{self.source}, {where}, column {column!r}"
