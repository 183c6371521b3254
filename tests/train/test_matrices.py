import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx

import gequiv as gq
from tests import oracles

G = gq.groups.dihedral(3)
REP, HIDDEN = G.natural() + G.sign([1, -1]), 3 * G.regular() + 2 * G.natural()
X = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)
KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def usual_promotion():
    """Optax relies on it."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def random_like(tree):
    return oracles.random_like(tree, np.random.default_rng(0))


def updates(optimizer, grads, params):
    return jax.jit(lambda: optimizer.update(grads, optimizer.init(params), params)[0])()


class InLinen(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = gq.linen.LayerNorm(HIDDEN)(gq.linen.LEN(REP, [HIDDEN], HIDDEN, name="my_net")(x))
        x = gq.linen.Symmetrize(gq.linen.LENLinear(HIDDEN, REP), HIDDEN, REP)(x)
        return linen.Dense(2)(gq.linen.MultiHeadAttention(REP, 1)(gq.linen.SetLinear(4, 4)(x)))


def in_nnx():
    rngs = nnx.Rngs(0)
    layers = gq.nn.LEN(REP, [HIDDEN], HIDDEN, rngs=rngs), gq.nn.LayerNorm(HIDDEN)
    model = nnx.Sequential(
        *layers, gq.nn.GroupAveragedMLP(HIDDEN, 2, rngs=rngs), nnx.Linear(1, 2, rngs=rngs)
    )
    return (model,), nnx.state(model, nnx.Param)


def in_linen():
    return (InLinen(), X), jax.eval_shape(InLinen().init, KEY, X)


def in_a_tree():
    square = gq.groups.grid("square")
    some = np.zeros((REP.dim, HIDDEN.dim), bool)
    some[:3, :12] = True
    layers = {
        "masked": gq.pure.LENLinear(REP, HIDDEN, mask=some),
        "conv": gq.pure.Conv(square, square, square + square.group.trivial(), 3),
    }
    return (layers,), {name: jax.eval_shape(own.init, KEY) for name, own in layers.items()}


@pytest.mark.costly
@pytest.mark.parametrize("build", [in_nnx, in_linen, in_a_tree])
def test_a_mask_by_rank_decays_every_kernel_and_nothing_else(build):
    model, shapes = build()
    params = random_like(shapes)
    decay = optax.add_decayed_weights(0.5, lambda tree: jax.tree.map(lambda p: p.ndim > 1, tree))
    got = updates(gq.with_matrices(decay, *model), jax.tree.map(np.zeros_like, params), params)
    assert jax.tree.structure(got) == jax.tree.structure(params)
    for (path, update), param in zip(
        jax.tree.leaves_with_path(got), jax.tree.leaves(params), strict=True
    ):
        is_kernel = any(name in jax.tree_util.keystr(path) for name in ("'kernel'", "'w'", "'a'"))
        np.testing.assert_array_equal(update, 0.5 * param * is_kernel)


def test_muon_orthogonalises_the_first_neurons_weights():
    """Into regular orbits, a channel's free weights are those of its first neuron."""
    layer = gq.pure.LENLinear(REP + G.regular(), 3 * G.regular(), use_bias=False)
    grads, muon = random_like(layer.init(KEY)), optax.contrib.muon(1.0)

    def firsts(params):
        return layer.to_dense(params)[0][0][:, ::6]

    got = updates(gq.with_matrices(muon, layer), grads, grads)
    oracles.assert_close(firsts(got), updates(muon, firsts(grads), firsts(grads)), 1e-4)
    assert np.abs(firsts(updates(muon, grads, grads)) - firsts(got)).max() > 0.1


@pytest.mark.costly
@pytest.mark.parametrize("optimizer", [optax.adam(0.01), optax.lbfgs()], ids=["adam", "lbfgs"])
def test_in_fit_it_changes_nothing_for_an_optimiser_that_ignores_shapes(optimizer):
    net = gq.nn.LEN(REP, [HIDDEN], REP, "tanh", rngs=nnx.Rngs(0))
    model = net if hasattr(optimizer.init(jnp.ones(1))[0], "mu") else nnx.Sequential(net)
    plain, shown = (
        gq.fit(model, X, np.sin(X), optimizer=own, steps=4).model(X)
        for own in (optimizer, gq.with_matrices(optimizer, model))
    )
    oracles.assert_close(shown, plain, 1e-4)


def test_mistakes_are_named():
    layer, sgd = gq.pure.LENLinear(REP, REP), optax.sgd(1.0)
    for given, message in [
        ((layer, sgd), "optimiser and then the model"),
        ((sgd, layer.init(KEY)), "and not its parameters"),
        ((sgd, InLinen()), "arguments of a call"),
    ]:
        with pytest.raises(gq.InputError, match=message):
            gq.with_matrices(*given)
    with pytest.raises(gq.InputError, match="not those of the model"):
        gq.with_matrices(sgd, layer).init(gq.pure.LENLinear(REP, HIDDEN).init(KEY))
