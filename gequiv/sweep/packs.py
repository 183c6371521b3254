"""Train one pack: build its arrays, resume or start it, and store what came of each run."""

import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from gequiv.data.dataset import Rows
from gequiv.data.scaling import Scaling
from gequiv.errors import Interrupted
from gequiv.ops.platform import all_devices, home_device
from gequiv.sweep import outcomes
from gequiv.sweep.metrics import Evaluator
from gequiv.sweep.nets import Embedding, first_weights, parameter_count, unflattened
from gequiv.sweep.outcomes import Outcome, Weights
from gequiv.sweep.plan import Pack, template
from gequiv.sweep.runs import Run
from gequiv.sweep.study import Study
from gequiv.train import hosts, solvers, storage
from gequiv.train.checkpoints import Checkpoints
from gequiv.train.driver import Driver
from gequiv.train.learners import NetLearner
from gequiv.train.loop import DONE, State, Trainer, solver_for
from gequiv.train.objective import Job
from gequiv.train.program import MIN_SHARED_WORK, Program


@dataclass(frozen=True)
class Shape:
    """What a compiled program is specific to."""

    run: Run
    rows: int
    is_penalised: bool
    is_lone: bool

    @classmethod
    def of(cls, study: Study, pack: Pack) -> "Shape":
        runs = [study.trials[name] for name in pack.runs]
        penalised = any(run.penalty for run in runs)
        return cls(template(study, runs[0], pack.width), pack.rows, penalised, len(runs) == 1)

    def __str__(self) -> str:
        run = self.run
        batch = f"batches of {run.batch_size:,}" if run.batch_size else f"{self.rows:,} rows"
        net = f"{run.kind}, width {run.width}, depth {run.depth}, {run.activation}"
        return f"{net}, {run.optimizer}, {batch}"

    def implementation(self, study: Study) -> str:
        with jax.enable_x64(self.run.dtype == "float64"):
            rows = self.run.batch_size or self.rows
            return study.net(self.run).implementation_for(rows, first_order=True)

    def trainer(self, study: Study) -> Trainer:
        run, spaces = self.run, study.spaces
        drawn = run.kind == "augmented" and run.batch_size is not None
        return Trainer(
            NetLearner(study.net(run), study.loss, run.plus_one),
            solver_for(run.optimizer, run.schedule),
            run.batch_size,
            early_stopping=run.patience is not None,
            augmentation=(spaces.rep_in, spaces.rep_out) if drawn else None,
        )

    def program(self, study: Study) -> Program:
        work = (self.run.batch_size or self.rows) * study.net(self.run).neurons
        devices = [home_device()] if self.is_lone and work < MIN_SHARED_WORK else all_devices()
        return Program(self.trainer(study), devices, lone=self.is_lone)


