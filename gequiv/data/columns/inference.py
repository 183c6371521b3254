"""Decide which columns are inputs and targets, and which of them hold categories."""

import difflib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from gequiv.config.data import DataConfig
from gequiv.data.columns.moves import Move
from gequiv.data.columns.schema import Column
from gequiv.data.io.cells import (
    MISSING,
    is_numeric,
    read_labels,
    read_numbers,
    sorted_labels,
)
from gequiv.data.io.table import Table, listed, name_key
from gequiv.data.limits import MAX_CATEGORIES
from gequiv.errors import InputError, LimitError, suggest

_DRESSED_NUMBER = re.compile(r"[^\w]{0,3}\d.*|\w{3} \d[\d.,]*")  # 12 kg, $3, 5%, EUR 3, 2024-01-31


def choose_columns(table: Table, data: DataConfig) -> tuple[list[str], list[str]]:
    """The names of the inputs and of the targets, as the table spells them."""
    has_y = not table.is_text and (table.names.find("y") or "y" in table.unusable)
    if data.targets is None and not has_y:
        raise InputError(
            f"Say what to predict, as in data.targets = [{table.columns[-1]!r}]. The columns of "
            f"{table.source} are {listed(table.columns)}."
        )
    targets = table.select(data.targets or ["y"], "targets")
    ignore = [name for name in data.ignore or () if name not in table.unusable]
    weight = weight_column(table, data)
    if weight in targets or (data.inputs and weight in table.select(data.inputs, "inputs")):
        other = "targets" if weight in targets else "inputs"
        raise InputError(f"{weight!r} is data.weight, and in data.{other} too. Keep it in one.")
    unused = {*targets, *table.select(ignore, "ignore"), weight}
    if data.inputs is None:
        for name, reason in table.unusable.items():
            if name not in (data.ignore or ()):
                raise InputError(f"{reason} Or add {name!r} to data.ignore.")
        inputs = [name for name in table.columns if name not in unused]
    else:
        inputs = table.select(data.inputs, "inputs")
        if both := [name for name in inputs if name in unused]:
            other = "targets" if both[0] in targets else "ignore"
            raise InputError(f"{both[0]!r} is in data.inputs and data.{other}. Keep it in one.")
    if both := [name for name in table.select(ignore, "ignore") if name in targets]:
        raise InputError(f"{both[0]!r} is in data.targets and data.ignore. Keep it in one.")
    if not inputs:
        raise InputError(f"{table.source} has no column left for the inputs. Check [data].")
    if data.task == "classification" and len(targets) > 1:
        raise InputError(
            f"Classification takes one target column of labels, not {len(targets)}. If they are "
            "one-hot, give their argmax."
        )
    return inputs, targets


def weight_column(table: Table, data: DataConfig) -> str | None:
    """The name of the column of row weights, as the table spells it."""
    if data.weight is None:
        return None
    name, *others = table.select([data.weight], "weight")
    if others:
        raise InputError(f"data.weight names {1 + len(others)} columns. Give one weight a row.")
    return name


def holds_text(table: Table, name: str) -> bool:
    """Whether most of a column's filled cells are not numbers."""
    cells = table.frame[name]
    if is_numeric(cells):
        return False
    numbers = ~np.isnan(read_numbers(cells, table.decimal))
    rest = cells[~numbers].dropna().astype(str).str.strip()
    return int((~rest.isin(MISSING)).sum()) > int(numbers.sum())


