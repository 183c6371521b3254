import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from flax import nnx
from jax.sharding import AxisType, PartitionSpec

import gequiv as gq
from gequiv.train.runtime.program import Program
from tests.train.cases import X, Y, assert_same_fit
from tests.train.runtime.sharded import Wide, references


@pytest.fixture(scope="module")
def unsplit():
    return gq.fit(Wide(False), X, Y, steps=20)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("shape", "kernel", "rows"), [((1, 2), (1, 3, 4), (1, 60, 3)), ((2, 1), (1, 3, 8), (1, 30, 3))]
)
@pytest.mark.usefixtures("two_devices")
def test_the_program_holds_only_each_devices_share(shape, kernel, rows, unsplit, monkeypatch):
    programs, compiled = [], Program.compiled
    monkeypatch.setattr(
        Program, "compiled", lambda *a: programs.append(compiled(*a)) or programs[0]
    )
    with jax.set_mesh(jax.make_mesh(shape, ("data", "model"), (AxisType.Auto,) * 2)):
        model = Wide(True)
    assert_same_fit(gq.fit(model, X, Y, steps=20), unsplit, 2e-5)
    state, job, _ = programs[0].input_shardings[0]
    adam = state.solver_state[0]
    for params in (state.weights.params, adam.mu, adam.nu):
        assert params[-1].shard_shape((1, 3, 8)) == kernel
    assert job.rows.x.shard_shape((1, 60, 3)) == rows


def test_a_model_comes_back_to_its_own_device():
    model, device = Wide(False), jax.devices()[-1]
    nnx.update(model, jax.device_put(nnx.state(model), device))
    assert gq.fit(model, X, Y, steps=1).model.up.kernel[...].devices() == {device}


@pytest.mark.parametrize(
    ("last", "change", "message"),
    [
        ({}, {"y": X}, "one target for each output"),
        ({"out_sharding": PartitionSpec("data", None)}, {"y": X}, "one target for each output"),
        ({"out_sharding": PartitionSpec("data", None)}, {"optimizer": "lm"}, "automatic axes"),
    ],
)
@pytest.mark.usefixtures("two_devices")
def test_refusals_under_explicit_axes(last, change, message):
    with jax.set_mesh(jax.make_mesh((1, 2), ("data", "model"), (AxisType.Explicit,) * 2)):
        model = Wide(True, False, **last)
    with pytest.raises(gq.InputError, match=message):
        gq.fit(model, **{"x": X, "y": Y} | change)


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    path = tmp_path_factory.mktemp("sharded") / "references.pickle"
    with jax.default_device("cpu"):
        path.write_bytes(pickle.dumps(references()))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("hosts", [1, 2])
def test_four_devices_match_one(hosts, on_one_device, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {
        "JAX_NUM_CPU_DEVICES": str(4 // hosts),
        "JAX_PLATFORMS": "cpu",
        "JAX_ENABLE_COMPILATION_CACHE": str(hosts == 1),
    }
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.train.runtime.sharded", on_one_device, tmp_path, *job],
            cwd=Path(__file__).parents[3],
            env=os.environ | environment,
        )
        for job in ([[]] if hosts == 1 else [[address, "0"], [address, "1"]])
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0] * hosts
    finally:
        for process in processes:
            process.kill()
            process.wait()
