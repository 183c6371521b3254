"""What gequiv does for a GPU. Most of these run without one."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import tomli_w

import gequiv as gq
from gequiv.device import compiling, memory, platform
from gequiv.device.profile import GPU
from gequiv.sweep.planning import costs
from tests.devices import pretend
from tests.sweep.configs import config

CHECK = Path(__file__).parents[1] / "scripts" / "check-gpu"


@pytest.mark.costly
@pytest.mark.parametrize("kind", ["averaged", "len"])
def test_every_program_of_a_sweep_that_sums_is_repeatable(kind, tmp_path, monkeypatch):
    from jax._src import compiler

    compile_, careless, careful = compiler.compile_or_get_cached, [], []

    def spy(backend, module, devices, options, *rest, **named):
        given = dict(options.env_option_overrides)
        if "stablehlo.reduce" in (text := str(module)) or "stablehlo.dot_general" in text:
            is_set = given.get("xla_gpu_autotune_level") == 0
            (careful if is_set else careless).append(text[:40])
        return compile_(backend, module, devices, options, *rest, **named)

    jax.clear_caches()
    pretend(monkeypatch, xla_options=GPU.xla_options, has_two_generators=False)
    monkeypatch.setattr(compiler, "compile_or_get_cached", spy)
    tables = config(model={"kind": kind, "width": 11, "depth": 2}, train={"penalty": 1e-5})
    gq.run_sweep(tables, tmp_path, report=False)
    assert careless == []
    assert len(careful) >= 3  # training, the outputs and the path norm


@pytest.mark.gpu
def test_a_repeatable_program_scatters_rightly():
    """Both are wrong after XLA's own pass for repeatable scatters."""
    rng = np.random.default_rng(0)
    places, values = rng.integers(0, 5, (3, 30)), np.float32(rng.integers(1, 9, (3, 30, 4)))
    zeros, wanted = np.zeros((2, 3, 5, 4), np.float32)
    np.add.at(wanted, (np.arange(3)[:, None], places), values)
    added = compiling.repeatable_jit(jax.vmap(lambda x, i, v: x.at[i].add(v)))
    subtracted = compiling.repeatable_jit(lambda x, i, v: x.at[i].subtract(v))
    np.testing.assert_array_equal(added(zeros, places, values), wanted)
    np.testing.assert_array_equal(subtracted(zeros[0], places[0], values[0]), -wanted[0])


def test_memory_in_use_is_not_planned_on(monkeypatch):
    stats = {"bytes_limit": 10 * 2**30, "bytes_in_use": 9 * 2**30}
    card = SimpleNamespace(platform="gpu", device_kind="H100", memory_stats=lambda: stats)
    monkeypatch.setattr(costs, "all_devices", lambda: [card])
    for module in (platform, costs):
        monkeypatch.setattr(module, "home_device", lambda: card)
    assert 2**29 < costs.Hardware.here().memory < 2**30
    with pytest.raises(gq.LimitError, match="2.0 GiB of memory, and the device has 1.0 GiB free"):
        memory.require_room(2**31, "A matrix", "Shrink it.")


OVERCONFIDENT = """
import sys
from gequiv.cli import main
from gequiv.sweep.planning import costs
costs.free_device_bytes = lambda: 2**40
main(sys.argv[1:])
"""


@pytest.mark.gpu
def test_a_pack_that_the_card_cannot_hold_is_halved(tmp_path):
    """The process gets 1.5 GiB, and each of the 16 runs stores arrays of 64 MiB."""
    model = {"width": 1024, "implementation": "reference"}
    tables = config({"samples": 4096}, model, {"steps": 5}, seed=[*range(16)])
    (tmp_path / "c.toml").write_text(tomli_w.dumps(tables))
    card = jax.devices()[0].memory_stats()["bytes_limit"] / 0.75
    environment = os.environ | {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{1.5 * 2**30 / card:f}"}
    command = [sys.executable, "-c", OVERCONFIDENT, "sweep", tmp_path / "c.toml", "--out"]
    done = subprocess.run(
        [*command, tmp_path / "out"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "training 8 runs at a time" in done.stderr
    assert list(gq.report.read_results(tmp_path / "out")["status"]) == ["done"] * 16


def check_gpu(tmp_path, *arguments, backend="gpu"):
    """With a Python whose stage `fit` fails, and a clock that ends the stage `linear` at once."""
    stand_ins = {
        "python": f'[ "$1" = -c ] && exec echo {backend}\necho "ran $3"\n[ "$3" != fit ]',
        "timeout": 'shift 3\n[ "$4" != linear ] || exit 124\nexec "$@"',
    }
    for name, text in stand_ins.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    given = {"GEQUIV_PYTHON": "python", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [CHECK, "--out", tmp_path / "out", *arguments]
    return subprocess.run(command, env=os.environ | given, capture_output=True, text=True)


def test_a_stage_that_fails_or_hangs_costs_no_other(tmp_path):
    assert check_gpu(tmp_path, "fit", "linear", "averaged").returncode == 1
    rows = (tmp_path / "out" / "summary.md").read_text().splitlines()[2:]
    results = [row.split(" | ")[1] for row in rows]
    assert results == ["FAILED", "FAILED: out of time, or killed", "ok"]
    assert (tmp_path / "out" / "averaged.log").read_text() == "ran averaged\n"
    assert check_gpu(tmp_path, "averaged").returncode == 0


@pytest.mark.parametrize(
    ("stage", "backend", "cause"), [("test", "gpu", "no stage"), ("tests", "cpu", "sees no GPU")]
)
def test_the_check_refuses_a_slip_and_a_machine_without_a_gpu(stage, backend, cause, tmp_path):
    done = check_gpu(tmp_path, stage, backend=backend)
    assert done.returncode == 2
    assert cause in done.stderr
