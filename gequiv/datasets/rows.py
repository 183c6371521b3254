"""The rows of a config's tables, read and coded."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gequiv.config.data import DataConfig, Dialect
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.columns.coding import Column, bad_cell, code, matched
from gequiv.datasets.columns.declaration import representations
from gequiv.datasets.columns.inference import (
    choose_columns,
    gradient_columns,
    infer_columns,
    linked_columns,
)
from gequiv.datasets.columns.layout import RowLayout, are_ids
from gequiv.datasets.columns.moves import Move, declared_moves
from gequiv.datasets.columns.schema import Schema
from gequiv.datasets.columns.suspects import check_summary_rows, refuse_row_counters, unnamed_inputs
from gequiv.datasets.io.arrays import as_table
from gequiv.datasets.io.cells import is_numeric
from gequiv.datasets.io.reading import is_xyz, read_table
from gequiv.datasets.io.table import Request, Table, by_array, element_names, listed
from gequiv.datasets.limits import WORKING_COPIES, check_shape
from gequiv.datasets.recorded import RecordedData
from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.store.run_directory.manifest import FileRecord, SkippedLines


class CodedRows(NamedTuple):
    """Inputs (n, d) and outputs (n, k): float64, coded and unscaled. Classes are one-hot."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None = None
    """(n,), all positive. None if the rows count alike."""
    gradients: np.ndarray | None = None
    """(n, k, d): the derivatives of y in x, if they are known."""

    def at(self, rows: np.ndarray | slice) -> "CodedRows":
        return CodedRows._make(None if array is None else array[rows] for array in self)


class CodedTables(NamedTuple):
    schema: Schema
    rep_in: Rep
    rep_out: Rep
    parts: dict[str, CodedRows]
    """The rows of each table, under "training", "validation" or "test"."""
    files: list[FileRecord]
    notes: list[str]
    tables: dict[str, Table]


def read_rows(
    data: DataConfig, symmetry: SymmetryConfig, source: object, earlier: RecordedData | None
) -> CodedTables:
    """`source` stands in for `data.path`. `earlier` is of a run directory that is continued."""
    request = request_for(data, symmetry, earlier)
    main = main_table(data, source, request, earlier)
    if data.path and is_xyz(data.path) and main.arrays:
        raise InputError(
            f"{data.path} holds geometries, which need a [molecule] table. `gequiv init` on that "
            "file writes one."
        )
    return code_tables(data, symmetry, main, request, earlier)


def with_layout(coded: CodedTables, data: DataConfig, known: Sequence[RecordedData]) -> CodedTables:
    """With that of the first `known` directory that has these columns, or else the arrays' own."""
    schema, table = coded.schema, coded.tables["training"]
    layout = next(
        (then.schema.layout for then in known if schema.has_columns_of(then.schema)), None
    )
    shapes = _shape(table, schema.features), _shape(table, schema.outputs)
    for then, now in zip(layout or (), shapes, strict=False):
        if then and now and then != now:
            raise InputError(
                f"The rows have the shape {now}, and the earlier runs' had {then}. Give them in "
                "that shape, or train afresh in a new directory."
            )
    if layout is None:
        has_ids = (
            data.scale == "none"
            and schema.features == schema.inputs
            and not schema.gradients
            and all(are_ids(rows.x) for rows in coded.parts.values())
        )
        layout = RowLayout(*shapes, has_ids)
    return coded._replace(schema=replace(schema, layout=layout))


def _shape(table: Table, features: list[str]) -> tuple[int, ...]:
    """Of one row, if they are the numbers of one whole array with more than two axes, in order."""
    name = next(iter(by_array(features)))
    shape = table.arrays[name].shape[1:] if name in table.arrays else ()
    return shape if len(shape) > 1 and features == element_names(name, math.prod(shape)) else ()


def main_table(
    data: DataConfig, source: object, request: Request, earlier: RecordedData | None = None
) -> Table:
    if data.path:
        return _read(data.path, request, "training", earlier)
    return as_table(source, request.names)


def _read(path: str, request: Request, role: str, earlier: RecordedData | None) -> Table:
    """With the file's recorded separator and decimal mark, unless it was saved again otherwise."""
    for file in earlier.record.files if earlier else ():
        if file.role == role and file.separator and not request.dialect.separator:
            dialect = request.dialect.model_copy(update={"separator": file.separator})
            marks = {file.separator: file.decimal} if file.decimal else request.usual_decimal
            with suppress(InputError):
                table = read_table(path, replace(request, dialect=dialect, usual_decimal=marks))
                if len(table.frame) == file.rows and all(map(table.names.find, request.names)):
                    return table
    return read_table(path, request)


