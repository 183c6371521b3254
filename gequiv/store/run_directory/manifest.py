"""manifest.json: all that a run directory needs to be opened without its data, or resumed.

The fields of the pydantic models here are the file's keys.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import tomli_w
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError, WrapSerializer
from scipy import sparse

from gequiv.groups import Group, Rep
from gequiv.groups.generators import Generators
from gequiv.store.files import Json, Location, damaged, replace_file
from gequiv.store.migrations import upgraded
from gequiv.store.run_directory.paths import CONFIG, MANIFEST, required_file
from gequiv.store.run_directory.searches import Search
from gequiv.store.text import read_text
from gequiv.store.tuning import Choice

CONTRADICTED = "The data contradict generator"
"""How a finding against the symmetry begins, unlike one against the gradients."""


@dataclass
class Pack:
    """Runs that train together, padded to one width and number of rows."""

    name: str
    runs: list[str]
    width: int
    rows: int
    lanes: int
    """How many runs are on the devices at once."""
    signature: Json | None = None
    """Of its runs' model, if that is a user's own."""
    tuned: Choice | None = None
    """What `gequiv tune` chose for it, if the config named a tuning file when it was planned."""

    def with_choice(self, choice: Choice, devices: int) -> "Pack":
        most = (choice.runs_a_device or self.lanes) * devices
        return replace(self, tuned=choice, lanes=min(self.lanes, most))


def _without_nulls(pack: Pack, dump: Callable[[Pack], Json]) -> Json:
    return {key: value for key, value in dump(pack).items() if value is not None}


class SkippedLines(BaseModel):
    count: NonNegativeInt
    first: list[int]
    """The numbers of the first few, from 1."""


class FileRecord(BaseModel):
    """What was read from one table."""

    role: str
    """One of training, validation and test."""
    name: str
    rows: NonNegativeInt
    used: NonNegativeInt
    """The rows less those with a bad cell or a weight of 0."""
    separator: str | None = None
    decimal: str | None = None
    skipped: dict[str, SkippedLines] = {}


class DataRecord(BaseModel):
    fingerprint: str = ""
    source: str | None = None
    task: str = "regression"
    inputs: list[str] = []
    targets: list[str] = []
    rows: dict[str, NonNegativeInt | None] = {}
    files: list[FileRecord] = []
    moments: list[float] = []
    """For a synthetic source, the means of each output and of its size on the held-out rows.
    They show a change to a part of the function that the fingerprint's few rows miss."""
    notes: list[str] = []
    exact_copies: bool = False
    """Whether the split took rows for copies or images only if they matched to the last bit."""
    read_by: str | None = None
    """The release that read the data, unless today's reader is known to give the same rows."""
    coding: Json = Field(default={}, alias="schema")

    @property
    def elements(self) -> list[str]:
        """Those of a molecule's atoms. Other data have none."""
        return self.coding.get("elements", [])

    @property
    def doubt(self) -> str:
        """A sentence to follow a refusal of the data, if an older reader may be its cause."""
        if self.read_by is None:
            return ""
        return (
            " If these are the data that the directory was trained on, gequiv "
            f"{self.read_by} misread them, or guessed at them. Its models still load, but "
            "it goes on training only on the same rows: otherwise, train into a new --out."
        )


class GroupRecord(BaseModel):
    fingerprint: str = ""
    name: str | None = None
    order: PositiveInt | None = None
    generators: list[Json] = []
    rep_in: list[Json] = []
    rep_out: list[Json] = []

    @classmethod
    def of(cls, rep_in: Rep, rep_out: Rep) -> Self:
        group = rep_in.group
        return cls(
            fingerprint=rep_in.fingerprint + rep_out.fingerprint,
            name=group.name,
            order=group.order if group.is_listable else None,
            generators=_entries(group.generators),
            rep_in=_entries(rep_in.generators),
            rep_out=_entries(rep_out.generators),
        )

    def representations(self) -> tuple[Rep, Rep]:
        group = Group(_generators(self.generators), order=self.order, name=self.name)
        return Rep(group, _generators(self.rep_in)), Rep(group, _generators(self.rep_out))


class CaseRecord(BaseModel):
    data: DataRecord
    group: GroupRecord
    """That of the models, which may be a subgroup of the data's."""


class Manifest(BaseModel):
    """A report makes do with the defaults. Loading or resuming needs config, group and packs."""

    format_version: int
    versions: Json = {}
    devices: Json = {}
    implementations: dict[str, str] = {}
    notes: list[str] = []
    contradictions: list[str] | None = None
    """What the quick check of the symmetry holds against it. None if it was not made."""
    runs: PositiveInt | None = None
    """How many rows results.csv has."""
    absent_metrics: list[str] = []
    """Those that its first runs did not measure. A directory keeps the columns that it began with,
    so that every run has them or none does."""
    config: Json = {}
    data: DataRecord
    group: GroupRecord = GroupRecord()
    cases: dict[str, CaseRecord] = {}
    """By their `CaseKey`, if any part of that is swept. `data` and `group` are then the first's."""
    target_per_group: bool = False
    """Whether each swept group has data of its own."""
    packs: list[Annotated[Pack, WrapSerializer(_without_nulls)]] = []
    solvers: dict[str, str] = {}
    """What `optimizer = "auto"` chose where it had a choice, by the run's id under Adam."""
    searches: dict[str, Search] = {}
    """For each run of the kind "auto", by its id."""

    @property
    def stored_runs(self) -> dict[str, list[str]]:
        """The runs in each folder of checkpoints: a pack's, or the one that a search ends in."""
        return {pack.name: pack.runs for pack in self.packs} | {run: [run] for run in self.searches}

    @property
    def is_contradicted(self) -> bool:
        """Whether the data were ever found to contradict the symmetry."""
        return any(text.startswith(CONTRADICTED) for text in self.contradictions or ())

    @property
    def alarms(self) -> list[str]:
        """The `contradictions`, unless the config has turned the check off since."""
        is_wanted = self.config.get("train", {}).get("check_symmetry", True)
        return (self.contradictions or []) if is_wanted else []

    @classmethod
    def read(cls, directory: Location) -> Self:
        path = required_file(directory / MANIFEST)
        try:
            content = json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise damaged(path, f"it is not JSON ({error})") from None
        if isinstance(content, dict) and isinstance(content.get("format_version"), int):
            content = upgraded("manifest", content, path)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "its content"
            raise damaged(path, f"{place}: {first['msg'].lower()}") from None

    def write(self, directory: Location) -> None:
        """Write it and config.toml, in an order that can be resumed from if it is cut short."""
        content = self.model_dump(by_alias=True)
        entries = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        files = {
            MANIFEST: "{\n" + ",\n".join(entries) + "\n}\n",
            CONFIG: tomli_w.dumps(self.config),
        }
        for name in reversed(files) if (directory / MANIFEST).exists() else files:
            replace_file(directory / name, files[name].encode())


def _entries(generators: Generators) -> list[Json]:
    """Each matrix in compressed sparse row form."""
    parts = ("indptr", "indices", "data")
    return [{part: getattr(m, part).tolist() for part in parts} for m in generators.matrices]


def _generators(entries: list[Json]) -> Generators:
    dim = len(entries[0]["indptr"]) - 1
    return Generators(
        sparse.csr_array((np.array(e["data"]), e["indices"], e["indptr"]), shape=(dim, dim))
        for e in entries
    )
