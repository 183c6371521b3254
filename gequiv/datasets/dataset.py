"""A config's data, read, coded and split."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from gequiv.config.data import DataConfig
from gequiv.config.molecule import MoleculeConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.columns.declaration import array_schema, synthetic_action
from gequiv.datasets.columns.layout import RowLayout
from gequiv.datasets.columns.schema import Schema
from gequiv.datasets.encoding import Encoding
from gequiv.datasets.limits import WORKING_COPIES, check_shape
from gequiv.datasets.molecules.pairs import PairEncoding
from gequiv.datasets.molecules.reading import default_range, geometry_orbits, read_molecule
from gequiv.datasets.recorded import RecordedData
from gequiv.datasets.rows import CodedRows, CodedTables, read_rows, with_layout
from gequiv.datasets.scaling import Scaling
from gequiv.datasets.splitting.marks import earlier_use, marks_of
from gequiv.datasets.splitting.orbits import row_orbits
from gequiv.datasets.splitting.splits import chosen_split, fold_numbers, split_rows
from gequiv.datasets.synthetic.catalogue import make_target
from gequiv.datasets.synthetic.target import Target
from gequiv.errors import InputError, whole_number
from gequiv.groups import Rep
from gequiv.groups.rebuilding import rebuilding
from gequiv.store.run_directory.manifest import DataRecord, FileRecord
from gequiv.store.run_directory.splits import PARTS, Marks, Split

FEW_ROWS = 2500
FOLDS = 5
FEW_INPUTS = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows of a sweep, and the symmetry on their features."""

    config: DataConfig
    """The `[data]` table with its defaults filled in."""
    schema: Schema
    rep_in: Rep
    rep_out: Rep
    pool: CodedRows | None
    """The rows that training may draw on; None for a synthetic source."""
    validation: CodedRows | None
    test: CodedRows | None
    fingerprint: str
    """A digest of the values and their split, whatever file they came from."""
    target: Target | None = None
    notes: list[str] = field(default_factory=list)
    files: list[FileRecord] = field(default_factory=list)
    molecule: MoleculeConfig | None = None
    """With its range filled in. The rows' x are then positions, and `rep_in` acts on the pairs."""
    row_numbers: Sequence[np.ndarray] = ()
    """As `Split.rows`. Empty for a synthetic source."""
    inherited: Sequence[Marks] = ()
    """The rows that the weights of `init_from` have met."""

    @property
    def has_gradients(self) -> bool:
        return bool(self.schema.gradients)

    def encoding(self, range_: float | None = None) -> Encoding:
        """For a run with this range, or else with the config's."""
        if self.molecule is None:
            return Encoding()
        return PairEncoding(float(range_ or self.molecule.range or 0))

    def scaling(self, rows: CodedRows, range_: float | None, by_channel: bool) -> Scaling:
        """For a run with this range, which trains on these rows. Row weights play no part.

        The built-in kinds have a weight for each feature, so only others are scaled `by_channel`.
        """
        layout = self.schema.layout if by_channel else RowLayout()
        x = self.encoding(range_).inputs(rows.x)
        sides = layout.inputs(x), layout.targets(rows.y)
        return Scaling.fit(*sides, self.rep_in, self.rep_out, str(self.config.scale), self.task)

    @property
    def task(self) -> str:
        return self.config.task

    @property
    def available(self) -> int | None:
        return None if self.pool is None else len(self.pool.x)

    @property
    def moments(self) -> list[float]:
        """As in `DataRecord`."""
        parts = [rows.y for rows in (self.validation, self.test) if rows and self.target]
        y = np.concatenate(parts) if parts else np.empty((1, 0))
        return (np.hstack([y, np.abs(y)]) / len(y)).sum(axis=0).tolist()

    def record(self) -> DataRecord:
        """What a manifest says of the data."""
        held_out = {"validation": self.validation, "test": self.test}
        return DataRecord(
            fingerprint=self.fingerprint,
            source=self.target.name if self.target else Path(self.config.path or "arrays").name,
            task=self.task,
            inputs=self.schema.inputs,
            targets=self.schema.targets,
            rows={"available": self.available}
            | {name: 0 if rows is None else len(rows.x) for name, rows in held_out.items()},
            files=self.files,
            moments=self.moments,
            notes=self.notes,
            schema=self.schema.to_json(),
        )

    def split(self) -> Split | None:
        """What a run directory keeps of a table's split."""
        if self.pool is None:
            return None
        validated = self.validation.x if self.validation else self.pool.x[:0]
        return Split(self.row_numbers, [*self.inherited, marks_of(self.pool.x, validated)])

    def training_rows(self, samples: int | None, seed: int) -> CodedRows:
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
        if self.config.split in ("tail", "shuffle"):
            return self.pool.at(slice(samples))
        rows = np.sort(np.random.RandomState([seed, 1]).permutation(available)[:samples])
        return self.pool.at(rows)

    def folds(self, rows: CodedRows) -> np.ndarray:
        """(rows,): the fold of each of some training rows, from 0."""
        data, units = self.config, self.orbits(rows)
        if self.repeats_few_inputs(rows):
            data, units = data.model_copy(update={"split": "shuffle"}), np.arange(len(rows.x))
        return fold_numbers(data, units, _classes(self.schema, rows), FOLDS)

    def repeats_few_inputs(self, rows: CodedRows) -> bool:
        """Whether they repeat so few inputs that none can be told from the others.

        The categories of a lone column are such inputs. A net is then judged on known ones.
        """
        distinct = int(self.orbits(rows).max()) + 1
        is_few = distinct <= max(FEW_INPUTS, self.rep_in.dim + 1)
        return is_few and len(rows.x) >= FOLDS * distinct

    def orbits(self, rows: CodedRows) -> np.ndarray:
        """(rows,): numbers from 0, equal for copies and images, in order of first appearance."""
        return (geometry_orbits if self.molecule else row_orbits)(rows.x, self.rep_in)


