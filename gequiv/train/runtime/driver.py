"""Run a compiled program in short chunks. Between them it reports, saves, and may stop."""

import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter

import jax
import numpy as np

from gequiv import hosts
from gequiv.errors import InputError, Interrupted, LimitError
from gequiv.memory import is_out_of_memory
from gequiv.store.checkpoints.state import RUNNING, TrainState, Weights
from gequiv.train.problem.job import Job
from gequiv.train.records.events import Watcher
from gequiv.train.records.history import Cadence
from gequiv.train.runtime.devices import place
from gequiv.train.runtime.feed import Feed
from gequiv.train.runtime.program import Program
from gequiv.train.runtime.replay import Replay
from gequiv.train.runtime.signals import Abandoned, await_array

CHUNK_SECONDS = 0.5
VOTES = 5


@dataclass
class Driver:
    """Trains a pack. Its state lives on the host, and `lanes` runs are on the devices at a time."""

    program: Program
    jobs: Job
    state: TrainState
    lanes: int
    save: Callable[[TrainState], None] | None = None
    checkpoint_every: float = float("inf")
    stop: threading.Event = field(default_factory=threading.Event)
    feed: Feed | None = None
    """Where the rows come from, if the jobs hold only their shapes. It serves one lane."""
    watcher: Watcher | None = None
    on_progress: Callable[[float], None] = lambda share: None
    on_shrink: Callable[[int], None] = lambda lanes: None
    _saved_at: float = field(default_factory=time.monotonic, init=False)

    def run(self) -> TrainState:
        self.state = jax.tree.map(np.array, self.state)
        while len(waiting := np.flatnonzero(self.state.status == RUNNING)):
            # A run keeps its lane and its neighbours, whenever it is resumed.
            lanes = self.program.whole_lanes(self.lanes)
            try:
                self._train(int(waiting[0]) // lanes * lanes, lanes)
            except Abandoned:
                if self.save is not None:
                    self.save(self.state)
                raise
            except (jax.errors.JaxRuntimeError, ValueError) as error:  # XLA raises either
                if isinstance(error, InputError) or not is_out_of_memory(error):
                    raise
                self._shrink(lanes, str(error)[:200])
        return self.state

    def _shrink(self, lanes: int, cause: str) -> None:
        # Other processes cannot be told in the middle of a step.
        if lanes <= self.program.layout.multiple or jax.process_count() > 1:
            raise LimitError(
                f"The training does not fit in the device's memory ({cause}). Set a smaller "
                "batch_size, or use fewer samples or a narrower net."
            ) from None
        self.lanes = (lanes + 1) // 2
        warnings.warn(f"Out of device memory; training {self.lanes} runs at a time.", stacklevel=2)
        self.on_shrink(self.lanes)

    def _train(self, first: int, lanes: int) -> None:
        """Take the runs from number `first` on to their end."""
        advance = self.program.compiled(self.state, self.jobs, lanes)
        runs = slice(first, min(first + lanes, len(self.jobs.steps)))
        states, jobs = self.program.placed(self.state, self.jobs, runs, lanes)
        step = int(self.state.step[runs][self.state.status[runs] == RUNNING].min())
        jobs, limit = self._fed(jobs, step)
        cadences = self._cadences(runs) if self.watcher else []
        chunk, pauses = 1, False
        while True:
            began, until = time.monotonic(), min(step + chunk, limit)
            after = self._awaited(runs, states, advance(states, jobs, np.int32(until)))
            replay, states = Replay(advance, jobs, states, after, until), after
            growth = min(16, CHUNK_SECONDS / max(time.monotonic() - began, 1e-6))
            chunk = int(min(max(1, (until - step) * growth), 2**24))
            step = until
            progress = self._progress(runs, states)
            failure = None
            is_running = bool((progress.status == RUNNING).any())
            try:  # users' code runs here, and whatever it raises must not cost the work done
                if self.watcher:
                    self.watcher(first, progress, cadences, partial(_asked, replay))
                if is_running and step == limit:
                    jobs, limit = self._fed(jobs, step)
            except BaseException as error:
                failure = error
            if self.watcher and (pauses := pauses or replay.needs_pauses):
                chunk = min([chunk, *_steps_to_records(progress, cadences)])
            is_due = time.monotonic() - self._saved_at >= self.checkpoint_every
            votes = _voted(replay, chunk, is_running, is_due, self.stop.is_set(), bool(failure))
            del replay  # it holds a second state
            chunk = int(votes[:, 0].min())
            is_running, is_due, stopping, failed = votes[:, 1:].max(axis=0)
            if is_due or stopping or failed or not is_running:
                self._keep(runs, hosts.fetch(states))
            if not failed and not is_running and not (self.state.status == RUNNING).any():
                return
            if (is_due or stopping or failed) and self.save is not None:
                self.save(self.state)
                self._saved_at = time.monotonic()
            if failed:
                raise failure or Interrupted("Stopped, since another process met an error.")
            if stopping:
                raise Interrupted("Stopped on a signal, after saving a checkpoint.")
            if not is_running:
                return

    def _cadences(self, runs: slice) -> list[Cadence]:
        jobs = (jax.tree.map(itemgetter(run), self.jobs) for run in range(runs.start, runs.stop))
        return [self.program.trainer.cadence(job) for job in jobs]

    def _awaited(self, runs: slice, before: TrainState, after: TrainState) -> TrainState:
        """`after`, once it is computed. If a signal cannot wait for that, `before` is kept."""
        try:
            if not jax.tree.leaves(before)[0].is_deleted():
                await_array(after.step)  # type: ignore[arg-type]
        except Abandoned:
            self._keep(runs, hosts.fetch(before))
            raise
        return jax.block_until_ready(after)

    def _fed(self, jobs: Job, step: int) -> tuple[Job, int]:
        """The jobs with the rows for this step, and the step up to which those rows last."""
        last = int(self.jobs.steps.max())
        if self.feed is None:
            return jobs, last
        rows, end = self.feed.window(step)
        shardings = jax.tree.map(lambda leaf: leaf.sharding, jobs.rows)
        rows = place(rows.map_rows(lambda leaf: leaf[None]), shardings)
        return jobs._replace(rows=rows), min(end, last)

    def _progress(self, runs: slice, states: TrainState) -> TrainState:
        """The small arrays of these runs' states, on the host. It moves the progress bar too."""
        small = states._replace(weights=Weights(()), solver_state=(), best=None, average=None)
        small = jax.tree.map(itemgetter(slice(runs.stop - runs.start)), hosts.fetch(small))
        steps, status = np.array(self.state.step), np.array(self.state.status)
        steps[runs], status[runs] = small.step, small.status
        self.on_progress(float(np.where(status == RUNNING, steps / self.jobs.steps, 1).mean()))
        return small

    def _keep(self, runs: slice, states: TrainState) -> None:
        def assign(whole: np.ndarray, part: np.ndarray) -> None:
            whole[runs] = part[: runs.stop - runs.start]

        jax.tree.map(assign, self.state, states)


def _steps_to_records(states: TrainState, cadences: list[Cadence]) -> list[int]:
    runs = zip(cadences, states.step, states.status, strict=True)
    return [int(cadence.due(step) - step) for cadence, step, status in runs if status == RUNNING]


def _asked(replay: Replay, step: int) -> Weights:
    """For the primary's callbacks. The other hosts are waiting in `_voted`, and join in."""
    hosts.gather(step, *[0] * VOTES)
    return replay.weights(step)


def _voted(replay: Replay, *votes: int) -> np.ndarray:
    """(hosts, `VOTES`), once the primary's callbacks have asked for all the weights they want."""
    while step := int((gathered := hosts.gather(0, *votes))[0, 0]):
        replay.weights(step)
    return gathered[:, 1:]
