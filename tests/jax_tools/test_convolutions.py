"""Convolutions with their features last, against the same ones as they were written."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.jax_tools.convolutions import with_features_last
from gequiv.train.runtime import program
from tests import oracles


def orders(lowered):
    return set(re.findall(r"dim_numbers = (\S.*?), window", lowered.as_text()))


FEATURES_LAST = {"[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"}


@pytest.mark.parametrize("groups", [1, 2])
def test_gradients_inside_loops_and_branches_keep_their_values(groups):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(3, 4, 5, 6)), rng.normal(size=(4, 4 // groups, 3, 2))

    @jax.checkpoint
    def step(x, kernel):
        options = {"feature_group_count": groups, "precision": "highest"}
        return jnp.tanh(jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", **options) / 4)

    @jax.value_and_grad
    def loss(given):
        def twice():
            return jax.lax.fori_loop(0, 2, lambda _, x: step(x, given["kernel"]), given["x"]).sum()

        return jax.lax.cond(given["x"].max() > 0, twice, given["x"].sum)

    given, rewritten = {"x": x, "kernel": kernel}, jax.jit(lambda x: with_features_last(loss, x))
    oracles.assert_close(rewritten(given), jax.jit(loss)(given), 1e-5)
    assert orders(rewritten.lower(given)) == FEATURES_LAST != orders(jax.jit(loss).lower(given))


@pytest.mark.costly
def test_fit_compiles_no_other_order_on_a_cpu(monkeypatch, on_cpu):
    seen = []

    def compile_and_note(lowered, _):
        seen.append(orders(lowered))
        return lowered.compile()

    monkeypatch.setattr(program, "compile_thriftily", compile_and_note)
    space, x = gq.groups.grid("square"), np.ones((2, 3, 7, 2), np.float32)
    layers = (gq.nn.Conv(space, space, space, 3, rngs=nnx.Rngs(seed)) for seed in range(2))
    gq.fit(nnx.Sequential(*layers), x, x, steps=1, progress=False)
    assert seen == [FEATURES_LAST]
