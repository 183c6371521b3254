"""A GPU's loop takes its steps in rounds, which must change nothing that is computed."""

import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.train.runtime import feed, loop


@pytest.mark.costly
@pytest.mark.parametrize(("steps", "patience"), [(20, None), (137, None), (400, 50)])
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


@pytest.mark.costly
@pytest.mark.parametrize(
    ("options", "window", "steps_a_round"),
    [
        ({"steps": 250}, None, 5),
        ({"steps": 60}, None, 3),
        ({"steps": 250, "patience": 4}, None, 1),
        ({"steps": 250}, 1, 1),
        ({"steps": 250}, 2, 2),
    ],
)
def test_few_steps_are_discarded(options, window, steps_a_round, tmp_path, monkeypatch):
    """`window` is how many steps' rows the host sends at a time, if it streams them."""
    computed, lengths, step, round_for = [], set(), loop.Trainer._step, loop.Trainer.round_for

    def counted(self, state, job):
        jax.debug.callback(computed.append, state.step)
        return step(self, state, job)

    def noted(self, jobs):
        lengths.add(length := round_for(self, jobs))
        return length

    monkeypatch.setattr(loop, "platform", lambda: "gpu")
    monkeypatch.setattr(loop.Trainer, "_step", counted)
    monkeypatch.setattr(loop.Trainer, "round_for", noted)
    x = np.random.default_rng(0).normal(size=(64, 2))
    if window:
        monkeypatch.setattr(feed, "WINDOW_ROWS", 16 * window)
        np.save(tmp_path / "x.npy", x)
        x = np.load(tmp_path / "x.npy", mmap_mode="r")
    net = gq.nn.GroupAveragedMLP(gq.groups.plane_rotations(4), 6, rngs=nnx.Rngs(0))
    held_out = np.array(x[:16]), np.ones(16)
    result = gq.fit(
        net, x, np.ones(64), validation=held_out, batch_size=16, progress=False, **options
    )
    assert lengths == {steps_a_round}
    assert len(computed) <= 1.2 * result.history["step"].max()
