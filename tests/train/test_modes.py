"""`fit` returns the model that validation measured, and can train it further."""

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.train.fitting.modes import as_trained, switch_to_eval
from tests.train.cases import HELD_OUT, X, Y, assert_same_fit, stateful


def test_the_result_is_ready_to_predict_and_trains_on_as_before():
    first = gq.fit(stateful(), X, Y, validation=HELD_OUT, steps=3)
    assert gq.risk(first.model, *HELD_OUT) == pytest.approx(first.history["val_loss"][-1], rel=1e-5)
    outputs = first.model(X)
    np.testing.assert_allclose(first.model(X[:1]), outputs[:1], atol=1e-3)

    nnx.update(in_training := stateful(), nnx.state(first.model))
    assert_same_fit(*(gq.fit(model, X, Y, steps=3) for model in (first.model, in_training)))
    np.testing.assert_array_equal(first.model(X), outputs)


def test_a_saved_result_comes_back_ready_to_predict(tmp_path):
    switch_to_eval(fitted := stateful())
    gq.save_model(fitted, tmp_path)
    restored = gq.restore_model(nnx.eval_shape(stateful), tmp_path)
    np.testing.assert_array_equal(restored(X[:1]), fitted(X[:1]))
    assert not as_trained(restored).layers[1].use_running_average

    fitted.train()
    gq.save_model(fitted, tmp_path)
    assert not gq.restore_model(stateful(), tmp_path).layers[1].use_running_average


def test_a_frozen_layer_stays_frozen_in_a_copy_or_a_larger_model():
    (model := stateful()).layers[1].eval()
    switch_to_eval(model)
    layers = as_trained(nnx.Sequential(nnx.clone(model))).layers[0].layers
    assert (layers[1].use_running_average, layers[3].deterministic) == (True, False)


def test_a_modules_own_eval_is_undone_too():
    class Noisy(nnx.Module):
        def __init__(self):
            self.noise = 0.5

        def eval(self):
            self.noise = 0.0

    switch_to_eval(model := Noisy())
    assert (model.noise, as_trained(model).noise) == (0, 0.5)


def test_a_module_whose_eval_is_no_mode_is_fitted_too(tmp_path):
    class Field(nnx.Linear):
        def eval(self, x):
            return self(x)

    model = Field(X.shape[1], 1, rngs=nnx.Rngs(0))
    assert gq.fit(model, X, X[:, 0], steps=1, checkpoint_dir=tmp_path).status == "done"


@pytest.mark.costly
def test_a_checkpoint_takes_its_own_result_back(tmp_path):
    options = {"schedule": "constant", "checkpoint_dir": tmp_path}
    first = gq.fit(stateful(), X, Y, steps=2, **options)
    longer = gq.fit(first.model, X, Y, steps=4, **options)
    assert_same_fit(longer, gq.fit(stateful(), X, Y, steps=4, schedule="constant"))
