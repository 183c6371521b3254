"""A fit as a pack of runs, with one for each penalty to try."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import jax
import numpy as np

from gequiv.device.platform import all_devices, home_device
from gequiv.device.profile import profile
from gequiv.memory import require_bytes
from gequiv.signature.fixed import is_fixed
from gequiv.store.checkpoints.state import DIVERGED, TrainState
from gequiv.train.fitting.arguments import FitArguments, Optimizer
from gequiv.train.fitting.data import FitData
from gequiv.train.fitting.matrices import for_module
from gequiv.train.fitting.model import FitModel
from gequiv.train.problem.batch import Batch, Batches, FedMinibatches, FullBatch, Minibatches
from gequiv.train.problem.job import Job
from gequiv.train.problem.metrics import with_metrics
from gequiv.train.problem.models import NetworkModel, guessed_neurons
from gequiv.train.problem.problem import Problem, make_problem
from gequiv.train.problem.sharing import NO_MESH, Sharing
from gequiv.train.records import history
from gequiv.train.runtime.blas import blas_threads
from gequiv.train.runtime.feed import Feed
from gequiv.train.runtime.loop import Trainer
from gequiv.train.runtime.program import Program
from gequiv.train.settings import make_job
from gequiv.train.solver_choice import chosen_solver
from gequiv.train.solvers import solver_for
from gequiv.train.solvers.base import Cost, Demand

HOST_COPIES = 4
"""Of the parameters, at the least: the weights and one moment, in the first state and the last."""


@dataclass(frozen=True, eq=False)
class FitPack:
    """`make_pack` builds one."""

    model: FitModel
    arguments: FitArguments
    data: FitData
    problem: Problem
    batches: Batches
    job: Job
    """What all the runs share. It has no penalty."""
    feed: Feed | None
    """Where the rows come from, if the job holds only their shapes."""

    @property
    def jobs(self) -> Job:
        """With a leading axis of penalties, along which nothing else is copied."""
        penalties = self.arguments.penalties
        jobs = jax.tree.map(self._for_each_run, self.job)
        if not any(penalties):
            return jobs
        return jobs._replace(penalty=np.array(penalties, self.job.learning_rate.dtype))

    @property
    def columns(self) -> dict[str, int]:
        return history.columns(self.problem, self.job.validation)

    @property
    def cadence(self) -> history.Cadence:
        return history.Cadence.of(self.job, self.batches.size)

    def optimizer_for_matrices(self) -> Optimizer:
        """The one that was given, wrapped if it should see kernels as matrices."""
        optimizer = self.arguments.optimizer
        if isinstance(optimizer, str):
            return optimizer
        return for_module(optimizer, self.model.module, self.model.variable_shapes().params)

    def start(self, optimizer: Optimizer) -> tuple[Program, TrainState]:
        """The program that trains with this optimiser, and the runs' first states."""
        trainer = Trainer(
            self.problem,
            solver_for(optimizer),
            self.batches,
            self.arguments.schedule,
            early_stopping=self.arguments.patience is not None,
            augment=self.arguments.augment,
        )
        program = Program(trainer, [home_device()])
        variables = jax.tree.map(self._for_each_run, self.model.variables())
        return program, program.start(variables, self.jobs)

    def best_run(self, states: TrainState) -> tuple[float, TrainState]:
        """The penalty and the state of the one with the lowest validation loss."""
        runs = zip(self.arguments.penalties, states.unstacked(), strict=True)
        return min(runs, key=lambda run: validation_loss(run[1]))

    def _for_each_run(self, leaf: np.ndarray) -> np.ndarray:
        return np.broadcast_to(leaf, (len(self.arguments.penalties), *leaf.shape))


