"""A trainer compiled for a pack of runs and a set of devices."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gequiv import hosts
from gequiv.device.compiling import compile_thriftily, temporary_bytes
from gequiv.device.platform import host_device
from gequiv.device.profile import profile
from gequiv.jax_tools.convolutions import with_features_last
from gequiv.jax_tools.types import Device
from gequiv.memory import require_bytes
from gequiv.signature.reuse import ReusedJit
from gequiv.store.checkpoints.state import DONE, TrainState, Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.job import Job
from gequiv.train.records.history import SLOTS, slots_for
from gequiv.train.runtime.devices import OverRuns, WithinRun, place
from gequiv.train.runtime.loop import Trainer
from gequiv.train.runtime.signals import await_call

MAX_SPARED_BYTES = 2**28
"""A state up to this size outlives the call that advances it, so that call can be abandoned."""

Advance = Callable[[TrainState, Job, np.int32], TrainState]


class Program:
    """`start` and `advance` for arguments with a leading axis of runs.

    Runs are dealt out to `devices`. Each takes its runs in turn if it is a CPU, and side by side
    otherwise. If the problem has a `Sharing`, its devices work on one run at a time instead.
    """

    def __init__(self, trainer: Trainer, devices: Sequence[Device]) -> None:
        self.trainer, sharing = trainer, trainer.problem.sharing
        self.layout = WithinRun(sharing, trainer.batches) if sharing else OverRuns(devices)
        with jax.default_device(host_device()):
            self._starts = {slots: ReusedJit(_start_runs, trainer, slots) for slots in SLOTS}
        self._compiled: dict[tuple[int, int], Advance] = {}
        self._lock = threading.Lock()

    def whole_lanes(self, lanes: int) -> int:
        """`lanes`, rounded up so that every device has as many."""
        return -(-lanes // self.layout.multiple) * self.layout.multiple

    def state_shapes(self, weights: Weights, jobs: Job) -> TrainState:
        return jax.eval_shape(partial(_start_runs, self.trainer, slots_for(jobs)), weights, jobs)

    def start(self, weights: Weights, jobs: Job) -> TrainState:
        """The first state, on the host."""
        jobs = jobs._replace(rows=Batch(None, None), validation=None)
        slots = slots_for(jobs)
        if isinstance(self.layout, WithinRun):  # the state may be too large for one device
            shardings = self.layout.of_state(self.state_shapes(weights, jobs))
            start = ReusedJit(_start_runs, self.trainer, slots, out_shardings=shardings)
            return hosts.fetch(start(place(weights, shardings.weights), jobs))
        with jax.default_device(host_device()):
            return jax.device_get(self._starts[slots](weights, jobs))

    def placed(
        self, states: TrainState, jobs: Job, runs: slice, lanes: int
    ) -> tuple[TrainState, Job]:
        """These runs on the devices. Spare lanes get a copy of the first, marked as done."""
        count, layout = runs.stop - runs.start, self.layout
        numbers = runs if count == lanes else np.r_[runs, [runs.start] * (lanes - count)]
        states = jax.tree.map(lambda leaf: leaf[numbers].copy(), states)
        states.status[count:] = DONE  # type: ignore[index]
        jobs = jax.tree.map(itemgetter(numbers), jobs)
        return place(states, layout.of_state(states)), place(jobs, layout.of_job(jobs))

    def compiled(self, states: TrainState, jobs: Job, lanes: int) -> Advance:
        """`advance` for `lanes` runs shaped like these. Threads that ask together compile once."""
        sizes = lanes, states.history.shape[1]
        with self._lock:
            if sizes not in self._compiled:
                self._compiled[sizes] = self._compile(states, jobs, lanes)
            return self._compiled[sizes]

    def _compile(self, states: TrainState, jobs: Job, lanes: int) -> Advance:
        def build(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
            return await_call(partial(compile_thriftily, lowered, profile().overlaps_kernels))

        advance, shapes = self._advance(states, jobs, lanes)
        with self.layout.active():
            compiled = advance.compiled(*shapes, build=build)
        if profile().uses_host_memory:
            # An accelerator refuses what it cannot hold. A system may grant it, and then kill.
            advice = "Use a smaller model, fewer rows or a batch_size, or another optimizer."
            require_bytes(temporary_bytes(compiled), "A step of this training", advice)
        return compiled

    def lowered(self, states: TrainState, jobs: Job, lanes: int) -> jax.stages.Lowered:
        """What `compiled` compiles. Nothing is put on the devices, so they may be absent."""
        advance, shapes = self._advance(states, jobs, lanes)
        with self.layout.active():
            return advance.jitted.lower(*shapes)

    def _advance(self, states: TrainState, jobs: Job, lanes: int) -> tuple[ReusedJit, tuple]:
        """The function for `lanes` runs, and the shapes of its arguments."""
        layout = self.layout
        states, jobs = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((lanes, *leaf.shape[1:]), leaf.dtype), (states, jobs)
        )
        kept = layout.of_state(states)
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(states))
        advance = ReusedJit(
            _advance_runs,
            self.trainer,
            layout.mesh if layout.multiple > 1 else None,
            in_shardings=(kept, layout.of_job(jobs), NamedSharding(layout.mesh, PartitionSpec())),
            out_shardings=kept,
            donate_argnums=(0,) if size > MAX_SPARED_BYTES else (),
        )
        return advance, (states, jobs, jax.ShapeDtypeStruct((), np.int32))


def _start_runs(trainer: Trainer, slots: int, weights: Weights, jobs: Job) -> TrainState:
    return jax.vmap(partial(trainer.start, slots=slots))(weights, jobs)


def _advance_runs(
    trainer: Trainer, mesh: Mesh | None, states: TrainState, jobs: Job, until: jax.Array
) -> TrainState:
    """The runs are dealt out to the devices of any `mesh`."""
    if mesh is not None:
        runs = PartitionSpec(*mesh.axis_names)
        return jax.shard_map(
            partial(_advance_runs, trainer, None),
            mesh=mesh,
            in_specs=(runs, runs, PartitionSpec()),
            out_specs=runs,
            check_vma=False,
        )(states, jobs, until)
    advance: Callable = trainer.advance
    if profile().wants_features_last:
        advance = partial(with_features_last, advance)
    if len(jobs.steps) == 1:
        state, job = jax.tree.map(itemgetter(0), (states, jobs))
        return jax.tree.map(lambda leaf: leaf[None], advance(state, job, until))
    if profile().trains_runs_in_turn:
        return jax.lax.map(lambda run: advance(run[0], run[1], until), (states, jobs))
    return jax.vmap(advance, (0, 0, None))(states, jobs, until)
