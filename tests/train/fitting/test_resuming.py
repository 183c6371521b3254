"""A fit goes on from its checkpoint, after a signal or with more steps."""

import os
import subprocess
import sys

import numpy as np
import optax
import pytest

import gequiv as gq
from tests import oracles
from tests.train.cases import HELD_OUT, X, Y, averaged, stateful, weights_of


@pytest.mark.costly
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (stateful, {"batch_size": 8}),
        (
            averaged,
            {"optimizer": optax.chain(optax.add_noise(0.01, 0.55, key=0), optax.rmsprop(0.01))},
        ),
        (averaged, {"optimizer": "lbfgs"}),
        (averaged, {"optimizer": "lm"}),
        (averaged, {"optimizer": "exchange", "penalty": 1e-6}),
        (averaged, {"penalty": "auto", "validation": HELD_OUT}),
    ],
)
def test_more_steps_equal_one_long_fit(model, options, tmp_path):
    def fit(steps, **more):
        return gq.fit(model(), X, Y, steps=steps, schedule="constant", **options, **more)

    events = []
    fit(13, checkpoint_dir=tmp_path)
    got, wanted = fit(30, checkpoint_dir=tmp_path, callbacks=[events.append]), fit(30)
    oracles.assert_close(weights_of(got), weights_of(wanted), 0)
    assert min(event.step for event in events) > 13
    steps = got.history["step"]
    assert (steps[0] < 13, steps[-1], (np.diff(steps) > 0).all()) == (True, 30, True)


@pytest.mark.costly
def test_a_cosine_goes_on_along_the_longer_curve(tmp_path):
    def rate(step):
        short, long = (optax.cosine_decay_schedule(0.01, steps)(step) for steps in (10, 25))
        return (step < 10).astype(float) * short + (step >= 10).astype(float) * long

    gq.fit(stateful(), X, Y, steps=10, checkpoint_dir=tmp_path)
    got = gq.fit(stateful(), X, Y, steps=25, checkpoint_dir=tmp_path)
    wanted = gq.fit(stateful(), X, Y, steps=25, optimizer=optax.adam(rate))
    oracles.assert_close(weights_of(got), weights_of(wanted), 1e-4)


def test_a_fit_that_ran_out_of_patience_stays_finished(tmp_path):
    options = {"patience": 8, "validation": (X, -Y), "checkpoint_dir": tmp_path}
    first = gq.fit(averaged(), X, Y, steps=100, **options)
    again = gq.fit(averaged(), X, Y, steps=200, **options)
    assert again.history["step"][-1] == first.history["step"][-1] < 100
    oracles.assert_close(weights_of(again), weights_of(first), 0)


def test_a_fit_with_patience_left_goes_on(tmp_path):
    options = {"patience": 8, "validation": (X, Y), "checkpoint_dir": tmp_path}
    assert gq.fit(averaged(), X, Y, steps=100, **options).history["step"][-1] == 100
    assert gq.fit(averaged(), X, Y, steps=200, **options).history["step"][-1] > 100


@pytest.mark.costly
@pytest.mark.parametrize("optimizer", ["lm", "lbfgs"])
def test_a_fit_that_a_signal_stopped_ends_as_an_unbroken_one(optimizer, tmp_path, sigterm_after):
    def fit(**more):
        return gq.fit(averaged(), X, Y, steps=30, optimizer=optimizer, penalty=1e-6, **more)

    wanted = fit()
    sigterm_after(1)
    with pytest.raises(gq.Interrupted):
        fit(checkpoint_dir=tmp_path, checkpoint_every=0)
    got = fit(checkpoint_dir=tmp_path)
    oracles.assert_close((weights_of(got), got.history), (weights_of(wanted), wanted.history), 0)


@pytest.mark.costly
def test_a_checkpoint_on_devices_that_do_not_divide_the_batch(tmp_path):
    script = f"""
import jax, numpy as np
from flax import nnx
import gequiv as gq
x = np.random.default_rng(0).normal(size=(40, 3))
with jax.set_mesh(jax.make_mesh((4,), ("data",), (jax.sharding.AxisType.Auto,))):
    saved, alone = (
        gq.fit(nnx.Linear(3, 1, rngs=nnx.Rngs(0)), x, x[:, :1], steps=5, batch_size=10, **more)
        for more in ({{"checkpoint_dir": {str(tmp_path)!r}}}, {{}})
    )
np.testing.assert_array_equal(saved.model.kernel[...], alone.model.kernel[...])
"""
    devices = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | devices, check=True)
