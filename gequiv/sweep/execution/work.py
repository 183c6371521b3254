"""One pack's work: its arrays, its first or last state, and what came of each run."""

import threading
from dataclasses import astuple
from functools import cached_property, partial
from operator import itemgetter

import jax
import numpy as np

from gequiv import hosts
from gequiv.datasets.rows import CodedRows
from gequiv.datasets.scaling import Scaling
from gequiv.errors import Interrupted
from gequiv.jax_tools.types import PyTree
from gequiv.models.embedding import Embedding
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.manifest import Pack
from gequiv.store.outcomes import Outcome, Trained, outcomes_note, trained_arrays
from gequiv.store.runs import Run
from gequiv.store.state import DONE, TrainState, Weights, restored_state, state_arrays
from gequiv.sweep.execution.images import images
from gequiv.sweep.execution.metrics import Evaluator, TrainedModel
from gequiv.sweep.execution.preparation import Preparation
from gequiv.sweep.execution.starts import Starts
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.job import Job
from gequiv.train.runtime.loop import BLOW_UP
from gequiv.train.runtime.program import Program
from gequiv.train.settings import make_job


class PackWork:
    """Use it under `jax.enable_x64` if its runs are in float64."""

    def __init__(
        self, sweep: Sweep, pack: Pack, spec: ProgramSpec, program: Program, starts: Starts
    ) -> None:
        self._sweep, self._pack, self._spec = sweep, pack, spec
        self._program, self._starts = program, starts
        self._wide, gain = sweep.architecture(spec.run), program.trainer.solver.output_gain
        self._runs = [sweep.trials[name] for name in pack.runs]
        self._embeddings = {
            run: Embedding(sweep.architecture(run), self._wide, gain) for run in self._runs
        }
        self._sets: dict[tuple, tuple[CodedRows, Preparation]] = {}

    @cached_property
    def jobs(self) -> Job:
        return _stacked([self._job(run) for run in self._runs])

    @cached_property
    def first_state(self) -> TrainState:
        return self._program.start(self._first_variables, self.jobs)

    @cached_property
    def _first_variables(self) -> Weights:
        return _stacked(list(map(self._variables, self._runs)))

    def compile(self) -> None:
        """It runs nothing on the devices, so another pack may be training there."""
        program = self._program
        shapes = program.state_shapes(self._first_variables, self.jobs)
        program.compiled(shapes, self.jobs, program.whole_lanes(self._pack.lanes))

    def resumed_state(self, checkpoints: Checkpoints) -> TrainState:
        saved = checkpoints.latest()
        hosts.barrier()  # all have read the checkpoint before any is written
        return restored_state(self.first_state, saved[0]) if saved else self.first_state

    def finish(
        self,
        states: TrainState,
        checkpoints: Checkpoints,
        evaluator: Evaluator,
        stop: threading.Event,
    ) -> dict[str, Outcome]:
        """Evaluate each run, and write the pack's last checkpoint. Gives the outcomes by id."""
        found, models = {}, []
        for number, (run, state) in enumerate(zip(self._runs, states.unstacked(), strict=True)):
            if number % 16 == 15 and hosts.on_any(stop.is_set()):
                checkpoints.save(state_arrays(states), {})
                raise Interrupted
            job, embedding = jax.tree.map(itemgetter(number), self.jobs), self._embeddings[run]
            found[run.id] = self._outcome(run, state, job, evaluator)
            arrays = embedding.own.flattened(embedding.weights(state.result))
            models.append(Trained(*arrays, astuple(self._set(run)[1].scaling)))
        checkpoints.save(trained_arrays(models), outcomes_note(found))
        return found

    def _outcome(self, run: Run, state: TrainState, job: Job, evaluator: Evaluator) -> Outcome:
        records = np.column_stack([state.history_steps, state.history[:, :2]])
        records = records[state.history_steps > 0]
        diverged = Outcome("diverged", {}, records.tolist())
        if state.status != DONE:
            return diverged
        (rows, preparation), embedding = self._set(run), self._embeddings[run]
        data, moved = self._sweep.dataset, None
        weights = jax.device_put(job.effective(state.result))
        trial = TrainedModel(self._wide, weights, preparation)
        if self._sweep.kinds[run.kind].augments:
            moved = images(len(rows.x), data.rep_in, data.rep_out, self._sweep.rows(run))
        with np.errstate(over="ignore", invalid="ignore"):
            metrics = evaluator.metrics(trial, rows, moved, self._gradient_weight(run))
            parity = evaluator.parity(trial)
            norm = self._wide.path_norm(weights, run.plus_one)
        norm = norm and norm * embedding.path_factor**0.5
        charge = float(run.penalty) * norm * norm if run.penalty and norm else 0.0
        if self._has_standing_terms:
            standing = self._program.trainer.problem.standing_terms(weights)
            charge += float(np.square(np.asarray(standing, float)).sum())
        more = {
            "objective": metrics.pop("train_loss") + charge,
            "path_norm": norm,
            "parameters": embedding.own.parameter_count,
            "neurons": embedding.own.neurons,
        }
        metrics |= {name: value for name, value in more.items() if value is not None}
        # A deep net's norm overflows with ordinary weights too.
        sizes = (np.abs(leaf).max(initial=0) for leaf in jax.tree.leaves(state.result.params))
        if np.isnan(metrics["train_mse"]) or (norm == np.inf and max(sizes) > BLOW_UP):
            return diverged
        return Outcome("done", metrics, records.tolist(), parity)

    @cached_property
    def _has_standing_terms(self) -> bool:
        terms = self._program.trainer.problem.standing_terms
        return jax.eval_shape(terms, self._wide.shapes).size > 0

    def _variables(self, run: Run) -> Weights:
        embedding, start = self._embeddings[run], self._starts.of(run)
        if start is None:
            return embedding.variables(embedding.own.first_weights(run.seed))
        return embedding.variables(embedding.own.unflattened(start.params, start.state))

    def _set(self, run: Run) -> tuple[CodedRows, Preparation]:
        """A run's training rows and scaling. Weights to start from bring their own scaling."""
        key = run.samples, run.seed, run.range, run.init_from, run.init_run
        if key not in self._sets:
            data, start = self._sweep.dataset, self._starts.of(run)
            rows = data.training_rows(run.samples, run.seed)
            how = data.rep_in, data.rep_out, str(data.config.scale), data.task
            x = (encoding := data.encoding(run.range)).inputs(rows.x)
            scaling = Scaling(*start.scaling) if start else Scaling.fit(x, rows.y, *how)
            self._sets[key] = rows, Preparation(encoding, scaling)
        return self._sets[key]

    def _gradient_weight(self, run: Run) -> float:
        rows, preparation = self._set(run)
        given = run.gradient_weight
        return preparation.balanced_weight(rows) if given is None else given

    def _job(self, run: Run) -> Job:
        data, (rows, preparation) = self._sweep.dataset, self._set(run)
        embedding = self._embeddings[run]
        how = run.dtype, self._gradient_weight(run), self._sweep.reduces_forces(run)
        batch = preparation.batch(rows, *how)
        if (order := self._sweep.rows(run) // run.samples) > 1:
            x, y = data.rep_in.orbit(batch.x), data.rep_out.orbit(batch.y)
            x, y = (side.reshape(-1, side.shape[-1]).astype(run.dtype) for side in (x, y))
            copies = batch.map_rows(partial(np.repeat, repeats=order, axis=0))
            if copies.derivatives:
                elements = np.tile(np.arange(order), run.samples)
                copies = jax.device_get(copies.moved(elements, data.rep_in, data.rep_out))
            batch = copies._replace(x=x, y=y)
        if self._sweep.kinds[run.kind].pads:
            batch = _padded(batch, self._pack.rows)
        return make_job(
            run,
            self._program.trainer.solver,
            batch,
            data.validation and preparation.batch(data.validation, *how),
            penalty=float(run.penalty) * embedding.path_factor if self._spec.is_penalised else None,
            scales=embedding.scales(),
            mean_field_width=embedding.own.mean_field_width,
        )


def _padded(batch: Batch, rows: int) -> Batch:
    extra = [(0, rows - batch.size), (0, 0), (0, 0)]
    if rows > (used := batch.size):
        batch = batch.map_rows(lambda leaf: np.pad(leaf, extra[: leaf.ndim]))
    return batch._replace(used=np.array(used, np.int32))


def _stacked(trees: list[PyTree]) -> PyTree:
    if len(trees) == 1:  # a run too large for company is not copied
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], trees[0])
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
