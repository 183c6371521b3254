import shutil

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles
from tests.compatibility import cases_0_2
from tests.train.cases import HELD_OUT, REP, X, Y, averaged, dense, stateful

OVERSHOT = HELD_OUT[0], 0.5 * HELD_OUT[1]


@pytest.mark.costly
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (stateful, {"ema": 0.9, "batch_size": 8}),
        (averaged, {"penalty": "auto", "patience": 12, "ema": 0.5, "validation": OVERSHOT}),
        (averaged, {"optimizer": "lm"}),
        (averaged, {"optimizer": "sgd"}),
        (averaged, {"optimizer": optax.adam(0.1), "loss": lambda o, y: abs(o - y)}),
    ],
)
def test_a_finished_fit_gives_its_result(model, options, tmp_path):
    result = gq.fit(model(), X, Y, steps=80, checkpoint_dir=tmp_path, **options)
    for blank in (model(), nnx.eval_shape(model)):
        oracles.assert_close(gq.restore_model(blank, tmp_path)(X), result.model(X), 0)


@pytest.mark.costly
@pytest.mark.parametrize("patience", [1000, None])
def test_an_interrupted_fit_gives_its_best_or_latest(patience, tmp_path, monkeypatch):
    monkeypatch.setattr("gequiv.train.runtime.driver.CHUNK_SECONDS", 0)
    seen = []

    def stop(event):
        seen.append((event.val_loss, event.model(X)))
        if event.step >= 150:
            raise ZeroDivisionError

    options = {"steps": 400, "ema": 0.9, "patience": patience, "validation": OVERSHOT}
    with pytest.raises(ZeroDivisionError):
        gq.fit(averaged(), X, Y, callbacks=[stop], checkpoint_dir=tmp_path, **options)
    best = min(seen, key=lambda pair: pair[0])
    assert best is not seen[-1]
    wanted = best if patience else seen[-1]
    restored = gq.restore_model(averaged(), tmp_path)
    oracles.assert_close(restored(X), wanted[1], 0)
    resumed = gq.fit(restored, X, Y, checkpoint_dir=tmp_path, **options)
    oracles.assert_close(resumed.model(X), gq.fit(averaged(), X, Y, **options).model(X), 0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    gq.fit(averaged(), X, Y, steps=2, checkpoint_dir=folder)
    return folder


@pytest.mark.parametrize(
    ("rep", "width", "activation", "message"),
    [
        (gq.groups.cyclic(3).natural(), 3, "silu", "other representations"),
        (REP, 4, "silu", "this model.s shapes"),
        (REP, 3, "relu", "activation was silu"),
    ],
)
def test_another_model_is_refused(rep, width, activation, message, saved):
    model = gq.nn.GroupAveragedMLP(rep, width, activation=activation, rngs=nnx.Rngs(0))
    with pytest.raises(gq.InputError, match=message):
        gq.restore_model(model, saved)


def test_the_same_shapes_in_other_places_are_refused(tmp_path):
    gq.fit(dense(), X, Y, steps=2, checkpoint_dir=tmp_path)
    with pytest.raises(gq.InputError, match=r"only one has layers\.0\.bias"):
        gq.restore_model(nnx.Sequential(jnp.sin, *dense().layers), tmp_path)


def test_a_diverged_fit_warns(tmp_path):
    with pytest.warns(UserWarning, match="diverged"):
        gq.fit(dense(), X, Y, steps=50, optimizer="sgd", learning_rate=1e6, checkpoint_dir=tmp_path)
    with pytest.warns(UserWarning, match="diverged by step"):
        gq.restore_model(dense(), tmp_path)


def test_a_fit_of_release_0_2_is_read(tmp_path):
    folder = shutil.copytree(cases_0_2.FIXTURES / "finished" / "fit", tmp_path / "fit")
    model = gq.restore_model(cases_0_2.Energy(nnx.Rngs(1)), folder)
    wanted = np.array(cases_0_2.expected("fit")["outputs"])
    oracles.assert_close(model(cases_0_2.STATES)[:5], wanted, 2e-5)
    with pytest.raises(gq.InputError, match="different `ema`"):
        cases_0_2.fit(checkpoint_dir=folder, ema=0.9)
