import signal
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles
from tests.train.cases import (
    HELD_OUT,
    WEIGHTS,
    X,
    Y,
    assert_resumes_exactly,
    assert_same_fit,
    averaged,
    dense,
    jitter,
    stateful,
    weights_of,
)
from tests.train.fitting import classifier
from tests.train.sources.test_sources import pairs


def by_hand(model, optimizer, steps, batch=lambda step: (X, Y)):
    """The parameters and batch statistics after each step."""
    graph, params, rest = nnx.split(model, nnx.Param, ...)

    @jax.jit
    def step(params, rest, state, x, y):
        def loss(params):
            net = nnx.merge(graph, params, rest, copy=True)
            return jnp.mean((net(x) - y) ** 2), nnx.state(net, nnx.Not(nnx.Param))

        grads, rest = jax.grad(loss, has_aux=True)(params)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), rest, state

    state, path = optimizer.init(params), []
    for number in range(steps):
        with jax.numpy_dtype_promotion("standard"):
            params, rest, state = step(params, rest, state, *batch(number))
        path.append(nnx.state(nnx.merge(graph, params, rest), nnx.Any(nnx.Param, nnx.BatchStat)))
    return path


@pytest.mark.parametrize("schedule", ["cosine", "constant"])
def test_the_schedule_follows_the_warm_up(schedule):
    later = (1 + np.cos(np.pi * np.arange(8) / 8)) / 2 if schedule == "cosine" else np.ones(8)
    rates = jnp.asarray(0.01 * np.r_[0.25, 0.5, 0.75, 1, later], jnp.float32)
    wanted = by_hand(dense(), optax.adam(lambda step: rates[step]), 12)[-1]
    result = gq.fit(dense(), X, Y, steps=12, warmup=4, schedule=schedule)
    oracles.assert_close(weights_of(result), wanted, 1e-5)


@pytest.mark.parametrize("ema", [0.8, 0.9999])
def test_the_average_is_of_the_steps_weights_and_statistics(ema):
    path, shares = by_hand(stateful(), optax.adam(0.01), 15), ema ** np.arange(15)[::-1]
    wanted = jax.tree.map(lambda *leaves: np.average(leaves, axis=0, weights=shares), *path)
    result = gq.fit(stateful(), X, Y, steps=15, schedule="constant", ema=ema, validation=HELD_OUT)
    oracles.assert_close(weights_of(result), wanted, 1e-5)
    error = np.mean((result.model(HELD_OUT[0]) - HELD_OUT[1]) ** 2)
    np.testing.assert_allclose(result.history["val_loss"][-1], error, 1e-5)


def test_short_floats_are_averaged_in_longer_ones():
    def fit(**more):
        model = nnx.Linear(3, 1, param_dtype=jnp.bfloat16, rngs=nnx.Rngs(0))
        with jax.numpy_dtype_promotion("standard"):
            result = gq.fit(model, X, Y, steps=3000, optimizer=optax.sgd(0.05), **more)
        assert result.model.kernel.dtype == jnp.bfloat16
        return np.asarray(result.model.kernel[...], float)

    np.testing.assert_allclose(fit(ema=0.999), fit(), atol=0.005)


def test_patience_keeps_the_best_average():
    held_out = HELD_OUT[0], 0.5 * HELD_OUT[1]  # which training passes on its way
    options = {"steps": 400, "learning_rate": 0.005, "ema": 0.9, "patience": 40}
    result = gq.fit(averaged(), X, Y, **options, validation=held_out)
    losses = result.history["val_loss"]
    assert 0 < losses.argmin() < len(losses) - 1
    np.testing.assert_allclose(gq.risk(result.model, *held_out), losses.min(), 1e-5)


def test_augmentation_has_a_key_for_each_step_and_spares_validation():
    def augment(key, x, y):
        return jitter(key, x, y)[0], -y

    def batch(step):
        stream = jax.random.fold_in(jax.random.key(5), np.uint32(2**31 + 1))  # a stored format
        return augment(jax.random.fold_in(stream, step), X, Y)

    options = {"steps": 10, "seed": 5, "schedule": "constant", "validation": HELD_OUT}
    result = gq.fit(dense(), X, Y, augment=augment, **options)
    oracles.assert_close(
        weights_of(result), by_hand(dense(), optax.adam(0.01), 10, batch)[-1], 1e-5
    )
    error = np.mean((result.model(HELD_OUT[0]) - HELD_OUT[1]) ** 2)
    np.testing.assert_allclose(result.history["val_loss"][-1], error, 1e-5)


@pytest.mark.costly
def test_a_changed_closure_is_neither_reused_nor_resumed(tmp_path):
    shift = [0.0]

    def augment(key, x, y):
        return x, y + shift[0]

    def fit(**more):
        options = {"metrics": {"shift": lambda o, y: 0 * y + shift[0]}, "validation": HELD_OUT}
        return gq.fit(averaged(), X, Y, steps=5, augment=augment, **options | more)

    fit(checkpoint_dir=tmp_path)
    shift[0] = 2.0
    changed = fit()
    oracles.assert_close(
        weights_of(changed), weights_of(gq.fit(averaged(), X, Y + 2, steps=5)), 1e-6
    )
    assert set(changed.history["val_shift"]) == {2}
    with pytest.raises(gq.InputError, match="different `augment`: it changes the rows"):
        fit(checkpoint_dir=tmp_path)
    assert set(fit(checkpoint_dir=tmp_path, trust_checkpoint=True).history["val_shift"]) == {0}
    for name, value in {"ema": 0.9, "warmup": 2, "metrics": None}.items():
        with pytest.raises(gq.InputError, match=f"different `{name}`"):
            fit(checkpoint_dir=tmp_path, trust_checkpoint=True, **{name: value})


