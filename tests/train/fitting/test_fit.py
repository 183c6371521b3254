from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import gequiv as gq
from gequiv.ops.two_layer import pallas
from gequiv.train.settings import AUTO_PENALTIES
from tests import oracles
from tests.devices import pretend

REP = gq.groups.symmetric(3).natural()
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)).astype(np.float32)
Y = np.sin(X).sum(axis=1)
HELD_OUT = (x := RNG.normal(size=(200, 3)).astype(np.float32), np.sin(x).sum(axis=1))


def averaged(width=8, rep_out=None, **options):
    return gq.nn.GroupAveragedMLP(REP, width, rep_out, "silu", **options, rngs=nnx.Rngs(0))


def textbook_outputs(params):
    images = (X @ oracles.elements(REP)[0].swapaxes(1, 2)).astype(params["w"].dtype)
    hidden = jax.nn.silu(images @ params["w"].T + params["b"][None, None])
    return (hidden @ params["a"]).mean(axis=0)[:, 0] / len(params["b"])


def textbook_terms(params):
    reach = jnp.abs(params["w"]).sum(axis=1) + jnp.abs(params["b"]) + 1
    return params["a"][:, 0] * reach / len(reach) ** 0.5


@pytest.mark.costly
@pytest.mark.parametrize("name", ["adam", "adamw", "sgd", "own"])
@pytest.mark.usefixtures("full_products")
def test_it_takes_the_steps_of_a_handwritten_loop(name):
    net, schedule = averaged(), optax.cosine_decay_schedule(0.03, 30)
    further = optax.masked(optax.scale(8.0), {"a": True, "b": False, "w": False})
    decay = optax.adamw(lambda step: schedule(step), weight_decay=0.5)
    optimizer = {
        "adam": optax.chain(optax.adam(schedule), further),
        "adamw": decay,
        "sgd": optax.chain(optax.sgd(schedule, momentum=0.9), optax.scale(8.0)),
        "own": optax.rmsprop(0.01),
    }[name]
    gain = {"a": 8.0 if name == "adamw" else 1.0, "b": 1.0, "w": 1.0}

    @jax.jit
    def step(params, state):
        def risk(params):
            params = jax.tree.map(jnp.multiply, params, gain)
            error = jnp.square(textbook_outputs(params) - Y).mean()
            return error + 1e-3 * jnp.square(textbook_terms(params)).sum()

        with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
            updates, state = optimizer.update(jax.grad(risk)(params), state, params)
        return optax.apply_updates(params, updates), state

    before = jax.device_get(net.params)
    params = jax.tree.map(jnp.divide, before, gain)
    state = optimizer.init(params)
    for _ in range(30):
        params, state = step(params, state)
    chosen = optimizer if name == "own" else name
    result = gq.fit(net, X, Y, optimizer=chosen, steps=30, penalty=1e-3, weight_decay=0.5)
    oracles.assert_close(result.model.params, jax.tree.map(jnp.multiply, params, gain), 1e-3)
    oracles.assert_close(net.params, before, 0)
    assert (result.status, result.history["step"][-1]) == ("done", 30)


@pytest.mark.costly
@pytest.mark.parametrize("width", [1, 64, 1024])
def test_the_default_learning_rate_suits_every_width(width):
    teacher = averaged(1)  # one neuron cannot change its sign, so the teacher shares the student's
    teacher.w[...], teacher.a[...] = jnp.array([[1.0, -0.5, 0.3]]), 3 * jnp.sign(teacher.a[...])
    y = np.asarray(teacher(X))
    result = gq.fit(averaged(width), X, y, steps=400)
    assert gq.risk(result.model, X, y) < 2e-3 * y.var()


@pytest.mark.parametrize("optimizer", ["lbfgs", "lm"])
def test_second_order_solvers_reach_the_minimiser_and_stop(optimizer):
    model = nnx.Linear(3, 1, use_bias=False, rngs=nnx.Rngs(0))
    events = []
    result = gq.fit(
        model, X * [1, 30, 0.03], Y, optimizer=optimizer, steps=500, callbacks=[events.append]
    )
    wanted = np.linalg.lstsq(X * [1, 30, 0.03], Y)[0]
    assert result.model.kernel[...].dtype == jnp.float32
    np.testing.assert_allclose(result.model.kernel[...][:, 0], wanted, rtol=1e-5)
    assert events[-1].step == result.history["step"][-1] < 500
    assert (events[-1].is_last, events[-1].val_loss) == (True, None)


@pytest.mark.costly
@pytest.mark.usefixtures("full_products")
def test_levenberg_marquardt_classifies_with_newtons_speed():
    labels = (X + RNG.gumbel(size=X.shape)).argmax(axis=1)
    model = nnx.Linear(3, 3, rngs=nnx.Rngs(0))
    trained = gq.fit(model, X, labels, optimizer="lm", loss="cross_entropy", steps=8).model
    grads = nnx.jit(nnx.grad(lambda net: gq.risk(net, X, labels, loss="cross_entropy")))(trained)
    assert max(np.abs(leaf).max() for leaf in jax.tree.leaves(grads)) < 1e-6


