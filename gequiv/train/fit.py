"""Train one model on a user's own data."""

import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import chex
import jax
import numpy as np
import optax
from flax import nnx
from jax.sharding import NamedSharding
from jax.typing import ArrayLike

from gequiv import hosts
from gequiv.config.tables import DEFAULT_WEIGHT_DECAY
from gequiv.errors import InputError, non_negative, refusing
from gequiv.ops.losses import Loss
from gequiv.ops.platform import home_device
from gequiv.ops.trees import described
from gequiv.ops.types import PyTree
from gequiv.store.files import PathLike, local_path, locked
from gequiv.store.models import require_module
from gequiv.store.state import DIVERGED, RUNNING, TrainState, Weights
from gequiv.train import history
from gequiv.train.arguments import Arguments
from gequiv.train.events import Callback, Watcher, checked_callbacks
from gequiv.train.problem.batch import Batch, Batches, FullBatch, Minibatches, Windows
from gequiv.train.problem.job import Job
from gequiv.train.problem.models import ModuleModel, guessed_neurons
from gequiv.train.problem.problem import Problem, make_problem
from gequiv.train.problem.sharing import Sharing
from gequiv.train.resuming import FitCheckpoints, continued, identity
from gequiv.train.runtime.devices import place
from gequiv.train.runtime.driver import Driver
from gequiv.train.runtime.feed import Feed
from gequiv.train.runtime.loop import Trainer
from gequiv.train.runtime.program import Program
from gequiv.train.runtime.progress import progress_bar
from gequiv.train.runtime.signals import stop_requests
from gequiv.train.settings import make_job
from gequiv.train.solvers import solver_for
from gequiv.train.sources.rows import Rows, rows_of

Module = TypeVar("Module", bound=nnx.Module)


@dataclass(frozen=True)
class FitResult(Generic[Module]):
    """What `fit` returns."""

    model: Module
    """A trained copy of the model, in its original dtypes and shardings."""
    history: dict[str, np.ndarray]
    """Up to 50 records of "step", "train_loss" and each named term of the loss. Validation rows add
    "val_loss", and each term with "val_" before its name. None includes the penalty."""
    status: str
    """"done" or "diverged"."""
    penalty: float
    """The one given, or the one that "auto" chose."""


def fit(
    model: Module,
    x: PyTree,
    y: PyTree = None,
    *,
    sample_weight: ArrayLike | None = None,
    optimizer: str | optax.GradientTransformation = "adam",
    steps: int = 2000,
    penalty: float | str = 0.0,
    validation: tuple[PyTree, ...] | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    schedule: str = "cosine",
    weight_decay: float = DEFAULT_WEIGHT_DECAY,
    loss: Loss = "mse",
    patience: int | None = None,
    plus_one: bool = True,
    seed: int = 0,
    checkpoint_dir: PathLike | None = None,
    checkpoint_every: float = 60.0,
    callbacks: Iterable[Callback] = (),
    progress: bool = True,
) -> FitResult[Module]:
    """Minimise `risk` for a copy of any NNX module. Nothing is scaled.

    Args:
        model: It is left unchanged. If its arrays are on a mesh, or `jax.set_mesh` has set one, the
            training keeps their sharding, and splits the rows along the mesh's other axes.
        x: (rows, ...) inputs, or any tree of them. A `np.memmap`, or a source with `__len__` and
            `__getitem__`, may stand for an array, and is read a few minibatches at a time.
        y: Targets, in the same forms. Leave it out if `x` is a source of `(x, y)` pairs.
        sample_weight: (rows,) numbers of at least 0. The loss is then the weighted mean.
        optimizer: "adam", "adamw", "sgd", or any Optax optimiser, which is used as it is. "lbfgs"
            and "lm" (Levenberg-Marquardt) take the full batch and compute in float64.
        steps: The most to take. L-BFGS and Levenberg-Marquardt stop when they gain nothing more.
            With more than `checkpoint_dir` was given before, the fit goes on from there.
        penalty: The weight of the squared path norm, or "auto" to choose it on `validation`.
        validation: Held-out `(x, y)` or `(x, y, weights)`, evaluated in `eval()` mode.
        batch_size: Rows drawn, with replacement, for each step. Default: the full batch.
        learning_rate: Default: 0.03 for a `GroupAveragedMLP`, else 0.01. For such a net, Adam
            moves `a` eight times as far, and "sgd" multiplies the rate by the width.
        schedule: "cosine" decay to 0, or "constant".
        weight_decay: For "adamw".
        loss: As in `risk`. With weights, a function must give a value for each row.
        patience: Stop once this many steps bring no lower validation loss, and keep the best model.
        plus_one: As in `path_norm`.
        seed: Picks the batches.
        checkpoint_dir: Where to save, and to resume from. SIGTERM or Ctrl-C then saves, and raises
            `Interrupted`.
        checkpoint_every: Seconds between checkpoints.
        callbacks: Functions of an `Event`, called on the host for each record of the history.
        progress: Whether to show progress on standard error.

    Returns:
        The trained copy, with its history.

    >>> import gequiv as gq
    >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
    >>> x = np.random.default_rng(0).normal(size=(200, 3))
    >>> result = gq.fit(net, x, x.max(axis=1))
    >>> bool(result.history["train_loss"][-1] < 1e-3)
    True
    """
    require_module(model, "fit")
    arguments = Arguments(
        optimizer=optimizer,
        steps=steps,
        penalty=penalty,
        batch_size=batch_size,
        learning_rate=learning_rate,
        schedule=schedule,
        weight_decay=weight_decay,
        loss=loss,
        patience=patience,
        plus_one=plus_one,
        seed=seed,
    )
    if validation is None and (penalty == "auto" or patience is not None):
        raise InputError('penalty="auto" and patience need held-out rows. Pass validation=(x, y).')
    listeners = checked_callbacks(callbacks)
    wide = solver_for(optimizer).needs_float64 or jax.config.jax_enable_x64  # type: ignore[attr-defined]
    with ExitStack() as stack:
        with jax.enable_x64(wide):
            data = [rows_of(x, y, sample_weight)]
            data += [] if validation is None else [_validation_rows(validation, data[0])]
        work = _Fit(model, arguments, data, listeners)
        stack.enter_context(jax.set_mesh(None))
        with jax.enable_x64(wide):
            work.prepare(stack)
            if checkpoint_dir is not None:
                every = non_negative("checkpoint_every", checkpoint_every)
                work.resume(checkpoint_dir, every, stack)
            states = work.run(progress)
        return work.result(states)


