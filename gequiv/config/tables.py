"""The tables of a config, and what each key may hold.

Kinds, optimisers and implementations are checked against their own tables, once runs are made.
"""

import json
import math
from itertools import filterfalse
from typing import Annotated, Literal, Self

import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gequiv.config.data import MAX_SAMPLES, DataConfig
from gequiv.config.molecule import MoleculeConfig
from gequiv.config.section import Section
from gequiv.config.symmetry import SymmetryConfig
from gequiv.ops.activations import canonical
from gequiv.store.files import Json

DEFAULT_WIDTH = 64
DEFAULT_WEIGHT_DECAY = 1e-4
MAX_WIDTH = 2**20
MAX_DEPTH = 64
MAX_ORBIT_ENTRIES = 4096
MAX_RUNS = 200_000

Count = Annotated[int, Field(ge=1, lt=2**30)]


def _penalty(value: object) -> object:
    if value in ("auto", "theory"):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf:
        return float(value)
    raise ValueError('give a number of at least 0, "auto" or "theory"')


def _option(value: object) -> object:
    try:
        json.dumps(value, allow_nan=False)
        tomli_w.dumps({"value": value})
    except (TypeError, ValueError):
        raise ValueError(
            "give finite numbers, text, true or false, or lists or tables of those"
        ) from None
    return value


Option = Annotated[object, BeforeValidator(_option)]


class OrbitConfig(Section):
    """One kind of hidden orbit. With neither `stabilizer` nor `feature`, it is a regular one."""

    count: int = Field(default=1, ge=1, le=MAX_WIDTH)
    stabilizer: list[list[int]] | None = None
    feature: str | None = None
    signed: bool | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.given("stabilizer", "feature")) == 2:
            raise ValueError("give stabilizer or feature, not both")
        if self.signed and self.feature is None:
            raise ValueError("signed describes the orbit of a feature. Name one")
        return self


class ModelConfig(Section):
    kind: str = "averaged"
    width: int | None = Field(default=None, ge=1, le=MAX_WIDTH)
    depth: int = Field(default=1, ge=1, le=MAX_DEPTH)
    orbits: list[OrbitConfig] | None = Field(
        default=None, min_length=1, max_length=MAX_ORBIT_ENTRIES
    )
    activation: Annotated[str, AfterValidator(canonical)] = "relu"
    dtype: Literal["float32", "float64", "bfloat16"] = "float32"
    precision: Literal["highest", "high", "default"] = "highest"
    implementation: str = "auto"
    options: dict[str, Option] | None = None


class TrainConfig(Section):
    optimizer: str = "auto"
    steps: Count = 2000
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: float | None = Field(default=None, gt=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup: int | None = Field(default=None, ge=0, lt=2**30)
    ema: float | None = Field(default=None, ge=0, lt=1)
    weight_decay: float = Field(default=DEFAULT_WEIGHT_DECAY, ge=0)
    penalty: Annotated[float | str, BeforeValidator(_penalty)] = 0.0
    residual_penalty: float | None = Field(default=None, ge=0)
    gradient_weight: float | None = Field(default=None, ge=0)
    plus_one: bool = True
    barron_norm: float | None = Field(default=None, gt=0)
    patience: Count | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    init_from: str | None = None
    init_run: str | None = None
    checkpoint_every: float = Field(default=60.0, ge=0)
    check_symmetry: bool = True
    tuning: str | None = None


class SweepPoint(ModelConfig, TrainConfig):
    """The keys of `[model]` and `[train]`, and the others that shape a run: a sweep's point."""

    samples: int | None = Field(default=None, ge=1, le=MAX_SAMPLES)
    range: float | None = Field(default=None, gt=0)
    group: SymmetryConfig | None = None
    noise: float | None = Field(default=None, ge=0)


SWEEPABLE = tuple(
    key
    for key in SweepPoint.model_fields
    if key not in ("checkpoint_every", "check_symmetry", "tuning")
)
"""The keys that shape a run. The others may change on resuming."""
SEARCHED = (
    "width",
    "depth",
    "orbits",
    "activation",
    "optimizer",
    "steps",
    "batch_size",
    "learning_rate",
    "weight_decay",
    "penalty",
)
"""The keys that `kind = "auto"` chooses, unless the config sets them."""


class Config(Section):
    data: DataConfig = DataConfig()
    symmetry: SymmetryConfig = SymmetryConfig()
    molecule: MoleculeConfig | None = None
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    sweep: Json = Field(default_factory=dict)

    def as_dict(self) -> Json:
        """What its TOML file holds. A key stays unset where "auto" or epochs decide it."""
        grid, tables = self.grid(), self.model_dump(exclude_none=True)
        open_keys = ["schedule"] if "auto" in grid["optimizer"] else []
        open_keys += SEARCHED if "auto" in grid["kind"] else ()
        open_keys += ["steps"] if any(grid["epochs"]) else []
        for key in filterfalse(self.sets, open_keys):
            tables["model" if key in ModelConfig.model_fields else "train"].pop(key, None)
        return {name: table for name, table in tables.items() if table}

    def sets(self, key: str) -> bool:
        """Whether a key of `[model]` or `[train]` was given there, or is swept."""
        return key in {*self.sweep, *self.model.model_fields_set, *self.train.model_fields_set}

    def with_defaults(self, table: str, **values: object) -> Self:
        """A copy with other values in one table. Those that were unset still count as unset."""
        old = getattr(self, table)
        new = old.model_construct(old.model_fields_set, **dict(old) | values)
        return self.model_copy(update={table: new})

    def grid(self) -> dict[str, list]:
        """The values of every key that shapes a run. Swept keys come first, in their order.

        A group goes by its label. It and the noise are None unless they are swept.
        """
        fixed = self.model.model_dump(exclude_none=True) | self.train.model_dump()
        fixed |= {"samples": self.data.samples, "range": self.molecule and self.molecule.range}
        swept = self.sweep | ({"group": list(self.groups)} if "group" in self.sweep else {})
        return swept | {key: [fixed.get(key)] for key in SWEEPABLE if key not in swept}

    @property
    def groups(self) -> dict[str, SymmetryConfig]:
        """Those that are swept, by their labels."""
        groups = map(SymmetryConfig.model_validate, self.sweep.get("group", ()))
        return {str(group.name or group.group): group for group in groups}

    def data_at(self, noise: float | None, options: Json) -> DataConfig:
        """`[data]`, with a swept noise and swept options in the place of its own."""
        changes: Json = {} if noise is None else {"noise": noise}
        changes |= {"options": (self.data.options or {}) | options} if options else {}
        return self.data.model_copy(update=changes)
