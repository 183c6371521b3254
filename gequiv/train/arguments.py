"""Checks of `fit`'s arguments, made before anything is compiled."""

import numbers
from dataclasses import dataclass, fields
from typing import Any

import jax
import numpy as np
from flax import nnx

from gequiv.errors import InputError, non_negative, suggest, whole_number
from gequiv.nn.measures import Loss, is_network, risk
from gequiv.ops.losses import as_targets
from gequiv.train.objective import AUTO_PENALTIES
from gequiv.train.solvers import FIRST_ORDER, SCHEDULES, SECOND_ORDER


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that shape its result."""

    optimizer: Any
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
        if self.schedule not in SCHEDULES:
            raise InputError(
                f"Unknown schedule {self.schedule!r}. {suggest(self.schedule, SCHEDULES)}"
            )
        self._check_optimizer()

    def _check_optimizer(self) -> None:
        optimizer, known = self.optimizer, FIRST_ORDER + SECOND_ORDER
        if isinstance(optimizer, str) and optimizer not in known:
            raise InputError(f"Unknown optimizer {optimizer!r}. {suggest(optimizer, known)}")
        if not isinstance(optimizer, str) and not hasattr(optimizer, "update"):
            raise InputError("optimizer is a name, or an Optax optimiser such as optax.adam(1e-3).")
        if optimizer not in FIRST_ORDER and self.learning_rate is not None:
            raise InputError("This optimiser sets its own step size. Leave out learning_rate.")
        if optimizer in SECOND_ORDER and self.batch_size is not None:
            raise InputError(f"{optimizer!r} takes the full batch. Leave out batch_size.")
        if optimizer == "lm" and not isinstance(self.loss, str):
            raise InputError(
                "'lm' needs the loss 'mse' or 'cross_entropy'. For others use 'lbfgs'."
            )

    @property
    def penalties(self) -> tuple[float, ...]:
        return AUTO_PENALTIES if self.penalty == "auto" else (float(self.penalty),)

    def as_json(self) -> dict[str, Any]:
        """What a checkpoint remembers. A user's own functions cannot be compared."""

        def plain(value: Any) -> Any:
            if isinstance(value, numbers.Number | np.generic | jax.Array):
                return float(value)  # type: ignore[arg-type]
            return value if value is None or isinstance(value, str) else "custom"

        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}


def checked_rows(model: Any, settings: Settings, pair: Any, label: str) -> tuple[Any, Any]:
    """Finite `(x, y)` in JAX's dtypes, which the model and the loss are known to accept."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("validation takes a pair of arrays, (x, y).")
    arrays = []
    for name, given in zip("xy", pair, strict=True):
        array = np.asarray(given)
        if not array.ndim or not array.size or array.dtype.kind not in "biufV":
            raise InputError(f"{label}{name} must be an array of numbers with at least one row.")
        array = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
        if not np.isfinite(array).all():
            row = np.argwhere(~np.isfinite(array))[0, 0]
            raise InputError(f"Row {row} of {label}{name} holds NaN or infinity. Remove that row.")
        arrays.append(array)
    x, y = arrays
    if len(x) != len(y):
        raise InputError(f"{label}x has {len(x):,} rows, but y has {len(y):,}. Give one y a row.")
    penalty = max(settings.penalties)
    jax.eval_shape(lambda x, y: risk(nnx.clone(model), x, y, penalty, settings.loss), x, y)
    if settings.loss == "cross_entropy" and y.dtype.kind in "iu":
        classes = jax.eval_shape(lambda x: nnx.clone(model)(x), x).shape[-1]
        if y.min() < 0 or y.max() >= classes:
            raise InputError(
                f"{label}labels must run from 0 to {classes - 1}, one for each output."
            )
    if is_network(model) and isinstance(settings.loss, str):
        y = np.asarray(as_targets(y, (*x.shape[:-1], model.rep_out.dim), settings.loss))
    return x, y
