"""From the cells below a header, in a text file or a sheet, to a table of named columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from gequiv.data.io.cells import decimal_mark, is_number, is_numeric, matching, read_numbers
from gequiv.data.io.table import Request, Table, name_key
from gequiv.errors import InputError


@dataclass
class Grid:
    """Its frames have a column for each position, and the numbers of lines for an index."""

    source: str
    request: Request
    names: list[str]
    """Empty if there is no header."""
    width: int
    skip: int
    """The number of lines above the data."""
    separator: str = ""
    skipped: dict[str, list[int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def columns(self) -> list[str]:
        names = [*self.names, *[""] * (self.width + 1 - len(self.names))]
        return [name or f"column{at + 1}" for at, name in enumerate(names)]

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that will be used, and may hold numbers."""
        request = self.request
        used = self.positions(request.names) if request.complete else set(range(self.width))
        return sorted(used - self.positions([*request.ignored, *request.labels]))

    @property
    def has_comments(self) -> bool:
        return self.request.dialect.comments is not False and not self.request.legacy

    @property
    def doubted_marks(self) -> str:
        """A point before three digits is in doubt only where decimal commas are to be expected."""
        usual = self.request.usual_decimal.get(self.separator)
        return ".," if self.separator == ";" or usual == "," else ","

    def positions(self, names: Iterable[str]) -> set[int]:
        keys, columns = set(map(name_key, names)), enumerate(map(name_key, self.columns))
        return {at for at, key in columns if not keys.isdisjoint([key, key.partition("[")[0]])}

    def decimal(self, cells: pd.DataFrame) -> str | None:
        """The mark that the cells show, or else the usual one. A doubt that remains is refused."""
        used, usual = cells[self.numeric], self.request.usual_decimal.get(self.separator)
        mark = decimal_mark(used) or usual or decimal_mark(cells)
        return mark or decimal_mark(used, self.doubted_marks, self.source)

    def converted(self, frame: pd.DataFrame, decimal: str) -> pd.DataFrame:
        """With floats for the columns of numbers that are still text, such as `1.200,5`."""
        for at in (at for at in self.numeric if not is_numeric(frame[at])):
            if (np.isnan(values := read_numbers(frame[at], decimal)) == frame[at].isna()).all():
                frame[at] = values
        return frame

    def too_long(self, line: int) -> InputError:
        return InputError(
            f"{self.source}, line {line} has more cells than the table has columns. Name every "
            "column, put quotes round cells that hold the separator (as decimal commas may), or "
            "set data.separator."
        )

    def skip_line(self, line: int, cells: Sequence[object]) -> None:
        """Record a comment, or a header that joining files end to end has left."""
        found, names = (_bare(row) for row in (cells, self.names))
        if found != names and sorted(found) == sorted(names):
            raise InputError(
                f"{self.source}, line {line} names the columns in another order than the header. "
                "Give the joined files one order."
            )
        self.skipped.setdefault("repeated header" if found == names else "comment", []).append(line)

    def table(self, frame: pd.DataFrame, decimal: str | None, widths: pd.Series) -> Table:
        """`widths` counts the cells that were written in the rows that end in a gap."""
        self.skipped["title"] = [*range(1, self.skip + (not self.names))]
        alone = frame.iloc[:, 1:].isna().all(axis=1)
        blank = alone & (frame[0].isna() | matching(frame[0], r"\s*"))
        lines = frame.index[blank].difference([n for ns in self.skipped.values() for n in ns])
        is_row = widths.reindex(lines, fill_value=self.width) >= min(self.width, 2)
        self.skipped = {"blank": list(lines[~is_row]), "empty": list(lines[is_row])} | self.skipped
        frame = frame[~blank] if blank.any() else frame
        if (others := self._comments(frame[0], alone[~blank]) | self._headers(frame)).any():
            for line, *cells in frame[others].dropna(axis=1, how="all").fillna("").itertuples():
                self.skip_line(line, cells)
            frame = self.converted(frame[~others].copy(), decimal or ".")
        frame = self._named(self._without_short_rows(frame, widths))
        return Table(
            frame,
            self.source,
            is_text=True,
            has_header=bool(self.names),
            separator=self.separator or None,
            shown_decimal=decimal,
            skipped={kind: sorted(lines) for kind, lines in self.skipped.items() if lines},
            notes=self.notes,
        )

    def _comments(self, first: pd.Series, alone: pd.Series) -> pd.Series:
        """Rows that begin with #, unless that is how their first column is written."""
        spaced = matching(first, r"#+(\s.*)?")
        marked = matching(first, r"#(?!N/A$|[A-Z/0]+[!?]$).*")  # not #DIV/0! and its like
        if not self.has_comments or (marked | spaced & alone).all():
            return spaced & alone
        tight = marked & ~spaced & ~(alone & (self.width > 1))
        is_text = tight.any() and not is_number(first[~marked].iloc[0])
        if is_text and self.request.dialect.comments is None:
            is_used = 0 in self.numeric or 0 in self.positions(self.request.labels)
            if is_used or tight.sum() > max(2, len(first) // 10):
                raise InputError(
                    f"{self.source}, line {tight.idxmax()} begins with {first[tight].iloc[0]!r}, "
                    "and may be a comment or a row. Set data.comments = true to skip such lines, "
                    "or false to read them."
                )
        if (rows := marked & ~alone).any():
            self.notes.append(
                f"{self.source}: skipped {rows.sum():,} row(s) commented out with #, from line "
                f"{rows.idxmax()}. Set data.comments = false to read them."
            )
        return marked

    def _headers(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows that hold the header's names again."""
        names = [name for name in self.names if name]
        repeats = np.full(len(frame), not all(map(is_number, names)))
        for at in (at for at, name in enumerate(self.names) if name and repeats.any()):
            repeats &= not is_numeric(frame[at]) and frame[at].isin(names).to_numpy()
        return repeats

    def _without_short_rows(self, frame: pd.DataFrame, widths: pd.Series) -> pd.DataFrame:
        """A short row may lack any of its cells, unless the last column holds remarks."""
        filled = np.flatnonzero(frame.count())
        full = (
            len(self.names) if self.separator == " " and self.names else max(filled, default=0) + 1
        )
        short = widths.index[widths < min(full, len(self.names) or full)].intersection(frame.index)
        if short.empty or self.request.legacy:
            return frame
        last = frame[full - 1].dropna()
        if len(last) and not is_number(last.iloc[0]) and widths[short].min() == full - 1:
            return frame
        if not self.request.drop_short_rows:
            raise InputError(
                f"{self.source}, line {short[0]} is short: it has {widths[short[0]]} of {full} "
                f"cells, so {self.columns[full - 1]!r} or an earlier one is missing. Write NA in "
                "its place, or set data.drop_bad_rows = true."
            )
        self.skipped["short"] = short.tolist()
        self.notes.append(
            f"{self.source}: dropped {len(short):,} short row(s), from line {short[0]}."
        )
        return frame.drop(short)

    def _named(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Name the columns, and drop empty margins and the row labels that pandas and R write."""
        counts, labels = frame.count().to_numpy(), 0
        kept: list[int] = []
        wanted = self.positions([*self.request.names, *self.request.ignored, *self.request.labels])
        for at, count in enumerate(counts):
            name = self.names[at] if at < len(self.names) else ""
            beyond = at >= len(self.names) if self.names else 2 * counts[at:].max() < len(frame)
            if count and beyond and at:
                raise self.too_long(frame[at].first_valid_index())
            is_unnamed = self.names and re.fullmatch(r"(Unnamed: 0[.\d]*)?", name)
            if count and is_unnamed and not kept and at not in wanted and _labels_rows(frame[at]):
                labels += 1
            elif name or count:
                kept.append(at)
        if labels:
            self.notes.append(
                f"{self.source}: skipped the first {labels} column(s), which label the rows."
            )
        return frame[kept].set_axis([self.columns[at] for at in kept], axis=1)


def _bare(cells: Sequence[object]) -> list[str]:
    return [name for cell in cells if (name := str(cell).lstrip("# ").strip())]


def _labels_rows(column: pd.Series) -> bool:
    return not (column % 1 > 0).any() if is_numeric(column) else column.is_unique
