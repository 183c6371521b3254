"""From the cells below a header, in a text file or a sheet, to a table of named columns."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from gequiv.datasets.io.cells import MISSING, decimal_mark, is_number, is_numeric, read_numbers
from gequiv.datasets.io.header import HEAD_ROWS, TableHead, TextRow
from gequiv.datasets.io.table import Request, Table, name_key
from gequiv.errors import InputError


class CellGrid:
    """Its frames have a column for each position, and the numbers of lines for an index.

    `skipped` gathers the lines that are not rows, beginning with any that the reader left out.
    """

    def __init__(
        self,
        source: str,
        request: Request,
        head: TableHead,
        separator: str = "",
        skipped: Mapping[str, list[int]] | None = None,
    ) -> None:
        self.source, self.request, self.separator = source, request, separator
        self.names, self.skip, self.rows = head
        self.width = max(map(len, [self.names, *self.rows]))
        names = [*self.names, *[""] * (self.width + 1 - len(self.names))]
        self.columns = [name or f"column{at + 1}" for at, name in enumerate(names)]
        used = self.positions(request.names) if request.complete else set(range(self.width))
        self.numeric = sorted(used - self.positions([*request.ignored, *request.labels]))
        self.usual_decimal = request.usual_decimal.get(separator)
        self.doubted_marks = ".," if separator == ";" or self.usual_decimal == "," else ","
        title_lines = self.skip - 1 if self.names else self.skip
        self.skipped = defaultdict(list, {"title": [*range(1, title_lines + 1)], **(skipped or {})})

    def positions(self, names: Iterable[str]) -> set[int]:
        keys = set(map(name_key, names))
        columns = enumerate(map(name_key, self.columns))
        return {at for at, key in columns if not keys.isdisjoint([key, key.partition("[")[0]])}

    def decimal(self, cells: pd.DataFrame) -> str | None:
        """The mark that the cells show, or else the usual one. A doubt that remains is refused."""
        if mark := decimal_mark(used := cells[self.numeric]) or self.usual_decimal:
            return mark
        hint = decimal_mark(cells)  # a column that is not used may hold versions, dates or lists
        if not hint or hint + self.separator != ".,":
            decimal_mark(used, ".,".replace(hint, "") if hint else self.doubted_marks, self.source)
        return hint

    def too_long(self, line: int) -> InputError:
        return InputError(
            f"{self.source}, line {line} has more cells than the table has columns. Name every "
            "column, put quotes round cells that hold the separator (as decimal commas may), give "
            "comments lines of their own, or set data.separator."
        )

    def comments(self, marked: list[TextRow]) -> list[int]:
        """Which of the lines that begin with # to skip. Labels such as #f00 begin so too."""
        marked = [r for r in marked if not re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", r.cells[0])]
        width = len(self.rows[-1])
        full = {r.first: r for r in marked if len(r.cells) == width and r.filled > (width > 1)}
        tight = [line for line, record in full.items() if not record.is_comment]
        plain = next((row[0] for row in self.rows if not row[0].startswith("#")), None)
        is_used = 0 in {*self.numeric, *self.positions(self.request.labels)}
        is_doubtful = plain is not None and not is_number(plain)
        is_doubtful &= len(tight) > (0 if is_used else 2)
        wanted = self.request.dialect.comments
        if wanted is None and is_doubtful:
            wanted = self.request.usual_comments
        if wanted is False:
            marked = [r for r in marked if r.is_comment and r.filled == 1]
        elif not wanted and plain is None:
            marked = [r for r in marked if r.first not in full]
        elif not wanted and is_doubtful:
            raise InputError(
                f"{self.source}, line {tight[0]} begins with #, and may be a comment or a row. Set "
                "data.comments = true to skip such lines, or false to read them."
            )
        for line, _, cells in marked:
            self._skip(line, cells, "commented-out" if line in full else "comment")
        return [record.first for record in marked]

    def _skip(self, line: int, cells: list[str], kind: str) -> None:
        words, names = _without_hashes(cells), _without_hashes(self.names)
        if words != names and sorted(words) == sorted(names):
            raise InputError(
                f"{self.source}, line {line} names the columns in another order than the header. "
                "Give the joined files one order."
            )
        self.skipped["repeated header" if names and words == names else kind].append(line)

    def table(self, frame: pd.DataFrame, decimal: str | None, widths: pd.Series) -> Table:
        """`widths` counts the cells that were written in the rows that end in a gap."""
        alone = frame[0][frame.iloc[:, 1:].isna().all(axis=1)]
        gone = alone.index[alone.isna() | alone.astype(str).str.isspace()]
        for line in gone.difference([line for lines in self.skipped.values() for line in lines]):
            is_row = widths.get(line, 2) >= min(self.width, 2)
            self.skipped["empty" if is_row else "blank"].append(line)
        for line, *names in (headers := self._repeated_headers(frame)).itertuples():
            self._skip(line, names, "repeated header")
        gone = gone.union(headers.index)
        if len(widths := widths.drop(gone, errors="ignore")):
            gone = gone.union(self._short_rows(frame, widths))
        frame = frame.drop(gone) if len(gone) else frame
        for at in (at for at in self.numeric if not is_numeric(frame[at])):  # such as 1.200,5
            cells = pd.Series(pd.Categorical.from_codes(*pd.factorize(frame[at])), frame.index)
            values = read_numbers(cells, decimal or ".")
            frame[at] = values if (np.isnan(values) == cells.isna()).all() else cells
        skipped = {kind: sorted(lines) for kind, lines in self.skipped.items() if lines}
        frame, labels = self._named(frame)
        return Table(
            frame,
            self.source,
            is_text=True,
            has_header=bool(self.names),
            separator=self.separator or None,
            shown_decimal=decimal,
            skipped=skipped,
            row_labels=labels,
        )

    def _repeated_headers(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = {at: name for at, name in enumerate(self.names) if name}
        repeats = np.full(len(frame), not all(map(is_number, names.values())))
        for at in (at for at in names if repeats.any()):
            repeats &= not is_numeric(frame[at]) and frame[at].isin(self.names).to_numpy()
        headers = frame.loc[repeats, list(names)]
        return headers[headers.nunique(axis=1) == len(names)]

    def _short_rows(self, frame: pd.DataFrame, widths: pd.Series) -> list[int]:
        """A short row may lack any of its cells, unless the last column holds remarks."""
        filled = max(np.flatnonzero(frame.count()), default=0) + 1
        full = min(len(self.names) or filled, self.width if self.separator == " " else filled)
        is_closed = statistics.mode(map(len, self.rows)) > full  # as in 1,2,3,
        widths = widths[frame[full - 1][widths.index].isna()] - is_closed
        if (short := widths[widths < full]).empty:
            return []
        usual = frame.drop(short.index).iloc[:HEAD_ROWS].apply(_share_of_text)
        shifted = (_share_of_text(frame[at][short.index]) for at in usual.index[usual == 0])
        if short.min() == full - 1 and usual[full - 1] > 0.5 and not any(shifted):
            return []
        if not self.request.drop_short_rows:
            raise InputError(
                f"{self.source}, line {short.index[0]} is short: it has {short.iloc[0]} of {full} "
                f"cells, so {self.columns[full - 1]!r} or an earlier one is missing. Write NA in "
                "its place, or set data.drop_bad_rows = true."
            )
        return self.skipped.setdefault("short", short.index.tolist())

    def _named(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[pd.Series]]:
        """Without empty margins, and the columns of row labels that pandas and R write."""
        counts = frame.count().to_numpy()
        kept: list[int] = []
        labels = []
        wanted = self.positions([*self.request.names, *self.request.ignored, *self.request.labels])
        for at, count in enumerate(counts):
            name = self.names[at] if at < len(self.names) else ""
            beyond = at >= len(self.names) if self.names else 2 * counts[at:].max() < len(frame)
            if count and beyond and at and self.separator:  # a sheet's cells cannot shift
                raise self.too_long(frame[at].first_valid_index())
            is_unnamed = self.names and re.fullmatch(r"(Unnamed: 0[.\d]*)?", name)
            if count and is_unnamed and not kept and at not in wanted and _labels_rows(frame[at]):
                labels.append(frame[at])
            elif name or count:
                kept.append(at)
        return frame[kept].set_axis([self.columns[at] for at in kept], axis=1), labels


def _without_hashes(cells: list[str]) -> list[str]:
    return [cell.lstrip("# ") for cell in cells if cell.strip("#")]


def _share_of_text(column: pd.Series) -> float:
    cells = set() if is_numeric(column) else set(column.dropna()) - MISSING
    return sum(not is_number(cell) for cell in cells) / max(len(cells), 1)


def _labels_rows(column: pd.Series) -> bool:
    return not (column % 1 > 0).any() if is_numeric(column) else column.is_unique
