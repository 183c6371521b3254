"""Masks that are given with a call, in every layer that takes one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles

REP = 2 * gq.groups.symmetric(2).natural()
X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
REAL = np.arange(5) < 3
PADDED = np.where(REAL[:, None], X, np.float32([np.nan, np.inf, 1, -np.inf]))
ATTENTION, NORM = gq.pure.MultiHeadAttention(REP, 2), gq.pure.BatchNorm(REP)
LAYERS = {"attention": ATTENTION, "sets": gq.pure.SetLinear(4, 4), "norm": NORM}


def weights(layer):
    return oracles.random_like(
        jax.eval_shape(layer.init, jax.random.key(0)), np.random.default_rng(1)
    )


@pytest.mark.parametrize("name", [*LAYERS, "update"])
def test_what_is_no_mask_is_refused_or_gives_nan(name):
    params = weights(LAYERS.get(name, NORM))

    def call(mask):
        if name == "update":
            return NORM.update(NORM.init_state(), X, mask=mask)["variance"]
        return LAYERS[name].apply(params, X, mask=mask)

    jitted = jax.jit(call)
    for mask, cause in [
        (np.where(REAL, 0, -1e9), "other than 0 and 1"),
        (np.linspace(0, 1, 5), "other than 0 and 1"),
        (np.zeros(5), "hides everything"),
    ]:
        with pytest.raises(gq.InputError, match=cause):
            call(mask)
        assert np.isnan(jitted(mask)).all()
    assert np.isfinite(jitted(1.0 * REAL)).all()


def assert_no_effect(layer, *state, mask, unpadded=None):
    def loss(params, x, mask):
        return jnp.sin(layer.apply(params, x, *state, mask=mask)[:3]).sum()

    both = jax.jit(jax.value_and_grad(loss))
    oracles.assert_close(
        both(weights(layer), PADDED, mask), both(weights(layer), X[:3], unpadded), 1e-5
    )


@pytest.mark.costly
@pytest.mark.parametrize(
    "mask", [REAL, np.outer(REAL, REAL), np.tri(5)], ids=["keys", "both", "causal"]
)
def test_hidden_nan_has_no_effect_on_attention(mask):
    assert_no_effect(ATTENTION, mask=mask, unpadded=np.broadcast_to(mask, (5, 5))[:3, :3])


def test_nan_that_is_not_hidden_still_shows():
    out = ATTENTION.apply(weights(ATTENTION), PADDED, mask=np.tri(5))
    assert np.isnan(out).all(axis=1).tolist() == (~REAL).tolist()


@pytest.mark.parametrize("state", [(), (NORM.init_state(),)], ids=["training", "evaluation"])
def test_hidden_nan_has_no_effect_on_batch_norm(state):
    assert_no_effect(NORM, *state, mask=REAL)


def test_the_fronts_pass_the_mask_on_in_evaluation():
    module, twin = gq.linen.BatchNorm(REP), gq.nn.BatchNorm(REP, rngs=nnx.Rngs(0))
    assert np.isfinite(twin(PADDED, True, mask=REAL)).all()
    variables = module.init(jax.random.key(0), X, True)
    assert np.isfinite(module.apply(variables, PADDED, True, mask=REAL)).all()


def test_one_member_of_a_mapped_axis_may_be_all_padding():
    pooled, params = gq.pure.BatchNorm(REP, axis_name="rows"), weights(NORM)
    mapped = jax.vmap(lambda x, mask: pooled.apply(params, x, mask=mask), axis_name="rows")
    out = jax.jit(mapped)(PADDED[:, None], REAL[:, None])
    oracles.assert_close(out[:3, 0], NORM.apply(params, X[:3]), 1e-5)


def test_a_modules_running_statistics_leave_out_the_padding():
    padded, plain = (gq.nn.BatchNorm(REP, rngs=nnx.Rngs(0)) for _ in range(2))
    padded(PADDED, mask=REAL)
    plain(X[REAL])
    oracles.assert_close(nnx.state(padded), nnx.state(plain), 1e-6)
