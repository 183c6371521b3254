"""The rounds of the exchange: add units, let all move, delete as many, and let the rest settle.

A unit is a neuron with its images under the group. With the hidden weights fixed, the mean squared
error plus `penalty * path_norm**2` is a ridge regression in the output weights, so only the hidden
weights are searched for. The given net counts as the first best, so only rounding can end worse.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from gequiv.errors import InputError, LimitError
from gequiv.jax_tools.types import Array, Params
from gequiv.ops.tiles import tile_rows
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.job import Job
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Problem
from gequiv.train.problem.shallow import obstacle, shallow
from gequiv.train.solvers.base import Cost, Demand, Solver, Step, either, when
from gequiv.train.solvers.exchange.frame import StandardFrame, log_between
from gequiv.train.solvers.exchange.pool import PoolSearch, UnitPool, candidate_count, spare_count

MAX_UNKNOWNS = 4096
CROWDED_STEPS, SETTLING_STEPS = 10, 20
RATES = 0.2, 0.001
"""Rounds take their first step sizes from all of this range, so that none has to be chosen. Most
are large, to find new basins. A target with fine features needs the small ones."""
SETTLING = 0.05
"""What the step size falls to in a round, relative to its start."""
TOLERANCE = 2.0
"""A round goes on from the last one's net, unless that is this much worse than the best."""
FIRST_LEAP, LEAP_EVERY, LEAP_NOISE = 15, 5, 5.0
"""A leap is a round that deletes units almost at random. The next one goes on from its net."""
MAX_LEAPING_WIDTH = 4
"""Such a net has settled long before the last round, and its basins differ in most of its units."""
ADAM = optax.scale_by_adam(b1=0.65, b2=0.95, eps=1e-100)


class ExchangeState(NamedTuple):
    """The run's own weights are the best net so far."""

    step: jax.Array
    best_value: jax.Array
    best_loss: jax.Array
    frame: StandardFrame
    pool: UnitPool
    value: jax.Array
    """The pool's, before its last move."""
    moments: optax.OptState


