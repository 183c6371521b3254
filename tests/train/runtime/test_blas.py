"""Small factorisations run on one thread, and the caller gets its own threads back."""

import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gequiv as gq
from gequiv.train.runtime import blas
from tests.train.cases import X, Y, averaged


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def by_fit(optimizer, callbacks, _):
    gq.fit(averaged(), X, Y, optimizer=optimizer, steps=1, callbacks=callbacks, progress=False)


def by_sweep(optimizer, callbacks, folder):
    config = {"model": {"kind": "plain", "width": 2}, "train": {"optimizer": optimizer, "steps": 1}}
    gq.run_sweep(config, folder, data=(X, Y), callbacks=callbacks, report=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train", "optimizer", "limit", "expected"),
    [
        (by_fit, "lm", 1024, 1),
        (by_fit, "lm", 3, 2),
        (by_fit, "adam", 1024, 2),
        (by_sweep, "lm", 1024, 1),
    ],
)
def test_threads_while_training(train, optimizer, limit, expected, monkeypatch, tmp_path):
    if not blas.profile().uses_host_memory or not threads():
        pytest.skip("needs a CPU with a BLAS whose threads can be set")
    monkeypatch.setattr(blas, "MAX_LONE_ORDER", limit)
    seen = []
    with threadpool_limits(2, "blas"):
        train(optimizer, [lambda _: seen.append(threads())], tmp_path)
        assert (seen, threads()) == ([{expected}], {2})


@pytest.mark.costly
def test_the_limit_holds_for_scipy_though_nothing_had_loaded_it():
    script = """
import jax.numpy as jnp, threadpoolctl
from gequiv.train.runtime.blas import blas_threads
from types import SimpleNamespace
with blas_threads([SimpleNamespace(factored=2)]):
    jnp.linalg.cholesky(jnp.eye(2)).block_until_ready()
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    assert all(pool["num_threads"] == 1 for pool in pools), pools
"""
    settings = {"OPENBLAS_NUM_THREADS": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
