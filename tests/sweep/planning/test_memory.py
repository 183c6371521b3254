import re
import subprocess
import sys

import jax
import psutil
import pytest
import tomli_w

import gequiv as gq
from gequiv import memory
from gequiv.sweep.execution.metrics import Evaluator
from tests.sweep.configs import config

DEEP = {"kind": "plain", "depth": 2}


@pytest.fixture
def free(monkeypatch, on_cpu):
    """Main memory holds the steps only if the CPU takes them."""
    return lambda gib: monkeypatch.setattr(memory, "available_bytes", lambda: int(gib * 2**30))


@pytest.mark.parametrize(
    ("tables", "least_gib"),
    [  # The least is what the weights with Adam's moments, the rows or a hidden layer must take.
        (config(model=DEEP | {"width": 23_000}), 23_000**2 * 12 / 2**30),
        (config(model=DEEP, width=[4, 9000]), 9000**2 * 12 / 2**30),
        (config(model={"depth": 64, "width": 1200}), 63 * 1200**2 * 12 / 2**30),
        (config(model=DEEP | {"width": 1500}, optimizer=["adam", "lbfgs"]), 1),
        (config({"samples": 5 * 10**7}), 5 * 10**7 * 4 * 8 / 2**30),
        (config({"samples": 10**7}, {"kind": "augmented"}, {"batch_size": 39 * 10**6}), 0.5),
        (config(model={"kind": "len", "depth": 2, "width": 1900, "implementation": "dense"}), 0.2),
    ],
)
def test_a_run_too_large_is_refused_with_its_size_before_anything_is_written(
    tmp_path, free, tables, least_gib
):
    free(1)
    with pytest.raises(gq.LimitError, match=r"GiB are free.*Lower its width") as refusal:
        gq.run_sweep(tables, tmp_path / "run")
    assert float(re.search(r"need about ([\d.]+) GiB", str(refusal.value))[1]) > max(1, least_gib)
    assert not (tmp_path / "run").exists()


def test_the_refusal_names_the_run_that_is_too_large(tmp_path, free):
    free(1)
    with pytest.raises(gq.LimitError, match="width 9,000"):
        gq.run_sweep(config(model=DEEP, width=[4, 9000]), tmp_path)


def test_the_path_norm_at_the_end_of_a_run_is_in_the_estimate(tmp_path, free):
    free(2)
    model = {"kind": "len", "depth": 2, "width": 1200, "implementation": "fourier"}
    with pytest.raises(gq.LimitError, match="GiB are free"):
        gq.run_sweep({"data": {"target": "hexagon"}, "model": model}, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("kind", "most"), [("averaged", "23,170"), ("len", "6,688")])
def test_a_layer_past_the_limit_is_refused_before_it_is_built(tmp_path, monkeypatch, kind, most):
    monkeypatch.setattr(gq.pure.LEN, "__post_init__", None)
    model = {"kind": kind, "depth": 2, "width": 10**6}
    with pytest.raises(gq.LimitError, match=f"GiB; the limit .* Lower it to {most} or less"):
        gq.run_sweep({"data": {"target": "hexagon"}, "model": model}, tmp_path)


@pytest.mark.costly
def test_only_the_runs_that_are_left_to_train_need_room(tmp_path, free, sigterm_after):
    tables = config(model=DEEP | {"width": 600}, train={"steps": 60, "checkpoint_every": 0})
    sigterm_after(1)
    with pytest.raises(gq.Interrupted):
        gq.run_sweep(tables, tmp_path, report=False)
    free(0.001)
    with pytest.raises(gq.LimitError, match="would need"):
        gq.run_sweep(tables, tmp_path, report=False)
    free(1)
    gq.run_sweep(tables, tmp_path, report=False)
    free(0.001)
    assert list(gq.run_sweep(tables, tmp_path, report=False)["status"]) == ["done"]


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (MemoryError("Unable to allocate 3.9 GiB"), gq.LimitError),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: allocating 3.9 GiB"), gq.LimitError),
        (RuntimeError("a fault of 3.9 GiB"), RuntimeError),
    ],
)
def test_a_shortage_that_no_estimate_foresaw_is_a_limit_error(tmp_path, monkeypatch, error, raised):
    def fail(*_):
        raise error

    monkeypatch.setattr(Evaluator, "measured", fail)
    with pytest.raises(raised, match=r"3\.9 GiB"):
        gq.run_sweep(config(), tmp_path, report=False)


# Runs the command line with 3 GiB of address space beyond what JAX has at its start.
CAPPED = """
import sys, jax, psutil
from gequiv.cli import main
jax.devices()
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 3 * 2**30,) * 2)
main(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.skipif(not psutil.LINUX, reason="other systems do not enforce the limit")
@pytest.mark.parametrize(("width", "status"), [(2000, 0), (23_000, 2)])
def test_both_sides_of_the_limit_under_a_real_cap(tmp_path, monkeypatch, width, status):
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")  # or the address space taken grows with the cores
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    tables = config(model=DEEP | {"width": width}, train={"steps": 2})
    (tmp_path / "c.toml").write_text(tomli_w.dumps(tables))
    command = [
        sys.executable,
        "-c",
        CAPPED,
        "train",
        tmp_path / "c.toml",
        "--out",
        tmp_path / "run",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    if status:
        assert re.fullmatch(r"error: .* would need about [\d.]+ GiB .*\n", done.stderr)
