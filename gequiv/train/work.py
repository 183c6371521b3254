"""One `fit` at work: its problem, its checkpoints and its result."""

import warnings
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic

import jax
import numpy as np
import optax
from flax import nnx
from jax.sharding import NamedSharding

from gequiv import hosts
from gequiv.device.platform import all_devices, home_device, platform
from gequiv.errors import InputError
from gequiv.memory import require_bytes
from gequiv.store.files import PathLike, local_path, locked
from gequiv.store.state import DIVERGED, RUNNING, TrainState, Weights
from gequiv.train import history
from gequiv.train.arguments import Arguments
from gequiv.train.baseline import warn_if_unscaled
from gequiv.train.events import Callback, Watcher
from gequiv.train.matrices import for_module
from gequiv.train.modes import Module, switch_to_eval
from gequiv.train.problem.batch import Batch, Batches, FedMinibatches, FullBatch, Minibatches
from gequiv.train.problem.derivatives import VALUES
from gequiv.train.problem.job import Job
from gequiv.train.problem.models import ModuleModel, guessed_neurons
from gequiv.train.problem.problem import Problem, make_problem, shape_of
from gequiv.train.problem.sharing import Sharing
from gequiv.train.resuming import FitCheckpoints, continued, plain_record
from gequiv.train.runtime.blas import blas_threads
from gequiv.train.runtime.devices import place
from gequiv.train.runtime.driver import Driver
from gequiv.train.runtime.feed import Feed
from gequiv.train.runtime.loop import Trainer
from gequiv.train.runtime.program import Program
from gequiv.train.runtime.progress import progress_bar
from gequiv.train.runtime.signals import stop_requests
from gequiv.train.settings import check_device, make_job
from gequiv.train.signing import fit_signature
from gequiv.train.solvers import solver_for
from gequiv.train.solvers.base import Cost, Demand
from gequiv.train.sources.rows import UserRows

HOST_COPIES = 4
"""Of the parameters, at the least: the weights and one moment, in the first state and the last."""


@dataclass(frozen=True)
class FitResult(Generic[Module]):
    """The trained model and the record of its training, which `fit` returns.

    Take the model from `model`, since `fit` leaves the one that it was given unchanged.

    Attributes:
        model: A trained copy of the model, in `eval()` mode and in its original dtypes and
            shardings.
        history: A dict of arrays of shape (records,), with up to 50 records. Its keys are "step",
            "train_loss" and the name of each named term of the loss. Validation rows add
            "val_loss", and each term with `val_` before its name. No loss here includes the
            penalty.
        status: "done", or "diverged" if the training blew up, as it does on a loss or a gradient
            that is not finite.
        penalty: The penalty that was given, or the one that "auto" chose.
        gradient_weight: The weight of the gradients' term that was given, or the default that was
            worked out. It is 0 without gradients.

    Example:
        >>> import numpy as np
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> result = gq.fit(net, x, x.max(axis=1), steps=100)
        >>> result.status, list(result.history)
        ('done', ['step', 'train_loss'])
        >>> steps, losses = result.history["step"], result.history["train_loss"]
        >>> int(steps[-1]), bool(losses[-1] < losses[0])
        (100, True)
    """

    model: Module
    history: dict[str, np.ndarray]
    status: str
    penalty: float
    gradient_weight: float = 0.0


