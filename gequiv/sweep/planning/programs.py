"""What runs must have in common to share a compiled program."""

import hashlib
import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import jax

from gequiv.device.platform import all_devices, home_device
from gequiv.jax_tools.types import Device
from gequiv.store.files import Json
from gequiv.store.run_directory.manifest import Pack
from gequiv.store.run_directory.runs import NO_OPTIONS, Run
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.problem.batch import FullBatch, Minibatches
from gequiv.train.problem.sharing import Sharing
from gequiv.train.runtime.loop import Trainer
from gequiv.train.runtime.program import Program
from gequiv.train.solvers import solver_for


def widened(run: Run, width: int) -> Run:
    """The same kind of net at another width."""
    if not run.orbits:
        return replace(run, width=width)
    orbits = [o | {"count": o["count"] * width // run.width} for o in json.loads(run.orbits)]
    return replace(run, width=width, orbits=json.dumps(orbits))


def _compiled_in(sweep: Sweep, run: Run) -> Run:
    """The run, less its sizes and the settings that are data to its program."""
    data: Json = dict.fromkeys(("samples", "steps", "seed", "penalty", "weight_decay"), 0)
    data |= dict.fromkeys(
        ("learning_rate", "barron_norm", "init_from", "init_run", "range", "fold", "group", "noise")
    )
    data["data_options"] = NO_OPTIONS
    data["gradient_weight"] = 1.0 if sweep.directions(run) else None
    # Only whether these are set is compiled in.
    data |= {key: 1 for key in ("patience", "epochs", "warmup", "ema") if getattr(run, key)}
    return replace(widened(run, 0), batch_size=sweep.batch_size(run), **data)


def family(sweep: Sweep, run: Run) -> Hashable:
    """Equal for runs that differ only in data, in numbers, and in what padding can make up for."""
    kind, reps = sweep.kinds[run.kind], sweep.symmetry(run).reps
    settings = _compiled_in(sweep, run), *(rep.dim if kind.ignores_group else rep for rep in reps)
    if not kind.pads:
        return settings, run.width, sweep.rows(run), sweep.in_training(run).behaviour
    return settings, *(orbit["count"] / run.width for orbit in json.loads(run.orbits or "[]"))


@dataclass(frozen=True)
class ProgramSpec:
    """Equal for packs that one program can train."""

    family: Hashable
    width: int
    rows: int
    is_penalised: bool
    is_lone: bool
    tuned_implementation: str | None
    tile: int | None
    """These two are what was tuned for this kind of device, if anything was."""
    run: Run = field(compare=False)
    """One of its runs, at its width."""
    batch_size: int | None = field(compare=False)

    @classmethod
    def of(cls, sweep: Sweep, pack: Pack) -> Self:
        runs = [sweep.trials[name] for name in pack.runs]
        choice = pack.tuned
        if choice and choice.device != home_device().device_kind:
            choice = None
        return cls(
            family=family(sweep, runs[0]),
            width=pack.width,
            rows=pack.rows,
            is_penalised=any(run.penalty for run in runs),
            is_lone=len(runs) == 1,
            tuned_implementation=choice.implementation if choice else None,
            tile=choice.tile if choice else None,
            run=widened(runs[0], pack.width),
            batch_size=sweep.batch_size(runs[0]),
        )

    @property
    def tuned_run(self) -> Run:
        """`run`, with the implementation that it is trained by."""
        implementation = self.tuned_implementation or self.run.implementation
        return replace(self.run, implementation=implementation)

    def key(self, sweep: Sweep) -> str:
        """What a tuning file knows it by, on any machine."""
        reps = sweep.symmetry(self.run).reps
        sizes = self.width, self.rows, self.is_penalised, self.is_lone
        parts = _compiled_in(sweep, self.run).id, *sizes, *(rep.fingerprint for rep in reps)
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        run = self.run
        batch = f"batches of {self.batch_size:,}" if self.batch_size else f"{self.rows:,} rows"
        net = f"{run.kind}, width {run.width}, depth {run.depth}, {run.activation}"
        return f"{net}, {run.optimizer}, {batch}"

    def implementation(self, sweep: Sweep) -> str:
        with jax.enable_x64(self.run.dtype == "float64"):
            return sweep.in_training(self.tuned_run).implementation_for(
                self.batch_size or self.rows
            )

    def trainer(self, sweep: Sweep, sharing: Sharing | None) -> Trainer:
        run = self.tuned_run
        augmentation = sweep.symmetry(run).reps if sweep.kinds[run.kind].augments else None
        size, in_epochs = self.batch_size, run.epochs is not None
        return Trainer(
            replace(sweep.problem(run, self.is_penalised, sharing), tile=self.tile),
            solver_for(run.optimizer),
            Minibatches(size, augmentation, in_epochs) if size else FullBatch(),
            run.schedule,
            early_stopping=run.patience is not None,
        )

    def program(self, sweep: Sweep, devices: Sequence[Device] | None = None) -> Program:
        """For `devices`, or else for this machine's."""
        every, home = (devices, devices[0]) if devices else (all_devices(), home_device())
        work = (self.batch_size or self.rows) * sweep.architecture(self.run).hidden_units
        sharing = Sharing.if_worthwhile(work, every) if self.is_lone else None
        return Program(self.trainer(sweep, sharing), [home] if self.is_lone else every)
