"""The runs that a config asks for, each with its settings resolved, and their names."""

import hashlib
import itertools
import json
import math
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from pathlib import Path

from gequiv.config.tables import DEFAULT_WIDTH, Config
from gequiv.errors import InputError, LimitError
from gequiv.train import solvers

MAX_RUNS = 200_000


@dataclass(frozen=True)
class Run:
    """A setting that does not apply to a run has its default, so equal runs are equal.

    The defaults here are a stored format. They are left out of the id, so a setting can be added
    without renaming any run, and they never follow a change of the config's defaults.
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

    @cached_property
    def id(self) -> str:
        values = [(field, getattr(self, field.name)) for field in fields(self)]
        own = {f.name: value for f, value in values if f.default is MISSING or value != f.default}
        if self.init_from:  # by name, so that moving a project renames nothing
            own["init_from"] = Path(self.init_from).name
        return "r" + hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:10]

    @property
    def is_mean_field(self) -> bool:
        """Whether the net divides by its width."""
        return self.kind != "len" and self.depth == 1


def runs_of(config: Config, default_samples: int) -> list[Run]:
    """The product of the sweep's lists, without repeats."""
    grid = config.grid()
    if (count := math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise LimitError(f"The sweep has {count:,} runs; the limit is {MAX_RUNS:,}. Split it.")
    if not set(grid["optimizer"]) & set(solvers.FIRST_ORDER):
        for key in ("batch_size", "learning_rate"):
            if grid[key] != [None]:
                raise InputError(
                    f"{key} does not apply to {grid['optimizer'][0]!r}, which takes the full batch "
                    "and sets its own step size. Remove it."
                )
    if grid["orbits"] != [None] and "len" not in grid["kind"]:
        raise InputError('orbits describes a LEN. Set kind = "len", or remove it.')
    if grid["init_run"] != [None] and grid["init_from"] == [None]:
        raise InputError("init_run picks a run from init_from. Set that to its directory.")
    if len({Path(path or "").name for path in grid["init_from"]}) < len(grid["init_from"]):
        raise InputError("Two directories under init_from have the same name. Rename one.")
    points = (dict(zip(grid, point, strict=True)) for point in itertools.product(*grid.values()))
    return list(dict.fromkeys(_resolved(point, default_samples) for point in points))


def _resolved(point: dict, default_samples: int) -> Run:
    point["samples"] = point["samples"] or default_samples
    orbits = point["orbits"] if point["kind"] == "len" else None
    listed = sum(orbit["count"] for orbit in point["orbits"] or ())
    width = point["width"] = point["width"] or listed or DEFAULT_WIDTH
    if orbits and width % listed:
        raise InputError(
            f"width = {width} is no multiple of the {listed} orbits listed. Leave it out, or make "
            "it a multiple: every count is then multiplied."
        )
    if orbits:
        orbits = json.dumps([o | {"count": o["count"] * width // listed} for o in orbits])
    point["orbits"] = orbits
    if point["optimizer"] in solvers.SECOND_ORDER:
        point |= {"dtype": "float64", "batch_size": None, "learning_rate": None}
        del point["schedule"]
    elif point["learning_rate"] is None:
        mean_field = point["kind"] != "len" and point["depth"] == 1
        point["learning_rate"] = solvers.default_learning_rate(mean_field)
    if point["optimizer"] != "adamw":
        del point["weight_decay"]
    if point["penalty"] != "theory":
        del point["barron_norm"]
    return Run(**point)
