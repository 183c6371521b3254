from dataclasses import replace

import jax
import pytest

from gequiv.cli import main
from gequiv.doctor import examination, implementations, inventory, resuming, speed
from gequiv.ops.linear.implementations import IMPLEMENTATIONS as LINEAR
from gequiv.ops.two_layer.implementations import IMPLEMENTATIONS as TWO_LAYER
from gequiv.sweep.execution.prepared_pack import PreparedPack
from tests.devices import pretend


def run(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["doctor"])
    lines = capsys.readouterr().out.splitlines()
    cells = [[cell.strip() for cell in line.split(" | ")] for line in lines[2:-2]]
    return stop.value.code, {name[2:]: (result, details) for name, result, details in cells}


def keep_only(monkeypatch, *kept):
    for part in {inventory, implementations, resuming, speed} - {*kept}:
        monkeypatch.setattr(part, "checks", tuple)


@pytest.mark.slow
def test_this_machine_is_healthy(capsys, monkeypatch):
    monkeypatch.setattr(implementations, "PRECISIONS", ["default"])
    pretend(monkeypatch, timed_rows=64)
    monkeypatch.setattr(speed, "CASES", dict(list(speed.CASES.items())[:2]))
    status, rows = run(capsys)
    passed = {name.split(",")[0] for name, (result, _) in rows.items() if result == "ok"}
    assert status == 0
    assert passed >= {"xla", "tiled", "parity", "spectral", "dense", "fourier", "speed", "devices"}
    assert rows["stop and resume a sweep"][0] == "ok"
    assert f"jax {jax.__version__}" in rows["versions"][1]


def test_every_implementation_is_examined():
    examined = {name for _, names in implementations.NETS.values() for name in names}
    assert examined == {*TWO_LAYER, *LINEAR} - {"reference"}


def test_a_wrong_implementation_and_a_crash_are_findings(capsys, monkeypatch):
    def wrong(net, case):
        tiled = TWO_LAYER["tiled"].build(net, case)
        return tiled._replace(forward=lambda w, x: tiled.forward(w, x) + 1e-3 * x)

    def crash(net, case):
        raise RuntimeError("a | b\n<c>")

    for build in (wrong, crash):
        entry = replace(TWO_LAYER["tiled"], build=build)
        monkeypatch.setitem(TWO_LAYER, build.__name__, entry)
    net = implementations.NETS["2 inputs, tanh"][0]
    monkeypatch.setattr(implementations, "NETS", {"net": (net, ("crash", "wrong"))})
    monkeypatch.setattr(implementations, "PRECISIONS", ["highest"])
    keep_only(monkeypatch, implementations)
    status, rows = run(capsys)
    assert status == 1
    assert rows["crash, net, highest"] == ("FAILED", r"RuntimeError: a \| b \<c> |")
    assert rows["wrong, net, highest"][0] == "FAILED"


def test_a_workload_that_differs_from_the_textbooks_is_a_finding(monkeypatch):
    monkeypatch.setattr(speed, "textbook_loss", lambda params, *data: params["a"].sum())
    pretend(monkeypatch, timed_rows=64)
    _, race = next(speed.checks())
    assert race()[0] == "FAILED"


@pytest.mark.slow
def test_a_resume_that_differs_is_a_finding(monkeypatch):
    resumed_state = PreparedPack.resumed_state

    def nudged(self, checkpoints):
        state = resumed_state(self, checkpoints)
        factor = 1.01 if state.step.any() else 1
        return state._replace(weights=jax.tree.map(lambda leaf: leaf * factor, state.weights))

    monkeypatch.setattr(PreparedPack, "resumed_state", nudged)
    monkeypatch.setattr(resuming, "_in_a_new_process", lambda work, *folders: work(*folders))
    keep_only(monkeypatch, resuming)
    ((_, result, details),) = examination.examine()
    assert (result, "differ" in details) == ("FAILED", True)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="JAX sees this machine's GPU")
@pytest.mark.parametrize(
    ("answer", "environment", "result", "advice"),
    [
        ("NVIDIA H100 80GB HBM3, 580.65.06", {}, "FAILED", "gequiv[cuda13]"),
        ("NVIDIA A100, 550.54.15", {"JAX_PLATFORMS": "cpu"}, "skipped", "JAX_PLATFORMS"),
        ("NVIDIA A100, 550.54.15", {"CUDA_VISIBLE_DEVICES": ""}, "skipped", "CUDA_VISIBLE"),
        ("No devices were found", {}, "skipped", "No devices"),
        ("Failed to initialize NVML: version mismatch", {}, "FAILED", "version mismatch"),
    ],
)
def test_a_gpu_that_jax_misses(answer, environment, result, advice, tmp_path, monkeypatch):
    script = f"echo '{answer}'; exit {0 if answer.startswith('NVIDIA') else 6}"
    (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    outcome, details = dict(inventory.checks())["NVIDIA driver"]()
    assert outcome == result
    assert advice in details
