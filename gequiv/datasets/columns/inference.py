"""Decide which columns are inputs and targets, and which of them hold categories."""

import difflib
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from gequiv.config.data import DataConfig
from gequiv.datasets.columns.coding import Column
from gequiv.datasets.columns.labels import (
    by_value,
    lookalikes,
    read_labels,
    respelled,
    sorted_labels,
)
from gequiv.datasets.columns.moves import Move
from gequiv.datasets.io.cells import MISSING, is_number, is_numeric, read_numbers
from gequiv.datasets.io.table import Table, listed, name_key
from gequiv.datasets.limits import MAX_CATEGORIES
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
    roles = {
        "inputs": table.select(data.inputs or (), "inputs"),
        "targets": targets,
        "gradients": table.select(data.gradients or (), "gradients"),
        "weight": table.select([data.weight] if data.weight is not None else (), "weight"),
        "ignore": table.select(ignore, "ignore"),
    }
    for key, other in itertools.combinations(roles, 2):
        is_harmless = other == "ignore" and key in ("gradients", "weight")
        if (both := {*roles[key]} & {*roles[other]}) and not is_harmless:
            raise InputError(f"{min(both)!r} is in data.{key} and data.{other}. Keep it in one.")
    if (count := len(roles["weight"])) > 1:
        raise InputError(f"data.weight names {count} columns. Give one weight a row.")
    if data.inputs is None:
        for name, reason in table.unusable.items():
            if name not in (data.ignore or ()):
                raise InputError(f"{reason} Or add {name!r} to data.ignore.")
    named = {name for names in roles.values() for name in names}
    inputs = roles["inputs"] or [name for name in table.columns if name not in named]
    if not inputs:
        raise InputError(f"{table.source} has no column left for the inputs. Check [data].")
    if data.task == "classification" and len(targets) > 1:
        raise InputError(
            f"Classification takes one target column of labels, not {len(targets)}. If they are "
            "one-hot, give their argmax."
        )
    return inputs, targets


def gradient_columns(
    table: Table, data: DataConfig, inputs: Sequence[Column], targets: Sequence[Column]
) -> tuple[str, ...]:
    """The columns of the derivatives: of the first target in each input, then of the next."""
    if not (names := table.select(data.gradients or (), "gradients")):
        return ()
    if labelled := [column.name for column in inputs if column.categories]:
        raise InputError(
            f"The input {labelled[0]!r} holds categories, which have no derivative. With "
            "gradients, every input must be a number: leave that one out, or remove the gradients."
        )
    shape = len(targets), len(inputs)
    is_transposed = (
        1 not in shape and table.shape_of((data.gradients or [])[0]) == shape[::-1] != shape
    )
    if len(names) != shape[0] * shape[1] or is_transposed:
        given = "a transposed array" if is_transposed else f"{len(names):,} column(s)"
        raise InputError(
            f"data.gradients names {given}, and there are {shape[0]:,} target(s) and {shape[1]:,} "
            "input(s). Give the first target's derivative in each input, then the next target's: "
            "as an array, (rows, targets, inputs)."
        )
    return tuple(names)


def holds_text(table: Table, name: str) -> bool:
    """Whether most of a column's filled cells are not numbers."""
    cells = table.frame[name]
    if is_numeric(cells):
        return False
    counts = cells.value_counts(sort=False)
    distinct = pd.Series(counts.index, dtype=object)
    numbers = ~np.isnan(read_numbers(distinct, table.decimal))
    texts = ~numbers & ~distinct.astype(str).str.strip().isin(MISSING)
    return bool(counts.to_numpy() @ texts > counts.to_numpy() @ numbers)


def plain_labels(table: Table, name: str) -> pd.Categorical:
    """A column's labels, with NaN for NA and the other marks of a missing cell."""
    labels = read_labels(table, name)
    return labels.remove_categories(MISSING.intersection(labels.categories))


def doubt_about_text(table: Table, name: str) -> str | None:
    """Why a column of text may not be meant as categories, if there is a reason."""
    cells = table.frame[name]
    labels = plain_labels(table, name)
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


def misspelt(labels: Sequence[str]) -> list[str]:
    """Two labels that differ only in letter case, spacing or a full stop, if there are any."""
    return lookalikes(labels, lambda label: name_key(label).removesuffix(".") or label)