class FitWork:
    """A pack of one run for each penalty to try."""

    def __init__(
        self,
        module: nnx.Module,
        arguments: Arguments,
        data: list[UserRows],
        callbacks: list[Callback],
    ) -> None:
        self._module, self._arguments, self._data = module, arguments, data
        self._callbacks, self._solver = callbacks, solver_for(arguments.optimizer)
        is_table = getattr(data[0].blank(1).x, "ndim", None) == 2
        self._model = ModuleModel(module, named=is_table and isinstance(arguments.loss, str))
        self._declared, self._first = self._model.declared_sharing(), self._model.first_weights()
        self._scales = self._model.scales(self._solver.output_gain)
        is_wide = any(leaf.real.dtype == np.float64 for leaf in jax.tree.leaves(self._first.params))
        check_device(self._solver, arguments.optimizer, is_wide)

    def prepare(self, stack: ExitStack) -> None:
        arguments, rows = self._arguments, self._data[0]
        size = arguments.batch_size if (arguments.batch_size or np.inf) < len(rows) else None
        self._blanks = [rows.blank(size or len(rows)), *(v.blank(len(v)) for v in self._data[1:])]
        problem = self._problem()
        stack.enter_context(blas_threads([self._checked_cost(problem)]))
        self._given = arguments.optimizer
        if not isinstance(self._given, str):
            params = jax.tree.map(shape_of, self._first.params)
            self._use(for_module(self._given, self._module, params))
        variables = self._variables()
        batches: Batches = Minibatches(size) if size else FullBatch()
        feed = None
        if size and not rows.in_memory:
            feed = Feed(rows, size, arguments.steps, arguments.seed, problem.check_labels)
            batches, training = FedMinibatches(size), stack.enter_context(feed).blank()
        else:
            problem.check_labels(training := rows.whole())
        self._targets = Batch(None, training.y, training.weight)
        held_out = self._data[1].whole() if self._data[1:] else None
        if held_out is not None:
            problem.check_labels(held_out, "validation ")
        variables, jobs = self._pack(variables, training, held_out)
        early_stopping = arguments.patience is not None
        trainer = Trainer(problem, self._solver, batches, arguments.schedule, early_stopping)
        program = Program(trainer, [home_device()])
        self._driver = Driver(program, jobs, program.start(variables, jobs), lanes=1, feed=feed)
        self._columns = history.columns(problem, held_out)
        if self._callbacks:
            tried = arguments.penalties if arguments.penalty == "auto" else [None]
            labels = [[(None, penalty)] for penalty in tried]
            self._driver.watcher = Watcher(self._callbacks, labels, self._columns)

    def _use(self, optimizer: optax.GradientTransformation) -> None:
        self._arguments = replace(self._arguments, optimizer=optimizer)
        self._solver = solver_for(optimizer)

    def _checked_cost(self, problem: Problem) -> Cost:
        """Refuse parameters that the solver cannot take, before any copy of them is made."""
        arguments, solver = self._arguments, self._solver
        leaves = jax.tree.leaves(self._first.params)
        parameters = sum(leaf.size for leaf in leaves)
        residuals = self._blanks[0].size * problem.row_residuals + problem.path_term_count
        demand = Demand(arguments.loss, self._model.network, parameters, residuals)
        solver.check(demand)
        width = 8 if solver.needs_float64 else min(leaf.itemsize for leaf in leaves)
        cost = solver.cost(demand)
        values = parameters * len(arguments.penalties) * (HOST_COPIES + cost.state_copies)
        require_bytes(
            width * int(values + (cost.scratch if platform() == "cpu" else 0)),
            f"Training {parameters:,} parameters with this optimizer",
            "Use a smaller model, or a first-order optimizer such as 'adam'.",
        )
        return cost

    def _variables(self) -> Weights:
        """The first weights as the solver takes them."""
        params = jax.tree.map(np.divide, self._first.params, self._scales)
        if self._solver.needs_float64:
            params = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), params)
        return self._first._replace(params=params)

    def _problem(self) -> Problem:
        arguments, step_rows = self._arguments, self._blanks[0].size
        variables = jax.tree.map(shape_of, self._first)
        if self._solver.needs_float64:
            if any(map(np.iscomplexobj, jax.tree.leaves(self._first.params))):
                raise InputError(
                    f"{arguments.optimizer!r} trains real parameters, and the model has complex "
                    "ones. Hold the real and imaginary parts as two, or use 'adam'."
                )
            params = jax.tree.map(lambda leaf: leaf.update(dtype=np.float64), variables.params)
            variables = variables._replace(params=params)
        parameters = sum(leaf.size for leaf in jax.tree.leaves(variables.params))
        neurons = getattr(self._model.network, "neurons", guessed_neurons(parameters))
        return make_problem(
            self._model,
            variables,
            self._blanks,
            loss=arguments.loss,
            plus_one=arguments.plus_one,
            penalised=any(arguments.penalties),
            sharing=self._declared or Sharing.if_worthwhile(step_rows * neurons, all_devices()),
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

    def resume(
        self, checkpoint_dir: PathLike, every: float, trusted: bool, stack: ExitStack
    ) -> None:
        """Give the driver a place to save, and what was last saved there."""
        driver, directory = self._driver, local_path(checkpoint_dir)
        if hosts.is_primary():
            stack.enter_context(locked(directory))
        checkpoints = FitCheckpoints(directory, trusted)
        if checkpoints.began_without_matrices:
            self._use_given_optimizer()
        problem, arguments = driver.program.trainer.problem, self._arguments
        optimizer, rows, step_rows = arguments.optimizer, self._data[0], self._blanks[0].size
        checkpoints.claim(
            plain_record(arguments, problem, self._data),
            fit_signature(self._module, problem, optimizer, self._variables(), rows, step_rows),
            self._first,
            matrices=optimizer is not self._given,
        )
        if saved := checkpoints.latest(driver.state, lambda states: self._chosen(states)[2]):
            driver.state, steps = saved
            if driver.watcher:
                driver.watcher.skip(driver.state, np.full_like(driver.jobs.steps, steps))
            if steps < arguments.steps:
                driver.state = continued(driver.state, steps, arguments)
        hosts.barrier()  # all have read the checkpoint before any is written
        driver.save, driver.checkpoint_every = checkpoints.save, every
        driver.stop = stack.enter_context(stop_requests())

    def _use_given_optimizer(self) -> None:
        """A fit whose optimiser began on the stored layout, and not on matrices, ends on it."""
        driver, given = self._driver, self._given
        if not isinstance(given, str) and given is not self._arguments.optimizer:
            self._use(given)
            trainer = replace(driver.program.trainer, solver=self._solver)
            driver.program = Program(trainer, [home_device()])
            driver.state = driver.program.start(driver.state.weights, driver.jobs)

    def run(self, progress: bool) -> TrainState:
        driver = self._driver
        was_finished = not (driver.state.status == RUNNING).any()
        with progress_bar("Training", progress and hosts.is_primary()) as driver.on_progress:
            states = driver.run()
        if driver.save is not None and not was_finished:
            driver.save(states)
        return states

    def result(self, states: TrainState) -> FitResult:
        penalty, state, weights = self._chosen(states)
        if diverged := state.status == DIVERGED:
            warnings.warn(
                f"Training diverged by step {state.step}. Lower the learning rate, or look for "
                "what makes the loss or its gradient infinite or NaN.",
                stacklevel=3,
            )
        recorded, rows = state.history_steps > 0, self._data[0]
        losses = {
            name: np.asarray(state.history[recorded, at]) for name, at in self._columns.items()
        }
        targets = self._driver.feed.targets if self._driver.feed else self._targets
        if self._arguments.loss == "mse" and targets and not diverged:
            reached = losses.get(VALUES, losses["train_loss"]).min()
            warn_if_unscaled(reached, targets.y, targets.weight)
        switch_to_eval(model := self._model.module(self._on_devices(weights)))
        return FitResult(
            model,
            {"step": np.asarray(state.history_steps[recorded])} | losses,
            "diverged" if diverged else "done",
            penalty,
            0.0 if rows.gradients is None else rows.gradient_weight,
        )

    def _chosen(self, states: TrainState) -> tuple[float, TrainState, Weights]:
        """The best run's penalty and state, and its weights in the dtypes that the model had."""
        runs = zip(self._arguments.penalties, states.unstacked(), strict=True)
        penalty, state = min(runs, key=lambda run: _score(run[1]))
        params = jax.tree.map(
            lambda leaf, scale: np.asarray(leaf * scale, scale.dtype),
            state.result.params,
            self._scales,
        )
        return penalty, state, jax.tree.map(np.asarray, Weights(params, state.result.state))

    def _on_devices(self, weights: Weights) -> Weights:
        """On those that the model had them on."""
        sharing = self._declared
        if sharing is None:
            return jax.device_put(weights, self._model.device)
        return place(weights, jax.tree.map(partial(NamedSharding, sharing.declared), sharing.specs))


def _score(state: TrainState) -> float:
    """A run's validation loss, or infinity if it has none."""
    loss = state.best.loss if state.best else state.history[state.history_steps.argmax(), 1]
    return np.inf if state.status == DIVERGED or np.isnan(loss) else float(loss)
