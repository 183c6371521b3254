"""A pack as its program takes it: the arrays of its runs, and their first or last state."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from gequiv import hosts
from gequiv.datasets.rows import CodedRows
from gequiv.datasets.scaling import Scaling
from gequiv.jax_tools.types import PyTree
from gequiv.models.runs import with_steps
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.checkpoints.state import TrainState, Weights, restored_state
from gequiv.store.run_directory.manifest import Pack
from gequiv.store.run_directory.runs import Run
from gequiv.sweep.execution.augmentation import augmented_batch
from gequiv.sweep.execution.padding import PaddedModel
from gequiv.sweep.execution.preparation import Preparation
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.job import Job
from gequiv.train.runtime.program import Program
from gequiv.train.settings import make_job

if TYPE_CHECKING:
    from flax import nnx


class PreparedRun(NamedTuple):
    run: Run
    model: PaddedModel
    rows: CodedRows
    """Those that it trains on."""
    preparation: Preparation
    gradient_weight: float


class PreparedPack:
    """Each array is made when it is first asked for.

    Use it under `jax.enable_x64` if its runs are in float64.
    """

    def __init__(
        self, sweep: Sweep, pack: Pack, spec: ProgramSpec, program: Program, starts: StartingWeights
    ) -> None:
        self.sweep, self.program = sweep, program
        self._pack, self._spec, self._starts = pack, spec, starts
        self.wide = sweep.architecture(spec.run)
        """The model that the program trains, in which each run's own is padded."""
        self._training_sets: dict[tuple, tuple[CodedRows, Preparation]] = {}

    @cached_property
    def runs(self) -> list[PreparedRun]:
        return [self._prepared(self.sweep.trials[name]) for name in self._pack.runs]

    @cached_property
    def jobs(self) -> Job:
        return _stacked([self._job(prepared) for prepared in self.runs])

    @cached_property
    def first_state(self) -> TrainState:
        variables = _stacked([self._first_variables(prepared) for prepared in self.runs])
        return self.program.start(variables, self.jobs)

    @cached_property
    def has_standing_terms(self) -> bool:
        """Whether the model adds a penalty of its own to the objective."""
        terms = self.program.trainer.problem.standing_terms
        return jax.eval_shape(terms, self.wide.shapes).size > 0

    def compile(self) -> None:
        """It runs nothing on the devices, so another pack may be training there."""
        variables = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((len(self.runs), *leaf.shape), leaf.dtype),
            self.wide.shapes,
        )
        states = self.program.state_shapes(variables, self.jobs)
        self.program.compiled(states, self.jobs, self.program.whole_lanes(self._pack.lanes))

    def resumed_state(self, checkpoints: Checkpoints) -> TrainState:
        saved = checkpoints.latest()
        hosts.barrier()  # all have read the checkpoint before any is written
        return restored_state(self.first_state, saved[0]) if saved else self.first_state

    def module(self, number: int, variables: Weights) -> "nnx.Module":
        """The model of the run at this place, in scaled units, from its solver's variables."""
        model = self.runs[number].model
        flat = model.narrow.flattened(model.weights(variables))
        return model.narrow.module(model.narrow.unflattened(*flat))

    def _prepared(self, run: Run) -> PreparedRun:
        gain = self.program.trainer.solver.output_gain
        model = PaddedModel(self.sweep.architecture(run), self.wide, gain)
        rows, preparation = self._training_set(run)
        if run.fold is not None:  # it keeps the scaling of all, as the other candidates do
            rows = rows.at(self.sweep.folds(run) != run.fold)
        gradient_weight = run.gradient_weight
        if gradient_weight is None:
            gradient_weight = preparation.balanced_weight(rows)
        return PreparedRun(run, model, rows, preparation, gradient_weight)

    def _training_set(self, run: Run) -> tuple[CodedRows, Preparation]:
        """Runs with the same rows share them. Weights to start from bring their own scaling."""
        data, by_channel = self.sweep.data(run), self.sweep.kinds[run.kind].is_users
        key = data, by_channel, run.samples, run.seed, run.range, run.init_from, run.init_run
        if key not in self._training_sets:
            rows = data.training_rows(run.samples, run.seed)
            start = self._starts.of(run)
            scaling = (
                Scaling(*start.scaling) if start else data.scaling(rows, run.range, by_channel)
            )
            self._training_sets[key] = rows, Preparation(data.encoding(run.range), scaling)
        return self._training_sets[key]

    def _first_variables(self, prepared: PreparedRun) -> Weights:
        run, model = prepared.run, prepared.model
        if start := self._starts.of(run):
            return model.variables(model.narrow.unflattened(start.params, start.state))
        return model.variables(model.narrow.first_weights(run.seed))

    def _job(self, prepared: PreparedRun) -> Job:
        run, model, rows, preparation, gradient_weight = prepared
        sweep, validation = self.sweep, self.sweep.data(run).validation
        batch_of = partial(
            preparation.batch,
            dtype=self.wide.dtype,
            gradient_weight=gradient_weight,
            reduces_forces=sweep.reduces_forces(run),
        )
        batch = batch_of(rows)
        if sweep.rows(run) > run.samples:
            batch = augmented_batch(batch, *sweep.symmetry(run).reps)
        if sweep.kinds[run.kind].pads:
            batch = _padded(batch, self._pack.rows)
        return make_job(
            with_steps(run, len(rows.x)),  # a fold has fewer
            self.program.trainer.solver,
            batch,
            batch_of(validation) if validation else None,
            penalty=float(run.penalty) * model.path_factor if self._spec.is_penalised else None,
            scales=model.scales(),
            mean_field_width=model.narrow.mean_field_width,
            epochs=run.epochs,
            warmup=run.warmup or None,
            ema=run.ema or None,
        )


def _padded(batch: Batch, rows: int) -> Batch:
    used = batch.size
    if rows > used:
        extra = [(0, rows - used), (0, 0), (0, 0)]
        batch = batch.map_rows(lambda leaf: np.pad(leaf, extra[: leaf.ndim]))
    return batch._replace(used=np.array(used, np.int32))


def _stacked(trees: list[PyTree]) -> PyTree:
    if len(trees) == 1:  # a run too large for company is not copied
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], trees[0])
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
