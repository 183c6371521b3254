"""One new entry in one table must be enough."""

import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.models import kinds
from gequiv.models.architectures import built_in
from gequiv.ops.implementations import Implementation
from gequiv.ops.two_layer import implementations
from gequiv.store.checkpoints.state import Weights
from gequiv.train import solvers
from gequiv.train.solvers.base import Solver, Step
from tests import oracles
from tests.sweep.configs import config
from tests.train.cases import REP, X, Y


class Newton(Solver):
    needs_float64 = True

    def init(self, problem, params, job):
        return ()

    def step(self, objective, params, state, rate):
        flat, unravel = jax.flatten_util.ravel_pytree(params)
        _, (losses, _) = objective.with_aux(params)
        move = objective.quadratic(params)[1].move(self.damping)
        return Step(Weights(unravel(flat + move), objective.model_state), state, losses)

    def __init__(self, damping):
        self.damping = damping


def test_a_solver(monkeypatch, tmp_path):
    monkeypatch.setitem(solvers.SOLVERS, "newton", Newton(0))
    monkeypatch.setitem(solvers.SOLVERS, "damped", Newton(1))
    model = nnx.Linear(3, 1, use_bias=False, rngs=nnx.Rngs(0))
    got = gq.fit(model, X, Y, optimizer="newton", steps=1).model.kernel[...]
    oracles.assert_close(got, np.linalg.lstsq(X, Y)[0], 1e-5)
    tables = config(train={"optimizer": "damped"}, steps=[1, 20])
    results = gq.run_sweep(tables, tmp_path, report=False)
    assert results["train_mse"][1] < results["train_mse"][0]
    with pytest.raises(gq.InputError, match="takes the full batch"):
        gq.run_sweep(config(train={"optimizer": "damped", "batch_size": 4}), tmp_path)


@pytest.mark.costly
def test_a_model_kind(monkeypatch, tmp_path):
    def tapered(design, symmetry):
        regular = symmetry.rep_in.group.regular()
        hidden = [2 * design.width * regular, design.width * regular]
        return gq.pure.LEN(symmetry.rep_in, hidden, symmetry.rep_out, **design.options)

    monkeypatch.setitem(kinds.KINDS, "tapered", kinds.Kind(built_in.network(tapered)))
    results = gq.run_sweep(config(kind=["tapered"], width=[1, 2]), tmp_path)
    assert list(results["neurons"]) == [3 * 4, 6 * 4]  # the group has order 4
    predict = gq.load(tmp_path)
    x = np.random.default_rng(0).normal(size=(9, 2))
    assert oracles.worst_error(predict, predict.rep_in, predict.rep_out, x) < 1e-5


def test_an_implementation(monkeypatch):
    def build(net, case):
        cases.append(case)
        return implementations.IMPLEMENTATIONS["reference"].build(net, case)

    cases, entry = [], Implementation(build, cost=lambda case: 0 if case.rows == 60 else 9)
    monkeypatch.setitem(implementations.IMPLEMENTATIONS, "mine", entry)
    net = gq.nn.GroupAveragedMLP(REP, 5, rngs=nnx.Rngs(0))
    assert (net.implementation_for(60), net.implementation_for(61) == "mine") == ("mine", False)
    named = gq.nn.GroupAveragedMLP(REP, 5, implementation="mine", rngs=nnx.Rngs(0))
    oracles.assert_close(named(X[:7]), net(X[:7]), 1e-5)
    assert [case.rows for case in cases] == [7]
