"""Optax's first-order optimisers as steps of the loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import optax

from gequiv.jax_tools.keys import keyed, plain
from gequiv.jax_tools.types import Array, Params, PyTree
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Mode, Problem
from gequiv.train.solvers.base import Solver, Step


@dataclass(frozen=True)
class Gradient(Solver):
    build: Callable[[Array, Array], optax.GradientTransformation]
    """Of a step's learning rate and the weight decay."""
    has_learning_rate: bool = True
    has_weight_decay: bool = False
    output_gain: float = Solver.output_gain
    rate_grows_with_width: bool = False
    """For a method whose steps follow the gradient's size, which falls as 1 / width."""

    takes_minibatches = True
    mode = Mode(training=True, first_order=True)

    def init(self, problem: Problem, params: Params, job: Job) -> PyTree:
        # Between steps an optimiser's random keys are integers, which the host can hold.
        return jax.tree.map(plain, self.build(job.learning_rate, job.weight_decay).init(params))

    def step(self, objective: Objective, params: Params, state: PyTree, rate: Array) -> Step:
        gradient = jax.value_and_grad(objective.with_aux, has_aux=True)
        (value, (losses, model_state)), grads = gradient(params)
        grads = jax.tree.map(jnp.conj, grads)  # the way uphill, for complex parameters
        optimizer = optax.with_extra_args_support(self.build(rate, objective.job.weight_decay))
        # An optimiser may take any derivative of this one.
        value_fn = replace(objective, mode=objective.mode._replace(first_order=False))
        with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
            state = jax.tree.map(keyed, state, jax.eval_shape(optimizer.init, params))
            updates, state = optimizer.update(
                grads, state, params, value=value, grad=grads, value_fn=value_fn
            )
            params = optax.apply_updates(params, updates)
        return Step(Weights(params, model_state), jax.tree.map(plain, state), losses)

    def rate_factor(self, mean_field_width: int | None) -> float:
        return mean_field_width if self.rate_grows_with_width and mean_field_width else 1
