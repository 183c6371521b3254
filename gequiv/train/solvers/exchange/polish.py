"""The exchange finds the basin, and Levenberg-Marquardt its floor."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gequiv.jax_tools.types import Array, Params
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Problem
from gequiv.train.solvers.base import Cost, Demand, Solver, Step, either, when
from gequiv.train.solvers.exchange import solver
from gequiv.train.solvers.levenberg import FIRST_DAMPING, MAX_DAMPING, LevenbergMarquardt

PARTS = 5
"""The last of this many parts of the steps is the polish."""


class PolishState(NamedTuple):
    step: jax.Array
    exchange: solver.ExchangeState
    damping: jax.Array


@dataclass(frozen=True)
class Polished(Solver):
    """If the polish ends early, the exchange has the steps left, and any better net is polished."""

    needs_float64 = True
    is_tunable = False
    _exchange = solver.Exchange()
    _polish = LevenbergMarquardt()

    def init(self, problem: Problem, params: Params, job: Job) -> PolishState:
        exchange = self._exchange.init(problem, params, job)
        return PolishState(exchange.step, exchange, self._polish.init(problem, params, job))

    def step(self, objective: Objective, params: Params, state: PolishState, rate: Array) -> Step:
        def exchanged(run: tuple[Params, PolishState]) -> tuple[Params, PolishState]:
            params, state = run
            step = self._exchange.step(objective, params, state.exchange, rate)
            gained = step.solver_state.best_value < state.exchange.best_value
            damping = jnp.where(gained, FIRST_DAMPING, state.damping)
            return step.weights.params, PolishState(state.step, step.solver_state, damping)

        def polished(run: tuple[Params, PolishState]) -> tuple[Params, PolishState]:
            params, state = run
            step = self._polish.step(objective, params, state.damping, rate)
            loss = step.losses[0].astype(float)
            value = objective.with_penalty(loss, step.weights.params)
            better = state.exchange._replace(best_value=value, best_loss=loss)
            moved, kept = (step.weights.params, better), (params, state.exchange)
            params, exchange = either(step.converged, kept, moved)
            return params, PolishState(state.step, exchange, step.solver_state)

        steps = objective.job.steps
        is_due = (state.step >= steps - steps // PARTS) & (state.damping < MAX_DAMPING)
        params, state = when(~is_due, exchanged, when(is_due, polished, (params, state)))
        weights = Weights(params, objective.model_state)
        losses = objective.with_terms(params, state.exchange.best_loss)
        return Step(weights, state._replace(step=state.step + 1), losses)

    def check(self, demand: Demand) -> None:
        self._exchange.check(demand)
        self._polish.check(demand)

    def cost(self, demand: Demand) -> Cost:
        first = self._exchange.cost(demand)
        last = self._polish.cost(demand)
        return first._replace(
            multiplications=first.multiplications + last.multiplications / PARTS,
            scratch=max(first.scratch, last.scratch),
            factored=max(first.factored, last.factored),
        )
