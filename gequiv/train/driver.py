"""Run a compiled program in short chunks, with checkpoints and a way to stop between them."""

import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from gequiv.errors import Interrupted, LimitError
from gequiv.train import hosts
from gequiv.train.loop import DONE, RUNNING, State
from gequiv.train.objective import Job
from gequiv.train.program import Program

CHUNK_SECONDS = 0.5


@dataclass
class Driver:
    """Trains a pack. Its state lives on the host, and `lanes` runs are on the devices at a time."""

    program: Program
    jobs: Job
    state: State
    lanes: int
    save: Callable[[State], None] | None = None
    checkpoint_every: float = float("inf")
    stop: threading.Event = field(default_factory=threading.Event)
    on_progress: Callable[[float], None] = lambda share: None
    on_shrink: Callable[[int], None] = lambda lanes: None

    def run(self) -> State:
        self.state = jax.tree.map(np.array, self.state)
        self._saved_at = time.monotonic()
        while len(waiting := np.flatnonzero(self.state.status == RUNNING)):
            # A run keeps its lane and its neighbours, whenever it is resumed.
            lanes = -(-self.lanes // self.program.multiple) * self.program.multiple
            try:
                self._train(waiting[0] // lanes * lanes, lanes)
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                self._shrink(lanes)
        return self.state

    def _shrink(self, lanes: int) -> None:
        if lanes <= self.program.multiple:
            raise LimitError(
                "A single run does not fit in the device's memory. Set a smaller batch_size, or "
                "use fewer samples or a narrower net."
            ) from None
        if jax.process_count() > 1:  # the other processes cannot be told in the middle of a step
            raise LimitError("A pack does not fit in memory. Set a smaller batch_size.") from None
        self.lanes = (lanes + 1) // 2
        warnings.warn(f"Out of device memory; training {self.lanes} runs at a time.", stacklevel=2)
        self.on_shrink(self.lanes)

    def _train(self, first: int, lanes: int) -> None:
        numbers = np.arange(first, first + lanes)
        real = numbers < len(self.jobs.steps)
        own = slice(first, first + int(real.sum()))

        def lanes_of(leaf: np.ndarray) -> np.ndarray:
            return leaf[own] if real.all() else leaf[np.where(real, numbers, first)]

        advance = self.program.compiled(self.state, self.jobs, lanes)
        states = jax.tree.map(lambda leaf: lanes_of(leaf).copy(), self.state)
        states.status[~real] = DONE
        until = int(states.step[states.status == RUNNING].min())
        states, jobs = self.program.place((states, jax.tree.map(lanes_of, self.jobs)))
        shares = np.where(self.state.status == RUNNING, self.state.step / self.jobs.steps, 1.0)
        chunk = 1
        while True:
            began, until = time.monotonic(), min(until + chunk, int(self.jobs.steps.max()))
            states = jax.block_until_ready(advance(states, jobs, np.int32(until)))
            steps, status = np.array(hosts.fetch((states.step, states.status)))[:, real]
            shares[own] = np.where(status == RUNNING, steps / self.jobs.steps[own], 1.0)
            self.on_progress(float(shares.mean()))
            now = time.monotonic()
            growth = min(16, CHUNK_SECONDS / max(now - began, 1e-6))
            votes = hosts.gather(
                int(min(max(1, chunk * growth), 2**24)),
                now - self._saved_at >= self.checkpoint_every,
                self.stop.is_set(),
                (status == RUNNING).any(),
            )
            chunk, due, stopping = int(votes[:, 0].min()), votes[:, 1].any(), votes[:, 2].any()
            finished = not votes[:, 3].any()
            if finished or due or stopping:
                self._store(own, hosts.fetch(states))
            if finished and not (self.state.status == RUNNING).any():
                return
            if (due or stopping) and self.save is not None:
                self.save(self.state)
                self._saved_at = time.monotonic()
            if stopping:
                raise Interrupted("Stopped on a signal, after saving a checkpoint.")
            if finished:
                return

    def _store(self, own: slice, states: State) -> None:
        def assign(whole: np.ndarray, part: Any) -> None:
            whole[own] = part[: own.stop - own.start]

        jax.tree.map(assign, self.state, states)
