"""Small factorisations run on one thread, and the caller gets its own threads back."""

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
