"""The data and the symmetry of a sweep's runs, for each group, noise and option of its target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

from gequiv.config.data import DataConfig
from gequiv.config.sweep import DATA_OPTIONS, MAX_CASES, options_in
from gequiv.config.symmetry import SymmetryConfig
from gequiv.config.tables import Config
from gequiv.datasets.dataset import Dataset
from gequiv.datasets.subgroups import largest, subgroup_action
from gequiv.datasets.synthetic.barron import BarronTarget
from gequiv.datasets.synthetic.target import Target
from gequiv.errors import InputError, LimitError
from gequiv.groups import Rep, named
from gequiv.models.architectures.base import DataSymmetry
from gequiv.store.run_directory.manifest import CaseRecord, GroupRecord
from gequiv.store.run_directory.results import case_columns
from gequiv.store.run_directory.runs import CaseKey, Options

DELTA_POINTS = 4096

Load = Callable[[DataConfig, SymmetryConfig, object], Dataset]
"""From the two tables, and any data that were passed in."""


@dataclass(frozen=True, eq=False)
class Case:
    dataset: Dataset
    """With its own symmetry, by which it is split and scaled."""
    symmetry: DataSymmetry
    """That of the models, which may be a subgroup's."""

    def record(self) -> CaseRecord:
        group = GroupRecord.of(self.symmetry.rep_in, self.symmetry.rep_out)
        return CaseRecord(data=self.dataset.record(), group=group)

    def delta(self, activation: str) -> float | None:
        """The approximation factor, if the target is made of neurons with this activation."""
        target = self.dataset.target
        is_defined = isinstance(target, BarronTarget) and target.activation == activation
        return self._delta if is_defined else None

    @cached_property
    def _delta(self) -> float:
        from gequiv.theory.barron.factor import delta  # slow to import, and rarely needed

        factor = delta(self.dataset.target, rep=self.symmetry.rep_in, points=DELTA_POINTS)
        return float(f"{factor.mean.value:.4g}")  # the same on every machine


class Cases:
    """Each is made when it is first asked for, and those with the same data share them."""

    def __init__(self, config: Config, source: object, load: Load) -> None:
        keys = case_columns(config.sweep)
        if (count := math.prod(len(config.sweep[key]) for key in keys)) > MAX_CASES:
            raise LimitError(
                f"The sweep has {count:,} combinations of a group, a noise and a target's options; "
                f"the limit is {MAX_CASES:,}. Split it."
            )
        self._groups, self._source, self._load = config.groups, source, load
        self._is_made = callable(source) and not isinstance(source, Target)
        declared = config.symmetry.is_declared
        follows_group = self._is_made or config.data.target == "barron"
        self.target_per_group = bool(self._groups) and follows_group and not declared
        has_own_group = isinstance(source, Target) or config.data.target is not None
        if not (has_own_group or self._is_made) and (others := {*keys} - {"group"}):
            raise InputError(f"sweep.{min(others)} is for a synthetic target. Remove it.")
        if self._groups and not self.target_per_group and (declared or not has_own_group):
            whole = largest(config.symmetry, self._groups.values())
            config = config.model_copy(update={"symmetry": whole})
        if self.target_per_group and not self._is_made:
            config = _with_one_domain(config)
        self.config = config
        """With the largest group under `[symmetry]`, if the others are its subgroups."""
        self.at = cache(self._case)
        options = Options(options_in({key: config.sweep[key][0] for key in keys}, DATA_OPTIONS))
        group = next(iter(self._groups)) if self.target_per_group else None
        self._first = CaseKey(group, config.grid()["noise"][0], options)
        self._dataset = cache(self._loaded)

    @property
    def first(self) -> Case:
        """With the first of each list, but with the whole group if the others are its subgroups."""
        return self.at(self._first)

    def _case(self, key: CaseKey) -> Case:
        data = self._dataset(key if self.target_per_group else key._replace(group=None))
        action = data.rep_in, data.rep_out
        if key.group and not self.target_per_group:
            action = subgroup_action(key.group, self._groups[key.group], action, data.schema)
        return Case(data, DataSymmetry.of(*action, data.schema))

    def _loaded(self, key: CaseKey) -> Dataset:
        data = self.config.data_at(key.noise, key.data_options)
        symmetry = self._groups[key.group] if key.group else self.config.symmetry
        if self._is_made:
            return self._load(data, SymmetryConfig(), _made_target(self._source, symmetry))
        return self._load(data, symmetry, self._source)


def _with_one_domain(config: Config) -> Config:
    """Each group's own default would set one on the cube against another on the ball."""
    options = config.data.options or {}
    is_open = "domain" not in options and f"{DATA_OPTIONS}domain" not in config.sweep
    if not is_open or not all(group.keeps_lengths for group in config.groups.values()):
        return config
    return config.model_copy(update={"data": config.data_at(None, {"domain": "ball"})})


def _made_target(make: object, symmetry: SymmetryConfig) -> Target:
    assert callable(make)
    if not (symmetry.rep or symmetry.is_name):
        raise InputError(
            "A function in data= makes a Target from each group's Rep. Give the groups as Reps or "
            "by their names, under sweep.group or symmetry."
        )
    rep = Rep.from_json(symmetry.rep) if symmetry.rep else named(str(symmetry.group)).natural()
    target = make(rep)
    if not isinstance(target, Target) or target.rep_in.group.order != rep.group.order:
        raise InputError(
            f"The function in data= was given {rep!r}, and returned {target!r:.120}. It must "
            "return a Target with that group, as in lambda rep: gq.Target(f, rep)."
        )
    return target
