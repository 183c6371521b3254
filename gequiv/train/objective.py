"""One run's problem: its rows and numbers as data, and the regularised risk on them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gequiv.ops.types import Params
from gequiv.train.learners import Count, Learner

AUTO_PENALTIES = (0.0, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)


class Job(NamedTuple):
    """Everything that may differ between runs that share a compiled program."""

    x: Any
    y: Any
    count: Any
    """The number of real rows, the rest being padding. None if the program has no padding."""
    validation: tuple[Any, Any] | None
    steps: Any
    patience: Any
    """0 for no early stopping."""
    learning_rate: Any
    weight_decay: Any
    penalty: Any
    """None if no run of the program has one."""
    seed: Any
    gain: Params
    """Factors from the solver's variables to the model's parameters. They are 0 on padding."""

    def effective(self, params: Params) -> Params:
        return jax.tree.map(jnp.multiply, params, self.gain)


@dataclass(frozen=True)
class Objective:
    """The mean loss on a batch plus the penalty, as a function of the parameters."""

    learner: Learner
    job: Job
    rest: Any
    x: jax.Array
    y: jax.Array
    count: Count
    training: bool

    def with_aux(self, params: Params) -> tuple[jax.Array, tuple[jax.Array, Any]]:
        """The objective; then the loss alone, and the model's new state."""
        batch = self.x, self.y, self.count
        effective = self.job.effective(params)
        loss, rest = self.learner.mean_loss(effective, self.rest, *batch, self.training)
        return loss + self.penalty(params), (loss, rest)

    def __call__(self, params: Params) -> jax.Array:
        return self.with_aux(params)[0]

    def penalty(self, params: Params) -> jax.Array | float:
        if self.job.penalty is None:
            return 0.0
        return self.job.penalty * jnp.square(self.path_terms(params)).sum()

    def path_terms(self, params: Params) -> jax.Array:
        return self.learner.path_terms(self.job.effective(params), self.rest)
