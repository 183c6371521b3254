"""From a run's settings to the numbers that its program takes, for `fit` and sweeps alike."""

from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.device.profile import profile
from gequiv.errors import InputError
from gequiv.jax_tools.types import Array, Params
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.job import Job
from gequiv.train.problem.streams import epoch_steps
from gequiv.train.solvers.base import Solver

AUTO_PENALTIES = (0.0, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)

SCHEDULES: dict[str, Callable[[Array, Array, Array], Array]] = {
    "cosine": lambda rate, step, steps: rate * (1 + jnp.cos(jnp.pi * step / steps)) / 2,
    "constant": lambda rate, step, steps: rate,
}


def scheduled_rate(schedule: str, job: Job, step: Array) -> Array:
    """It rises in equal parts through any warm-up, and the schedule spans the steps after that."""
    real = job.learning_rate.dtype
    step, steps = step.astype(real), job.steps.astype(real)
    if job.warmup is None:
        return SCHEDULES[schedule](job.learning_rate, step, steps)
    warmup = job.warmup.astype(real)
    later = SCHEDULES[schedule](job.learning_rate, step - warmup, jnp.maximum(steps - warmup, 1))
    return jnp.where(step < warmup, job.learning_rate * (step + 1) / jnp.maximum(warmup, 1), later)


class TrainingSettings(Protocol):
    """What a sweep's `Run` and the arguments of `fit` have in common."""

    @property
    def steps(self) -> int: ...
    @property
    def patience(self) -> int | None: ...
    @property
    def learning_rate(self) -> float | None: ...
    @property
    def weight_decay(self) -> float: ...
    @property
    def seed(self) -> int: ...


def run_length(
    steps: int, epochs: int | None, rows: int, batch_size: int | None, warmup: int
) -> int:
    """The steps that any `epochs` take on this many rows, or else `steps`."""
    if epochs:
        steps = int(epochs) * int(epoch_steps(rows, batch_size or rows))
        if steps >= 2**30:
            raise InputError(f"{epochs:,} epochs come to {steps:,} steps. Stay below 2^30.")
    if warmup > steps:
        raise InputError(
            f"warmup is {warmup:,} steps, and a run on {rows:,} rows has {steps:,} in all. Shorten "
            "it, or set more steps or epochs."
        )
    return steps


def default_learning_rate(mean_field: bool) -> float:
    """A net that divides by its width needs larger steps, and the same ones at every width."""
    return 0.03 if mean_field else 0.01


def check_device(solver: Solver, optimizer: object, is_model_wide: bool) -> None:
    """Refuse to train in float64 on a TPU, where that is very slow or does not compile."""
    if (solver.needs_float64 or is_model_wide) and not profile().has_float64:
        cause = f"The optimizer {optimizer!r} computes" if solver.needs_float64 else "The model is"
        raise InputError(
            f"{cause} in float64, which a TPU lacks. Set JAX_PLATFORMS=cpu to train on the CPU, or "
            'use the optimizer "adam" with the dtype float32.'
        )


def make_job(
    settings: TrainingSettings,
    solver: Solver,
    rows: Batch,
    validation: Batch | None,
    *,
    penalty: float | None,
    scales: Params,
    mean_field_width: int | None,
    epochs: int | None = None,
    warmup: int | None = None,
    ema: float | None = None,
) -> Job:
    """Its numbers are in the widest float that JAX allows just now.

    With `epochs`, the settings' `steps` must be that many times `epoch_steps`.
    """
    real = jax.dtypes.canonicalize_dtype(float)
    rate = settings.learning_rate
    rate = default_learning_rate(mean_field_width is not None) if rate is None else rate
    return Job(
        rows,
        validation,
        steps=np.array(settings.steps, np.int32),
        patience=np.array(settings.patience or 0, np.int32),
        learning_rate=np.array(rate * solver.rate_factor(mean_field_width), real),
        weight_decay=np.array(settings.weight_decay, real),
        penalty=None if penalty is None else np.array(penalty, real),
        seed=np.array(settings.seed % 2**32, np.uint32),
        scales=scales,
        epochs=None if epochs is None else np.array(epochs, np.int32),
        warmup=None if warmup is None else np.array(warmup, np.int32),
        average_rate=None if ema is None else np.array(1 - float(ema), real),
    )