def make_pack(model: FitModel, arguments: FitArguments, data: FitData, stack: ExitStack) -> FitPack:
    """Refuse what cannot be trained, and then read the rows. It serves until `stack` closes."""
    rows = data.training
    wanted = int(arguments.batch_size or len(rows))
    batch_size = wanted if wanted < len(rows) else None
    step_rows = batch_size or len(rows)
    problem = _problem(model, arguments, data, step_rows)
    problem = with_metrics(problem, arguments.metrics)
    in_epochs = arguments.epochs is not None
    if in_epochs and callable(arguments.loss):
        problem = replace(problem, last_rows=len(rows) % step_rows)
    stack.enter_context(blas_threads([_checked_cost(model, arguments, problem, step_rows)]))

    batches: Batches
    if batch_size and not rows.in_memory:
        batches = FedMinibatches(batch_size, len(rows) if in_epochs else None)
        feed = Feed(rows, batches, arguments.steps, arguments.seed, problem.check_labels)
        training = stack.enter_context(closing(feed)).blank()
    else:
        batches = Minibatches(batch_size, in_epochs=in_epochs) if batch_size else FullBatch()
        feed = None
        training = rows.whole()
        problem.check_labels(training)
    validation: Batch | None = None
    if data.validation is not None:
        validation = data.validation.whole()
        problem.check_labels(validation, "validation ")

    job = make_job(
        arguments,
        solver_for(arguments.optimizer),
        training,
        validation,
        penalty=None,
        scales=model.scales,
        mean_field_width=model.pure.mean_field_width,
        epochs=arguments.epochs,
        warmup=arguments.warmup or None,
        ema=arguments.ema,
    )
    return FitPack(model, arguments, data, problem, batches, job, feed)


def suited_solver(model: FitModel, arguments: FitArguments, data: FitData) -> str:
    """What "auto" means for a penalised fit on the full batch."""
    rows = len(data.training)
    with jax.set_mesh(NO_MESH):
        return chosen_solver(_demand(model, _problem(model, arguments, data, rows), rows), rows)


def _problem(model: FitModel, arguments: FitArguments, data: FitData, step_rows: int) -> Problem:
    blanks = [data.training.blank(step_rows)]
    if data.validation is not None:
        blanks.append(data.validation.blank(len(data.validation)))
    network = model.pure.network
    neurons = getattr(network, "neurons", guessed_neurons(model.parameter_count))
    # The module then adds nothing to its pure network, which needs no trace to be recognised.
    is_pure = is_fixed((network, arguments.loss)) and not model.first_weights.state
    return make_problem(
        NetworkModel(network) if network and is_pure else model.pure,
        model.variable_shapes(),
        blanks,
        loss=arguments.loss,
        plus_one=arguments.plus_one,
        penalised=any(arguments.penalties),
        sharing=model.sharing or Sharing.if_worthwhile(step_rows * neurons, all_devices()),
    )


def _demand(model: FitModel, problem: Problem, step_rows: int) -> Demand:
    residuals = step_rows * problem.row_residuals + problem.path_term_count
    return Demand(problem.loss, model.pure.network, model.parameter_count, residuals)


def _checked_cost(
    model: FitModel, arguments: FitArguments, problem: Problem, step_rows: int
) -> Cost:
    """Refuse parameters that the solver cannot take, before any copy of them is made."""
    solver = solver_for(arguments.optimizer)
    demand = _demand(model, problem, step_rows)
    solver.check(demand)
    cost = solver.cost(demand)
    itemsize = min(leaf.dtype.itemsize for leaf in jax.tree.leaves(model.variable_shapes().params))
    copies = HOST_COPIES + cost.state_copies + 2 * (arguments.ema is not None)
    values = demand.parameters * len(arguments.penalties) * copies
    require_bytes(
        itemsize * int(values + (cost.scratch if profile().uses_host_memory else 0)),
        f"Training {demand.parameters:,} parameters with this optimizer",
        "Use a smaller model, or a first-order optimizer such as 'adam'.",
    )
    return cost


def validation_loss(state: TrainState) -> float:
    """Infinity for a run that has none."""
    loss = state.best.loss if state.best else state.history[state.history_steps.argmax(), 1]
    return np.inf if state.status == DIVERGED or np.isnan(loss) else float(loss)