def load_dataset(
    data: DataConfig,
    symmetry: SymmetryConfig,
    source: object = None,
    earlier: RecordedData | None = None,
    molecule: MoleculeConfig | None = None,
    starts: Sequence[RecordedData] = (),
    cross_validates: bool = False,
    averages: bool = True,
) -> Dataset:
    """Read or draw the data. `source` is a `Target`, `(x, y)`, a dict of arrays or a DataFrame.

    To continue a run directory, pass what it decided as `earlier`. Its symmetry is then accepted,
    even if a new run's would be refused as degenerate. `starts` is the same for each directory
    whose weights training starts from. With `cross_validates`, a table of few rows has no
    validation rows by default. `averages` is as in `read_molecule`.
    """
    named = data.given("path", "target")
    if named and source is not None:
        raise InputError(f"Data were passed in, and data.{named[0]} is set too. Give only one.")
    if not named and source is None:
        raise InputError(
            'There are no data. Set data.path = "file.csv" or data.target = "hexagon", or pass '
            "data= in Python."
        )
    with rebuilding() if earlier else nullcontext():
        if isinstance(source, Target) or (source is None and data.target is not None):
            if molecule:
                raise InputError(
                    "[molecule] needs a file of geometries in data.path, not a target."
                )
            return _synthetic(data.resolved(synthetic=True), symmetry, source)
        may_spare = cross_validates and not data.given("validation", "validation_path")
        data = data.resolved(synthetic=False)
        try:
            if molecule is None:
                tables = read_rows(data, symmetry, source, earlier)
                tables = with_layout(tables, data, [earlier] if earlier else starts)
            else:
                chooses = averages and not (earlier or starts)
                tables, molecule = read_molecule(data, symmetry, molecule, source, chooses)
        except InputError as error:
            if earlier is None or not earlier.record.doubt:
                raise
            raise type(error)(f"{error}{earlier.record.doubt}") from None
        is_few = len(tables.parts["training"].x) <= FEW_ROWS
        if may_spare and (earlier.config.validation == 0 if earlier else is_few):
            data = data.model_copy(update={"validation": 0})
        dataset = _divided(earlier.binding(data) if earlier else data, tables, earlier, starts)
    if molecule is None:
        return dataset
    assert dataset.pool is not None
    range_ = molecule.range or default_range(dataset.pool.x)
    return replace(dataset, molecule=molecule.model_copy(update={"range": range_}))


def _draw(target: Target, count: int | None, seed: tuple[int, ...]) -> CodedRows:
    count = whole_number("samples", count)
    check_shape(count, target.rep_in.dim, "The sample", copies=WORKING_COPIES)
    return CodedRows(*target.sample(count, seed))


def _synthetic(data: DataConfig, symmetry: SymmetryConfig, target: Target | None) -> Dataset:
    declare = partial(synthetic_action, symmetry) if symmetry.is_declared else None
    if target is None:
        target = make_target(
            str(data.target), noise=data.noise or 0.0, options=data.options, declare=declare
        )
    elif declare is not None and declare(target.rep_in.dim) != target.rep_in:
        raise InputError("A Target brings its own symmetry, and [symmetry] differs. Remove it.")
    elif data.noise is not None:
        target = target._with_noise(data.noise)
    test, validation = (
        _draw(target, count, (data.seed, stream)) if count else None
        for stream, count in enumerate([data.test_samples, data.validation_samples])
    )
    identity = f"{target.fingerprint} {data.seed} {data.test_samples} {data.validation_samples}"
    return Dataset(
        config=data,
        schema=array_schema(target.rep_in.dim, target.rep_out.dim),
        rep_in=target.rep_in,
        rep_out=target.rep_out,
        pool=None,
        validation=validation,
        test=test,
        fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:16],
        target=target,
    )


