import copy
import multiprocessing
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles
from tests.ops.layers import rowwise_error

D4 = gq.groups.dihedral(4)
X = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)


def randomized(module):
    nnx.update(module, oracles.random_like(nnx.state(module, nnx.Param), np.random.default_rng(1)))
    return module


def mixed_rep(seed):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep = oracles.random_rep(group, rng) + oracles.skewed(group.natural(), rng) + group.trivial()
    return rep, rng.normal(1, 2, size=(6, rep.dim)).astype(np.float32)


@pytest.mark.costly
@pytest.mark.parametrize("seed", range(3))
def test_norms_and_pooling_commute_with_every_element(seed):
    rep, x = mixed_rep(seed)
    pool = gq.nn.InvariantPool(rep, "rms")
    for module in (gq.nn.LayerNorm(rep), gq.nn.RMSNorm(rep), pool):
        rep_out = pool.rep_out if module is pool else rep
        assert rowwise_error(jax.jit(randomized(module).__call__), rep, rep_out, x) < 1e-5


def test_on_permutations_the_norms_are_the_usual_ones():
    centred = X - X.mean(axis=1, keepdims=True)
    oracles.assert_close(gq.nn.LayerNorm(D4.natural())(X), centred / X.std(1)[:, None], 1e-4)
    oracles.assert_close(gq.nn.RMSNorm(D4.natural())(X), X / np.sqrt((X**2).mean(1))[:, None], 1e-4)


@pytest.mark.parametrize("reduction", ["mean", "sum", "max"])
def test_pooling_follows_the_order_of_the_orbits(reduction):
    rep = gq.Rep.from_permutations([[3, 1, 4, 0, 2, 5]])
    x = np.random.default_rng(0).normal(size=(2, 6))
    wanted = [getattr(np, reduction)(x[:, orbit], axis=1) for orbit in ([0, 3], [1], [2, 4], [5])]
    oracles.assert_close(gq.nn.InvariantPool(rep, reduction)(x), np.transpose(wanted), 1e-6)
    with pytest.raises(gq.InputError, match="rms"):
        gq.nn.InvariantPool(D4.sign(), reduction)


@pytest.mark.parametrize("seed", range(2))
def test_the_normalizer_counts_rows_and_their_images(seed):
    rep, x = mixed_rep(seed)
    norm, update = gq.nn.Normalizer(rep), nnx.jit(gq.nn.Normalizer.update)
    for rows in (x[:3], x[3:]):
        update(norm, rows)
    images = np.einsum("gij,nj->gni", oracles.elements(rep)[0], x).reshape(-1, rep.dim)
    variance = images.var(axis=0)
    for orbit in rep.orbits():
        variance[orbit] = variance[orbit].mean()
    oracles.assert_close((norm.mean[...], norm.variance[...]), (images.mean(0), variance), 1e-5)
    assert rowwise_error(norm, rep, rep, x) < 1e-5


def test_the_normalizer_pools_a_named_axis():
    alone, pooled = (
        gq.pure.Normalizer(D4.natural()),
        gq.pure.Normalizer(D4.natural(), axis_name="i"),
    )
    states = jax.vmap(lambda x: pooled.update(pooled.init(), x), axis_name="i")(X.reshape(3, 3, 4))
    oracles.assert_close(jax.tree.map(lambda s: s[1], states), alone.update(alone.init(), X), 1e-5)


def test_dropout_drops_whole_orbits_until_eval():
    dropout = gq.nn.Dropout(500 * D4.natural(), 0.25, rngs=nnx.Rngs(0))
    first, second = (np.reshape(dropout(jnp.ones((4, 2000))), (-1, 4)) for _ in range(2))
    assert (first == first[:, :1]).all()
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert first.max() == pytest.approx(4 / 3)
    assert (first != second).any()
    assert (nnx.view(dropout, deterministic=True)(jnp.ones(2000)) == 1).all()
    dropout.eval()
    assert (dropout(jnp.ones(2000)) == 1).all()
    with pytest.raises(gq.InputError, match="rngs="):
        gq.nn.Dropout(D4.natural(), 0.5)(X)


@pytest.mark.costly
@pytest.mark.parametrize("chunk_size", [None, 5])
@pytest.mark.usefixtures("full_products")
def test_symmetrize_is_the_group_average(chunk_size):
    rep, x = mixed_rep(0)
    matrix = np.random.default_rng(0).normal(size=(rep.dim, rep.dim)) / rep.dim
    terms = [np.tanh(x @ g.T @ matrix) @ np.linalg.inv(g).T for g in oracles.elements(rep)[0]]
    wrapped = gq.nn.Symmetrize(lambda x: jnp.tanh(x @ matrix), rep, rep, chunk_size=chunk_size)
    oracles.assert_close(jax.jit(wrapped.__call__)(x), np.mean(terms, axis=0), 1e-5)


