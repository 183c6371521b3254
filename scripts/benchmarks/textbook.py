"""The averaged net as one would write it from the formula. Run as a script, it is a whole sweep."""

import itertools
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax


def loss(params: dict, x: jax.Array, y: jax.Array, matrices: jax.Array) -> jax.Array:
    w, b, a = params["w"], params["b"], params["a"][:, 0]
    terms = jax.vmap(lambda matrix: jax.nn.relu(x @ matrix.T @ w.T + b) @ a)(matrices)
    return jnp.mean((terms.mean(axis=0) / len(a) - y) ** 2)


def trainer(steps: int) -> Callable:
    """One run under C8 on the plane, as a `scan` over its steps. It gives the last loss."""
    turns = np.exp(2j * np.pi * np.arange(8) / 8)
    matrices = np.float32([[turns.real, -turns.imag], [turns.imag, turns.real]]).transpose(2, 0, 1)
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, steps))

    def train(params: dict, x: jax.Array, y: jax.Array) -> jax.Array:
        def step(state: tuple, _: None) -> tuple:
            value, grads = jax.value_and_grad(loss)(state[0], x, y, matrices)
            updates, moments = optimizer.update(grads, state[1])
            return (optax.apply_updates(state[0], updates), moments), value

        return jax.lax.scan(step, (params, optimizer.init(params)), length=steps)[1][-1]

    return train


def drawn(width: int, samples: int, *seeds: int) -> tuple:
    """First weights, inputs and targets."""
    rng, shapes = np.random.default_rng(0), {"w": (width, 2), "b": (width,), "a": (width, 1)}
    params = {name: np.float32(rng.normal(size=(*seeds, *s))) for name, s in shapes.items()}
    x = np.float32(rng.normal(size=(*seeds, samples, 2)))
    return params, x, np.cos(np.hypot(*x.T).T)


def sweep(config: dict) -> None:
    """`vmap` over seeds, and one compilation a shape."""
    train, grid = jax.jit(jax.vmap(trainer(config["train"]["steps"]))), config["sweep"]
    for width, samples in itertools.product(grid["width"], grid["samples"]):
        print(width, samples, train(*drawn(width, samples, len(grid["seed"]))).mean())


if __name__ == "__main__":
    jax.config.update("jax_default_matmul_precision", "highest")  # as gequiv's products are
    sweep(tomllib.loads(Path(sys.argv[1]).read_text()))
