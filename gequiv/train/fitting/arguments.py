"""Checks of `fit`'s arguments, made before anything is compiled."""

import numbers
from dataclasses import dataclass
from typing import TypeAlias

import jax
import numpy as np
import optax

from gequiv.errors import InputError, non_negative, suggest, whole_number
from gequiv.losses.terms import Loss, named_loss
from gequiv.store.files import Json
from gequiv.train.settings import AUTO_PENALTIES, SCHEDULES
from gequiv.train.solvers import solver_for

Optimizer: TypeAlias = str | optax.GradientTransformation


@dataclass(frozen=True, kw_only=True)
class FitArguments:
    """The arguments of `fit` that shape its result, apart from the model and the data.

    Checkpoints hold them under these names.
    """

    optimizer: Optimizer
    steps: int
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

    def __post_init__(self) -> None:
        if whole_number("steps", self.steps) >= 2**30:
            raise InputError(f"steps must be below {2**30:,}.")
        whole_number("seed", self.seed, 0)
        for name in ("batch_size", "patience"):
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

    @property
    def penalties(self) -> tuple[float, ...]:
        return AUTO_PENALTIES if self.penalty == "auto" else (float(self.penalty),)

    def to_json(self) -> Json:
        """What a checkpoint remembers. A user's own functions are in its signature."""

        def plain(value: object) -> float | str | None:
            if isinstance(value, numbers.Number | np.generic | jax.Array):
                return float(value)  # type: ignore[arg-type]
            return value if value is None or isinstance(value, str) else "custom"

        return {name: plain(value) for name, value in vars(self).items()}
