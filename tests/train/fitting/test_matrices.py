import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx

import gequiv as gq
from gequiv.train.fitting import pack
from gequiv.train.fitting.matrices import for_module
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
    return (layers,), {name: jax.eval_shape(layer.init, KEY) for name, layer in layers.items()}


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
        gq.fit(model, X, np.sin(X), optimizer=given, steps=4).model(X)
        for given in (optimizer, gq.with_matrices(optimizer, model))
    )
    oracles.assert_close(shown, plain, 1e-4)


def by_rank(tree):
    return jax.tree.map(lambda leaf: leaf.ndim > 1, tree)


HALVING = optax.chain(optax.scale(0.0), optax.add_decayed_weights(-0.5, by_rank))
"""Each step halves the matrices, and leaves the rest."""


def small_len():
    ones = nnx.initializers.ones
    return gq.nn.LEN(REP, [G.regular()], REP, "tanh", bias_init=ones, rngs=nnx.Rngs(0))


class Scanned(nnx.Module):
    def __init__(self):
        build = nnx.vmap(lambda key: gq.nn.LENLinear(REP, REP, rngs=nnx.Rngs(key)))
        self.stack = build(jax.random.split(KEY, 2))
        self.stack_kernel = nnx.Param(jnp.ones(3))  # a vector, whose name is like the stack's

    def __call__(self, x):
        return nnx.scan(lambda x, layer: layer(x), out_axes=nnx.Carry)(x, self.stack)


def assert_scaled(result, model, kernels):
    before, after = (nnx.to_flat_state(nnx.state(module)) for module in (model, result.model))
    for (path, old), (_, new) in zip(before, after, strict=True):
        oracles.assert_close(new[...], old[...] * (kernels if "kernel" in path else 1), 1e-6)


@pytest.mark.parametrize("build", [small_len, Scanned])
def test_fit_shows_a_mask_the_kernels(build):
    assert_scaled(gq.fit(model := build(), X, X, optimizer=HALVING, steps=2), model, 0.25)


def test_fit_wraps_only_an_optimiser_that_needs_it():
    model, muon = small_len(), optax.contrib.muon(0.1)
    params = jax.tree.leaves(nnx.state(model))
    wrapped = gq.with_matrices(muon, model)
    by_factor = optax.stateless_with_tree_map(lambda step, p: step + 0.1 * (p.ndim > 1) * p)
    for optimizer in (muon, by_factor):
        assert for_module(optimizer, model, params) is not optimizer
    for optimizer in (
        optax.chain(optax.clip_by_global_norm(1), optax.adamw(0.1)),
        wrapped,
        optax.chain(optax.clip(1), wrapped),
        optax.stateless(lambda steps, _: jax.tree.map(jnp.multiply, steps, params)),
    ):
        assert for_module(optimizer, model, params) is optimizer
    assert for_module(muon, nnx.Linear(4, 4, rngs=nnx.Rngs(0)), params) is muon


@pytest.mark.costly
@pytest.mark.parametrize(
    ("began_flat", "optimizer"),
    [(True, HALVING), (True, optax.chain(optax.trace(0.9), HALVING)), (False, HALVING)],
)
def test_a_fit_resumes_on_the_layout_that_it_began_on(began_flat, optimizer, tmp_path, monkeypatch):
    model, options = small_len(), {"optimizer": optimizer, "checkpoint_dir": tmp_path}
    with monkeypatch.context() as patch:
        if began_flat:  # as in releases 0.1 and 0.2
            patch.setattr(pack, "for_module", lambda optimizer, *_: optimizer)
        gq.fit(model, X, X, steps=1, **options)
    assert_scaled(gq.fit(model, X, X, steps=2, **options), model, 1 if began_flat else 0.25)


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
