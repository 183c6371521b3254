from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles

S3 = gq.groups.symmetric(3).regular()
X = np.random.default_rng(0).normal(size=(20, 6)).astype(np.float32)


def layer(rep=S3, seed=0, **options):
    return gq.nn.LENLinear(rep, rep, **options, rngs=nnx.Rngs(seed))


def test_weights_move_between_implementations_but_not_between_groups(tmp_path):
    saved = layer(implementation="dense")
    gq.save_model(saved, tmp_path / "model")
    other = gq.restore_model(layer(seed=1, implementation="fourier"), tmp_path / "model")
    oracles.assert_close(other(X), saved(X), 1e-5)
    cyclic = layer(gq.groups.cyclic(6).regular())
    assert cyclic.kernel.shape == saved.kernel.shape
    with pytest.raises(gq.InputError, match="other representations"):
        gq.restore_model(cyclic, tmp_path / "model")


def test_outputs_follow_the_loaded_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, call = layer(), nnx.jit(lambda model: model(X))
    first = call(model)
    gq.save_model(model, "model")
    trained = gq.fit(model, X, 2 * X, steps=20).model
    gq.save_model(trained, "model")
    gq.restore_model(model, "model")
    np.testing.assert_array_equal(call(model), call(trained))
    assert not np.allclose(call(model), first)


def test_all_state_returns_into_an_abstract_model(tmp_path):
    def build():
        dropout = gq.nn.Dropout(S3, 0.5, rngs=nnx.Rngs(3))
        return nnx.Sequential(gq.nn.Normalizer(S3), layer(param_dtype=jnp.bfloat16), dropout)

    model = build()
    model.layers[0].update(X + 5)
    model(X)
    gq.save_model(model, tmp_path)
    np.testing.assert_array_equal(gq.restore_model(nnx.eval_shape(build), tmp_path)(X), model(X))


def test_refusals_lose_nothing(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(gq.InputError, match="not a saved model"):
        gq.save_model(layer(), tmp_path)
    with pytest.raises(gq.InputError, match="holds no model"):
        gq.restore_model(layer(), tmp_path)
    gq.save_model(layer(), tmp_path / "model")
    with pytest.raises(gq.InputError, match="bias has no place"):
        gq.restore_model(layer(use_bias=False), tmp_path / "model")
    narrow, wide = (gq.nn.GroupAveragedMLP(S3, width, rngs=nnx.Rngs(0)) for width in (2, 3))
    gq.save_model(narrow, tmp_path / "model")
    with pytest.raises(gq.InputError, match=r"shape \(3, 1\)"):
        gq.restore_model(wide, tmp_path / "model")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def net(activation="relu", **options):
    return gq.nn.GroupAveragedMLP(S3, 4, activation=activation, **options, rngs=nnx.Rngs(0))


def stack(activation="relu", **options):
    return gq.nn.LEN(S3, [S3], S3, activation=activation, **options, rngs=nnx.Rngs(0))


class Scaled(nnx.Linear):
    def __init__(self, scale):
        super().__init__(6, 2, rngs=nnx.Rngs(0))
        self.scale, self.noisy, self._label = scale, True, object()

    def eval(self):
        self.noisy = False

    def __call__(self, x):
        raise AssertionError("Nobody but its author knows what it takes.")


class OfTrees(nnx.Module):
    def __init__(self, bend):
        self.linear, self.bend = nnx.Linear(6, 2, rngs=nnx.Rngs(0)), bend

    def __call__(self, x):
        return self.bend(self.linear(x["q"]))


def strided(strides):
    return nnx.Conv(1, 1, (3, 3), strides, rngs=nnx.Rngs(0))


CHANGES = {
    "deep": (stack, "relu", "tanh", "activation was relu, and is now tanh"),
    "a number": (Scaled, 2, 2.5, r"scale was 2, and is now 2\.5"),
    "unset": (Scaled, None, 2, "scale was None"),
    "bound": (lambda k: OfTrees(partial(jax.nn.elu, alpha=k)), 1, 2, r"bend\.alpha was 1"),
    "of trees": (OfTrees, jax.nn.relu, jnp.tanh, "bend was relu, and is now tanh"),
    "named": (net, "relu", "tanh", "activation was relu, and is now tanh"),
    "own": (lambda k: net(lambda x: jnp.tanh(k * x)), 1, 1.01, "activation was another function"),
    "listed": (lambda f: nnx.Sequential(layer(), f), jnp.sin, jnp.tanh, "sin, and is now tanh"),
    "wrapped": (lambda name: gq.nn.Symmetrize(net(name), S3), "relu", "tanh", "module.activation"),
    "a list": (lambda k: strided([k, k]), 1, 2, r"strides was \(1, 1\)"),
    "epsilon": (lambda e: nnx.LayerNorm(6, epsilon=e, rngs=nnx.Rngs(0)), 1e-6, 0.1, "epsilon"),
}


@pytest.mark.costly
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CHANGES)
def test_another_function_of_the_same_weights_is_refused(name, tmp_path):
    build, then, now, message = CHANGES[name]
    gq.save_model(build(then), tmp_path)
    gq.restore_model(build(then), tmp_path)
    gq.restore_model(nnx.eval_shape(lambda: build(then)), tmp_path)
    with pytest.raises(gq.InputError, match=message):
        gq.restore_model(build(now), tmp_path)


