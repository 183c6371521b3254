"""What a process of a job asks of JAX, and how it stops."""

import os
import signal
import subprocess
import sys
import time
from unittest import mock

import jax
import pytest

from gequiv.cli import process
from gequiv.errors import Interrupted
from gequiv.train.runtime.signals import stop_requests


@pytest.mark.parametrize(
    ("visible", "more", "wanted"),
    [
        ("3", {"SLURM_GPUS_PER_TASK": "1"}, [0]),
        ("0", {}, [0]),
        ("GPU-5f2c81aa", {}, [0]),
        ("2,3", {"SLURM_GPUS_PER_TASK": "2"}, [0, 1]),
        ("2,3", {"SLURM_GPUS_PER_TASK": "h100:2"}, [0, 1]),
        ("0,1,2,3", {}, None),
        ("0,1,2,3", {"SLURM_GPUS_PER_TASK": "1"}, None),  # under --gpu-bind none
        ("3", {"JAX_LOCAL_DEVICE_IDS": "0"}, None),
        ("", {}, None),
    ],
)
def test_a_slurm_task_numbers_its_own_gpus_from_zero(visible, more, wanted):
    task = {"SLURM_LOCALID": "1", "CUDA_VISIBLE_DEVICES": visible}
    assert process.bound_gpus(task | more) == wanted


@pytest.mark.parametrize("environment", [{"CUDA_VISIBLE_DEVICES": "3"}, {"SLURM_LOCALID": "1"}])
def test_jax_chooses_without_slurm_or_without_gpus(environment):
    assert process.bound_gpus(environment) is None


def test_jax_is_told_of_the_bound_gpu():
    with (
        mock.patch.dict(os.environ, clear=True, SLURM_LOCALID="1", CUDA_VISIBLE_DEVICES="1"),
        mock.patch.object(jax.distributed, "initialize") as initialize,
        process.among_hosts(),
    ):
        initialize.assert_called_once_with(local_device_ids=[0])


def test_a_signal_while_the_hosts_join_waits_for_their_vote():
    def join(*_, **__):
        assert not jax.config.jax_enable_preemption_service
        signal.raise_signal(signal.SIGTERM)

    with (
        mock.patch.object(jax.distributed, "initialize", join),
        process.among_hosts(),
        pytest.raises(Interrupted),
        stop_requests() as stop,
    ):
        assert stop.is_set()
    with stop_requests() as stop:
        assert not stop.is_set()


@pytest.mark.parametrize(
    ("processes", "backend", "variable", "is_used"),
    [
        (1, "cpu", "XDG_CACHE_HOME", True),
        (1, "gpu", "XDG_CACHE_HOME", True),
        (2, "gpu", "XDG_CACHE_HOME", False),
        (2, "tpu", "XDG_CACHE_HOME", False),
        (2, "gpu", "JAX_COMPILATION_CACHE_DIR", True),
        (2, "cpu", "JAX_COMPILATION_CACHE_DIR", False),
    ],
)
def test_hosts_keep_no_caches_of_their_own(processes, backend, variable, is_used, tmp_path):
    settings = {"jax_enable_compilation_cache": True}
    with (
        mock.patch.dict(os.environ, {variable: str(tmp_path)}, clear=True),
        mock.patch.multiple(jax, process_count=lambda: processes, default_backend=lambda: backend),
        mock.patch.object(jax.config, "update", settings.__setitem__),
    ):
        process.use_compilation_cache()
    assert settings["jax_enable_compilation_cache"] == is_used


@pytest.mark.parametrize(
    "variable", ["JAX_COMPILATION_CACHE_DIR", "JAX_COMPILATION_CACHE_MAX_SIZE"]
)
def test_a_cache_that_the_user_has_set_up_gets_no_limit(variable, tmp_path):
    settings = {}
    with (
        mock.patch.dict(os.environ, {variable: "1", "XDG_CACHE_HOME": str(tmp_path)}, clear=True),
        mock.patch.object(jax.config, "update", settings.__setitem__),
    ):
        process.use_compilation_cache()
    assert "jax_compilation_cache_max_size" not in settings


@pytest.mark.costly
def test_a_cache_that_grew_without_a_limit_shrinks_and_takes_new_entries(tmp_path, monkeypatch):
    (cache := tmp_path / "gequiv/jax").mkdir(parents=True)
    for name in "abc":
        with (cache / f"{name}-cache").open("wb") as entry:
            entry.truncate(process.CACHE_BYTES * 2 // 5)  # sparse
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    program = """
import jax
from gequiv.cli.process import use_compilation_cache
use_compilation_cache()
jax.jit(jax.numpy.sin)(1.0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert list(cache.glob("jit_sin-*-cache"))
    assert len(list(cache.glob("?-cache"))) == 2


def test_a_signal_that_lands_in_a_finaliser_is_not_lost():
    class Signalled:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    @process.stoppable()
    def command():
        Signalled()
        for _ in range(500):
            time.sleep(0.01)

    with pytest.raises(SystemExit) as stop:
        command()
    assert stop.value.code == 75
