"""Epochs, a warm-up and a running average, from a config."""

import json

import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.sweep.planning.plan import plan
from tests.sweep.packs import first_pack

X = np.random.default_rng(0).normal(size=(90, 2)).astype(np.float32)
Y = np.sin(X).sum(axis=1)
LONG = {"epochs": 3, "batch_size": 16, "warmup": 4, "ema": 0.8}


def normed(rep_in, rep_out, run, rngs):
    hidden = nnx.Linear(2, 4, use_bias=False, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
    return nnx.Sequential(*hidden, nnx.Dropout(0.1, rngs=rngs), nnx.Linear(4, 1, rngs=rngs))


def tables(kind="averaged", train=LONG, **sweep):
    return {
        "data": {"split": "tail", "test": 0, "validation": 20, "scale": "none"},
        "symmetry": {"group": "S2"},
        "model": {"kind": kind, "width": 4, "activation": "silu"},
        "train": dict(train),
        "sweep": sweep,
    }


def sweep(config, folder):
    return gq.run_sweep(config, folder, (X, Y), models={"normed": normed}, report=False)


def runs(config):
    return plan(read_config(config), (X, Y)).runs


@pytest.mark.costly
@pytest.mark.parametrize("kind", ["averaged", "normed"])
def test_each_run_of_a_pack_trains_as_fit_would_alone(kind, tmp_path):
    grid = {"samples": [40, 70], "epochs": [2, 3], "warmup": [2, 4], "ema": [0.5, 0.8]}
    grid |= {"samples": [70], "warmup": [4]} if kind == "normed" else {"width": [3, 4]}
    results = sweep(tables(kind, **grid), tmp_path)
    assert len(json.loads((tmp_path / "manifest.json").read_text())["packs"]) == 1
    for row in results.iloc[[0, -3]].itertuples():
        assert row.steps == row.epochs * {40: 3, 70: 5}[row.samples]
        predict = gq.load(tmp_path, row.run, models={"normed": normed})
        if kind == "normed":
            net = normed(None, None, None, nnx.Rngs(0))
        else:
            planned = plan(read_config(predict.config), (X, Y))
            architecture = planned.architecture(*planned.runs)
            net = architecture.module(architecture.first_weights(0))
        settings = LONG | {key: getattr(row, key) for key in ("epochs", "warmup", "ema")}
        wanted = gq.fit(net, X[: row.samples], Y[: row.samples], **settings).model
        np.testing.assert_allclose(predict(X), wanted(X), atol=1e-5)


@pytest.mark.costly
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_stopped_sweep_resumes_exactly(dtype, tmp_path, sigterm_after):
    train = LONG | {"checkpoint_every": 0, "warmup": 2}
    config = tables("augmented", train, dtype=[dtype], samples=[10, 70])
    sweep(config, tmp_path / "whole")
    sigterm_after(1)
    with pytest.raises(gq.Interrupted):
        sweep(config, tmp_path / "stopped")
    results = sweep(tmp_path / "stopped/config.toml", tmp_path / "stopped")
    assert results["steps"].tolist() == [3, 15]
    for name in ("results.csv", "history.csv"):
        assert (tmp_path / "stopped" / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_a_pack_gives_each_runs_own_module():
    pack, prepared = first_pack(tables(width=[3, 4], seed=[1]), (X, Y))
    for number, state in enumerate(prepared.first_state.unstacked()):
        width = prepared.sweep.trials[pack.runs[number]].width
        rng = np.random.RandomState([1, 2])
        a, b, w = (rng.normal(size=shape) for shape in ((width, 1), width, (width, 2)))
        hidden = sum(jax.nn.silu(x @ w.T / 2**0.5 + b / 2) for x in (X, X[:, ::-1]))
        got = prepared.module(number, state.weights)(X)
        np.testing.assert_allclose(got, hidden @ a / width, atol=1e-5)


def test_zero_means_none_and_renames_no_run():
    (usual,) = runs(tables(train={}))
    assert runs(tables(train={"warmup": 0, "ema": 0})) == [usual]
    assert usual.id == gq.Run("averaged", 4, 1, 70, "silu", "adam", 2000, 0.0, 0.03, 0).id


@pytest.mark.parametrize(
    ("train", "wanted"),
    [({"epochs": 7}, "exchange"), ({"warmup": 5}, "adam"), ({"ema": 0.9}, "adam")],
)
def test_settings_that_only_adam_takes_choose_it(train, wanted):
    (run,) = runs(tables(train=train | {"penalty": 1e-4}))
    assert (run.optimizer, run.steps) == (wanted, train.get("epochs", 2000))


def test_a_solver_ignores_what_does_not_apply_to_it():
    adam, lm = runs(tables(optimizer=["adam", "lm"]))
    assert (adam.steps, adam.warmup, adam.ema) == (15, 4, 0.8)
    assert (lm.steps, lm.warmup, lm.ema) == (3, 0, 0)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (tables(train={"steps": 5, "epochs": 1}), "steps and epochs both"),
        (tables(steps=[5]), "steps and epochs both"),
        (tables(warmup=[16]), "warmup is 16 steps.* 70 rows has 15"),
        (tables(epochs=[2**29]), "epochs come to"),
        (tables(ema=[1.0]), "sweep.ema = 1.0: give less than 1"),
        (tables(train={"optimizer": "lm", "ema": 0.9}), "ema does not apply to 'lm'"),
        (tables(train={"optimizer": "lm", "warmup": 9}), "warmup does not apply to 'lm'"),
    ],
)
def test_refusals(config, message):
    with pytest.raises(gq.InputError, match=message):
        runs(config)


@pytest.mark.slow
def test_the_kind_auto_screens_on_fewer_epochs_and_its_members_have_all(tmp_path):
    config = tables("auto", {"epochs": 10, "batch_size": 16, "warmup": 11, "ema": 0.5})
    config["model"]["depth"] = 1
    del config["data"]["validation"]
    (row,) = sweep(config, tmp_path).itertuples()
    assert (row.status, row.steps) == ("done", 10 * 6)
    (search,) = json.loads((tmp_path / "manifest.json").read_text())["searches"].values()
    lengths = [
        (*map(tried["run"].get, ("epochs", "steps", "warmup")), tried["share"] is not None)
        for tried in search["candidates"]
    ]
    assert search["folds"]
    assert {(2, 12, 3, False), (10, 60, 11, True)} == set(lengths) - {(10, 60, 11, False)}
    assert read_config(gq.load(tmp_path).config).train.epochs == 10
