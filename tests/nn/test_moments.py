"""`symmetrize_moments` and `BatchNorm`, against the rows with all their images written out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles

G = gq.groups.signed_permutations(2)
REP = G.natural() + G.regular() + G.trivial() + G.sign()
RNG = np.random.default_rng(0)
X = (
    RNG.normal(size=(12, REP.dim)) * RNG.uniform(1, 3, REP.dim) + RNG.normal(2, 2, REP.dim)
).astype(np.float32)


def with_images(rep, x):
    return np.einsum("gij,nj->gni", oracles.elements(rep)[0], x).reshape(-1, rep.dim)


@pytest.mark.parametrize("rep", [REP, gq.groups.plane_rotations(5) + gq.groups.plane_rotations(5)])
def test_the_moments_are_those_of_the_rows_and_their_images(rep):
    x, pooled = X[:, : rep.dim], jax.jit(gq.symmetrize_moments, static_argnums=0)
    every = with_images(rep, x)
    oracles.assert_close(pooled(rep, x.mean(0), x.var(0))[1], every.var(0), 1e-5)
    np.testing.assert_allclose(pooled(rep, x.mean(0), x.var(0))[0], every.mean(0), atol=1e-5)


def test_where_features_mix_each_orbit_gets_the_mean_of_their_variances():
    rep = oracles.skewed(gq.groups.cyclic(3).natural(), np.random.default_rng(0))
    x = np.array(np.meshgrid([0, 1], [2, 5], [-1, 7])).reshape(3, -1).T  # uncorrelated
    mean, variance = gq.symmetrize_moments(rep, x.mean(0), x.var(0))
    every = with_images(rep, x)
    oracles.assert_close((mean, variance), (every.mean(0), np.full(3, every.var(0).mean())), 1e-5)


def test_trees_and_huge_groups():
    nodes = gq.groups.symmetric(200).natural()
    mean, variance = gq.symmetrize_moments(
        {"nodes": nodes, "clock": None},
        {"nodes": np.arange(200), "clock": 3.0},
        {"nodes": np.ones(200), "clock": 2.0},
    )
    assert (mean["clock"], variance["clock"]) == (3, 2)
    oracles.assert_close(variance["nodes"], np.full(200, 1 + np.arange(200).var()), 1e-5)
    with pytest.raises(gq.InputError, match=r"the variance has the shapes \(3,\)"):
        gq.symmetrize_moments(nodes, np.ones(200), np.ones(3))


@pytest.mark.costly
@pytest.mark.usefixtures("full_products")
def test_batch_norm_is_flaxs_on_the_rows_and_their_images():
    ours, flax = (
        gq.nn.BatchNorm(REP, momentum=0.7),
        nnx.BatchNorm(REP.dim, momentum=0.7, rngs=nnx.Rngs(0)),
    )
    moves = oracles.elements(REP)[0].astype(np.float32)

    def plain(x):
        with jax.numpy_rank_promotion("allow"):
            return flax(jnp.einsum("gij,nj->gni", moves, x))[0]

    oracles.assert_close(ours(X), plain(X), 1e-5)
    oracles.assert_close(
        (ours.mean[...], ours.variance[...]), (flax.mean[...], flax.var[...]), 1e-5
    )
    ours.eval(), flax.eval()
    oracles.assert_close(ours(X[:2]), plain(X[:2]), 1e-5)

    def standard(x):
        every = jnp.einsum("gij,nj->gni", moves, x).reshape(-1, REP.dim)
        return (x - every.mean(0)[None]) / jnp.sqrt(every.var(0)[None] + 1e-5)

    slopes = [
        jax.jit(jax.grad(lambda x, f=f: jnp.sin(f(x)).sum()))(X)
        for f in (lambda x: ours.pure.apply(ours.params, x), standard)
    ]
    oracles.assert_close(*slopes, 1e-4)


def test_in_training_moving_one_row_moves_only_its_own_output():
    norm = gq.nn.BatchNorm(REP)
    nnx.update(norm, oracles.random_like(nnx.state(norm, nnx.Param), RNG))
    out = np.array(norm(X))
    out[3], moved = REP.act(out[3], 1), X.copy()
    moved[3] = REP.act(X[3], 1)
    oracles.assert_close(norm(moved), out, 1e-5)


def test_padding_and_mapped_axes_leave_the_statistics_alone():
    layer = gq.pure.BatchNorm(REP, momentum=0)
    params, state = layer.init(jax.random.key(0)), layer.init_state()
    wanted = layer.apply(params, X), layer.update(state, X)
    padded, real = np.vstack([X, np.full_like(X[:3], np.nan)]), np.arange(15) < 12
    oracles.assert_close(
        (layer.apply(params, padded, mask=real)[:12], layer.update(state, padded, mask=real)),
        wanted,
        1e-5,
    )
    pooled = gq.pure.BatchNorm(REP, axis_name="rows")
    out = jax.vmap(lambda x: pooled.apply(params, x), axis_name="rows")(X.reshape(3, 4, -1))
    oracles.assert_close(out.reshape(X.shape), wanted[0], 1e-5)
    with pytest.raises(gq.InputError, match="one entry for each row"):
        layer.apply(params, X, mask=real)


def test_linens_batch_norm_keeps_its_statistics_in_batch_stats():
    module, twin = gq.linen.BatchNorm(REP), gq.nn.BatchNorm(REP)
    variables = module.init(jax.random.key(0), X, False)
    out, changed = module.apply(variables, X, False, mutable="batch_stats")
    oracles.assert_close(out, twin(X), 1e-6)
    oracles.assert_close(module.apply(variables | changed, X, True), twin(X, True), 1e-6)


@pytest.mark.costly
def test_fit_trains_attention_and_batch_norm(tmp_path):
    rep, rngs = 2 * G.regular(), nnx.Rngs(0)
    first, last = gq.nn.LENLinear(REP, rep, rngs=rngs), gq.nn.LENLinear(rep, REP, rngs=rngs)
    model = nnx.Sequential(
        first, gq.nn.BatchNorm(rep, momentum=0.5), gq.nn.MultiHeadAttention(rep, 2, rngs=rngs), last
    )
    x = X.reshape(4, 3, -1)
    result = gq.fit(model, x, x / 3, steps=60, checkpoint_dir=tmp_path)
    assert result.history["train_loss"][-1] < result.history["train_loss"][0] / 3
    assert result.model.layers[1].mean[...].any()
    gq.assert_equivariant(result.model, REP, REP, x)


@pytest.mark.parametrize(("name", "axes"), [("BatchNorm", (0, 2)), ("LayerNorm", (1, 2))])
def test_a_large_mean_does_not_spoil_the_variance(name, axes):
    x = np.float32(1e4 + np.random.default_rng(0).normal(size=(64, 5, 4)))
    wanted = (x - x.mean(axes, float, keepdims=True)) / x.std(axes, float, keepdims=True)
    norm = getattr(gq.nn, name)(5 * gq.groups.cyclic(4).regular())
    oracles.assert_close(norm(x.reshape(64, 20)), wanted.reshape(64, 20), 1e-2)
