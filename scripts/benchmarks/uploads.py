"""`fit` with a checkpoint every second, on a disk and in a slow store, beside one that saves none.

The store is fsspec's in memory, with a wait for each request, so no network is needed.
"""

import tempfile
import time
import uuid
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import fsspec
import numpy as np
from flax import nnx
from fsspec.implementations.memory import MemoryFileSystem

import gequiv as gq
from benchmarks.timing import print_row

LATENCY, ROUNDS = 0.05, 3
SIZES = {64: 30_000, 1024: 400}
"""The steps for each width."""


def _slow(request: Callable) -> Callable:
    def delayed(*arguments: Any, **options: Any) -> Any:
        time.sleep(LATENCY)
        return request(*arguments, **options)

    return delayed


class SlowStore(MemoryFileSystem):
    protocol = "slow"
    ls, info, cat_file, put_file, rm = map(
        _slow, (getattr(MemoryFileSystem, n) for n in ("ls", "info", "cat_file", "put_file", "rm"))
    )

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return super()._strip_protocol(path.removeprefix("slow://"))


def seconds(width: int, steps: int, directory: str | None) -> tuple[float, float]:
    """From the first record to the last, and of the whole call."""
    rep = gq.groups.cyclic(2).regular()
    net = gq.nn.LEN(8 * rep, [width * rep] * 2, rngs=nnx.Rngs(0))
    x = np.random.default_rng(0).normal(size=(4096, 16)).astype(np.float32)
    times = [time.perf_counter()]
    gq.fit(
        net,
        x,
        x.max(axis=1),
        steps=steps,
        batch_size=128,
        learning_rate=1e-3,
        checkpoint_dir=directory,
        checkpoint_every=1,
        callbacks=[lambda event: times.append(time.perf_counter())],
        progress=False,
    )
    return times[-1] - times[1], time.perf_counter() - times[0]


def run(options: Namespace) -> None:
    fsspec.register_implementation("slow", SlowStore)
    print(f"Seconds, the least of {ROUNDS}. A request to the store takes {LATENCY} s.\n")
    print_row("width", "checkpoints", "training", "x none", "whole call", header=True)
    with tempfile.TemporaryDirectory() as folder:
        roots = {"none": None, "on a disk": folder, "in the store": "slow://runs"}
        for width, steps in SIZES.items():
            rounds = [
                [
                    seconds(width, steps, root and f"{root}/{uuid.uuid4()}")
                    for root in roots.values()
                ]
                for _ in range(ROUNDS)
            ]
            least = np.min(rounds, axis=0)
            for name, (training, whole) in zip(roots, least.tolist(), strict=True):
                print_row(width, name, training, f"{training / least[0, 0]:.2f}", whole)
