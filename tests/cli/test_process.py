"""What a process of a job asks of JAX, and how it stops."""

import os
import signal
import time
from unittest import mock

import jax
import pytest

from gequiv.cli import process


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