@dataclass(frozen=True)
class Exchange(Solver):
    """Every step solves for the output weights, and moves the hidden weights by Adam."""

    needs_float64 = True
    is_tunable = False

    def init(self, problem: Problem, params: Params, job: Job) -> ExchangeState:
        pool = UnitPool.empty(shallow(problem.model.network))
        unknown = jnp.full((), jnp.inf, float)
        frame = StandardFrame(pool.inner[0, 1:], pool.inner[0, 1:])
        step = jnp.zeros((), jnp.int32)
        return ExchangeState(step, unknown, unknown, frame, pool, unknown, ADAM.init(pool.inner))

    def step(self, objective: Objective, params: Params, state: ExchangeState, rate: Array) -> Step:
        regression = objective.regression()

        def begun(state: ExchangeState) -> ExchangeState:
            value, (losses, _) = objective.with_aux(params)
            frame = StandardFrame.of(
                *regression.spread(), objective.penalty, regression.form.rounding
            )
            pool = PoolSearch(objective, regression, frame).pool_of(params)
            return state._replace(
                frame=frame,
                pool=pool,
                best_value=value.astype(float),
                best_loss=losses[0].astype(float),
            )

        def grown(state: ExchangeState) -> ExchangeState:
            goes_on = (state.value < TOLERANCE * state.best_value) | _leaps(search, number - 1)
            pool = search.grown(either(goes_on, state.pool, search.pool_of(params)), key(0))
            return state._replace(pool=pool, moments=ADAM.init(pool.inner))

        def pruned(state: ExchangeState) -> ExchangeState:
            noise = jnp.where(_leaps(search, number), LEAP_NOISE, 1)
            pool = search.pruned(state.pool, equations, key(1), noise)
            return state._replace(pool=pool, moments=ADAM.init(pool.inner))

        # The first round has nothing to exchange yet, and only settles.
        number, phase = jnp.divmod(state.step + CROWDED_STEPS, CROWDED_STEPS + SETTLING_STEPS)
        key = partial(_key, objective.job.seed, number)
        state = when(state.step == 0, begun, state)
        search = PoolSearch(objective, regression, state.frame)
        state = when(phase == 0, grown, state)
        equations = regression.equations(state.pool.inner)
        state = when(phase == CROWDED_STEPS, pruned, state)

        fit = search.fit(state.pool, equations)
        is_best = (phase >= CROWDED_STEPS) & (fit.value < state.best_value)
        reached = search.params_of(state.pool, fit.units, params), fit.value, fit.loss
        params, value, loss = either(is_best, reached, (params, state.best_value, state.best_loss))
        state = state._replace(best_value=value, best_loss=loss, value=fit.value)
        state = _moved(search, state, fit.gradient, _rate(number, phase))
        losses = objective.with_terms(params, loss)
        return Step(Weights(params, objective.model_state), state, losses)

    def check(self, demand: Demand) -> None:
        if demand.loss != "mse":
            others = "'lm', 'lbfgs'" if isinstance(demand.loss, str) else "'lbfgs'"
            raise InputError(
                "'exchange' solves for the output weights, which needs the loss 'mse'. For this "
                f"loss, use the optimizer {others} or 'adam'."
            )
        if reason := obstacle(demand.network):
            raise InputError(
                f"'exchange' cannot train this model: {reason}. Use the optimizer 'adam', or for "
                "a small, smooth model 'lm'."
            )
        form = shallow(demand.network)
        if (unknowns := len(form.types) * form.block) > MAX_UNKNOWNS:
            raise LimitError(
                f"'exchange' would solve for {unknowns:,} output weights together at every step, "
                f"and the limit is {MAX_UNKNOWNS:,}. Use a narrower net, or the optimizer 'adam': "
                "a net this wide has few poor local minima."
            )

    def cost(self, demand: Demand) -> Cost:
        form = shallow(demand.network)
        units = len(form.types)
        candidates = candidate_count(form.block)
        slots = units + int(spare_count(units, form.block))
        size, most = slots * form.block, (units + candidates) * form.block
        rows = demand.residuals // form.net.rep_out.dim * form.block
        per_round = (rows + most) * most**2 / (CROWDED_STEPS + SETTLING_STEPS)
        hidden = (units + candidates) * (len(form.elements) + form.block**2)
        return Cost(
            passes=round((1.4 * slots + candidates / 80) / units),
            multiplications=(rows + size / 3) * size**2 + per_round,
            state_copies=4,
            scratch=6 * most**2 + min(rows // form.block, tile_rows(hidden)) * hidden,
            factored=size,
        )


def _key(seed: Array, number: jax.Array, use: int) -> jax.Array:
    key = jax.random.key(seed, impl="threefry2x32")
    return jax.random.fold_in(key, 2 * number + use)


def _leaps(search: PoolSearch, number: jax.Array) -> jax.Array:
    is_due = (number >= FIRST_LEAP) & (number % LEAP_EVERY == 0)
    return is_due & (search.width <= MAX_LEAPING_WIDTH)


def _rate(number: jax.Array, phase: jax.Array) -> jax.Array:
    """Multiples of the golden ratio cover an interval evenly, however many there are."""
    settled = jnp.maximum(phase - CROWDED_STEPS, 0).astype(float) / (SETTLING_STEPS - 1)
    share = number.astype(float) * (5**0.5 - 1) / 2 % 1
    return log_between(*RATES, share**2) * SETTLING**settled


def _moved(
    search: PoolSearch, state: ExchangeState, gradient: jax.Array, rate: jax.Array
) -> ExchangeState:
    frame, inner = state.frame, state.pool.inner
    with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
        uphill, moments = ADAM.update(frame.slope(gradient), state.moments)
    size = rate * jnp.maximum(frame.sizes(inner), 1) / inner.shape[1] ** 0.5
    pool = search.tidied(state.pool._replace(inner=inner - frame.natural(size * uphill)))
    return state._replace(step=state.step + 1, pool=pool, moments=moments)
