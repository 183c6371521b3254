"""What every solver is, and all that the rest of gequiv may know about one."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from gequiv.ops.losses import Loss
from gequiv.ops.types import Array, Params, PyTree
from gequiv.store.state import Weights
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Mode


class Step(NamedTuple):
    weights: Weights
    solver_state: PyTree
    losses: jax.Array
    """The loss and its named terms, without the penalty."""
    converged: jax.Array | bool = False


def unless_stuck(losses: jax.Array, *slopes: jax.Array) -> jax.Array:
    """NaN where a slope is not finite. A search then gains nothing, and that is no convergence."""
    return jnp.where(jnp.stack([jnp.isfinite(own).all() for own in slopes]).all(), losses, jnp.nan)


class Cost(NamedTuple):
    """A rough account of one step, which steers the packing of a sweep."""

    passes: int = 1
    """Over the rows, each for a value and a gradient."""
    multiplications: float = 0
    """Besides those passes."""
    state_copies: int = 0
    """Of the parameters, beyond the few that every solver holds."""
    scratch: int = 0
    """Entries of its own temporaries."""


class Solver(ABC):
    """The defaults describe a deterministic method on the full batch."""

    takes_minibatches: ClassVar[bool] = False
    """If so, a recorded training loss is the mean since the record before."""
    mode: ClassVar[Mode] = Mode()
    needs_float64: ClassVar[bool] = False
    has_learning_rate: bool = False
    """Whether `learning_rate` and `schedule` apply."""
    has_weight_decay: bool = False
    output_gain: float = 8.0
    """An averaged net's `a` must travel much further than `w` and `b`, so solvers work on a / 8.
    That is a power of 2, so the change of variable is exact."""

    @abstractmethod
    def init(self, params: Params, job: Job) -> PyTree:
        """The solver's own state. Checkpoints hold its arrays under their paths in this tree."""

    @abstractmethod
    def step(self, objective: Objective, params: Params, state: PyTree, rate: Array) -> Step:
        """One step. `rate` is the learning rate that the schedule gives it."""

    def check(self, loss: Loss, parameters: int) -> None:  # noqa: B027
        """Raise an `InputError` that names another solver, if this one cannot take the problem."""

    def rate_factor(self, mean_field_width: int | None) -> float:
        """What the user's learning rate is multiplied by, for a net that divides by this width."""
        return 1

    def cost(self, parameters: int, residuals: int) -> Cost:
        return Cost()