def code_tables(
    data: DataConfig,
    symmetry: SymmetryConfig,
    main: Table,
    request: Request,
    earlier: RecordedData | None = None,
) -> CodedTables:
    """The rows of the training table, and of the held-out files, which are read here."""
    classify = data.task == "classification"
    gradients = main.select(data.gradients or (), "gradients")
    inputs, targets = choose_columns(main, data)
    names = inputs + targets
    weight = main.select([data.weight], "weight")[0] if data.weight is not None else None
    moves = declared_moves(symmetry, inputs, targets, classify)
    categorical = main.select(data.categorical or (), "categorical")
    if not classify and (both := [name for name in targets if name in categorical]):
        raise InputError(f'{both[0]!r} is a categorical target. Set data.task = "classification".')
    labelled = _labelled(names, [*categorical, *(targets if classify else ())], moves)
    request = replace(request, labels=sorted(labelled))
    if data.path and main.separator and any(is_numeric(main.frame[name]) for name in labelled):
        # The symmetry links labels with columns that were not listed.
        main = _read(data.path, request, "training", earlier)
    ignored = tuple(pd.Index(main.columns).difference(names + gradients, sort=False))

    tables = {"training": main}
    notes: list[str] = []
    held_out_request = replace(
        request,
        names=[*names, *gradients, *filter(None, [weight])],
        complete=True,
        usual_decimal={main.separator or "": main.decimal} if main.shown_decimal else {},
    )
    for role, path in (("validation", data.validation_path), ("test", data.test_path)):
        if path:
            table = _read(path, held_out_request, role, earlier)
            tables[role] = _held_out_columns(table, names, weight, gradients, ignored, notes)
    notes += check_summary_rows(main, names)
    notes += [note for table in tables.values() for note in table.notes]

    columns, moves = infer_columns([*tables.values()], names, targets, labelled, data, moves, notes)
    if not data.inputs:
        settled = earlier.schema.inputs if earlier else []
        named = {*labelled, *_moved(names, moves), *settled}
        refuse_row_counters(main, inputs, named, targets if classify else ())
        notes += unnamed_inputs(main, inputs)
    found = Dialect.model_validate(
        {
            "separator": main.separator,
            "decimal": main.shown_decimal,
            "comments": request.usual_comments,
        }
    )
    input_columns, target_columns = tuple(columns[: len(inputs)]), tuple(columns[len(inputs) :])
    schema = Schema(
        input_columns,
        target_columns,
        ignored=ignored,
        dialect=request.dialect,
        found=found,
        gradients=gradient_columns(main, data, input_columns, target_columns),
    )
    if len(data.gradients or ()) > 1 and not data.inputs:
        notes.append(
            f"The gradients are taken to be in the inputs {listed(inputs)}, in that order, which "
            "is the file's. List them in data.inputs to be sure."
        )
    if schema.classes is not None and len(schema.classes) < 2:
        raise InputError(
            f"{targets[0]!r} has only one class. Classification needs two or more. If NA is one, "
            "list the column in data.categorical."
        )

    features = len(schema.features) + len(gradients)
    check_shape(len(main.frame), features, main.source, copies=WORKING_COPIES)
    rep_in, rep_out = representations(symmetry, moves, schema)
    drop = bool(data.drop_bad_rows)
    parts = {role: _rows(table, schema, weight, drop, notes) for role, table in tables.items()}
    files = [_record(role, table, len(parts[role].x)) for role, table in tables.items()]
    schema = earlier.spelling(schema) if earlier else schema
    return CodedTables(schema, rep_in, rep_out, parts, files, notes, tables)


def _labelled(names: Sequence[str], declared: Sequence[str], moves: Sequence[Move]) -> set[str]:
    """The columns that are `declared` to hold labels or have theirs moved, and all linked ones."""
    known = {*declared, *(name for move in moves for name in move.relabel)}
    orbits = (linked for linked in linked_columns(names, moves) if not known.isdisjoint(linked))
    return {name for linked in orbits for name in linked}


def _moved(names: Sequence[str], moves: Sequence[Move]) -> list[str]:
    is_moved = np.any([move.matrix.diagonal() != 1 for move in moves], axis=0)
    return [names[at] for at in np.flatnonzero(is_moved).tolist()]


