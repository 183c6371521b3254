"""Long steps do not hold up a stop, and large ones are refused with their size."""

import signal
import subprocess
import sys
from contextlib import nullcontext
from unittest import mock

import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv import memory
from gequiv.store.checkpoints import Checkpoints
from gequiv.train.fitting import pack
from gequiv.train.runtime import driver, signals
from gequiv.train.runtime.program import Program
from gequiv.train.runtime.signals import Abandoned
from tests.train.cases import REP, X, Y, assert_same_fit, averaged

# One step of this takes seconds. It gets a signal as that step begins, and allows it no grace.
LONG_STEP = """
import atexit, signal, sys
import numpy as np
from orbax.checkpoint import v1  # so that the save is over long before the step is
from flax import nnx
import gequiv as gq
from gequiv.train.runtime import driver, signals
steps, signals.GRACE_SECONDS = [], 0
def signalled(array):
    steps.append(array)
    signal.raise_signal(signal.SIGTERM)
    signals.await_array(array)
driver.await_array = signalled
x = np.random.default_rng(0).normal(size=(40_000, 3)).astype(np.float32)
net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 200, rngs=nnx.Rngs(0))
try:
    gq.fit(net, x, x.sum(axis=1), optimizer="lm", checkpoint_dir=sys.argv[1], progress=False)
except gq.Interrupted:
    print(steps[0].is_ready())
    atexit.register(lambda: print(steps[0].is_ready()))
    sys.exit(75)
"""


@pytest.mark.slow
def test_a_signal_does_not_wait_for_a_long_step_and_the_exit_does(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    command = [sys.executable, "-c", LONG_STEP, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout.split()) == (75, ["False", "True"]), done.stderr
    assert "Traceback" not in done.stderr
    assert Checkpoints(tmp_path / "fit").latest()[0]["state.step"] == [0]


def test_several_hosts_hold_a_signal_from_the_start(tmp_path, monkeypatch):
    def signalled(costs):
        signal.raise_signal(signal.SIGTERM)
        return nullcontext()

    monkeypatch.setattr(signals, "jax", mock.Mock(process_count=lambda: 2))
    monkeypatch.setattr(pack, "blas_threads", signalled)
    before = signal.signal(signal.SIGTERM, lambda *_: pytest.fail("This host stopped alone."))
    try:
        with pytest.raises(gq.Interrupted):
            gq.fit(averaged(), X, Y, steps=3, checkpoint_dir=tmp_path)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert Checkpoints(tmp_path / "fit").latest()


def test_an_abandoned_step_keeps_the_one_before(tmp_path, monkeypatch):
    def fit(**more):
        return gq.fit(averaged(), X, Y, optimizer="lm", steps=6, **more)

    finished, wanted = [], fit()

    def ready_only_once(array):
        if finished:
            raise Abandoned
        finished.append(int(array[0]))

    monkeypatch.setattr(driver, "await_array", ready_only_once)
    with pytest.raises(gq.Interrupted):
        fit(checkpoint_dir=tmp_path)
    monkeypatch.undo()
    assert Checkpoints(tmp_path / "fit").latest()[0]["state.step"] == finished == [1]
    assert_same_fit(fit(checkpoint_dir=tmp_path), wanted)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("width", "message"),
    [(1500, r"7,500 parameters.* 1\.7 GiB.* 1\.0 GiB are free"), (20_000, r"298\.\d GiB")],
)
@pytest.mark.usefixtures("on_cpu")
def test_a_matrix_that_cannot_fit_is_refused_before_compiling(width, message, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**30)
    monkeypatch.delattr(Program, "start")
    rows = np.tile(X, (2000, 1)), np.tile(Y, (2000, 1))
    with pytest.raises(gq.LimitError, match=message):
        gq.fit(gq.nn.GroupAveragedMLP(REP, width, rngs=nnx.Rngs(0)), *rows, optimizer="lm")


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator refuses by itself")
def test_a_step_that_cannot_fit_is_refused_before_it_runs(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**26)
    rngs, x = nnx.Rngs(0), np.ones((20_000, 3), np.float32)
    model = nnx.Sequential(nnx.Linear(3, 8000, rngs=rngs), nnx.tanh, nnx.Linear(8000, 3, rngs=rngs))
    with pytest.raises(gq.LimitError, match=r"A step of this training would need about \d"):
        gq.fit(model, x, x, steps=1)
