"""Checks of `fit`'s arguments, made before anything is compiled."""

import numbers
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import jax
import numpy as np
import optax

from gequiv.errors import InputError, non_negative, suggest, whole_number
from gequiv.losses.terms import Loss, named_loss
from gequiv.store.files import Json
from gequiv.train.problem.augmentation import Augment
from gequiv.train.problem.problem import Metric
from gequiv.train.settings import AUTO_PENALTIES, SCHEDULES, run_length
from gequiv.train.solvers import solver_for

Optimizer: TypeAlias = str | optax.GradientTransformation


@dataclass(frozen=True, kw_only=True)
class FitArguments:
    """The arguments of `fit` that shape its result, apart from the model and the data.

    Checkpoints hold them under these names.
    """

    optimizer: Optimizer
    steps: int
    """With `epochs`, `for_rows` works it out."""
    penalty: float | str
    batch_size: int | None
    learning_rate: float | None
    schedule: str
    weight_decay: float
    loss: Loss
    patience: int | None
    plus_one: bool
    seed: int
    gradient_weight: float | None = None
    epochs: int | None = None
    warmup: int = 0
    ema: float | None = None
    augment: Augment | None = None
    metrics: tuple[tuple[str, Metric], ...] = ()

    def __post_init__(self) -> None:
        if whole_number("steps", self.steps) >= 2**30:
            raise InputError(f"steps must be below {2**30:,}.")
        whole_number("seed", self.seed, 0)
        whole_number("warmup", self.warmup, 0)
        if self.ema is not None and not 0 < non_negative("ema", self.ema) < 1:
            raise InputError(f"ema must lie between 0 and 1, as 0.999 does, and is {self.ema!r}.")
        if self.augment is not None and not callable(self.augment):
            raise InputError("augment takes a function f(key, x, y) that returns (x, y).")
        for name in ("batch_size", "patience", "epochs"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        if self.penalty != "auto":
            non_negative('penalty, unless it is "auto",', self.penalty)
        if callable(self.learning_rate):
            raise InputError("Give a schedule with its optimiser: optimizer=optax.adam(schedule).")
        non_negative("learning_rate", self.learning_rate or 0)
        non_negative("weight_decay", self.weight_decay)
        if self.gradient_weight is not None:
            non_negative("gradient_weight", self.gradient_weight)
        if self.schedule not in SCHEDULES:
            raise InputError(
                f"Unknown schedule {self.schedule!r}. {suggest(self.schedule, SCHEDULES)}"
            )
        if not callable(self.loss):
            named_loss(self.loss)
        solver = solver_for(self.optimizer)
        if self.learning_rate is not None and not solver.has_learning_rate:
            raise InputError("This optimiser sets its own step size. Leave out learning_rate.")
        if self.batch_size is not None and not solver.takes_minibatches:
            raise InputError(f"{self.optimizer!r} takes the full batch. Leave out batch_size.")
        if self.warmup and not solver.has_learning_rate:
            raise InputError(
                "This optimiser sets its own step size. Leave out warmup, or use 'adam'. An Optax "
                "optimiser takes a warm-up in its own schedule."
            )
        for name in ("augment", "ema"):
            if getattr(self, name) is not None and not solver.takes_minibatches:
                raise InputError(
                    f"{self.optimizer!r} searches for the minimum of one fixed objective, and "
                    f"takes no {name}. Leave that out, or use an optimizer such as 'adam'."
                )

    def for_rows(self, rows: int) -> Self:
        """With the steps that its epochs take on this many rows."""
        steps = run_length(self.steps, self.epochs, rows, self.batch_size, self.warmup)
        return replace(self, steps=steps)

    @property
    def penalties(self) -> tuple[float, ...]:
        return AUTO_PENALTIES if self.penalty == "auto" else (float(self.penalty),)

    def to_json(self) -> Json:
        """What a checkpoint remembers. A user's own functions are in its signature."""

        def plain(value: object) -> float | str | None:
            if isinstance(value, numbers.Number | np.generic | jax.Array):
                return float(value)  # type: ignore[arg-type]
            return value if value is None or isinstance(value, str) else "custom"

        metrics = [name for name, _ in self.metrics]
        return {name: plain(value) for name, value in vars(self).items()} | {"metrics": metrics}