def _validation_rows(given: tuple[PyTree, ...], training: Rows) -> Rows:
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise InputError("validation takes a pair of arrays, (x, y), or (x, y, weights).")
    rows = rows_of(given[0], given[1], given[2] if len(given) == 3 else None, "validation ")
    ours, theirs = (own.blank(len(own))[:2] for own in (training, rows))
    with refusing(
        lambda: (
            f"The validation rows are {described(theirs)}, but the training rows are "
            f"{described(ours)}. Give both the same structure."
        )
    ):
        chex.assert_trees_all_equal_structs(ours, theirs)
    return rows


class _Fit:
    """A pack of one run for each penalty to try."""

    def __init__(
        self, module: nnx.Module, arguments: Arguments, data: list[Rows], callbacks: list[Callback]
    ) -> None:
        self._module, self._arguments, self._data = module, arguments, data
        self._callbacks, self._solver = callbacks, solver_for(arguments.optimizer)
        is_table = getattr(data[0].blank(1).x, "ndim", None) == 2
        self._model = ModuleModel(module, named=is_table and isinstance(arguments.loss, str))
        self._declared, self._first = self._model.declared_sharing(), self._model.first_weights()
        self._scales = self._model.scales(self._solver.output_gain)

    def prepare(self, stack: ExitStack) -> None:
        arguments, rows = self._arguments, self._data[0]
        size = arguments.batch_size if (arguments.batch_size or np.inf) < len(rows) else None
        variables = self._variables()
        problem = self._problem(variables, size or len(rows))
        batches: Batches = Minibatches(size) if size else FullBatch()
        feed = None
        if size and not rows.in_memory:
            feed = Feed(rows, size, arguments.steps, arguments.seed, problem.check_labels)
            batches, training = Windows(size), stack.enter_context(feed).blank()
        else:
            problem.check_labels(training := rows.whole())
        held_out = self._data[1].whole() if self._data[1:] else None
        if held_out is not None:
            problem.check_labels(held_out, "validation ")
        variables, jobs = self._pack(variables, training, held_out)
        early_stopping = arguments.patience is not None
        trainer = Trainer(problem, self._solver, batches, arguments.schedule, early_stopping)
        program = Program(trainer, [home_device()])
        self._driver = Driver(program, jobs, program.start(variables, jobs), lanes=1, feed=feed)
        if self._callbacks:
            tried = arguments.penalties if arguments.penalty == "auto" else [None]
            labels = [[(None, penalty)] for penalty in tried]
            self._driver.watcher = Watcher(self._callbacks, labels, problem.terms, bool(held_out))

    def _variables(self) -> Weights:
        """The first weights as the solver takes them."""
        params = jax.tree.map(np.divide, self._first.params, self._scales)
        if self._solver.needs_float64:
            params = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), params)
        return self._first._replace(params=params)

    def _problem(self, variables: Weights, step_rows: int) -> Problem:
        arguments, (rows, *held_out) = self._arguments, self._data
        parameters = sum(leaf.size for leaf in jax.tree.leaves(variables.params))
        neurons = getattr(self._model.network, "neurons", guessed_neurons(parameters))
        self._solver.check(arguments.loss, parameters)
        return make_problem(
            self._model,
            variables,
            [rows.blank(step_rows), *(own.blank(len(own)) for own in held_out)],
            loss=arguments.loss,
            plus_one=arguments.plus_one,
            penalised=any(arguments.penalties),
            sharing=self._declared or Sharing.if_worthwhile(step_rows * neurons),
        )

    def _pack(self, variables: Weights, rows: Batch, held_out: Batch | None) -> tuple[Weights, Job]:
        """With a leading axis of penalties, along which nothing else is copied."""
        penalties, width = self._arguments.penalties, self._model.mean_field_width
        job = make_job(
            *(self._arguments, self._solver, rows, held_out),
            penalty=None,
            scales=self._scales,
            mean_field_width=width,
        )
        variables, jobs = jax.tree.map(
            lambda leaf: np.broadcast_to(leaf, (len(penalties), *leaf.shape)), (variables, job)
        )
        if any(penalties):
            jobs = jobs._replace(penalty=np.array(penalties, job.learning_rate.dtype))
        return variables, jobs

    def resume(self, checkpoint_dir: PathLike, every: float, stack: ExitStack) -> None:
        """Give the driver a place to save, and what was last saved there."""
        driver, directory, arguments = self._driver, local_path(checkpoint_dir), self._arguments
        if hosts.is_primary():
            stack.enter_context(locked(directory))
        problem = driver.program.trainer.problem
        checkpoints = FitCheckpoints(
            directory, identity(arguments, self._module, self._first, problem, self._data)
        )
        if saved := checkpoints.latest(driver.state):
            driver.state, steps = saved
            if driver.watcher:
                driver.watcher.skip(driver.state, np.full_like(driver.jobs.steps, steps))
            if steps < arguments.steps:
                driver.state = continued(driver.state, steps, arguments)
        hosts.barrier()  # all have read the checkpoint before any is written
        driver.save, driver.checkpoint_every = checkpoints.save, every
        driver.stop = stack.enter_context(stop_requests())

    def run(self, progress: bool) -> TrainState:
        driver = self._driver
        was_finished = not (driver.state.status == RUNNING).any()
        with progress_bar("Training", progress and hosts.is_primary()) as driver.on_progress:
            states = driver.run()
        if driver.save is not None and not was_finished:
            driver.save(states)
        return states

    def result(self, states: TrainState) -> FitResult:
        runs = states.unstacked()
        chosen = int(np.argmin([_score(state) for state in runs]))
        state, terms = runs[chosen], self._driver.program.trainer.problem.terms
        if diverged := state.status == DIVERGED:
            warnings.warn(
                f"Training diverged by step {state.step}. Lower the learning rate.", stacklevel=3
            )
        recorded = state.history_steps > 0
        losses = history.columns(state.history[recorded], terms, len(self._data) > 1)
        return FitResult(
            self._model.module(self._on_devices(state.result)),
            {"step": np.asarray(state.history_steps[recorded])} | losses,
            "diverged" if diverged else "done",
            self._arguments.penalties[chosen],
        )

    def _on_devices(self, variables: Weights) -> Weights:
        """The model's weights, in the dtypes and on the devices that it had them."""
        params = jax.tree.map(
            lambda leaf, scale: np.asarray(leaf * scale, scale.dtype),
            variables.params,
            self._scales,
        )
        weights, sharing = (
            jax.tree.map(np.asarray, Weights(params, variables.state)),
            self._declared,
        )
        if sharing is None:
            return jax.device_put(weights)
        return place(weights, jax.tree.map(partial(NamedSharding, sharing.declared), sharing.specs))


def _score(state: TrainState) -> float:
    """A run's validation loss, or infinity if it has none."""
    loss = state.best.loss if state.best else state.history[state.history_steps.argmax(), 1]
    return np.inf if state.status == DIVERGED or np.isnan(loss) else float(loss)
