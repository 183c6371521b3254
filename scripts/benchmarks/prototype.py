"""The plainest method that exchanges neurons, as a baseline for `optimizer="exchange"`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gequiv.ops.activations import resolve
from gequiv.pure import GroupAveragedMLP

ROUNDS, CANDIDATES, ADAM_STEPS = 16, 256, 60


def train(net: GroupAveragedMLP, x: np.ndarray, y: np.ndarray, penalty: float, seed: int) -> dict:
    """The best parameters seen in all rounds. Call it with float64 enabled."""
    rng, params = np.random.default_rng(seed), net.init(jax.random.key(seed))
    best = np.inf, params
    for _ in range(ROUNDS):
        w = rng.normal(size=(CANDIDATES, x.shape[1])) * rng.uniform(1, 4, (CANDIDATES, 1))
        b = -(w * x[rng.integers(len(x), size=CANDIDATES)]).sum(axis=1)
        pool = np.vstack([params["w"], w]), np.append(params["b"], b)
        exchanged = _exchanged(net, *pool, x, y, penalty)
        params = _adam(net, exchanged, x, y, penalty)
        for seen in (exchanged, params):
            if (value := net.risk(seen, x, y, penalty=penalty)) < best[0]:
                best = value, seen
    return best[1]


def _exchanged(
    net: GroupAveragedMLP,
    w: np.ndarray,
    b: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    penalty: float,
) -> dict:
    """Add the neurons that lower the ridge optimum most, then delete those missed least."""
    m, k = net.width, net.rep_out.dim
    hidden = np.asarray(resolve(net.activation)(net.rep_in.orbit(x) @ w.T + b))
    back = np.linalg.inv(net.rep_out.matrices()) / (m * net.rep_in.group.order)
    design = np.einsum("ngi,goc->noic", hidden, back, optimize=True).reshape(y.size, -1)
    ridge = penalty / m * np.repeat(np.abs(w).sum(axis=1) + np.abs(b) + 1, k) ** 2
    gram, moments = design.T @ design / y.size + np.diag(ridge), design.T @ y.ravel() / y.size

    def solved(sets: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
        columns = (k * np.array(sets)[..., None] + np.arange(k)).reshape(len(sets), -1)
        a = np.linalg.solve(
            gram[columns[..., None], columns[:, None]], moments[columns][..., None]
        )[..., 0]
        return a, (a * moments[columns]).sum(axis=1)

    def best(sets: list[list[int]]) -> list[int]:
        return sets[solved(sets)[1].argmax()]

    chosen = list(range(m))
    for _ in range(max(2, m // 4)):
        chosen = best([[*chosen, new] for new in range(m, len(w)) if new not in chosen])
    while len(chosen) > m:
        chosen = best([[kept for kept in chosen if kept != lost] for lost in chosen])
    return {"w": w[chosen], "b": b[chosen], "a": solved([chosen])[0].reshape(m, k)}


@partial(jax.jit, static_argnums=0)
def _adam(net: GroupAveragedMLP, params: dict, x: jax.Array, y: jax.Array, penalty: float) -> dict:
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, ADAM_STEPS))

    def step(state: tuple, _: None) -> tuple[tuple, None]:
        params, moments = state
        move, moments = optimizer.update(jax.grad(net.risk)(params, x, y, penalty=penalty), moments)
        return (optax.apply_updates(params, move), moments), None

    params = jax.tree.map(jnp.asarray, params)
    return jax.lax.scan(step, (params, optimizer.init(params)), length=ADAM_STEPS)[0][0]
