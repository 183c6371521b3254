"""A checkpoint is resumed by the fit that made it, and by no other."""

import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import gequiv as gq
from gequiv.store.checkpoints import Checkpoints
from gequiv.train.sources import columns, hashing
from tests import oracles
from tests.compatibility import cases as released
from tests.train.cases import REP, X, Y, assert_same_fit, averaged, stateful, weights_of


def net(inner="silu", between=jnp.tanh, rate=0.1, seed=0, **options):
    rngs = nnx.Rngs(seed)
    first = gq.nn.GroupAveragedMLP(REP, 3, REP, inner, **options, rngs=rngs)
    return nnx.Sequential(first, between, nnx.Dropout(rate, rngs=rngs), nnx.Linear(3, 1, rngs=rngs))


def optimizer(rate=1e-3, drop_at=1000, b2=0.999, rule=optax.adam):
    return rule(optax.piecewise_constant_schedule(rate, {drop_at: 0.1}), b2=b2)


def loss(scale=(2.0,), shape=jnp.square):
    scale = np.array([scale], np.float32)
    return lambda o, y: shape(scale * (o - y))


def fit(folder, model=None, x=X, **changes):
    options = {"optimizer": optimizer(), "loss": loss(), "steps": 4} | changes
    return gq.fit(model or net(), x, Y, checkpoint_dir=folder, progress=False, **options)


def edited(change):
    change(model := net())
    return model


def rescaled(factor):
    def scale(model):
        model.layers[3].kernel[...] *= factor

    return edited(scale)


@jax.custom_jvp
def square_with_half_its_slope(x):
    return jnp.square(x)


square_with_half_its_slope.defjvps(lambda tangent, _, x: tangent * x)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return (folder := tmp_path_factory.mktemp("fit")), fit(folder)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "fit")


CHANGES = {
    "rate": ("optimizer", lambda: optimizer(rate=1e-1)),
    "late schedule": ("optimizer", lambda: optimizer(drop_at=1001)),
    "moment": ("optimizer", lambda: optimizer(b2=0.99)),
    "rule": ("optimizer", lambda: optimizer(rule=optax.nadam)),
    "clipping": ("optimizer", lambda: optax.chain(optax.clip(1.0), optimizer())),
    "named": ("optimizer", lambda: "adam"),
    "constant": ("loss", lambda: loss(scale=(2.001,))),
    "function": ("loss", lambda: loss(shape=jnp.abs)),
    "derivative": ("loss", lambda: loss(shape=square_with_half_its_slope)),
    "seed": ("model", lambda: net(seed=1)),
    "same signs": ("model", lambda: rescaled(1.001)),
    "random stream": ("model", lambda: edited(lambda model: model(X))),
    "activation": ("model", lambda: net(inner="tanh")),
    "own activation": ("model", lambda: net(inner=lambda x: jax.nn.silu(2 * x))),
    "function in a list": ("model", lambda: net(between=jax.nn.relu)),
    "dropout": ("model", lambda: net(rate=0.2)),
    "mode": ("model", lambda: edited(lambda model: model.eval())),
    "arithmetic": ("model", lambda: net(dtype=jnp.bfloat16)),
}


@pytest.mark.costly
@pytest.mark.parametrize("change", CHANGES)
def test_whatever_changes_the_result_is_refused_by_name(folder, change):
    name, build = CHANGES[change]
    with (
        jax.numpy_dtype_promotion("standard"),
        pytest.raises(gq.InputError, match=f"different `{name}`.*new checkpoint_dir"),
    ):
        fit(folder, **{name: build()})


def test_the_validation_rows_count_as_data(folder):
    with pytest.raises(gq.InputError, match="different `data`"):
        fit(folder, validation=(X, Y))


def test_fewer_steps_are_refused(folder):
    with pytest.raises(gq.InputError, match="different `steps`, 4"):
        fit(folder, steps=3)


def test_a_constant_that_changes_behind_one_function_is_seen(tmp_path):
    settings = {"power": 2}

    def powered(o, y):
        return (o - y) ** settings["power"]

    fit(tmp_path, loss=powered, steps=1)
    settings["power"] = 4
    with pytest.raises(gq.InputError, match="different `loss`"):
        fit(tmp_path, loss=powered, steps=1)


