"""`fit` of the LEN of `experiments/bolt.toml`, beside one's own `scan` loop over the same net."""

import time
from argparse import Namespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import gequiv as gq
from benchmarks.timing import print_row

ROWS, BATCH, RATE, STEPS, ROUNDS = 14_000, 128, 0.003, 20_000, 3

JOINTS = gq.Rep.from_permutations(
    [[3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]], signs=[[-1, 1, 1] * 4], order=2
)
MOMENTUM = 3 * (JOINTS.group.trivial() + JOINTS.group.sign([-1]))


def by_fit(net: nnx.Module, x: np.ndarray, y: np.ndarray) -> nnx.Module:
    options = {"steps": STEPS, "batch_size": BATCH, "learning_rate": RATE, "progress": False}
    return gq.fit(net, x, y, **options).model


def by_hand(net: nnx.Module, x: np.ndarray, y: np.ndarray) -> nnx.Module:
    graph, params = nnx.split(net)
    optimizer = optax.adam(optax.cosine_decay_schedule(RATE, STEPS))

    def loss(params: nnx.State, x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.mean((nnx.merge(graph, params)(x) - y) ** 2)

    @jax.jit
    def train(params: nnx.State, x: jax.Array, y: jax.Array) -> nnx.State:
        def step(state: tuple, key: jax.Array) -> tuple:
            rows = jax.random.randint(key, (BATCH,), 0, len(x))
            grads = jax.grad(loss)(state[0], x[rows], y[rows])
            updates, moments = optimizer.update(grads, state[1])
            return (optax.apply_updates(state[0], updates), moments), None

        keys = jax.random.split(jax.random.key(0), STEPS)
        return jax.lax.scan(step, (params, optimizer.init(params)), keys)[0][0]

    return nnx.merge(graph, jax.block_until_ready(train(params, x, y)))


def run(options: Namespace) -> None:
    def net(seed: int) -> nnx.Module:
        hidden = [64 * JOINTS.group.regular()] * 3
        return gq.nn.LEN(JOINTS, hidden, MOMENTUM, "silu", rngs=nnx.Rngs(seed))

    x = np.random.default_rng(0).normal(size=(ROWS, JOINTS.dim)).astype(np.float32)
    y, student = np.asarray(net(1)(x)), net(0)
    print(f"{STEPS:,} steps at batch {BATCH}. Each side compiles in each round.\n")
    columns = "fit, seconds", "own loop, seconds", "x own loop", "MSE", "MSE, own loop"
    print_row("round", *columns, header=True)
    for number in range(1, ROUNDS + 1):
        seconds, errors = [], []
        for side in (by_fit, by_hand):
            jax.clear_caches()
            began = time.perf_counter()
            trained = side(student, x, y)
            seconds.append(time.perf_counter() - began)
            errors.append(f"{np.mean((trained(x) - y) ** 2):.1e}")
        print_row(number, *seconds, f"{seconds[1] / seconds[0]:.2f}", *errors)
