"""Train one model on arrays."""

import hashlib
import os
import re
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.config.tables import DEFAULT_WEIGHT_DECAY
from gequiv.errors import InputError, non_negative
from gequiv.nn import GroupAveragedMLP
from gequiv.nn.measures import Loss, is_network
from gequiv.ops.platform import all_devices, home_device
from gequiv.train import hosts, solvers, storage
from gequiv.train.arguments import Settings, checked_rows
from gequiv.train.checkpoints import Checkpoints
from gequiv.train.driver import Driver
from gequiv.train.learners import Learner, ModuleLearner, NetLearner
from gequiv.train.levenberg import require_small
from gequiv.train.loop import DIVERGED, RUNNING, State, Trainer, solver_for
from gequiv.train.models import fingerprints, require_module
from gequiv.train.objective import Job
from gequiv.train.program import MIN_SHARED_WORK, Program
from gequiv.train.progress import progress_bar
from gequiv.train.signals import stop_requests


@dataclass(frozen=True)
class FitResult:
    """What `fit` returns."""

    model: Any
    """A trained copy of the model, in its original dtypes."""
    history: dict[str, np.ndarray]
    """"step", "train_loss" and, with validation rows, "val_loss": up to 50 records, no penalty."""
    status: str
    """"done" or "diverged"."""
    penalty: float
    """The one given, or the one that "auto" chose."""


def fit(
    model: nnx.Module,
    x: ArrayLike,
    y: ArrayLike,
    *,
    optimizer: str | optax.GradientTransformation = "adam",
    steps: int = 2000,
    penalty: float | str = 0.0,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    schedule: str = "cosine",
    weight_decay: float = DEFAULT_WEIGHT_DECAY,
    loss: Loss = "mse",
    patience: int | None = None,
    plus_one: bool = True,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    checkpoint_every: float = 60.0,
    progress: bool = True,
) -> FitResult:
    """Minimise `risk` for a copy of any NNX module. Nothing is scaled.

    Args:
        model: It is left unchanged.
        x: (rows, ...) inputs.
        y: (rows, ...) targets, as `risk` takes them.
        optimizer: "adam", "adamw", "sgd", or any Optax optimiser, which is used as it is. "lbfgs"
            and "lm" (Levenberg-Marquardt) take the full batch and compute in float64.
        steps: The most to take. L-BFGS and Levenberg-Marquardt stop when they gain nothing more.
        penalty: The weight of the squared path norm, or "auto" to choose it on `validation`.
        validation: Held-out `(x, y)`, evaluated in `eval()` mode.
        batch_size: Rows drawn, with replacement, for each step. Default: the full batch.
        learning_rate: Default: 0.03 for a `GroupAveragedMLP`, else 0.01. For such a net, Adam
            moves `a` eight times as far, and "sgd" multiplies the rate by the width.
        schedule: "cosine" decay to 0, or "constant".
        weight_decay: For "adamw".
        loss: As in `risk`.
        patience: Stop once this many steps bring no lower validation loss, and keep the best model.
        plus_one: As in `path_norm`.
        seed: Picks the batches.
        checkpoint_dir: Where to save, and to resume from. SIGTERM or Ctrl-C then saves, and raises
            `Interrupted`.
        checkpoint_every: Seconds between checkpoints.
        progress: Whether to show progress on standard error.

    >>> import gequiv as gq
    >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
    >>> x = np.random.default_rng(0).normal(size=(200, 3))
    >>> result = gq.fit(net, x, x.max(axis=1))
    >>> bool(result.history["train_loss"][-1] < 1e-3)
    True
    """
    require_module(model, "fit")
    settings = Settings(
        *(optimizer, steps, penalty, batch_size, learning_rate, schedule, weight_decay),
        *(loss, patience, plus_one, seed),
    )
    if validation is None and (penalty == "auto" or patience is not None):
        raise InputError('penalty="auto" and patience need held-out rows. Pass validation=(x, y).')
    general = ModuleLearner(model, loss, plus_one)
    wide = optimizer in solvers.SECOND_ORDER or jax.config.jax_enable_x64  # type: ignore[attr-defined]
    with jax.enable_x64(wide), ExitStack() as stack:
        rows = checked_rows(model, settings, (x, y), "")
        held_out = (
            None if validation is None else checked_rows(model, settings, validation, "validation ")
        )
        driver = _driver(model, general, settings, _job(model, settings, rows, held_out))
        if checkpoint_dir is not None:
            driver.checkpoint_every = non_negative("checkpoint_every", checkpoint_every)
            identity = settings.as_json() | _identity(model, (rows, held_out))
            _resume(driver, storage.local_path(checkpoint_dir), identity, stack)
        driver.on_progress = stack.enter_context(progress_bar("Training", progress))
        was_finished = not (driver.state.status == RUNNING).any()
        states = driver.run()
        if driver.save is not None and not was_finished:
            driver.save(states)
    return _result(model, general, settings, states)


def _job(model: Any, settings: Settings, rows: tuple, held_out: tuple | None) -> Job:
    real = jax.dtypes.canonicalize_dtype(float).type
    width = model.width if isinstance(model, GroupAveragedMLP) else None
    return Job(
        x=rows[0],
        y=rows[1],
        count=None,
        validation=held_out,
        steps=np.int32(settings.steps),
        patience=np.int32(settings.patience or 0),
        learning_rate=real(solvers.step_size(settings.optimizer, settings.learning_rate, width)),
        weight_decay=real(settings.weight_decay),
        penalty=None,
        seed=np.uint32(settings.seed % 2**32),
        gain=_gains(model, settings),
    )