def test_names_implementations_and_last_bits_do_not_count(finished, folder):
    def renamed(predicted, wanted):
        return jax.jit(loss())(predicted, wanted)

    model = net(inner=jax.nn.silu, implementation="reference")
    model.layers[3].kernel[...] *= 1 + 2**-23
    assert_same_fit(fit(folder, model, loss=renamed), finished[1])


@pytest.mark.slow
def test_the_same_call_resumes_in_a_new_process(folder):
    script = (
        "import sys; from tests.train.fitting.test_signature import fit\n"
        "fit(sys.argv[1], steps=6, callbacks=[lambda event: print(event.step)])"
    )
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True)
    assert done.stdout.split() == ["5", "6"], done.stderr


@pytest.mark.costly
@pytest.mark.parametrize(("build", "solver"), [(stateful, "adam"), (averaged, "lm")])
def test_the_model_or_its_trained_copy_takes_more_steps(build, solver, tmp_path):
    def trained(model, steps, folder=tmp_path):
        options = {"optimizer": solver, "schedule": "constant", "checkpoint_dir": folder}
        return gq.fit(model, X, Y, steps=steps, **options)

    first = trained(model := build(), 3)
    assert_same_fit(trained(model, 3), first)
    with pytest.raises(gq.InputError, match="result of the fit.*more than 3"):
        trained(first.model, 3)
    longer = trained(first.model, 6)
    oracles.assert_close(weights_of(longer), weights_of(trained(model, 6, None)), 0)
    for either in (model, first.model):
        assert_same_fit(trained(either, 6), longer)


@pytest.mark.costly
def test_an_upgrade_alone_refuses_nothing_and_hides_no_change(folder):
    arrays, note = (series := Checkpoints(folder / "fit")).latest()
    stored = note["signature"]
    stored["environment"]["jax"] = "0.0.1"
    stored["traces"] = dict.fromkeys(stored["traces"], "as it traced then")
    series.save(arrays, note)
    for name, other in {"loss": loss(scale=(2.01,)), "optimizer": optimizer(rate=2e-3)}.items():
        with pytest.raises(gq.InputError, match=f"different `{name}`"):
            fit(folder, **{name: other})
    events = []
    fit(folder, steps=6, callbacks=[events.append])
    assert [event.step for event in events] == [5, 6]


@pytest.mark.costly
def test_trust_covers_the_functions_and_not_the_data(folder):
    with pytest.raises(gq.InputError, match="different `data`"):
        fit(folder, x=2 * X, steps=6, trust_checkpoint=True)
    events = []
    trusted = fit(folder, net(rate=0.2), steps=6, trust_checkpoint=True, callbacks=[events.append])
    assert [event.step for event in events] == [5, 6]
    assert_same_fit(fit(folder, net(rate=0.2), steps=6), trusted)


@pytest.mark.costly
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_released_checkpoint_gains_a_whole_signature(tmp_path):
    folder = shutil.copytree(released.STOPPED / "fit-module", tmp_path / "fit")
    released.fit("fit-module", checkpoint_dir=folder)
    with pytest.raises(gq.InputError, match="different `optimizer`"):
        released.fit("fit-module", checkpoint_dir=folder, optimizer=optax.rmsprop(0.02))


class Records:
    def __init__(self, count, is_negated):
        self._count, self._is_negated = count, is_negated

    def __len__(self):
        return self._count

    def __getitem__(self, n):
        return X[n % 60], -Y[n % 60] if self._is_negated(n) else Y[n % 60]


SOURCES = {
    "odd ones": (170, lambda n: n % 2),
    "one of many": (170, lambda n: n == 51),
    "one of few": (100, lambda n: n == 51),
    "odd ones of a vast source": (2**30, lambda n: n % 2),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", SOURCES)
def test_changed_records_of_a_source_are_seen(name, tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "SAMPLED_RECORDS", 128)
    monkeypatch.setattr(hashing, "SAMPLED_RECORDS", 128)
    monkeypatch.setattr(hashing, "HASHED_RECORDS", 170)
    count, is_negated = SOURCES[name]
    options = {"steps": 1, "batch_size": 4, "checkpoint_dir": tmp_path}
    gq.fit(averaged(), Records(count, lambda n: False), **options)
    with pytest.raises(gq.InputError, match="different `data`"):
        gq.fit(averaged(), Records(count, is_negated), **options)
