import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.groups.rebuilding import rebuilding
from gequiv.ops.attention import fused, heads
from gequiv.ops.numerics import Numerics
from tests import oracles
from tests.devices import lowered
from tests.nn import plain_transformer
from tests.ops.layers import random_params, rowwise_error

D4 = gq.groups.dihedral(4)
REP = 4 * D4.natural() + 2 * D4.sign([1, -1])
RNG = np.random.default_rng(0)
X, OTHERS = (RNG.normal(size=(2, tokens, REP.dim)).astype(np.float32) for tokens in (3, 5))


def attention(rep, num_heads, **options):
    build = partial(gq.nn.MultiHeadAttention, rep, num_heads, **options)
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
@pytest.mark.parametrize(("seed", "num_heads"), [(0, 1), (1, 3)])
def test_it_is_equivariant_for_any_representation(seed, num_heads):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep = oracles.random_rep(group, rng) + oracles.skewed(group.natural(), rng)
    x = 0.5 * rng.normal(size=(4, rep.dim)).astype(np.float32)
    assert rowwise_error(attention(rep, num_heads, head="rounded"), rep, rep, x) < 2e-5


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
        ((X,), {"bias": np.ones((4, 3, 3))}, "The bias has shape .* must broadcast"),
        ((X,), {"bias": np.tri(3, dtype=bool)}, "pass booleans as mask="),
    ],
)
def test_bad_calls_are_refused(given, options, message):
    with pytest.raises(gq.InputError, match=message):
        gq.nn.MultiHeadAttention(REP, 2, rngs=nnx.Rngs(0))(*given, **options)


LAYER = gq.pure.MultiHeadAttention(REP, 2)
PARAMS = random_params(LAYER, RNG)
MASK = RNG.random((2, 1, 3, 5)) < 0.7
BIAS = np.float32(np.where(RNG.random((2, 3, 5)) < 0.8, RNG.normal(size=(2, 3, 5)), -np.inf))
MASK[0, 0, 1], BIAS[0, 2] = False, -np.inf  # a query that sees nothing, and one such head


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 0.05), (jnp.float16, 5e-3)]
)
@pytest.mark.parametrize("mask", [MASK, None], ids=["masked", "unmasked"])
def test_a_bias_is_added_to_the_scores(dtype, tolerance, mask):
    layer = gq.pure.MultiHeadAttention(REP, 2, dtype=dtype)
    got = layer.apply(PARAMS, X, OTHERS, mask=mask, bias=BIAS)
    assert got.dtype == dtype
    wanted = plain_transformer.attention(LAYER, PARAMS, X, OTHERS, mask, BIAS)
    oracles.assert_close(got, wanted, tolerance)


@pytest.mark.costly
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 0.05)])
def test_padding_may_be_hidden_by_the_bias_and_may_spoil_it(dtype, tolerance):
    layer, real = gq.pure.MultiHeadAttention(REP, 2, dtype=dtype), np.arange(5) < 3
    padded = np.where(real[:, None], OTHERS, np.nan)
    distances = np.abs(padded[:, None, :, None, 0] - padded[:, None, None, :, 0])

    @jax.jit
    @jax.value_and_grad
    def both(params, x, mask, bias):
        return layer.apply(params, x, mask=mask, bias=bias)[:, :3].astype(np.float32).sum()

    wanted = both(PARAMS, OTHERS[:, :3], None, distances[..., :3, :3])
    oracles.assert_close(both(PARAMS, padded, real, distances), wanted, tolerance)
    hiding = np.where(real, distances, -np.inf)
    oracles.assert_close(both(PARAMS, padded, None, hiding), wanted, tolerance)


def test_a_nan_in_the_bias_shows_in_its_own_query():
    bias = np.zeros((3, 3), np.float32)
    bias[1, 2] = np.nan
    assert np.isnan(LAYER.apply(PARAMS, X, bias=bias)).all(axis=(0, 2)).tolist() == [0, 1, 0]


@pytest.mark.costly
def test_half_precision_keeps_forward_mode_second_derivatives_and_vmap():
    @partial(jax.jit, static_argnums=0)
    def results(dtype):
        layer = gq.pure.MultiHeadAttention(REP, 2, dtype=dtype)

        def total(x):
            return layer.apply(PARAMS, x / 4, mask=np.tri(3)).astype(np.float32).sum()

        return jax.vmap(jax.jacfwd(total))(X), jax.hessian(total)(X[0])

    oracles.assert_close(results(jnp.bfloat16), results(jnp.float32), 0.05)


def attended(query, allowed=None, bias=None, dropout_key=None):
    numerics = Numerics(query.dtype, "highest")
    options = {"numerics": numerics, "dropout_rate": 0.1, "dropout_key": dropout_key}
    return heads.attend(query, -query, query[..., ::-1], allowed, bias, **options)


SHOWN = {"allowed": np.ones((1, 1, 1), bool), "bias": np.zeros((1, 1, 1), np.float32)}


