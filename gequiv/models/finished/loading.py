"""Read a run directory back: what it was asked to train, and a finished run's model."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from gequiv.config.reading import read_config
from gequiv.config.tables import SEARCHED, SWEEPABLE, Config
from gequiv.datasets.columns.schema import Schema
from gequiv.datasets.recorded import RecordedData
from gequiv.datasets.scaling import Scaling
from gequiv.errors import InputError, suggest
from gequiv.groups.rebuilding import rebuilding
from gequiv.models.architectures.base import Architecture, DataSymmetry
from gequiv.models.architectures.weighted_sum import SumArchitecture
from gequiv.models.kinds import KindTable
from gequiv.models.runs import runs_of
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.checkpoints.outcomes import Trained, outcomes_in, trained_at
from gequiv.store.checkpoints.state import Weights
from gequiv.store.files import Json, Location, damaged
from gequiv.store.run_directory.manifest import CaseRecord, DataRecord, Manifest
from gequiv.store.run_directory.paths import MANIFEST, pack_path
from gequiv.store.run_directory.results import best_run, case_columns, read_results
from gequiv.store.run_directory.runs import CaseKey, Run, case_key, stored_dtype
from gequiv.store.run_directory.splits import Split


class RecordedCase(NamedTuple):
    """Some runs' data and symmetry, with the manifest's plain values made into objects again."""

    data: DataRecord
    schema: Schema
    symmetry: DataSymmetry

    @classmethod
    def of(cls, record: Manifest | CaseRecord, directory: Location) -> Self:
        try:
            schema = Schema.from_json(record.data.coding)
            reps = record.group.representations()
        except (LookupError, TypeError, ValueError) as error:
            raise damaged(directory / MANIFEST, f"{error!r:.80}") from None
        return cls(record.data, schema, DataSymmetry.of(*reps, schema))


class RecordedSweep(NamedTuple):
    directory: Location
    manifest: Manifest
    config: Config
    first: RecordedCase

    def case(self, key: CaseKey) -> RecordedCase:
        record = self.manifest.cases.get(str(key))
        return RecordedCase.of(record, self.directory) if record else self.first

    def earlier(self) -> RecordedData:
        """What was decided about the data."""
        split = Split.read(self.directory)
        return RecordedData(self.config.data, self.first.schema, self.manifest.data, split)

    def runs(self, kinds: KindTable) -> list[Run]:
        """Those of results.csv."""
        manifest = self.manifest
        samples = self.config.data.samples or manifest.data.rows.get("available") or 0
        return runs_of(
            self.config,
            samples,
            kinds,
            lambda run: manifest.solvers.get(run.id, "adam"),
            manifest.target_per_group,
        )

    @property
    def members(self) -> dict[str, Run]:
        """The nets that its runs of the kind "auto" have chosen, by id."""
        searches = self.manifest.searches.values()
        return {member.run.id: member.run for search in searches for member in search.members}


def read_recorded(directory: Location) -> RecordedSweep:
    manifest = Manifest.read(directory)
    if absent := sorted({"config", "group", "packs"} - manifest.model_fields_set):
        raise damaged(directory / MANIFEST, f"it has no {absent[0]!r}")
    first = RecordedCase.of(manifest, directory)
    return RecordedSweep(directory, manifest, read_config(manifest.config), first)


@dataclass(frozen=True, eq=False)
class FinishedRun:
    name: str
    """Its id in results.csv, or that of a member."""
    run: Run
    """With the penalty that was used."""
    tables: Json
    """The config, with this run's own settings in place of the sweep."""
    schema: Schema
    symmetry: DataSymmetry
    kinds: KindTable
    architecture: Architecture
    trained: Trained
    directory: Location
    folder: Location
    """The one that holds its checkpoints."""
    members: Sequence[Run] = ()
    """For the kind "auto", the nets of its weighted sum."""

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(*self.trained.scaling)

    @cached_property
    def weights(self) -> Weights:
        return self.architecture.unflattened(self.trained.params, self.trained.state)

    @rebuilding()
    def at_highest_precision(self) -> Self:
        """For checks that must not take an accelerator's rough products for a fault."""
        if self.run.precision == "highest":
            return self
        run = replace(self.run, precision="highest", implementation="auto")
        architecture = _architecture(run, self.members, self.symmetry, self.kinds)
        return replace(self, run=run, architecture=architecture)


