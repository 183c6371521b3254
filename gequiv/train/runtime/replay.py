"""The weights of a step that the driver has passed, for a callback that asks for its model."""

import jax
import numpy as np

from gequiv import hosts
from gequiv.store.checkpoints.state import TrainState, Weights
from gequiv.train.problem.job import Job
from gequiv.train.runtime.program import Advance


class Replay:
    """One chunk of training. Pauses change no bit, so its steps can be taken again to any one.

    Steps must be asked for in order, and by all hosts together.
    """

    def __init__(
        self, advance: Advance, jobs: Job, before: TrainState, after: TrainState, until: int
    ) -> None:
        self._advance, self._jobs = advance, jobs
        self._reached, self._after, self._until = before, after, until
        self._fetched: tuple[int, Weights] | None = None
        self._is_spent = jax.tree.leaves(before)[0].is_deleted()

    @property
    def needs_pauses(self) -> bool:
        """Whether later chunks should end at each record, so that no step is taken twice."""
        return self._is_spent or self._fetched is not None

    def weights(self, step: int) -> Weights:
        """Those of all lanes at this step, or at their end if that came first, on the host."""
        if self._fetched is None or self._fetched[0] != step:
            # A chunk whose first state was given up holds no record but each run's latest.
            if step == self._until or self._is_spent:
                self._reached = self._after
            else:
                self._reached = self._advance(self._reached, self._jobs, np.int32(step))
            needed = self._reached._replace(solver_state=(), best=None)
            self._fetched = step, hosts.fetch(needed).current
        return self._fetched[1]