@pytest.mark.filterwarnings("error")
def test_implementations_numerics_modes_and_spellings_are_free(tmp_path):
    def build(*given, rate=0.5, **options):
        return nnx.Sequential(net(*given, **options), nnx.Dropout(rate, rngs=nnx.Rngs(0)))

    gq.save_model(build(), tmp_path)
    (evaluating := build()).eval()
    others = build(jax.nn.relu, implementation="reference"), build(dtype=jnp.bfloat16)
    for other in (evaluating, *others, build(rate=0.0)):
        gq.restore_model(other, tmp_path)


@pytest.mark.filterwarnings("error")
def test_a_mode_of_ones_own_and_private_attributes_are_free(tmp_path):
    (evaluating := Scaled(2)).eval()
    for saved, other in ((evaluating, Scaled(2.0)), (Scaled(2.0), evaluating)):
        gq.save_model(saved, tmp_path)
        gq.restore_model(other, tmp_path)


def test_flaxs_settings_that_leave_the_function_alone_are_free(tmp_path):
    def build(strides, unroll, is_fast, stream):
        return nnx.Sequential(
            strided(strides),
            nnx.RNN(nnx.GRUCell(1, 1, rngs=nnx.Rngs(0)), unroll=unroll),
            nnx.LayerNorm(1, use_fast_variance=is_fast, rngs=nnx.Rngs(0)),
            nnx.Dropout(0.5, rng_collection=stream),
        )

    gq.save_model(build((2, 2), 1, True, "dropout"), tmp_path)
    gq.restore_model(build([np.int64(2), 2], 4, False, "noise"), tmp_path)


def test_describing_an_argument_that_stays_changes_no_representation(tmp_path):
    gq.save_model(gq.nn.Symmetrize(layer(), S3, S3), tmp_path)
    gq.restore_model(gq.nn.Symmetrize(layer(), (S3, None), S3), tmp_path)
    with pytest.raises(gq.InputError, match=r"rep_in\.1 differs"):
        gq.restore_model(gq.nn.Symmetrize(layer(), (S3, S3), S3), tmp_path)


def test_complex_weights_are_not_cut_to_real_ones(tmp_path):
    gq.save_model(nnx.Linear(2, 2, param_dtype=jnp.complex64, rngs=nnx.Rngs(0)), tmp_path)
    with pytest.raises(gq.InputError, match="complex64, with values that float32 cannot hold"):
        gq.restore_model(nnx.Linear(2, 2, rngs=nnx.Rngs(0)), tmp_path)


@pytest.mark.filterwarnings("error")
def test_a_users_folder_named_like_a_checkpoint_survives_saves(tmp_path):
    gq.save_model(layer(), tmp_path)
    (notes := tmp_path / "20261225" / "notes.txt").parent.mkdir()
    notes.write_text("mine")
    for seed in range(1, 4):
        gq.save_model(layer(seed=seed), tmp_path)
    assert notes.read_text() == "mine"
    np.testing.assert_array_equal(gq.restore_model(layer(), tmp_path)(X), layer(seed=3)(X))
