"""A run's settings, and the id that stands for them in a run directory."""

import hashlib
import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn

from pydantic import AfterValidator, Field

from gequiv.errors import InputError, suggest
from gequiv.store.files import Json


class Options(dict[str, Any]):
    """Settings that gequiv only passes on. Nothing changes them, so they can be hashed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(json.dumps(self, sort_keys=True))

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(
            f"The model asks for run.options[{name!r}], which is not set. Set it under "
            f"[model.options]. {suggest(name, self) if self else ''}".rstrip()
        )


NO_OPTIONS = Options()
StoredOptions = Annotated[Json, AfterValidator(Options)]
UnstoredShape = Annotated[tuple[int, ...], Field(exclude=True)]


class CaseKey(NamedTuple):
    """The settings that give a run its data and its symmetry."""

    group: str | None
    noise: float | None
    data_options: Options

    def __str__(self) -> str:
        """As the manifest has it."""
        return json.dumps(self, sort_keys=True)


@dataclass(frozen=True)
class Run:
    """The settings of one model and its training, under the names that a config gives them.

    `run_sweep` makes one for each run, and passes it to the function in `models` that builds your
    own kind of model. `load` and `export` pass it again to rebuild that model. Read the settings
    that suit your model, such as `width`.

    A setting that does not apply to a run has its default, so equal runs are equal. The defaults
    here are a stored format: they never follow a change of the config's.

    Attributes:
        kind: The name of the kind of model, such as "averaged", "plain" or one of your own.
        width: The size of a hidden layer. It counts neurons in a plain net, and orbits of neurons
            in an equivariant one.
        depth: The number of hidden layers.
        samples: The number of training rows.
        activation: The name of the activation, such as "relu".
        optimizer: The name of the solver, such as "adam".
        steps: The most steps to take. With `epochs`, those that they come to.
        penalty: The weight of the squared path norm, or the rule "auto" or "theory" that sets it.
        learning_rate: The first step size, or None for a solver that sets its own.
        seed: The seed of the training rows, the first weights and the minibatches.
        orbits: A LEN's kinds of hidden orbit as JSON text, with counts that add up to `width`. None
            means that all are regular.
        dtype: What the layers compute in, "float32", "float64" or "bfloat16". It is "float64" under
            a solver that needs that. A model that trains in "bfloat16" is also built in "float32",
            in which its weights are held, measured and loaded.
        precision: The precision of matrix products, "highest", "high" or "default".
        implementation: How the layers compute, or "auto" to let them choose.
        batch_size: The rows drawn for each step, or None for the full batch.
        schedule: How the learning rate changes, "cosine" or "constant".
        weight_decay: The weight decay under "adamw", and otherwise 0.
        plus_one: Whether the path norm has its `+ 1`.
        barron_norm: The norm that the penalty "theory" assumes, or None for the target's own.
        patience: The steps without a lower validation loss after which training stops, or None.
        init_from: The run directory whose weights and scaling the run starts from, or None.
        init_run: The id of the run to start from in that directory, or None for its best.
        gradient_weight: The weight of the gradients' squared error. None balances the two terms, if
            the data have gradients.
        range: The length in a molecule's inputs `exp(-distance / range)`, and None for other data.
        residual_penalty: The weight of the squares of a residual net's plain parameters, and None
            for other kinds.
        fold: For a candidate of `kind = "auto"` under cross-validation, the number of the part of
            its rows that it leaves out. Otherwise None.
        options: Your own model's own settings, from `[model.options]`, as a dict to read.
        group: The label of a swept group, or None. A plain net that serves every group has none.
        noise: A swept noise, or None for that of `[data]`.
        data_options: A dict of the target's swept options.
        epochs: The number of passes over the rows, or None if batches are drawn with replacement.
        warmup: The steps over which the learning rate rises, before its schedule begins.
        ema: The decay of the running average of the weights, or 0 if none is kept.
        input_shape: The shape of one row as your own model gets it, such as (height, width,
            channels), or (inputs,) for a table. It and the next follow from the data and are no
            settings, so they are filled in only for the function that builds that model.
        output_shape: The shape of one row of the targets, or (classes,) for a classifier.

    Example:
        >>> from flax import nnx
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> widths = set()
        >>> def mine(rep_in, rep_out, run, rngs):
        ...     widths.add(run.width)
        ...     return gq.nn.GroupAveragedMLP(rep_in, run.width, rep_out, rngs=rngs)
        >>> config["model"]["kind"] = "mine"
        >>> data = x, x.max(axis=1)
        >>> results = gq.run_sweep(config, "runs", data, models={"mine": mine}, report=False)
        >>> widths, results["kind"].tolist()
        ({8}, ['mine'])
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
    range: float | None = None
    residual_penalty: float | None = None
    fold: int | None = None
    options: StoredOptions = NO_OPTIONS
    group: str | None = None
    noise: float | None = None
    data_options: StoredOptions = NO_OPTIONS
    epochs: int | None = None
    warmup: int = 0
    ema: float = 0.0
    input_shape: UnstoredShape = field(default=(), compare=False)
    output_shape: UnstoredShape = field(default=(), compare=False)

    def as_dict(self) -> Json:
        """Return a dict of every setting, under its key in a config and column in results.csv."""
        return {name: getattr(self, name) for name in _DEFAULTS}

    @cached_property
    def id(self) -> str:
        """The run's name in results.csv, which is "r" and ten hexadecimal digits.

        It is a hash of the settings, less those at their defaults, so a new setting renames no run.
        """
        settings = telling_settings(self)
        if self.init_from:  # by name, so that moving a project renames nothing
            settings["init_from"] = Path(self.init_from).name
        return "r" + hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]


def case_key(run: Run) -> CaseKey:
    return CaseKey(run.group, run.noise, Options(run.data_options))


def stored_dtype(dtype: str) -> str:
    """That of the weights, the rows and the finished model of a run that trains in `dtype`."""
    return "float32" if dtype == "bfloat16" else dtype


def telling_settings(run: Run) -> Json:
    """Those that are not at their defaults, less any steps that follow from epochs."""
    settings = {key: value for key, value in run.as_dict().items() if value != _DEFAULTS[key]}
    if run.epochs:
        del settings["steps"]
    return settings


_DEFAULTS = {setting.name: setting.default for setting in fields(Run) if setting.compare}
"""Of every setting. One that has none has `dataclasses.MISSING`, which equals no value."""