def linked_columns(names: Sequence[str], moves: Sequence[Move]) -> list[list[str]]:
    """The sets of columns that the group exchanges or mixes."""
    _, orbits = sparse.csgraph.connected_components(sum(abs(m.matrix) > 1e-9 for m in moves), False)
    members: dict[int, list[str]] = {}
    for name, orbit in zip(names, orbits, strict=True):
        members.setdefault(orbit, []).append(name)
    return list(members.values())


def infer_columns(
    tables: Sequence[Table],
    names: Sequence[str],
    targets: Sequence[str],
    labelled: Collection[str],
    data: DataConfig,
    moves: Sequence[Move],
    notes: list[str],
) -> tuple[list[Column], list[Move]]:
    """A column for each name, and the moves with their labels spelled as the columns' are.

    Columns that the group exchanges share their categories. Beside the `labelled` ones, the first
    table decides which columns hold text, and all of the tables give categories.
    """
    first = tables[0]
    text = {name for name in names if name not in labelled and holds_text(first, name)}
    for name in (name for name in targets if name in text):
        if doubt := doubt_about_text(first, name):
            raise InputError(f"{doubt} The target of a regression must hold numbers.")
        row = int(pd.notna(plain_labels(first, name)).argmax())
        raise InputError(
            f"{first.place(row, name)}: the target holds text, such as "
            f'{str(first.frame[name].iloc[row])!r}. Set data.task = "classification" to '
            "predict labels, or save plain numbers."
        )
    categorical = set(first.select(data.categorical or (), "categorical"))
    categories: dict[str, tuple[str, ...]] = {}
    for linked in linked_columns(names, moves):
        if linked[0] not in labelled:
            if text.isdisjoint(linked):
                continue
            _require_plain_text(first, linked, text)
        is_listed = not categorical.isdisjoint(linked)
        seen = _seen_labels(tables, linked)
        marks = _marks_as_labels(seen, data) if is_listed else set()
        moves = [_respelled_move(move, linked, seen) for move in moves]
        labels = _categories(seen - (MISSING - marks), linked, moves, notes)
        where = f"Column {linked[0]!r} of {first.source} holds"
        if not is_listed and (alike := misspelt(labels)):
            raise InputError(
                f"{where} {listed(alike)}, which look like one category. Spell them alike, or list "
                "the column in data.categorical to keep them apart."
            )
        if marks:
            notes.append(
                f"{where} {listed(sorted(marks))}, read as a category since the column is in "
                "data.categorical. Leave a missing cell empty."
            )
        if alike := lookalikes(labels, by_value):
            notes.append(f"{where} {listed(alike)}, which are kept as two categories.")
        categories |= dict.fromkeys(linked, labels)
    return [Column(name, categories.get(name)) for name in names], list(moves)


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


def _seen_labels(tables: Sequence[Table], linked: list[str]) -> set[str]:
    seen: set[str] = set()
    for table, name in ((table, name) for table in tables for name in linked):
        seen |= set(read_labels(table, name, seen).categories)
        if len(seen - MISSING) > MAX_CATEGORIES:
            raise LimitError(
                f"Column {linked[0]!r} has more than {MAX_CATEGORIES:,} categories, which is the "
                "limit. Merge rare ones, leave it out, or treat it as a number."
            )
    return seen


def _marks_as_labels(seen: set[str], data: DataConfig) -> set[str]:
    """Among names, NA is one more name. So are ? and its like, unless bad rows are dropped."""
    if all(map(is_number, seen - MISSING)):
        return set()
    return seen & ({"NA"} if data.drop_bad_rows else MISSING)


def _respelled_move(move: Move, linked: list[str], seen: set[str]) -> Move:
    """A config's `values = [1, 2]` moves the labels 1.0 and 2.0, or 01 and 02."""
    relabel = dict(move.relabel)
    for name in relabel.keys() & linked:
        old = list(relabel[name])
        new = dict(zip(old, respelled(old, seen - set(old), numbers=True), strict=True))
        new |= {label: label for label in old if label in seen}
        relabel[name] = {new[label]: new[image] for label, image in relabel[name].items()}
    return replace(move, relabel=relabel)


def _categories(
    seen: set[str], linked: list[str], moves: Sequence[Move], notes: list[str]
) -> tuple[str, ...]:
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
