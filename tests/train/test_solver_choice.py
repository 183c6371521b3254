"""`optimizer = "auto"`, in `fit` and in configs."""

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.sweep.planning.plan import plan
from tests.devices import pretend

HEXAGON = gq.data.make_target("hexagon", noise=0.02)
X, Y = HEXAGON.sample(256, seed=0)
TABLES = {"data": {"target": "hexagon", "samples": 64, "test_samples": 9}, "model": {"width": 4}}


def net(width=4, seed=0):
    return gq.nn.GroupAveragedMLP(HEXAGON.rep_in, width, rngs=nnx.Rngs(seed))


def penalised(**train):
    return TABLES | {"train": {"penalty": 1e-8, "steps": 5, **train}}


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_a_narrow_nets_default_fit_reaches_the_minimiser():
    models = (gq.fit(net(seed=seed), X, Y, penalty=1e-8, seed=seed).model for seed in range(4))
    assert max(gq.risk(model, X, Y, penalty=1e-8) for model in models) < 0.004  # Adam ends near 0.3


@pytest.mark.costly
@pytest.mark.parametrize(
    ("width", "train", "solver"),
    [
        (4, {}, "exchange"),
        (4, {"ema": 0, "warmup": None}, "exchange"),
        (4, {"penalty": 0.0}, "adam"),
        (4, {"batch_size": 16}, "adam"),
        (4, {"learning_rate": 0.03}, "adam"),
        (4, {"schedule": "cosine"}, "adam"),
        (1024, {}, "adam"),
    ],
)
def test_fit_and_configs_choose_alike(width, train, solver):
    tables = penalised(**train) | {"model": {"width": width}}
    sweep = plan(read_config(tables))
    assert [run.optimizer for run in sweep.runs] == [solver]
    assert plan(read_config(sweep.config.as_dict())).runs == sweep.runs
    assert gq.fit(net(width), X[:64], Y[:64], **tables["train"]).optimizer == solver


def test_adam_takes_what_the_exchange_cannot(monkeypatch):
    def chosen(**model):
        return plan(read_config(penalised() | {"model": {"width": 4, **model}})).runs[0].optimizer

    assert chosen(kind="len", depth=2) == chosen(kind="residual") == "adam"
    own_loss = {"loss": lambda out, y: abs(out - y), "penalty": 1e-8, "steps": 1}
    assert gq.fit(net(), X, Y, **own_loss).optimizer == "adam"
    pretend(monkeypatch, has_float64=False)
    assert chosen() == "adam"


@pytest.mark.parametrize(("first", "limit"), [("adam", 30), ("auto", 0)])
def test_stored_work_keeps_its_solver(tmp_path, monkeypatch, first, limit):
    solver = "adam" if first == "adam" else "exchange"
    gq.fit(net(), X, Y, optimizer=first, penalty=1e-8, steps=3, checkpoint_dir=tmp_path / "fit")
    before = gq.run_sweep(penalised(optimizer=first), tmp_path / "run", report=False)
    monkeypatch.setattr("gequiv.train.solver_choice.MAX_COST_RATIO", limit)
    longer = gq.fit(net(), X, Y, penalty=1e-8, steps=6, checkpoint_dir=tmp_path / "fit")
    assert (longer.optimizer, longer.history["step"][-1]) == (solver, 6)
    after = gq.run_sweep(penalised(), tmp_path / "run", report=False)
    assert after.equals(before)
    assert gq.load(tmp_path / "run").config["train"]["optimizer"] == after["optimizer"][0] == solver


def test_a_directory_of_the_old_default_kind_resumes_from_a_bare_config(tmp_path):
    bare = {"data": {"target": "hexagon", "samples": 8, "test_samples": 8, "validation_samples": 8}}
    before = gq.run_sweep(bare | {"train": {"optimizer": "adam"}}, tmp_path, report=False)
    assert gq.run_sweep(bare, tmp_path, report=False).equals(before)
    with pytest.raises(gq.InputError, match="kind was 'averaged' and is now 'auto'"):
        gq.run_sweep(bare | {"model": {"kind": "auto"}}, tmp_path, report=False)


def test_rows_with_more_axes_are_solved_too():
    x, y = np.reshape(X, (64, 4, 2)), np.reshape(Y, (64, 4, 1))
    result = gq.fit(net(), x, y, penalty=1e-8, steps=20)
    assert result.optimizer == "exchange"
    assert gq.risk(result.model, x, y) < gq.risk(net(), x, y)