def _classes(schema: Schema, rows: CodedRows) -> np.ndarray:
    return rows.y.argmax(axis=1) if schema.classes else np.zeros(len(rows.y), np.int8)


def _divided(
    data: DataConfig,
    tables: CodedTables,
    earlier: RecordedData | None,
    starts: Sequence[RecordedData],
) -> Dataset:
    """With the split that a directory recorded for these very rows, or else with a new one."""
    whole, rep = tables.parts["training"], tables.rep_in
    is_molecule = bool(tables.schema.elements)
    classes = _classes(tables.schema, whole)

    @cache
    def orbits(exact: bool) -> dict[str, np.ndarray]:
        inputs = [rows.x for rows in tables.parts.values()]
        x = np.concatenate(inputs) if len(inputs) > 1 else whole.x
        labels = geometry_orbits(x, rep) if is_molecule else row_orbits(x, rep, exact)
        ends = np.cumsum(list(map(len, inputs)))
        return dict(zip(tables.parts, np.split(labels, ends[:-1]), strict=True))

    starts = [start for start in starts if start.record.rows.get("available")]
    inherited = [marks for start in starts if start.split for marks in start.split.marks]
    are_alike = len({start.record.fingerprint for start in starts}) == 1
    for known in filter(None, [earlier, *(starts[:1] if are_alike else ())]):
        if known.splits_as(data):
            labels = orbits(known.record.exact_copies)
            if known.split and sum(map(len, known.split.rows)) == len(whole.x):
                rows = known.split.rows
            else:
                rows = split_rows(known.config, labels["training"], classes)
            dataset = _dataset(known.binding(data), tables, labels, rows, inherited)
            is_settled = (known.split or known.record.read_by) and known is earlier
            if is_settled or dataset.fingerprint == known.record.fingerprint:
                return dataset
    if data.test and any(start.split is None for start in starts):
        raise InputError(
            "init_from has no record of the rows that it trained on, and these data are not the "
            "same, so some test rows may be among them. Run `gequiv resume` on it with its own "
            "data, which makes the record; or give data.test_path, or set data.test = 0."
        )
    labels = orbits(False)
    split = chosen_split(data, whole.x, whole.y, labels["training"], classes)
    data = data.model_copy(update={"split": split})
    use = earlier_use(whole.x, None if is_molecule else rep, inherited) if inherited else None
    rows = split_rows(data, labels["training"], classes, use)
    return _dataset(data, tables, labels, rows, inherited)


def _dataset(
    data: DataConfig,
    tables: CodedTables,
    orbits: dict[str, np.ndarray],
    row_numbers: Sequence[np.ndarray],
    inherited: Sequence[Marks],
) -> Dataset:
    """`row_numbers` divides the training table. A part that gets none may have its own file."""
    parts, labels = dict(tables.parts), dict(orbits)
    for name, rows in zip(PARTS, row_numbers, strict=True):
        if len(rows):
            parts[name] = tables.parts["training"].at(rows)
            labels[name] = orbits["training"][rows]
    return Dataset(
        config=data,
        schema=tables.schema,
        rep_in=tables.rep_in,
        rep_out=tables.rep_out,
        pool=parts["training"],
        validation=parts.get("validation"),
        test=parts.get("test"),
        fingerprint=_freeze_and_digest(parts),
        notes=[*tables.notes, *_leak_notes(labels)],
        files=tables.files,
        row_numbers=row_numbers,
        inherited=inherited,
    )


def _freeze_and_digest(parts: dict[str, CodedRows]) -> str:
    """The arrays become read-only, so that the fingerprint stays true of them."""
    sha = hashlib.sha256()
    for name, rows in sorted(parts.items()):
        for array in (array for array in rows if array is not None):
            if array.flags.writeable:
                array += 0.0  # -0 and 0 are one value
                array.flags.writeable = False
            sha.update(f"{name} {array.shape}".encode())
            sha.update(array.astype("<f8", copy=False).data)
    return sha.hexdigest()[:16]


def _leak_notes(orbits: dict[str, np.ndarray]) -> list[str]:
    return [
        f"{shared:,} of the {len(orbits[name]):,} {name} rows are copies or images of training "
        "rows, so errors on them will look too good."
        for name in sorted(orbits.keys() - {"training"})
        if (shared := np.isin(orbits[name], orbits["training"]).sum())
    ]
