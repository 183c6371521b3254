"""One pack's training program under one choice: compiled, checked, and ready to be timed."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from gequiv.device.timing import relative_gap
from gequiv.jax_tools.types import PyTree
from gequiv.ops.numerics import Numerics
from gequiv.store.checkpoints.state import TrainState
from gequiv.store.run_directory.manifest import Pack
from gequiv.sweep.execution.prepared_pack import PreparedPack
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.runtime.program import MAX_SPARED_BYTES

REFERENCE_ENTRIES = 2**24
"""The reference stores all hidden values of the rows that it gets, so it gets few at a time."""
TOLERANCES = {"float64": (1e-10, 1e-6), "float32": (1e-4, 2e-2), "reduced": (2e-2, 1e-1)}
"""For an objective and its gradient, which jumps where rounding moves a row across a kink."""


class Candidate:
    """Use it under `jax.enable_x64` if its runs are in float64."""

    def __init__(self, sweep: Sweep, pack: Pack, prepared: PreparedPack) -> None:
        """`prepared` may be of any choice, since the arrays of the runs are the same under all."""
        self._sweep, self._prepared = sweep, prepared
        self._runs = len(pack.runs)
        self.spec = ProgramSpec.of(sweep, pack)
        self._program = self.spec.program(sweep)
        self.lanes = self._program.whole_lanes(pack.lanes)

    @cached_property
    def text(self) -> str:
        """Equal for choices that come to the same program."""
        return self._program.lowered(
            self._prepared.first_state, self._prepared.jobs, self.lanes
        ).as_text()

    @property
    def turns(self) -> int:
        """How many times the devices have to be filled to train the whole pack."""
        return -(-self._runs // self.lanes)

    def trainer(self) -> Callable[[int], object]:
        """A function that takes the first steps of as many runs as the devices hold at a time.

        Their arrays stay on the devices for as long as it is kept.
        """
        states, jobs = self._prepared.first_state, self._prepared.jobs
        advance = self._program.compiled(states, jobs, self.lanes)
        first_runs = slice(0, min(self.lanes, self._runs))
        states, jobs = self._program.placed(states, jobs, first_runs, self.lanes)
        is_used_up = sum(leaf.nbytes for leaf in jax.tree.leaves(states)) > MAX_SPARED_BYTES

        def train(steps: int) -> object:
            start = jax.tree.map(jnp.copy, states) if is_used_up else states
            return jax.block_until_ready(advance(start, jobs, np.int32(steps)))

        return train

    def fault(self, reference: PyTree) -> str | None:
        """How the first step's objective or gradient differs from `reference()`, if one does."""
        run = self.spec.run
        is_reduced = Numerics(run.dtype, run.precision).is_reduced
        limits = TOLERANCES["reduced" if is_reduced else run.dtype]
        parts = zip(("objective", "gradient"), self._gradients(self.spec), reference, strict=True)
        for (name, got, wanted), limit in zip(parts, limits, strict=True):
            if not (gap := relative_gap(got, wanted)) <= limit:
                return f"its {name} differs from the reference by {gap:.1e}"
        return None

    def reference(self) -> PyTree:
        """By the formulas as written, at full precision."""
        architecture = self._sweep.in_training(self.spec.run)
        run = replace(
            self.spec.run, implementation=architecture.implementations[0], precision="highest"
        )
        tile = max(8, REFERENCE_ENTRIES // architecture.hidden_units)
        return self._gradients(replace(self.spec, run=run, tile=tile, tuned_implementation=None))

    def _gradients(self, spec: ProgramSpec) -> PyTree:
        """For the pack's first two runs side by side, as an accelerator would take them."""
        trainer = spec.trainer(self._sweep, None)

        def of_run(state: TrainState, job: Job) -> PyTree:
            batch = trainer.batches(job.rows, job.seed, state.step)
            objective = Objective(trainer.problem, job, (), batch, trainer.solver.mode)
            value, gradient = jax.value_and_grad(objective)(state.weights.params)
            return value, ravel_pytree(gradient)[0]

        runs = jax.tree.map(itemgetter(slice(2)), (self._prepared.first_state, self._prepared.jobs))
        return jax.device_get(jax.jit(jax.vmap(of_run))(*runs))
