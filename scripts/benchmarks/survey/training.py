"""`fit` under each solver, beside one's own compiled loop over the same module."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.flatten_util import ravel_pytree

import gequiv as gq
from benchmarks.survey.entries import Draw, Entry, Timing, in_rounds, once
from gequiv.train.solvers import SOLVERS

BATCH, RATE, FEW_STEPS, REPEAT_LIMIT = 128, 0.003, 5, 0.1

Residuals = Callable[[Any, jax.Array, jax.Array], jax.Array]


def mean_square(residuals: Residuals, params: Any, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean(residuals(params, x, y) ** 2)


def adam(residuals: Residuals, steps: int, params: Any, x: jax.Array, y: jax.Array) -> Any:
    optimizer = optax.adam(optax.cosine_decay_schedule(RATE, steps))

    def step(state: tuple, key: jax.Array) -> tuple:
        rows = jax.random.randint(key, (BATCH,), 0, len(x))
        grads = jax.grad(partial(mean_square, residuals))(state[0], x[rows], y[rows])
        updates, moments = optimizer.update(grads, state[1], state[0])
        return (optax.apply_updates(state[0], updates), moments), None

    keys = jax.random.split(jax.random.key(0), steps)
    return jax.lax.scan(step, (params, optimizer.init(params)), keys)[0][0]


def lbfgs(residuals: Residuals, steps: int, params: Any, x: jax.Array, y: jax.Array) -> Any:
    optimizer, loss = optax.lbfgs(), partial(mean_square, residuals, x=x, y=y)

    def step(state: tuple, _: None) -> tuple:
        value, grad = optax.value_and_grad_from_state(loss)(state[0], state=state[1])
        updates, memory = optimizer.update(
            grad, state[1], state[0], value=value, grad=grad, value_fn=loss
        )
        return (optax.apply_updates(state[0], updates), memory), None

    return jax.lax.scan(step, (params, optimizer.init(params)), length=steps)[0][0]


def levenberg(residuals: Residuals, steps: int, params: Any, x: jax.Array, y: jax.Array) -> Any:
    start, unravel = ravel_pytree(params)

    def of_row(flat: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return residuals(unravel(flat), x[None], y[None])[0, 0]

    def step(state: tuple, _: None) -> tuple:
        flat, damping = state
        errors, jacobian = jax.vmap(jax.value_and_grad(of_row), (None, 0, 0))(flat, x, y)
        normal = jacobian.T @ jacobian + damping * jnp.eye(len(flat))
        moved = flat - jax.scipy.linalg.solve(normal, jacobian.T @ errors, assume_a="pos")
        gains = mean_square(residuals, unravel(moved), x, y) < jnp.mean(errors**2)
        return (jnp.where(gains, moved, flat), damping * jnp.where(gains, 1 / 3, 4)), None

    return unravel(jax.lax.scan(step, (start, jnp.ones(())), length=steps)[0][0])


LOOPS: dict[str, Callable] = {"adam": adam, "lbfgs": lbfgs, "lm": levenberg}
"""The other gradient solvers share Adam's loop, and nobody would write the exchange by hand."""


class Task(NamedTuple):
    sizes: str
    net: nnx.Module
    x: np.ndarray
    y: np.ndarray
    options: dict[str, Any]


def task(solver: str, draw: Draw) -> Task:
    """A plain MLP on minibatches, or an averaged net on the full batch."""
    name, group = draw.group()
    rep, rngs = group.natural(), nnx.Rngs(0)
    if SOLVERS[solver].takes_minibatches:
        width, rows = draw.number("width", (24, 48), (96, 160)), (10_000, 20_000)
        first, second = nnx.Linear(rep.dim, width, rngs=rngs), nnx.Linear(width, width, rngs=rngs)
        net = nnx.Sequential(first, nnx.silu, second, nnx.silu, nnx.Linear(width, 1, rngs=rngs))
        steps = draw.number("steps", (200, 400), (1500, 2500))
        name, options = "plain", {"steps": steps, "batch_size": BATCH, "learning_rate": RATE}
    else:
        width, rows = draw.number("width", (6, 12), (24, 40)), (1000, 2000)
        net = gq.nn.GroupAveragedMLP(rep, width, activation="tanh", rngs=rngs)
        options = {"steps": draw.number("steps", (20, 30), (40, 60))}
    x = np.asarray(draw.normal("x", draw.number("rows", (200, 400), rows), rep.dim))
    y = np.cos(x).sum(axis=1, keepdims=True)
    y = (y - y.mean()) / y.std()
    sizes = f"{name}, {len(x)}x{rep.dim}, width {width}"
    return Task(sizes, net, x, y, options | {"optimizer": solver, "progress": False})


@cache
def warm_up() -> None:
    """Import what both sides need, so that a first fit pays only for its own program."""
    net = nnx.Linear(1, 1, rngs=nnx.Rngs(0))
    gq.fit(net, np.eye(3, 1), np.eye(3, 1), steps=1, progress=False)


@lru_cache(maxsize=1)
def fits(solver: str, draw: Draw) -> dict[str, Timing]:
    sizes, net, x, y, options = task(solver, draw)
    graph, params = nnx.split(net)

    def residuals(params: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        return nnx.merge(graph, params)(x) - y

    loop = jax.jit(partial(LOOPS[solver], residuals, options["steps"]))
    is_double = not SOLVERS[solver].takes_minibatches  # as in `fit`

    def plain() -> Any:
        with jax.enable_x64(is_double):
            dtype = np.float64 if is_double else np.float32
            return loop(*jax.tree.map(lambda leaf: np.asarray(leaf, dtype), (params, x, y)))

    warm_up()
    both = f"{sizes}, {options['steps']} steps", partial(gq.fit, net, x, y, **options), plain
    return {"first": in_rounds(*both, rounds=1), "repeated": in_rounds(*both)}


def repeat_share(solver: str, draw: Draw) -> Timing:
    """Its sizes are its own, so that no other row has compiled its program."""
    sizes, net, x, y, options = task(solver, draw._replace(feature=f"{draw.feature}, again"))
    fit = partial(gq.fit, net, x, y, **options | {"steps": FEW_STEPS})
    warm_up()
    first, *later = (once(partial(fit, seed=seed)) for seed in range(4))
    return Timing(sizes, np.median(later), first)


def fit_row(solver: str, which: str, draw: Draw) -> Timing:
    return fits(solver, draw)[which]


ENTRIES = [
    Entry(f"fit, {solver}", which, partial(fit_row, solver, which))
    for solver in LOOPS
    for which in ("first", "repeated")
] + [
    Entry(
        f"fit, {solver}",
        f"{FEW_STEPS} steps again, beside the first",
        partial(repeat_share, solver),
        REPEAT_LIMIT,
        sizes=("small",),
    )
    for solver in SOLVERS
]
