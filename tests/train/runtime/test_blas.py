"""Small factorisations run on one thread, and the caller gets its own threads back."""

import numpy as np
import pytest
from flax import nnx
from threadpoolctl import threadpool_info, threadpool_limits

import gequiv as gq
from gequiv.train.runtime import blas

X = np.linspace(-1, 1, 24).reshape(12, 2)
Y = X[:, :1] ** 2


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def by_fit(optimizer, callbacks, _):
    model = gq.nn.GroupAveragedMLP(gq.groups.cyclic(2).natural(), 2, rngs=nnx.Rngs(0))
    gq.fit(model, X, Y, optimizer=optimizer, steps=1, callbacks=callbacks, progress=False)


def by_sweep(optimizer, callbacks, folder):
    config = {"model": {"kind": "plain", "width": 2}, "train": {"optimizer": optimizer, "steps": 1}}
    gq.run_sweep(config, folder, data=(X, Y), callbacks=callbacks, report=False)


@pytest.mark.slow
@pytest.mark.parametrize("train", [by_fit, by_sweep])
@pytest.mark.parametrize(
    ("optimizer", "limit", "expected"), [("lm", 1024, 1), ("lm", 3, 2), ("adam", 1024, 2)]
)
def test_threads_while_training(train, optimizer, limit, expected, monkeypatch, tmp_path):
    if blas.platform() != "cpu" or not threads():
        pytest.skip("needs a CPU with a BLAS whose threads can be set")
    monkeypatch.setattr(blas, "MAX_LONE_ORDER", limit)
    seen = []
    with threadpool_limits(2, "blas"):
        train(optimizer, [lambda _: seen.append(threads())], tmp_path)
        assert (seen, threads()) == ([{expected}], {2})