def test_symmetrize_takes_pytrees_and_further_arguments():
    wrapped = gq.nn.Symmetrize(lambda x, c: {"first": c * x[..., 0], "all": x}, D4.natural())
    out = wrapped(X, 2.0)
    oracles.assert_close(out["first"], 2 * X.mean(axis=1), 1e-6)
    with pytest.raises(gq.InputError, match="rep_out has 4 features"):
        gq.nn.Symmetrize(lambda x: x[..., :2], D4.natural(), D4.natural())(X)


def test_symmetrize_advances_a_modules_state_once():
    def noisy():
        rngs = nnx.Rngs(0)
        layers = (
            nnx.Linear(4, 8, rngs=rngs),
            nnx.BatchNorm(8, rngs=rngs),
            nnx.Dropout(0.5, rngs=rngs),
        )
        return nnx.Sequential(*layers)

    call, rep = nnx.jit(lambda module, x: module(x)), D4.natural()
    alone, wrapped, twin = (
        noisy(),
        *(gq.nn.Symmetrize(noisy(), rep, chunk_size=3) for _ in range(2)),
    )
    out = call(wrapped, X)
    oracles.assert_close(call(twin, rep.act(X, 0)), out, 1e-5)
    call(alone, X)
    oracles.assert_close(*(nnx.state(m, nnx.BatchStat) for m in (wrapped.module, alone)), 1e-6)
    assert not np.allclose(call(wrapped, X), out)


@pytest.mark.usefixtures("on_cpu")
def test_symmetrize_bounds_memory_in_both_passes():
    rep = gq.groups.symmetric(6).natural()
    wrapped = gq.pure.Symmetrize(lambda w, x: jnp.tanh(x @ w).sum(axis=-1), rep)
    w, x = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((6, 512), (1024, 6)))
    program = jax.jit(jax.grad(lambda w, x: wrapped.apply(w, x).sum())).lower(w, x).compile()
    assert program.memory_analysis().temp_size_in_bytes < 720 * 1024 * 512 * 4 / 20


def test_to_dense_gives_the_same_function():
    rep = D4.natural()
    for net in (
        gq.nn.GroupAveragedMLP(rep, 3, rep, "tanh", rngs=nnx.Rngs(0)),
        gq.nn.LEN(rep, [2 * D4.regular() + rep], rep, "tanh", rngs=nnx.Rngs(0)),
        gq.nn.LENLinear(rep, rep, rngs=nnx.Rngs(0)),
    ):
        randomized(net)
        oracles.assert_close(net(X), oracles.dense_net(gq.to_dense(net), X, np.tanh), 1e-5)


@pytest.mark.costly
def test_risk_is_loss_plus_penalty_for_any_model():
    net = gq.nn.GroupAveragedMLP(D4.natural(), 3, D4.natural(), rngs=nnx.Rngs(0))
    out, labels = np.asarray(net(X)), np.arange(9) % 4
    wanted = np.square(out - X).mean() + 0.1 * float(gq.path_norm(net)) ** 2
    entropy = float(optax.softmax_cross_entropy_with_integer_labels(out, labels).mean())
    for model in (net, gq.nn.Symmetrize(net, net.rep_in, net.rep_out)):
        assert gq.risk(model, X, X, penalty=0.1) == pytest.approx(wanted, rel=1e-5)
        assert gq.risk(model, X, labels, loss="cross_entropy") == pytest.approx(entropy, rel=1e-5)
    assert gq.risk(net, X, X, loss=lambda a, b: abs(a - b)) == pytest.approx(abs(out - X).mean())
    with pytest.raises(gq.InputError, match="not for Linear"):
        gq.risk(nnx.Linear(4, 4, rngs=nnx.Rngs(0)), X, X, penalty=0.1)


def test_forces_can_be_trained_through_an_energy():
    plane = gq.groups.plane_rotations(4)
    net = gq.nn.GroupAveragedMLP(plane, 16, activation="silu", rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(net, optax.adam(0.05), wrt=nnx.Param)
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))

    @nnx.jit
    def step(net, optimizer):
        def loss(net):
            return jnp.square(jax.grad(lambda x: net(x).sum())(x) - 2 * x).mean()

        value, grads = nnx.value_and_grad(loss)(net)
        with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
            optimizer.update(net, grads)
        return value

    losses = [step(net, optimizer) for _ in range(150)]
    assert losses[-1] < losses[0] / 200


def test_equal_models_share_one_trace():
    call = nnx.jit(chex.assert_max_traces(lambda net, x: net(x), 1))
    for perms in ([[1, 2, 3, 0]], np.array([[1, 2, 3, 0]], np.int32)):
        rep = gq.Rep.from_permutations(perms)
        assert call(gq.nn.LEN(rep, [2 * rep], rngs=nnx.Rngs(0)), X).shape == (9, 1)


@pytest.mark.slow
def test_a_model_survives_copying_into_a_spawned_process():
    net = gq.nn.LEN(D4.natural(), [2 * D4.regular()] * 2, activation="silu", rngs=nnx.Rngs(0))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(net))(X), net(X))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply(copy.deepcopy(net), (X,)), net(X))
