"""A config's data, read, coded and split."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from gequiv.config.data import DataConfig, Dialect
from gequiv.config.symmetry import SymmetryConfig
from gequiv.data.columns.declaration import array_schema, representations, synthetic_action
from gequiv.data.columns.inference import choose_columns, infer_columns, weight_column
from gequiv.data.columns.moves import declared_moves
from gequiv.data.columns.schema import Column, Schema, bad_cell, code, matched
from gequiv.data.io.reading import as_table, read_table
from gequiv.data.io.table import Table
from gequiv.data.limits import check_shape
from gequiv.data.orbits import row_orbits
from gequiv.data.splits import split_rows
from gequiv.data.synthetic.catalogue import make_target
from gequiv.data.synthetic.target import Target
from gequiv.errors import InputError, whole_number
from gequiv.groups import Rep


class Rows(NamedTuple):
    """Inputs (n, d) and outputs (n, k): float64, coded and unscaled. Classes are one-hot."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None = None
    """(n,), all positive. None if the rows count alike."""

    def at(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.x[rows], self.y[rows], None if self.weight is None else self.weight[rows])


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows of a sweep, and the symmetry on their features."""

    config: DataConfig
    """The `[data]` table with its defaults filled in."""
    schema: Schema
    rep_in: Rep
    rep_out: Rep
    pool: Rows | None
    """The rows that training may draw on; None for a synthetic source."""
    validation: Rows | None
    test: Rows | None
    fingerprint: str
    """A digest of the values and their split, whatever file they came from."""
    target: Target | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def task(self) -> str:
        return self.config.task

    @property
    def available(self) -> int | None:
        return None if self.pool is None else len(self.pool.x)

    def training_rows(self, samples: int | None, seed: int) -> Rows:
        """`samples` rows, picked by `seed`. A smaller set is part of every larger one.

        None means all of a table's rows, or `config.samples` from a synthetic source.
        """
        if self.pool is None:
            assert self.target is not None
            return _draw(self.target, samples or self.config.samples, (self.config.seed, 2, seed))
        available = len(self.pool.x)
        if samples is None or whole_number("samples", samples) == available:
            return self.pool
        if samples > available:
            raise InputError(
                f"samples = {samples:,}, but only {available:,} rows are left for training. Lower "
                "it, or hold out fewer with data.test and data.validation."
            )
        if self.config.split == "tail":
            return self.pool.at(slice(samples))
        rows = np.sort(np.random.RandomState([seed, 1]).permutation(available)[:samples])
        return self.pool.at(rows)


def load_dataset(data: DataConfig, symmetry: SymmetryConfig, source: object = None) -> Dataset:
    """Read or draw the data. `source` is a `Target`, `(x, y)`, a dict of arrays or a DataFrame."""
    named = data.given("path", "target")
    if named and source is not None:
        raise InputError(f"Data were passed in, and data.{named[0]} is set too. Give only one.")
    if not named and source is None:
        raise InputError(
            'There are no data. Set data.path = "file.csv" or data.target = "hexagon", or pass '
            "data= in Python."
        )
    if isinstance(source, Target) or (source is None and data.target is not None):
        return _synthetic(data.resolved(synthetic=True), symmetry, source)
    return _tabular(data.resolved(synthetic=False), symmetry, source)


def _draw(target: Target, count: int | None, seed: tuple[int, ...]) -> Rows:
    count = whole_number("samples", count)
    check_shape(count, target.rep_in.dim, "The sample")
    return Rows(*target.sample(count, seed))


def _synthetic(data: DataConfig, symmetry: SymmetryConfig, target: Target | None) -> Dataset:
    declare: Callable[[int], Rep] | None = None
    if symmetry.is_declared:
        declare = partial(synthetic_action, symmetry)
    if target is None:
        name, noise, options = str(data.target), data.noise or 0.0, data.options or {}
        target = make_target(name, noise=noise, options=options, declare=declare)
    elif declare is not None and declare(target.rep_in.dim) != target.rep_in:
        raise InputError("A Target brings its own symmetry, and [symmetry] differs. Remove it.")
    test, validation = (
        _draw(target, count, (data.seed, stream)) if count else None
        for stream, count in enumerate([data.test_samples, data.validation_samples])
    )
    identity = f"{target.fingerprint} {data.seed} {data.test_samples} {data.validation_samples}"
    schema = array_schema(target.rep_in.dim, target.rep_out.dim)
    fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]
    reps = target.rep_in, target.rep_out
    return Dataset(data, schema, *reps, None, validation, test, fingerprint, target)


def _tabular(data: DataConfig, symmetry: SymmetryConfig, source: object) -> Dataset:
    notes: list[str] = []
    schema, reps, parts = _read(data, symmetry, source, notes)
    orbits = row_orbits(_joined([rows.x for rows in parts.values()]), reps[0])
    ends = np.cumsum([len(rows.x) for rows in parts.values()])
    labels = dict(zip(parts, np.split(orbits, ends[:-1]), strict=True))
    whole, own = parts["training"], labels["training"]
    chosen = split_rows(own, data.test or 0, data.validation or 0, str(data.split), data.seed)
    for name, rows in zip(("training", "validation", "test"), chosen, strict=True):
        if len(rows):
            parts[name], labels[name] = whole.at(rows), own[rows]
    sha = hashlib.sha256()
    for name, arrays in sorted(parts.items()):
        for array in (array for array in arrays if array is not None):
            array += 0.0  # -0 and 0 are one value
            array.flags.writeable = False
            sha.update(f"{name} {array.shape}".encode())
            sha.update(array.astype("<f8", copy=False).data)
        shared = np.isin(labels[name], labels["training"]).sum() if name != "training" else 0
        if shared:
            notes.append(
                f"{shared:,} of the {len(labels[name]):,} {name} rows are copies or images of "
                "training rows, so errors on them will look too good."
            )
    held_out = parts.get("validation"), parts.get("test")
    fingerprint = sha.hexdigest()[:16]
    return Dataset(data, schema, *reps, parts["training"], *held_out, fingerprint, notes=notes)


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _read(
    data: DataConfig, symmetry: SymmetryConfig, source: object, notes: list[str]
) -> tuple[Schema, tuple[Rep, Rep], dict[str, Rows]]:
    """The coded rows of each file, under "training", "validation" or "test"."""
    dialect = Dialect(**data.model_dump(include=set(Dialect.model_fields)))
    expected = [*(data.targets or ()), *(data.inputs or ()), *filter(None, [data.weight])]
    main = read_table(data.path, dialect, expected) if data.path else as_table(source, expected)
    inputs, targets = choose_columns(main, data)
    used = {*inputs, *targets}
    ignored = tuple(name for name in main.columns if name not in used)
    classify = data.task == "classification"
    moves = declared_moves(symmetry, inputs, targets, classify)
    categorical = main.select(data.categorical or (), "categorical")
    if not classify and (both := [name for name in targets if name in categorical]):
        raise InputError(f'{both[0]!r} is a categorical target. Set data.task = "classification".')
    tables, names = {"training": main}, inputs + targets
    weight = weight_column(main, data)
    for name, path in (("validation", data.validation_path), ("test", data.test_path)):
        if path:
            table = read_table(path, dialect, names)
            weighted = [weight] if weight and table.names.find(weight) else []
            tables[name] = matched(table, names + weighted, ignored)
            if weight and not weighted:
                notes.append(f"{table.source} has no column {weight!r}, so its rows count alike.")
    notes += [note for table in tables.values() for note in table.notes]
    columns = infer_columns(
        list(tables.values()), names, targets, classify, categorical, moves, notes
    )
    schema = Schema(tuple(columns[: len(inputs)]), tuple(columns[len(inputs) :]), ignored, dialect)
    if schema.classes is not None and len(schema.classes) < 2:
        raise InputError(f"{targets[0]!r} has only one class. Classification needs two or more.")
    check_shape(len(main.frame), len(schema.features), main.source)
    reps = representations(symmetry, moves, schema)
    drop = bool(data.drop_bad_rows)
    parts = {name: _rows(table, schema, weight, drop, notes) for name, table in tables.items()}
    return schema, reps, parts


def _rows(table: Table, schema: Schema, weight: str | None, drop: bool, notes: list[str]) -> Rows:
    """The rows that have a part in the loss: the complete ones, less those of weight 0."""
    columns = [schema.input_columns, schema.target_columns]
    columns += [(Column(weight),)] if weight in table.columns and weight else []
    x, y, *weights = (code(table, own) for own in columns)
    rows = Rows(x, y, weights[0][:, 0] if weights else None)
    kept = _complete(table, sum(columns, ()), [x, y, *weights], drop, notes)
    if rows.weight is not None:
        kept &= _positive(table, str(weight), np.where(kept, rows.weight, np.nan), notes)
    return rows if kept.all() else rows.at(kept)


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
    good = np.all([np.isfinite(array).all(axis=1) for array in arrays], axis=0)
    if good.all():
        return good
    message = bad_cell(table, columns, np.hstack(arrays))
    if not good.any():
        raise InputError(f"{message} No row is complete; data.ignore leaves a column out.")
    if not drop:
        raise InputError(
            f"{message} To leave such rows out, set data.drop_bad_rows = true; if the column "
            "holds categories, list it in data.categorical."
        )
    notes.append(
        f"Dropped {(~good).sum():,} of {len(good):,} rows for a missing or non-numeric cell. "
        f"The first: {message.partition(': ')[0]}."
    )
    return good