def doubt_about_text(table: Table, name: str) -> str | None:
    """Why a column of text may not be meant as categories, if there is a reason."""
    cells = table.frame[name]
    labels = read_labels(cells, table.decimal)
    texts = list(labels.categories)
    numbers = ~np.isnan(read_numbers(cells, table.decimal))
    if numbers.any():
        row = int(numbers.argmax())
        text = int((~numbers & pd.notna(labels)).argmax())
        return (
            f"{table.place(text, name)}: {labels[text]!r} is not a number, though other cells of "
            f"the column, such as {labels[row]!r}, are."
        )
    if all(_DRESSED_NUMBER.fullmatch(text) for text in texts):
        row = int(pd.notna(labels).argmax())
        return (
            f"{table.place(row, name)}: {labels[row]!r} is not a number, and nor is the rest of "
            "the column. Save plain numbers, without units or symbols."
        )
    if len(texts) > min(MAX_CATEGORIES, max(10, len(cells) // 2)):
        return f"Column {name!r} of {table.source} holds {len(texts):,} different texts."
    return None


def lookalikes(labels: Sequence[str]) -> list[str]:
    """Two labels that differ only in letter case, spacing or a full stop, if there are any."""
    first: dict[str, str] = {}
    for label in labels:
        if (other := first.setdefault(name_key(label).removesuffix(".") or label, label)) != label:
            return [other, label]
    return []


def infer_columns(
    tables: Sequence[Table],
    names: Sequence[str],
    targets: Sequence[str],
    classify: bool,
    categorical: Sequence[str],
    moves: Sequence[Move],
    notes: list[str],
) -> list[Column]:
    """A column for each name. Columns that the group exchanges share their categories.

    The first table decides which columns hold text, and all of them give categories.
    """
    first = tables[0]
    relabelled = [name for move in moves for name in move.relabel]
    forced = {*categorical, *relabelled, *(targets if classify else ())}
    text = {name for name in names if name not in forced and holds_text(first, name)}
    for name in (name for name in names if name in text):
        if name in targets:
            if doubt := doubt_about_text(first, name):
                raise InputError(f"{doubt} The target of a regression must hold numbers.")
            row = int(np.isnan(read_numbers(first.frame[name], first.decimal)).argmax())
            raise InputError(
                f"{first.place(row, name)}: the target holds text, such as "
                f'{str(first.frame[name].iloc[row])!r}. Set data.task = "classification" to '
                "predict labels, or save plain numbers."
            )
    _, orbits = csgraph.connected_components(sum(abs(m.matrix) > 1e-9 for m in moves), False)
    members: dict[int, list[str]] = {}
    for name, orbit in zip(names, orbits, strict=True):
        members.setdefault(orbit, []).append(name)
    categories: dict[str, tuple[str, ...]] = {}
    for linked in members.values():
        if forced.isdisjoint(linked):
            if text.isdisjoint(linked):
                continue
            _require_plain_text(first, linked, text)
        labels = _categories(tables, linked, moves, notes)
        if set(categorical).isdisjoint(linked) and (alike := lookalikes(labels)):
            raise InputError(
                f"Column {linked[0]!r} of {first.source} holds {listed(alike)}, which look like "
                "one category. Spell them alike, or list the column in data.categorical to keep "
                "them apart."
            )
        categories |= dict.fromkeys(linked, labels)
    return [Column(name, categories.get(name)) for name in names]


def _require_plain_text(table: Table, linked: list[str], text: set[str]) -> None:
    for name in linked:
        if name not in text:
            other = next(other for other in linked if other in text)
            raise InputError(
                f"The symmetry links {other!r}, which holds text, with {name!r}, which holds "
                "numbers. Check the generators, or list both in data.categorical."
            )
        if doubt := doubt_about_text(table, name):
            raise InputError(
                f"{doubt} Add {name!r} to data.ignore to leave it out, or to data.categorical to "
                "one-hot code it."
            )


def _categories(
    tables: Sequence[Table], linked: list[str], moves: Sequence[Move], notes: list[str]
) -> tuple[str, ...]:
    seen: set[str] = set()
    for cells, decimal in ((t.frame[name], t.decimal) for t in tables for name in linked):
        many = cells.nunique() > 10 * MAX_CATEGORIES
        seen |= set(() if many else read_labels(cells, decimal).categories)
        if many or len(seen) > MAX_CATEGORIES:
            raise LimitError(
                f"Column {linked[0]!r} has more than {MAX_CATEGORIES:,} categories, which is the "
                "limit. Merge rare ones, leave it out, or treat it as a number."
            )
    if not seen:
        raise InputError(f"Column {linked[0]!r} has no values. Fill it in, or leave it out.")
    declared = {label for move in moves for name in linked for label in move.relabel.get(name, ())}
    unseen = sorted_labels(declared - seen)
    unmoved = [label.lower() for label in seen - declared if not label[-1].isdigit()]
    for label in unseen:
        if declared.isdisjoint(seen) or difflib.get_close_matches(label.lower(), unmoved, 1, 0.8):
            raise InputError(
                f"The symmetry moves the value {label!r}, which column {linked[0]!r} never holds. "
                + suggest(label, sorted_labels(seen))
            )
    if unseen:
        notes.append(f"The symmetry moves {listed(unseen)}, which {linked[0]!r} never holds.")
    return sorted_labels(seen | declared)
