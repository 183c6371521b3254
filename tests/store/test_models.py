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