@dataclass(eq=False)
class PackWork:
    """Use it under `jax.enable_x64` if its runs are in float64."""

    study: Study
    pack: Pack
    shape: Shape
    program: Program
    start_of: Callable[[Run], Weights | None]

    def __post_init__(self) -> None:
        self._runs = [self.study.trials[name] for name in self.pack.runs]
        self._wide = self.study.net(self.shape.run)
        self._sets: dict[tuple, tuple[Rows, Scaling]] = {}

    @cached_property
    def jobs(self) -> Job:
        return _stacked([self._job(run) for run in self._runs])

    @cached_property
    def first_state(self) -> State:
        def params(run: Run) -> Any:
            net, start = self.study.net(run), self.start_of(run)
            own = first_weights(net, run.seed) if start is None else unflattened(net, start.flat)
            return self._embedding(run).padded(own)

        return self.program.start(_stacked(list(map(params, self._runs))), (), self.jobs)

    def compile(self) -> None:
        lanes = -(-self.pack.lanes // self.program.multiple) * self.program.multiple
        self.program.compiled(self.first_state, self.jobs, lanes)

    def train(self, checkpoints: Checkpoints, stop: threading.Event, **hooks: Any) -> State:
        state = self.first_state
        if saved := checkpoints.latest():
            state = storage.filled(state, saved[0], "state")
        hosts.gather(0)  # all have read the checkpoint before any is written
        return Driver(
            *(self.program, self.jobs, state, self.pack.lanes),
            save=partial(_save, checkpoints),
            checkpoint_every=self.study.config.train.checkpoint_every,
            stop=stop,
            **hooks,
        ).run()

    def finish(
        self, states: State, checkpoints: Checkpoints, evaluator: Evaluator, stop: threading.Event
    ) -> dict[str, Outcome]:
        """Evaluate each run, and write the pack's last checkpoint. Gives the outcomes by id."""
        found, weights = {}, []
        for number, run in enumerate(self._runs):
            if number % 16 == 15 and hosts.gather(stop.is_set()).any():
                _save(checkpoints, states)
                raise Interrupted
            state, job = jax.tree.map(lambda leaf, i=number: leaf[i], (states, self.jobs))
            found[run.id] = self._outcome(run, state, job, evaluator)
            weights.append(Weights(self._embedding(run).own(state.params), self._set(run)[1]))
        note = {"outcomes": {name: asdict(outcome) for name, outcome in found.items()}}
        checkpoints.save(outcomes.stored(weights), note)
        return found

    def _outcome(self, run: Run, state: State, job: Job, evaluator: Evaluator) -> Outcome:
        history = np.column_stack([state.history_steps, state.history])[state.history_steps > 0]
        if state.status != DONE:
            return Outcome("diverged", {}, history.tolist())
        (rows, scaling), net = self._set(run), self.study.net(run)
        params = jax.tree.map(np.multiply, state.params, job.gain)
        with np.errstate(over="ignore", invalid="ignore"):
            metrics = evaluator.metrics(self._wide, params, scaling, rows, run.plus_one)
        metrics["path_norm"] *= self._embedding(run).path_factor ** 0.5
        metrics |= {"parameters": parameter_count(net), "neurons": net.neurons}
        if np.isnan(metrics["train_mse"]):
            return Outcome("diverged", {}, history.tolist())
        return Outcome("done", metrics, history.tolist())

    def _embedding(self, run: Run) -> Embedding:
        return Embedding(self.study.net(run), self._wide, solvers.output_gain(run.optimizer))

    def _set(self, run: Run) -> tuple[Rows, Scaling]:
        """A run's training rows and scaling. Weights to start from bring their own scaling."""
        key = run.samples, run.seed, run.init_from, run.init_run
        if key not in self._sets:
            data, start = self.study.dataset, self.start_of(run)
            x, y = data.training_rows(run.samples, run.seed)
            how = data.rep_in, data.rep_out, str(data.config.scale), data.task
            scaling = start.scaling if start else Scaling.fit(x, y, *how)
            self._sets[key] = (x, y), scaling
        return self._sets[key]

    def _job(self, run: Run) -> Job:
        data, real = self.study.dataset, np.dtype(run.dtype).type
        (rows, scaling), embedding = self._set(run), self._embedding(run)

        def scaled(x: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
            x, y = (x - scaling.x_shift) / scaling.x_scale, (y - scaling.y_shift) / scaling.y_scale
            return x.astype(real), y.astype(real)

        x, y = scaled(*rows)
        if self.study.rows(run) > run.samples:
            x, y = data.rep_in.orbit(x), data.rep_out.orbit(y)
            x, y = (side.reshape(-1, side.shape[-1]).astype(real) for side in (x, y))
        padding = ((0, self.pack.rows - len(x)), (0, 0))
        rate = solvers.step_size(
            run.optimizer, run.learning_rate, run.width if run.is_mean_field else None
        )
        return Job(
            x=np.pad(x, padding),
            y=np.pad(y, padding),
            count=np.int32(len(x)),
            validation=None if data.validation is None else scaled(*data.validation),
            steps=np.int32(run.steps),
            patience=np.int32(run.patience or 0),
            learning_rate=real(rate),
            weight_decay=real(run.weight_decay),
            penalty=real(float(run.penalty) * embedding.path_factor)
            if self.shape.is_penalised
            else None,
            seed=np.uint32(run.seed),
            gain=embedding.gain(),
        )


def _save(checkpoints: Checkpoints, state: State) -> None:
    checkpoints.save(storage.named(state, "state"), {})


def _stacked(trees: list) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
