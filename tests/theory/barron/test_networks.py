"""Models from `gq.load`, whose config supplies their rows, target and penalty."""

import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.theory import BarronTarget, delta, guarantee
from gequiv.theory.barron.networks import read_model
from tests.theory.barron import cases

pytestmark = pytest.mark.slow


def trained(out, data, source=None, symmetry=None, kind="averaged", **train):
    config = {
        "data": {"samples": 64, **data},
        "symmetry": symmetry or {},
        "model": {"kind": kind, "width": 4},
        "train": {"steps": 30, "seed": 3, **train},
    }
    results = gq.run_sweep(config, out, data=source, report=False, progress=False)
    return gq.load(out), results.iloc[0]


def test_a_built_in_target_with_the_theory_penalty(tmp_path):
    data = {"target": "barron", "noise": 0.1, "test_samples": 200}
    with pytest.warns(UserWarning, match="shrinks the fit"):
        model, row = trained(tmp_path, data, symmetry={"group": "C8"}, penalty="theory")
    promise = guarantee(model)
    assert promise.risk.terms["training error"] == pytest.approx(row.train_mse, rel=1e-4)
    assert promise.path_norm == pytest.approx(row.path_norm, rel=1e-4)
    assert promise.bounds.min_penalty == pytest.approx(row.penalty, rel=1e-5)
    assert row.excess_risk < promise.excess_risk.total
    assert promise.is_vacuous
    assert not promise.assumed
    assert 1 / 8 < delta(model).mean.value < 1


def test_a_plain_net_on_a_users_target(tmp_path):
    target = cases.target("C4", noise=0.1)
    model, row = trained(tmp_path, {"test_samples": 200}, target, kind="plain")
    with pytest.raises(gq.InputError, match="passed in from Python"):
        guarantee(model)
    promise = guarantee(model, target)
    assert promise.risk.terms["training error"] == pytest.approx(row.train_mse, rel=1e-4)
    assert "needs a penalty of at least" in promise.withheld
    assert delta(model, "cube") == delta(model.model, "cube", rep=cases.C4)


def test_a_scaled_table(tmp_path):
    x = np.random.default_rng(0).uniform(10, 30, (100, 2))
    table = pd.DataFrame({"u": x[:, 0], "v": x[:, 1], "y": 500 + x.prod(axis=1)})
    table.to_csv(tmp_path / "rows.csv", index=False)
    data = {"path": str(tmp_path / "rows.csv"), "targets": ["y"], "scale": "unit"}
    model, row = trained(tmp_path / "run", data, symmetry={"group": "S2"}, kind="len")
    with pytest.raises(gq.InputError, match="Pass barron_norm="):
        guarantee(model)
    promise = guarantee(model, barron_norm=10)
    error = promise.risk.terms["training error"] * model.scaling.y_scale[0] ** 2
    assert error == pytest.approx(row.train_mse, rel=1e-4)
    assert "the scaling was fixed before the rows were drawn" in promise.assumed
    scaled = (x - model.scaling.x_shift) / model.scaling.x_scale
    assert delta(model, x) == delta(model.model, scaled) == delta(model, table[["v", "y", "u"]])
    assert delta(model, x).value < delta(model).value == 1
    with pytest.raises(gq.InputError, match="Assumption 1"):
        guarantee(model, rows=(2 * x, table.y), barron_norm=10)


def test_a_float64_run_keeps_its_digits_and_its_fixed_points(tmp_path):
    config = {
        "data": {"target": "atoms", "samples": 64, "test_samples": 64},
        "model": {"kind": "len", "width": 1, "activation": "elu", "dtype": "float64"},
        "train": {"steps": 3},
    }
    gq.run_sweep(config, tmp_path / "run", report=False, progress=False)
    model = gq.load(tmp_path / "run")
    assert delta(model).supremum.value == 1
    net, x = read_model(model), np.random.default_rng(0).uniform(1, 1.5, (5, 10))
    function = BarronTarget(net.neurons.symmetrized(net.rep), activation="elu")
    wanted = net.run.scaled_outputs(model(x))
    np.testing.assert_allclose(function(net.run.scaled_inputs(x)) + net.offset, wanted, rtol=1e-11)