def request_for(
    data: DataConfig, symmetry: SymmetryConfig, earlier: RecordedData | None
) -> Request:
    targets = data.targets or []
    moved = [entry for generator in symmetry.generators or () for entry in generator.values or ()]
    moved_columns = [entry.columns for entry in moved]
    moved_columns += [action.columns or [] for action in symmetry.actions or () if action.values]
    return Request(
        Dialect(**data.model_dump(include=set(Dialect.model_fields))),
        names=[
            *targets,
            *(data.inputs or (earlier.schema.inputs if earlier else ())),
            *(data.gradients or ()),
            *filter(None, [data.weight]),
        ],
        complete=bool(data.inputs and data.targets),
        ignored=data.ignore or (),
        labels=[
            *(data.categorical or ()),
            *(targets if data.task == "classification" else ()),
            *(name for columns in moved_columns for name in columns),
        ],
        drop_short_rows=bool(data.drop_bad_rows),
        usual_comments=earlier.schema.found.comments if earlier else None,
    )


def _held_out_columns(
    table: Table,
    names: list[str],
    weight: str | None,
    gradients: list[str],
    ignored: Sequence[str],
    notes: list[str],
) -> Table:
    """The training table's columns. The weights and the gradients may be lacking."""
    weights = [weight] if weight and table.names.find(weight) else []
    derivatives = gradients if any(map(table.names.find, gradients)) else []
    columns = matched(table, names + weights + derivatives, ignored)
    if gradients and not derivatives:
        notes.append(f"{table.source} has no gradients, so only its targets count.")
    notes += check_summary_rows(table, names)
    if weight and not weights:
        notes.append(f"{table.source} has no column {weight!r}, so its rows count alike.")
    return columns


def _record(role: str, table: Table, used: int) -> FileRecord:
    return FileRecord(
        role=role,
        name=table.source,
        rows=len(table.frame),
        used=used,
        separator=table.separator,
        decimal=table.shown_decimal,
        skipped={
            kind: SkippedLines(count=len(lines), first=lines[:10])
            for kind, lines in table.skipped.items()
        },
    )


def _rows(
    table: Table, schema: Schema, weight: str | None, drop: bool, notes: list[str]
) -> CodedRows:
    """The rows that have a part in the loss: the complete ones, less those of weight 0."""
    present = set(table.columns)
    columns = [schema.input_columns, schema.target_columns]
    for names in ([weight], schema.gradients):
        columns.append(tuple(Column(name) for name in names if name and name in present))
    arrays = [code(table, part) for part in columns]
    x, y, weights, slopes = arrays
    gradients = slopes.reshape(len(x), y.shape[1], -1) if slopes.size else None
    rows = CodedRows(x, y, weights[:, 0] if weights.size else None, gradients)
    kept = _complete(table, sum(columns, ()), arrays, drop, notes)
    if rows.weight is not None:
        kept &= _positive(table, str(weight), np.where(kept, rows.weight, np.nan), notes)
    return rows if kept.all() else rows.at(np.flatnonzero(kept))


def _positive(table: Table, name: str, weight: np.ndarray, notes: list[str]) -> np.ndarray:
    if (weight < 0).any():
        row = int((weight < 0).argmax())
        raise InputError(
            f"{table.place(row, name)}: the weight {weight[row]:g} is negative. Weights must be 0 "
            "or more."
        )
    if not (weight > 0).any():
        raise InputError(
            f"Every weight in column {name!r} of {table.source} is zero. Give some row a positive "
            "one, or remove data.weight."
        )
    if zeros := int((weight == 0).sum()):
        notes.append(f"Left out {zeros:,} of the rows of {table.source}, whose weight is 0.")
    return weight > 0


def _complete(
    table: Table, columns: Sequence[Column], arrays: list[np.ndarray], drop: bool, notes: list[str]
) -> np.ndarray:
    if all(np.isfinite(array).all() for array in arrays):
        return np.ones(len(table.frame), bool)
    good = np.isfinite(coded := np.hstack(arrays)).all(axis=1)
    message = bad_cell(table, columns, coded)
    if not good.any():
        raise InputError(f"{message} No row is complete; data.ignore leaves a column out.")
    if not drop:
        raise InputError(
            f"{message} To leave such rows out, set data.drop_bad_rows = true. If that is the "
            "name of a category, list the column in data.categorical (among numbers, rename it)."
        )
    notes.append(
        f"Dropped {(~good).sum():,} of {len(good):,} rows for a missing or non-numeric cell. "
        f"The first: {message.partition(': ')[0]}."
    )
    return good
