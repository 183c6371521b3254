"""A GPU's loop takes its steps in rounds, which must change nothing that is computed."""

import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.train.runtime import loop


@pytest.mark.parametrize(("steps", "patience"), [(3, None), (137, None), (400, 7)])
def test_rounds_give_the_weights_and_records_of_single_steps(steps, patience, monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 60, 2)), rng.normal(size=(2, 60))

    def fitted():
        net = gq.nn.GroupAveragedMLP(gq.groups.plane_rotations(4), 6, rngs=nnx.Rngs(0))
        options = {"steps": steps, "patience": patience, "batch_size": 8, "progress": False}
        result = gq.fit(net, x[0], y[0], validation=(x[1], y[1]), **options)
        return result.history, jax.tree.leaves(nnx.state(result.model))

    history, weights = fitted()
    monkeypatch.setattr(loop, "platform", lambda: "gpu")
    in_rounds = fitted()
    assert list(in_rounds[0]["step"]) == list(history["step"])
    assert (history["step"].max() < steps) == bool(patience)
    np.testing.assert_allclose(in_rounds[0]["train_loss"], history["train_loss"], rtol=1e-4)
    for got, wanted in zip(in_rounds[1], weights, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
