from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles
from tests.ops.layers import rowwise_error

D4 = gq.groups.dihedral(4)
REP = 4 * D4.natural() + 2 * D4.sign([1, -1])
RNG = np.random.default_rng(0)
X, OTHERS = (RNG.normal(size=(2, tokens, REP.dim)).astype(np.float32) for tokens in (3, 5))


def attention(rep, heads, **options):
    build = partial(gq.nn.MultiHeadAttention, rep, heads, **options)
    layer = nnx.eval_shape(lambda: build(rngs=nnx.Rngs(0)))
    nnx.update(layer, oracles.random_like(nnx.state(layer), np.random.default_rng(1)))
    return layer


@pytest.mark.costly
@pytest.mark.usefixtures("full_products")
def test_it_is_flaxs_attention_with_shared_weights():
    ours, flax = (
        attention(REP, 2),
        nnx.MultiHeadAttention(2, REP.dim, decode=False, rngs=nnx.Rngs(0)),
    )
    for name in ("query", "key", "value", "out"):
        part = getattr(flax, name)
        for variable, dense in zip(
            (part.kernel, part.bias), getattr(ours, name).to_dense(), strict=True
        ):
            variable[...] = dense.reshape(variable.shape)
    mask = RNG.random((2, 1, 3, 5)) < 0.7
    mask[..., 0] = True
    with jax.numpy_rank_promotion("allow"):
        wanted = nnx.jit(lambda flax: (flax(X), flax(X, OTHERS, -OTHERS, mask=mask)))(flax)
    oracles.assert_close((ours(X), ours(X, OTHERS, -OTHERS, mask=mask)), wanted, 1e-5)


@pytest.mark.costly
@pytest.mark.parametrize(("seed", "heads"), [(0, 1), (1, 3)])
def test_it_is_equivariant_for_any_representation(seed, heads):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep = oracles.random_rep(group, rng) + oracles.skewed(group.natural(), rng)
    x = 0.5 * rng.normal(size=(4, rep.dim)).astype(np.float32)
    assert rowwise_error(attention(rep, heads), rep, rep, x) < 2e-5


def test_a_head_may_be_given_and_linen_holds_the_same_parameters():
    ours = attention(REP, 3, head=D4.regular(), use_bias=False)
    assert ours.query.rep_out == 3 * D4.regular()
    twin = gq.linen.MultiHeadAttention(REP, 3, False, head=D4.regular())
    shapes = jax.eval_shape(twin.init, jax.random.key(0), X)["params"]
    assert jax.tree.map(np.shape, shapes) == jax.tree.map(np.shape, ours.params)
    causal = np.tri(3)
    oracles.assert_close(
        twin.apply({"params": ours.params}, X, mask=causal), ours(X, mask=causal), 1e-6
    )


def test_a_query_that_sees_nothing_gets_the_bias():
    layer = attention(REP, 2)
    out = layer(X, mask=np.array([[True], [False], [True]]))
    oracles.assert_close(out[0, 1], layer.out.to_dense()[1], 1e-6)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ((X[0, 0],), {}, r"\(\.\.\., tokens, 18\)"),
        ((X, OTHERS, X), {}, "as many keys as values"),
        ((X,), {"mask": np.ones((2, 4))}, "must broadcast"),
        ((X,), {"mask": -1e9 * np.tri(3)}, "other than 0 and 1"),
    ],
)
def test_bad_calls_are_refused(given, options, message):
    with pytest.raises(gq.InputError, match=message):
        gq.nn.MultiHeadAttention(REP, 2, rngs=nnx.Rngs(0))(*given, **options)