def test_any_module_with_state_and_a_loss_of_ones_own():
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(3, 16, rngs=rngs), nnx.BatchNorm(16, momentum=0.9, rngs=rngs), jnp.tanh
    model = nnx.Sequential(*layers, nnx.Dropout(0.05, rngs=rngs), nnx.Linear(16, 1, rngs=rngs))
    options = {"steps": 300, "batch_size": 32, "validation": (HELD_OUT[0], HELD_OUT[1][:, None])}
    result = gq.fit(model, X, Y[:, None], loss=lambda out, y: jnp.abs(out - y), **options)
    error = np.abs(result.model(HELD_OUT[0])[:, 0] - HELD_OUT[1]).mean()
    assert result.history["val_loss"][-1] == pytest.approx(float(error), rel=1e-4)
    assert error < 0.4 * np.abs(HELD_OUT[1]).mean()
    assert result.model.layers[1].mean[...].any()
    assert not model.layers[1].mean[...].any()


NOISY = Y + RNG.normal(size=60)


@pytest.mark.costly
def test_auto_takes_the_penalty_that_is_best_on_validation():
    options = {"steps": 400, "validation": HELD_OUT, "optimizer": "adam"}
    chosen = gq.fit(averaged(32), X, NOISY, penalty="auto", **options)
    assert chosen.penalty in AUTO_PENALTIES[1:]
    unpenalised = gq.fit(averaged(32), X, NOISY, **options)
    assert gq.risk(chosen.model, *HELD_OUT) < 0.8 * gq.risk(unpenalised.model, *HELD_OUT)


def test_early_stopping_keeps_the_best_model():
    result = gq.fit(averaged(32), X, NOISY, steps=1000, patience=80, validation=HELD_OUT)
    losses, steps = result.history["val_loss"], result.history["step"]
    assert steps[-1] == steps[losses.argmin()] + 80 < 1000
    assert gq.risk(result.model, *HELD_OUT) == pytest.approx(losses.min(), rel=1e-4)


def test_divergence_is_reported():
    with pytest.warns(UserWarning, match="diverged"):
        assert gq.fit(averaged(), X, Y, optimizer="sgd", learning_rate=1e4).status == "diverged"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizer": "adma"}, "Did you mean 'adam"),
        ({"optimizer": optax.adam}, "such as optax.adam"),
        ({"optimizer": "lm", "batch_size": 8}, "full batch"),
        ({"optimizer": optax.sgd(0.1), "learning_rate": 0.1}, "Leave out learning_rate"),
        ({"optimizer": "lm", "model": "wide", "penalty": 0.1}, "limit for the fewer is 8,000"),
        ({"penalty": "auto"}, "validation="),
        ({"penalty": -1}, "at least 0"),
        ({"loss": optax.huber_loss}, "broadcast"),
        ({"y": Y[:, None], "loss": lambda out, y: out[:, 0] - y}, "broadcast"),
        ({"steps": 0}, "steps must be"),
        ({"y": Y[:-1]}, "x has 60 rows, but y has 59"),
        ({"y": np.where(np.arange(60) == 7, np.nan, Y)}, "Row 7 of y"),
        ({"x": X[:, :2]}, "3 features"),
        (
            {"y": np.arange(60, dtype="u1"), "loss": "cross_entropy", "model": "classes"},
            "from 0 to 2",
        ),
        ({"model": "function"}, "NNX module"),
    ],
)
def test_bad_arguments(change, message):
    models = {None: averaged, "wide": lambda: averaged(8000), "function": lambda: jnp.sin}
    models["classes"] = lambda: averaged(2, REP)
    with pytest.raises(gq.InputError, match=message):
        gq.fit(**{"x": X, "y": Y} | change | {"model": models[change.get("model")]()})


def test_an_own_optimizer_may_take_second_derivatives_on_a_gpu(monkeypatch):
    def update(grads, state, params, *, value_fn, **_):
        curved = jax.jvp(jax.grad(value_fn), (params,), (grads,))[1]
        return jax.tree.map(lambda g, h: 0.01 * h - 0.1 * g, grads, curved), state

    optimizer = optax.GradientTransformationExtraArgs(lambda params: (), update)
    wanted = gq.fit(averaged(implementation="tiled"), X, Y, optimizer=optimizer, steps=3)
    if jax.default_backend() != "gpu":
        pretend(monkeypatch, runs_pallas=True)
        monkeypatch.setattr(pallas, "kernel", partial(pallas.kernel, interpret=True))
    got = gq.fit(averaged(), X, Y, optimizer=optimizer, steps=3)
    oracles.assert_close(got.model.params, wanted.model.params, 1e-4)