@rebuilding()
def read_run(directory: Location, run: str | None, kinds: KindTable) -> FinishedRun:
    """The run or the member of that id, or else the best run."""
    recorded = read_recorded(directory)
    manifest = recorded.manifest
    if (trial := recorded.members.get(str(run))) is not None:
        name = trial.id
    else:
        name, penalty = _chosen(directory, run)
        trial = next((listed for listed in recorded.runs(kinds) if listed.id == name), None)
        if trial and trial.kind != "auto":
            trial = replace(trial, penalty=penalty)
    stored = manifest.stored_runs
    pack = next((pack for pack, runs in stored.items() if trial and trial.id in runs), None)
    saved = pack and Checkpoints(pack_path(directory, pack)).newest()
    if trial is None or pack is None or not saved or not (outcomes := outcomes_in(saved[1])):
        raise InputError(
            f"The weights of run {name} in {directory} are missing or damaged. `gequiv resume` "
            "trains it again."
        )
    if outcomes[trial.id].status != "done":  # a member, which has no row to say so
        raise InputError(f"Run {name} diverged, so it has no model. Pick another.")
    _, schema, symmetry = recorded.case(case_key(trial))
    members = [recorded.members[member] for member in saved[1].get("members", ())]
    architecture = _architecture(trial, members, symmetry, kinds)
    signatures = {listed.name: listed.signature for listed in manifest.packs}
    architecture.require_same(signatures.get(pack), trial.kind)
    return FinishedRun(
        name=name,
        run=trial,
        tables=_tables(recorded, trial),
        schema=schema,
        symmetry=symmetry,
        kinds=kinds,
        architecture=architecture,
        trained=trained_at(saved[0], stored[pack].index(trial.id)),
        directory=directory,
        folder=pack_path(directory, pack),
        members=members,
    )


def _architecture(
    run: Run, members: Sequence[Run], symmetry: DataSymmetry, kinds: KindTable
) -> Architecture:
    def built(net: Run) -> Architecture:
        dtype = stored_dtype(net.dtype)
        net = replace(net, dtype=dtype, precision=run.precision, implementation="auto")
        return kinds[net.kind].build(net, symmetry)

    return SumArchitecture(list(map(built, members))) if members else built(run)


def _chosen(directory: Location, run: str | None) -> tuple[str, float]:
    """A finished run's id, and the penalty that it ended up with."""
    results = read_results(directory)
    name = best_run(results) if run is None else str(run)
    rows = results[results["run"] == name]
    if rows.empty:
        raise InputError(f"{directory} has no run {run!r}. {suggest(run, results['run'])}")
    if (status := rows["status"].iloc[0]) != "done":
        advice = "Continue it with `gequiv resume`" if status == "unfinished" else "Pick another"
        raise InputError(f"Run {name} is marked {status}, so it has no model. {advice}.")
    if run is None and (results["status"] == "unfinished").any():
        warnings.warn(f"The sweep is unfinished; {name} is its best run so far.", stacklevel=4)
    return name, float(rows["penalty"].iloc[0])


def _tables(recorded: RecordedSweep, run: Run) -> Json:
    config = recorded.config
    data = config.data_at(run.noise, run.data_options)
    tables, settings = config.model_copy(update={"data": data}).as_dict(), run.as_dict()
    swept = tables.pop("sweep", {})
    if run.group:  # a subgroup stays under [sweep], beside the data's own symmetry
        group = config.groups[run.group].model_dump(exclude_none=True)
        is_own = recorded.manifest.target_per_group
        tables |= {"symmetry": group} if is_own else {"sweep": {"group": [group]}}
    settings["steps"] = None if run.epochs else run.steps
    settings["options"] = dict(run.options) or None
    keys = [key for key in swept if key in SWEEPABLE and key not in case_columns(swept)]
    homes = "model", "train", "data", "molecule"
    resolved = ["width", "samples", "dtype", "penalty", "learning_rate", "optimizer"]
    if "auto" in config.grid()["kind"]:
        resolved += ["kind", *SEARCHED, "epochs"]
        resolved += ["warmup"] if run.warmup else []
    for key in (*keys, *resolved, "options"):
        home = next(name for name in homes if key in type(getattr(config, name)).model_fields)
        tables[home].pop(key, None)
        if (value := settings[key]) is not None:
            tables[home][key] = json.loads(value) if key == "orbits" else value
    return tables
