import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.ops.indexing.reorder import GAP, joined, take
from tests import oracles
from tests.ops.layers import expanded, random_params

WITH_LLVM = {"xla_backend_optimization_level": 3, "xla_llvm_disable_expensive_passes": False}
"""As a user's process compiles. The fault that `joined` avoids is in LLVM's optimiser."""


@pytest.mark.parametrize("order", [[2, GAP, 0, 3, GAP], [0, 2, 1, 3], [3, 1], [GAP], []])
@pytest.mark.usefixtures("full_products")
def test_reordering_is_a_linear_map_under_every_transformation(order):
    order, x = np.array(order, int), np.random.default_rng(0).normal(size=(3, 4, 2))
    selection = (np.arange(4)[:, None] == order).astype(np.float32)

    def results(f):
        def loss(x):
            return jnp.sin(jax.vmap(f, 2, 2)(x)).sum() + jnp.cos(jax.vmap(f)(x.mT)).sum()

        return jax.jit(lambda x: (loss(x), jax.grad(loss)(x), jax.hessian(loss)(x)))(x)

    oracles.assert_close(
        results(lambda x: take(x, order, -1)), results(lambda x: x @ selection), 1e-5
    )


def test_reordering_survives_a_batched_branch():
    """The branch hands its tables to the gradient, and `vmap` repeats them."""
    order, x = np.array([2, 0, 3]), np.random.default_rng(0).normal(size=(5, 4))

    def gradients(pick):
        def loss(x):
            return jax.lax.cond(x[0] > 0, lambda x: jnp.sin(pick(x)).sum(), jnp.sum, x)

        return jax.jit(jax.vmap(jax.grad(loss)))(x)

    oracles.assert_close(
        gradients(lambda x: take(x, order, 0)), gradients(lambda x: x[order]), 1e-6
    )


@pytest.mark.parametrize("times", [4, 12])
def test_repeated_parts_are_joined_rightly_under_jit(times):
    """With `jnp.concatenate`, XLA's CPU compiler gets these wrong, or reads out of bounds."""

    def shifted(join, values, rows):
        parts = [jnp.tile(values[start:stop], times) for start, stop in ((0, 2), (2, 5), (5, 7))]
        return rows + join(parts, 0)[None]

    values, rows = np.arange(7, dtype=np.float32), np.ones((27, 7 * times), np.float32)
    got = jax.jit(shifted, static_argnums=0, compiler_options=WITH_LLVM)(joined, values, rows)
    np.testing.assert_array_equal(got, shifted(np.concatenate, values, rows))


def test_a_net_with_three_kinds_of_hidden_orbit_is_right_under_jit():
    rng = np.random.default_rng(845)
    group = oracles.random_group(rng)
    rep_in, rep_out = (oracles.random_rep(group, rng) + group.trivial() for _ in range(2))
    hidden = [oracles.random_rep(group, rng, permutation=True) for _ in range(rng.integers(1, 3))]
    net = gq.pure.LEN(rep_in, hidden, rep_out, "tanh", implementation="dense")
    params, x = random_params(net, rng), rng.normal(size=(6, rep_in.dim))
    got = jax.jit(net.apply, compiler_options=WITH_LLVM)(params, x)
    oracles.assert_close(got, oracles.dense_net(expanded(net, params), x, np.tanh), 1e-5)
