"""A run's settings, and the id that stands for them in a run directory."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gequiv.store.files import Json


@dataclass(frozen=True)
class Run:
    """The settings of one model and its training, under the names that a config gives them.

    A setting that does not apply to a run has its default, so equal runs are equal. The defaults
    here are a stored format: they never follow a change of the config's.
    """

    kind: str
    width: int
    depth: int
    samples: int
    activation: str
    optimizer: str
    steps: int
    penalty: float | str
    learning_rate: float | None
    seed: int
    orbits: str | None = None
    """As JSON, with counts that add up to `width`."""
    dtype: str = "float32"
    precision: str = "highest"
    implementation: str = "auto"
    batch_size: int | None = None
    schedule: str = "cosine"
    weight_decay: float = 0.0
    plus_one: bool = True
    barron_norm: float | None = None
    patience: int | None = None
    init_from: str | None = None
    init_run: str | None = None
    gradient_weight: float | None = None
    """None balances the two terms, if the data have gradients."""
    range: float | None = None
    """Of a molecule's inputs."""
    residual_penalty: float | None = None

    def to_json(self) -> Json:
        """Every setting, under its key in a config and its column in results.csv."""
        return {
            "kind": self.kind,
            "width": self.width,
            "depth": self.depth,
            "samples": self.samples,
            "activation": self.activation,
            "optimizer": self.optimizer,
            "steps": self.steps,
            "penalty": self.penalty,
            "learning_rate": self.learning_rate,
            "seed": self.seed,
            "orbits": self.orbits,
            "dtype": self.dtype,
            "precision": self.precision,
            "implementation": self.implementation,
            "batch_size": self.batch_size,
            "schedule": self.schedule,
            "weight_decay": self.weight_decay,
            "plus_one": self.plus_one,
            "barron_norm": self.barron_norm,
            "patience": self.patience,
            "init_from": self.init_from,
            "init_run": self.init_run,
            "gradient_weight": self.gradient_weight,
            "range": self.range,
            "residual_penalty": self.residual_penalty,
        }

    @cached_property
    def id(self) -> str:
        """A hash of the settings, less those at their defaults, so a new setting renames no run."""
        own = {
            key: value
            for key, value in self.to_json().items()
            if key not in _DEFAULTS or value != _DEFAULTS[key]
        }
        if self.init_from:  # by name, so that moving a project renames nothing
            own["init_from"] = Path(self.init_from).name
        return "r" + hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:10]


_UNSET: Any = object()
_DEFAULTS = {key: v for key, v in Run(*[_UNSET] * 10).to_json().items() if v is not _UNSET}
