"""`fit` of the LEN of `experiments/bolt.toml`, beside one's own `scan` loop over the same net.

The second case adds what a long run uses: epochs, augmentation, a warm-up, an average and a metric.
"""

import time
from argparse import Namespace
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import gequiv as gq
from benchmarks.timing import print_row

ROWS, BATCH, RATE, STEPS, ROUNDS = 14_000, 128, 0.003, 20_000, 3
EPOCHS, WARMUP, EMA, HELD_OUT = 180, 500, 0.999, 1000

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


def jitter(key: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    return x + 0.01 * jax.random.normal(key, x.shape), y


def gap(outputs: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.abs(outputs - y).max(axis=1)


def long_by_fit(net: nnx.Module, x: np.ndarray, y: np.ndarray) -> nnx.Module:
    return gq.fit(
        net,
        x,
        y,
        validation=(x[:HELD_OUT], y[:HELD_OUT]),
        metrics={"gap": gap},
        epochs=EPOCHS,
        batch_size=BATCH,
        augment=jitter,
        learning_rate=RATE,
        warmup=WARMUP,
        ema=EMA,
        progress=False,
    ).model


def long_by_hand(net: nnx.Module, x: np.ndarray, y: np.ndarray) -> nnx.Module:
    graph, params = nnx.split(net)
    batches = -(-ROWS // BATCH)
    optimizer = optax.adam(optax.warmup_cosine_decay_schedule(0, RATE, WARMUP, EPOCHS * batches))
    averager = optax.ema(EMA)
    is_real = (np.arange(batches * BATCH) < ROWS).reshape(batches, BATCH)

    def loss(params: nnx.State, x: jax.Array, y: jax.Array, is_real: jax.Array) -> jax.Array:
        return jnp.mean(((nnx.merge(graph, params)(x) - y) ** 2).mean(axis=1), where=is_real)

    @jax.jit
    def train(params: nnx.State, x: jax.Array, y: jax.Array) -> tuple:
        def step(state: tuple, drawn: tuple) -> tuple:
            (params, moments, _, sums), (key, rows, is_real) = state, drawn
            grads = jax.grad(loss)(params, *jitter(key, x[rows], y[rows]), is_real)
            updates, moments = optimizer.update(grads, moments)
            params = optax.apply_updates(params, updates)
            return (params, moments, *averager.update(params, sums)), None

        def epoch(state: tuple, key: jax.Array) -> tuple:
            keys = jax.random.split(key, batches + 1)
            order = jnp.resize(jax.random.permutation(keys[0], ROWS), (batches, BATCH))
            state = jax.lax.scan(step, state, (keys[1:], order, is_real))[0]
            outputs, wanted = nnx.merge(graph, state[2])(x[:HELD_OUT]), y[:HELD_OUT]
            return state, (jnp.mean((outputs - wanted) ** 2), gap(outputs, wanted).mean())

        first = params, optimizer.init(params), params, averager.init(params)
        last, history = jax.lax.scan(epoch, first, jax.random.split(jax.random.key(0), EPOCHS))
        return last[2], history

    return nnx.merge(graph, jax.block_until_ready(train(params, x, y))[0])


def run(options: Namespace) -> None:
    print(f"{STEPS:,} steps at batch {BATCH}. Each side compiles in each round.\n")
    compare(by_fit, by_hand)
    print(f"\n{EPOCHS} epochs, with augmentation, a warm-up, a running average and a metric.\n")
    compare(long_by_fit, long_by_hand)


def compare(ours: Callable, theirs: Callable) -> None:
    def net(seed: int) -> nnx.Module:
        hidden = [64 * JOINTS.group.regular()] * 3
        return gq.nn.LEN(JOINTS, hidden, MOMENTUM, "silu", rngs=nnx.Rngs(seed))

    x = np.random.default_rng(0).normal(size=(ROWS, JOINTS.dim)).astype(np.float32)
    y, student = np.asarray(net(1)(x)), net(0)
    columns = "fit, seconds", "own loop, seconds", "x own loop", "MSE", "MSE, own loop"
    print_row("round", *columns, header=True)
    for number in range(1, ROUNDS + 1):
        seconds, errors = [], []
        for side in (ours, theirs):
            jax.clear_caches()
            began = time.perf_counter()
            trained = side(student, x, y)
            seconds.append(time.perf_counter() - began)
            errors.append(f"{np.mean((trained(x) - y) ** 2):.1e}")
        print_row(number, *seconds, f"{seconds[1] / seconds[0]:.2f}", *errors)
