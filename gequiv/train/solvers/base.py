"""What every solver is, and all that the rest of gequiv may know about one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from gequiv.jax_tools.types import Array, Params, PyTree
from gequiv.losses.terms import Loss
from gequiv.pure.network import Network
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Mode, Problem

Tree = TypeVar("Tree")


class Step(NamedTuple):
    weights: Weights
    solver_state: PyTree
    losses: jax.Array
    """The loss and its named terms, without the penalty."""
    converged: jax.Array | bool = False


def unless_stuck(losses: jax.Array, *slopes: jax.Array) -> jax.Array:
    """NaN where a slope is not finite. A search then gains nothing, and that is no convergence."""
    return jnp.where(
        jnp.stack([jnp.isfinite(slope).all() for slope in slopes]).all(), losses, jnp.nan
    )


def either(condition: Array | bool, chosen: Tree, other: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)


def when(condition: Array, change: Callable[[Tree], Tree], state: Tree) -> Tree:
    """`change(state)` or `state`. Under `vmap` it costs nothing unless some run needs the change,
    while `lax.cond` would make it at every step."""
    done = jnp.zeros_like(condition)
    return jax.lax.while_loop(lambda s: s[0], lambda s: (done, change(s[1])), (condition, state))[1]


class Demand(NamedTuple):
    """What is known of a problem before anything is compiled."""

    loss: Loss
    network: Network | None
    parameters: int
    residuals: int
    """The outputs of all rows in a step, and the terms of the path norm if it is penalised."""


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
    factored: int = 0
    """The order of the matrix that it factors, if any."""

    def seconds(self, one_pass: float, itemsize: int) -> float:
        """On a CPU, given those of a pass in float32."""
        return (self.passes * one_pass + self.multiplications * 8e-11) * itemsize / 4


class Solver(ABC):
    """The defaults describe a deterministic method on the full batch."""

    takes_minibatches: ClassVar[bool] = False
    """If so, a recorded training loss is the mean since the record before."""
    mode: ClassVar[Mode] = Mode()
    needs_float64: ClassVar[bool] = False
    is_tunable: ClassVar[bool] = True
    """Whether its time goes into the network's implementation, so that tuning that could pay."""
    has_learning_rate: bool = False
    """Whether `learning_rate` and `schedule` apply."""
    has_weight_decay: bool = False
    output_gain: float = 8.0
    """An averaged net's `a` must travel much further than `w` and `b`, so solvers work on a / 8.
    That is a power of 2, so the change of variable is exact."""

    @abstractmethod
    def init(self, problem: Problem, params: Params, job: Job) -> PyTree:
        """The solver's own state. Checkpoints hold its arrays under their paths in this tree.

        The job comes without its rows.
        """

    @abstractmethod
    def step(self, objective: Objective, params: Params, state: PyTree, rate: Array) -> Step:
        """One step. `rate` is the learning rate that the schedule gives it."""

    def check(self, demand: Demand) -> None:  # noqa: B027
        """Raise an `InputError` that names another solver, if this one cannot take the problem."""

    def rate_factor(self, mean_field_width: int | None) -> float:
        """What the user's learning rate is multiplied by, for a net that divides by this width."""
        return 1

    def cost(self, demand: Demand) -> Cost:
        return Cost()
