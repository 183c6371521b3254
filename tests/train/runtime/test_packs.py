"""Long runs in a pack, as a sweep builds one: padded rows, and settings that differ by run."""

from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import gequiv as gq
from gequiv.device.profile import profile
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch, Minibatches
from gequiv.train.problem.models import NetworkModel
from gequiv.train.problem.problem import make_problem
from gequiv.train.problem.streams import epoch_steps
from gequiv.train.records import history
from gequiv.train.records.events import Watcher
from gequiv.train.runtime.driver import Driver
from gequiv.train.runtime.loop import Trainer
from gequiv.train.runtime.program import Program
from gequiv.train.settings import make_job
from gequiv.train.solvers import SOLVERS
from tests import oracles
from tests.train.cases import HELD_OUT, X, Y, averaged

RUNS = [
    (60, {"epochs": 3, "warmup": 0, "ema": 0.9}),
    (21, {"epochs": 60, "warmup": 5, "ema": 0.5}),
    (40, {"epochs": 4, "warmup": 2, "ema": 0.99}),
]


@pytest.mark.costly
@pytest.mark.parametrize("in_turn", [False, True])
@pytest.mark.usefixtures("two_devices")
def test_runs_dealt_over_devices_match_their_own_fits(in_turn, monkeypatch):
    facts = replace(profile(), trains_runs_in_turn=in_turn)
    for module in ("train.runtime.program", "signature.reuse"):
        monkeypatch.setattr(f"gequiv.{module}.profile", lambda: facts)
    net, solver = averaged(), SOLVERS["sgd"]
    weights = Weights(jax.device_get(net.params))
    options = {"loss": "mse", "plus_one": True, "penalised": False}
    problem = make_problem(NetworkModel(net.pure), weights, [Batch(X, Y)], **options)

    def job(rows, more):
        steps = more["epochs"] * epoch_steps(rows, 8)
        settings = SimpleNamespace(
            steps=steps, patience=None, learning_rate=0.01, weight_decay=0, seed=rows
        )
        batches = Batch(X, Y, used=np.int32(rows)), Batch(*HELD_OUT)
        scales = jax.tree.map(lambda _: np.float32(1), weights.params)
        return make_job(
            settings, solver, *batches, penalty=None, scales=scales, mean_field_width=3, **more
        )

    def stacked(trees):
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)

    def check(event):
        error = np.mean((event.model - HELD_OUT[1]) ** 2)
        np.testing.assert_allclose(error, event.val_loss, 1e-5)
        told[int(event.run)].append(event.step)

    jobs, told = stacked([job(*run) for run in RUNS]), [[], [], []]
    trainer = Trainer(problem, solver, Minibatches(8, in_epochs=True), "cosine", False)
    program = Program(trainer, jax.devices()[:2])
    watcher = Watcher(
        [check],
        [[(str(number), None)] for number in range(3)],
        history.columns(problem, jobs.validation),
        lambda run, variables: net.pure.apply(variables.params, HELD_OUT[0]),
    )
    first = program.start(stacked([weights] * 3), jobs)
    states = Driver(program, jobs, first, lanes=4, watcher=watcher).run()
    for (rows, more), state, steps in zip(RUNS, states.unstacked(), told, strict=True):
        more = more | {"optimizer": "sgd", "learning_rate": 0.01, "validation": HELD_OUT}
        alone = gq.fit(net, X[:rows], Y[:rows], batch_size=8, seed=rows, **more)
        oracles.assert_close(state.result.params, alone.model.params, 1e-5)
        assert steps == alone.history["step"].tolist()