def _gains(model: Any, settings: Settings) -> list[np.ndarray]:
    """One for each parameter, in its dtype."""
    modules = nnx.iter_modules(model)
    outputs = {(*path, "a") for path, module in modules if isinstance(module, GroupAveragedMLP)}
    return [
        np.asarray(solvers.output_gain(settings.optimizer) if path in outputs else 1, leaf.dtype)
        for path, variable in nnx.to_flat_state(nnx.state(model, nnx.Param))
        for leaf in jax.tree.leaves(variable)
    ]


def _driver(model: Any, general: ModuleLearner, settings: Settings, job: Job) -> Driver:
    """A pack of one run for each penalty to try."""
    params, rest = jax.device_get(general.arrays(model))
    if not params:
        raise InputError("The model has no parameters (nnx.Param) to train.")
    params = list(map(np.divide, params, job.gain))
    if settings.optimizer in solvers.SECOND_ORDER:
        params = [np.asarray(leaf, np.float64) for leaf in params]
    if settings.optimizer == "lm":
        require_small(sum(leaf.size for leaf in params))
    batch = settings.batch_size if (settings.batch_size or np.inf) < len(job.x) else None
    learner: Learner = general
    devices = [home_device()]
    if is_network(model) and isinstance(settings.loss, str) and job.x.ndim == 2:
        learner = NetLearner(model.pure, settings.loss, settings.plus_one)
        tree = jax.tree.structure(model.params)
        params = jax.tree.unflatten(tree, params)
        job = job._replace(gain=jax.tree.unflatten(tree, job.gain))
        if (batch or len(job.x)) * getattr(model, "neurons", 0) >= MIN_SHARED_WORK:
            devices = all_devices()
    params, rest, jobs = jax.tree.map(
        lambda leaf: np.broadcast_to(leaf, (len(settings.penalties), *np.shape(leaf))),
        (params, rest, job),
    )
    if any(settings.penalties):
        jobs = jobs._replace(penalty=np.array(settings.penalties, job.learning_rate.dtype))
    solver = solver_for(settings.optimizer, settings.schedule)
    program = Program(Trainer(learner, solver, batch, bool(settings.patience)), devices, lone=True)
    return Driver(program, jobs, program.start(params, rest, jobs), lanes=1)


def _identity(model: Any, rows: tuple) -> dict[str, Any]:
    """Of the first weights, only the signs count: their last bits differ between devices."""
    layers = [
        f"{type(module).__name__} {getattr(activation, '__name__', activation)}"
        for _, module in nnx.iter_modules(model)
        for activation in [getattr(module, "activation", "")]
    ]
    signs = [np.asarray(leaf > 0) for leaf in ModuleLearner.arrays(model)[0]]
    named = [re.sub(r"0x\w+", "", layer) for layer in layers]  # an address is no name
    return {
        "data": _digest(rows),
        "symmetry": fingerprints(model),
        "model": [*named, _digest(signs)],
    }


def _digest(arrays: Any) -> str:
    sha = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        sha.update(str(array.shape).encode())
        sha.update(array.tobytes())
    return sha.hexdigest()


def _resume(driver: Driver, directory: Path, identity: dict[str, Any], stack: ExitStack) -> None:
    """Give the driver a place to save, and what was last saved there."""
    if hosts.is_primary():
        stack.enter_context(storage.locked(directory))
    checkpoints = Checkpoints(directory / "fit")
    if saved := checkpoints.latest():
        arrays, note = saved
        if changed := [key for key in note["fit"] if note["fit"][key] != identity[key]]:
            raise InputError(
                f"{directory} holds a fit with a different `{changed[0]}`. Use the same arguments "
                "to resume it, or a new checkpoint_dir."
            )
        driver.state = storage.filled(driver.state, arrays, "state")
    driver.save = lambda state: checkpoints.save(storage.named(state, "state"), {"fit": identity})
    driver.stop = stack.enter_context(stop_requests())


def _result(model: Any, general: ModuleLearner, settings: Settings, states: State) -> FitResult:
    losses = np.where(states.history_steps > 0, states.history[..., 1], np.inf)
    last = losses[np.arange(len(losses)), states.history_steps.argmax(axis=1)]
    scores = last if states.best is None else states.best.loss
    chosen = int(np.where((states.status == DIVERGED) | np.isnan(scores), np.inf, scores).argmin())
    state = jax.tree.map(lambda leaf: leaf[chosen], states)
    pairs = zip(jax.tree.leaves(state.params), _gains(model, settings), strict=True)
    params = [jax.numpy.asarray((leaf * gain).astype(gain.dtype)) for leaf, gain in pairs]
    recorded = state.history_steps > 0
    history = {"step": state.history_steps[recorded], "train_loss": state.history[recorded, 0]}
    if not np.isnan(state.history[:, 1]).all():
        history["val_loss"] = state.history[recorded, 1]
    if diverged := state.status == DIVERGED:
        warnings.warn(
            f"Training diverged by step {state.step}. Lower the learning rate.", stacklevel=3
        )
    trained = general.module(params, jax.tree.map(jax.numpy.asarray, state.rest))
    return FitResult(
        trained, history, "diverged" if diverged else "done", settings.penalties[chosen]
    )