@pytest.mark.costly
@pytest.mark.parametrize("batch_size", [8, None])
@pytest.mark.parametrize(
    ("model", "loss"),
    [(stateful, "mse"), (averaged, "mse"), (dense, lambda o, y: {"gap": abs(o - y)})],
)
def test_metrics_are_weighted_means_and_leave_the_fit_alone(model, loss, batch_size, monkeypatch):
    monkeypatch.setattr("gequiv.train.problem.validation.MIN_INPUT_VALUES", 1)
    metrics = {"above": lambda o, y: o[:, 0] > y[:, 0], "cube": lambda o, y: (o - y) ** 3}
    options = {"steps": 6, "batch_size": batch_size, "loss": loss}
    options["validation"], events = (*HELD_OUT, WEIGHTS), []
    result = gq.fit(model(), X, Y, metrics=metrics, callbacks=[events.append], **options)
    outputs = np.asarray(result.model(HELD_OUT[0]))
    for name, metric in metrics.items():
        values = result.history.pop(f"val_{name}")
        wanted = np.average(metric(outputs, HELD_OUT[1]).ravel(), weights=WEIGHTS)
        np.testing.assert_allclose(values[-1], wanted, 1e-4)
        assert [event.terms[f"val_{name}"] for event in events] == values.tolist()
    assert_same_fit(result, gq.fit(model(), X, Y, **options), 1e-6)


def measuring(metric, name="m", **more):
    return {"metrics": {name: metric}, "validation": HELD_OUT} | more


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 2, "steps": 2000}, "Give one of them"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"epochs": 2**29, "batch_size": 8}, "Stay below"),
        ({"epochs": 2, "batch_size": 30, "warmup": 5}, "has 4 in all"),
        ({"warmup": 0.1}, "warmup must be a whole number"),
        ({"warmup": 5, "optimizer": optax.adam(0.1)}, "Leave out warmup"),
        ({"ema": 1}, "between 0 and 1"),
        ({"ema": True}, "ema must be"),
        ({"ema": 0.9, "optimizer": "lm"}, "takes no ema"),
        ({"augment": jitter, "optimizer": "lbfgs"}, "takes no augment"),
        ({"augment": jitter, "gradients": X}, "leave gradients behind"),
        ({"augment": True}, "takes a function"),
        ({"augment": lambda x, y: (x, y)}, "cannot take a key"),
        ({"augment": lambda key, x, y: x}, "Return the pair"),
        ({"augment": lambda key, x, y: None}, "Return the pair"),
        ({"augment": lambda key, x, y: (x[:5], y[:5])}, "same structure and shapes"),
        ({"augment": lambda key, x, y: (x, y > 0)}, "float32 into bool"),
        ({"metrics": {"m": jnp.subtract}}, "Pass validation"),
        ({"metrics": [jnp.subtract]}, "takes a dict"),
        (measuring(jnp.subtract, "loss"), "Rename the metric"),
        (measuring(jnp.subtract, loss=lambda o, y: {"m": o - y}), "Rename the metric"),
        (measuring(lambda o, y: (o - y).mean()), "Leave out the mean"),
        (measuring(lambda o, y: {"a": o - y}), "must give an array"),
        (measuring(lambda o, y: o.argmax(-1) == y.astype(int)), "against every other"),
        (measuring(lambda o, y: np.asarray(o)), "metric 'm' cannot take"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gq.InputError, match=message), jax.numpy_rank_promotion("allow"):
        gq.fit(dense(), X, Y, **options)


@pytest.mark.costly
@pytest.mark.parametrize("option", [{"ema": 0.9}, {"warmup": 1}, {"augment": jitter}])
def test_auto_then_means_adam(option):
    model = gq.nn.GroupAveragedMLP(averaged().rep_in, 3, rngs=nnx.Rngs(0))
    assert gq.fit(model, X, Y, steps=2, penalty=1e-4, **option).optimizer == "adam"


@pytest.mark.costly
def test_all_together_resume_from_a_source(tmp_path, sigterm_after, monkeypatch):
    monkeypatch.setattr("gequiv.train.runtime.feed.WINDOW_ROWS", 40)

    def fit(**more):
        options = {"epochs": 4, "batch_size": 8, "ema": 0.9, "warmup": 3, "augment": jitter}
        options |= {"penalty": "auto", "patience": 9, "sample_weight": WEIGHTS}
        return gq.fit(averaged(), pairs(), **options, **measuring(jnp.subtract), **more)

    assert_resumes_exactly(fit, tmp_path, sigterm_after)


@pytest.mark.slow
def test_a_killed_classifier_ends_as_an_unbroken_one(tmp_path):
    command = [sys.executable, "-m", classifier.__name__, tmp_path / "killed", "300"]
    killed = subprocess.run(command, cwd=Path(__file__).parents[3], timeout=600)
    assert killed.returncode == -signal.SIGKILL
    steps = []
    resumed = classifier.fit(
        checkpoint_dir=tmp_path / "killed", callbacks=[lambda event: steps.append(event.step)]
    )
    unbroken = classifier.fit()
    assert_same_fit(resumed, unbroken)
    assert unbroken.history["step"][0] < steps[0] < unbroken.history["step"][-1]
    assert unbroken.history["val_accuracy"][-1] > 0.85