@pytest.mark.parametrize(
    ("dtype", "shape", "call", "is_fused"),
    [
        (jnp.bfloat16, (256, 2, 8), {}, True),
        (jnp.bfloat16, (258, 2, 128), {}, True),
        (jnp.float16, (256, 2, 8), SHOWN, True),
        (jnp.float32, (256, 2, 8), {}, False),
        (jnp.bfloat16, (254, 2, 8), {}, False),
        (jnp.bfloat16, (257, 2, 8), {}, True),
        (jnp.bfloat16, (257, 2, 8), SHOWN, True),
        (jnp.bfloat16, (256, 2, 12), {}, False),
        (jnp.bfloat16, (256, 2, 136), {}, False),
        (jnp.bfloat16, (256, 2, 8), {"dropout_key": jax.random.key(0)}, False),
    ],
)
def test_which_gradients_reach_the_fused_kernel(dtype, shape, call, is_fused, monkeypatch):
    version = "jax._src.cudnn.fused_attention_stablehlo.check_cudnn_version"
    monkeypatch.setattr(version, lambda: 91200)
    gradient = jax.vmap(jax.grad(lambda query: attended(query, **call).sum()))
    assert ("cudnn$fmha" in lowered("cuda", gradient, np.ones((3, *shape), dtype))) == is_fused


@pytest.mark.costly
@pytest.mark.usefixtures("full_products")
def test_the_kernel_is_given_the_same_problem_as_the_formula(monkeypatch):
    """JAX's own form stands in for cuDNN's. No finite bias may uncover a hidden key."""
    rng = np.random.default_rng(0)
    queries = np.float32(rng.normal(size=(2, 2, 3, 5, 2, 8)))
    allowed = rng.random((2, 1, 2, 5, 5)) < 0.4
    bias = np.float32(rng.normal(size=(1, 3, 1, 1, 5)))
    allowed[0, :, :, 0] = False

    def results(bias):
        both = jax.value_and_grad(lambda q, b: jnp.sin(attended(q, allowed, b)).sum(), (0, 1))
        return jax.jit(jax.vmap(both, (0, None)))(queries, bias)

    wanted, unbiased = results(bias), results(0 * bias)[0]
    plain = partial(jax.nn.dot_product_attention, implementation="xla")
    monkeypatch.setattr(fused, "fits", lambda *_: True)
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda *arrays, **_: plain(*arrays))
    oracles.assert_close(results(bias), wanted, 1e-5)
    oracles.assert_close(results(np.full_like(bias, -1e30))[0], unbiased, 0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("shared", [(1, 2), (2, 1)], ids=["by sequences", "by heads"])
def test_the_fused_kernel_agrees_with_float32(shared):
    rep, tokens, rng = 4 * D4.regular(), fused.MIN_TOKENS + 1, np.random.default_rng(0)
    x = np.float32(rng.normal(size=(2, tokens, rep.dim)))
    bias = np.float32(rng.normal(size=(*shared, tokens, tokens)))

    def results(dtype):
        layer = gq.pure.MultiHeadAttention(rep, 2, dtype=dtype)
        apply = partial(layer.apply, mask=np.tri(tokens, k=-1, dtype=bool))
        params = layer.init(jax.random.key(0))
        out, pull_back = jax.vjp(lambda x, bias: apply(params, x, bias=bias), x, bias)
        return out, pull_back(jnp.asarray(x, dtype))

    oracles.assert_close(results(jnp.bfloat16), results(jnp.float32), 0.05)


def test_dropout_drops_single_weights_and_keeps_their_mean():
    zeros, one_hot = jnp.zeros((500, 4, 2, 4)), jnp.eye(4)[None, :, None]
    weights = heads.attend(
        zeros,
        zeros,
        zeros + one_hot,
        None,
        None,
        numerics=Numerics(jnp.float32, "highest"),
        dropout_rate=0.2,
        dropout_key=jax.random.key(0),
    )
    np.testing.assert_allclose(np.unique(weights), [0, 0.25 / 0.8], rtol=1e-6)
    np.testing.assert_allclose(weights.mean(axis=0), 0.25, atol=0.02)


def test_heads_never_grow_unannounced():
    rep = 21 * gq.groups.octahedral(reflections=True).regular()
    with pytest.raises(gq.InputError, match=r"from \[1, 3, 7, 21\].*1,536 wide in place of 1,008"):
        gq.pure.MultiHeadAttention(rep, 16)
    with rebuilding():
        stored = gq.pure.MultiHeadAttention(rep, 16)
    assert stored == gq.pure.MultiHeadAttention(rep, 16, head="rounded")
    assert stored.head.dim == 96


def test_a_layer_without_dropout_has_only_the_state_and_fields_of_older_ones():
    assert not jax.tree.leaves(nnx.state(attention(REP, 2), nnx.Not(nnx.Param)))
    older = pickle.loads(pickle.dumps(LAYER))
    del vars(older)["dropout_rate"], vars(older)["implementation"]
    assert older == LAYER
