"""`gequiv sweep` from a cold start, as a whole process, beside the textbook sweep."""

import math
import sys
import tempfile
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import tomli_w
from flax import nnx

import gequiv as gq
from benchmarks import textbook
from benchmarks.timing import print_row, whole_process
from gequiv.report import read_results

CPU_ROUNDS = 3
CONFIG = {
    "data": {"target": "barron"},
    "symmetry": {"group": "C8"},
    "train": {"steps": 300},
    "sweep": {"width": [8, 16, 32, 64, 128], "samples": [64, 256, 1024], "seed": [*range(8)]},
}
ACCELERATOR_CONFIG = CONFIG | {
    "train": {"steps": 2000},
    "sweep": CONFIG["sweep"] | {"seed": [*range(80)]},
}
OURS = "gequiv: the same training, with checkpoints and a report"


def gequiv_sweep(config: dict, folder: Path, name: str) -> tuple[float, float, int]:
    """Seconds, peak megabytes and runs finished, with an empty compilation cache."""
    (path := folder / "config.toml").write_text(tomli_w.dumps(config))
    command = [sys.executable, "-m", "gequiv", "sweep", str(path), "--out", str(folder / name)]
    cache = str(folder / f"{name}-cache")
    seconds, megabytes, _ = whole_process(command, JAX_COMPILATION_CACHE_DIR=cache)
    return seconds, megabytes, int((read_results(folder / name)["status"] == "done").sum())


def one_round(config: dict) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bare = config | {"data": config["data"] | {"test_samples": 0, "validation_samples": 0}}
        same, full = gequiv_sweep(bare, folder, "bare"), gequiv_sweep(config, folder, "full")
        command = [sys.executable, "-m", "benchmarks.textbook", str(folder / "config.toml")]
        by_hand = whole_process(command, JAX_ENABLE_COMPILATION_CACHE="false")
    if not same[2] == full[2] == math.prod(map(len, config["sweep"].values())):
        raise SystemExit("Some runs did not finish.")
    return {
        "textbook": by_hand[:2],
        OURS: same[:2],
        "gequiv: also 1,000 validation and 10,000 test rows": full[:2],
    }


def one_by_one(config: dict) -> dict[str, float]:
    """The seconds of all runs, one after another, from those of a sample of their shapes."""
    grid, steps = config["sweep"], config["train"]["steps"]
    train, plane, times = jax.jit(textbook.trainer(steps)), gq.groups.plane_rotations(8), []
    for width, samples in zip(grid["width"][::2], grid["samples"], strict=True):
        params, x, y = textbook.drawn(width, samples)
        net = gq.nn.GroupAveragedMLP(plane, width, rngs=nnx.Rngs(0))
        by_hand = partial(train, params, x, y)
        fit = partial(gq.fit, net, x, y, steps=steps, progress=False)
        for work in (by_hand, by_hand, fit, fit):
            began = time.perf_counter()
            jax.block_until_ready(work())
            times.append(time.perf_counter() - began)
    first, later = np.reshape(times, (-1, 2, 2)).mean(axis=0).T
    shapes, seeds = len(grid["width"]) * len(grid["samples"]), len(grid["seed"])
    names = "the textbook's `scan`, compiled once a shape", "a call of `fit` for each"
    return dict(zip(names, shapes * (first + (seeds - 1) * later), strict=True))


def run(options: Namespace) -> None:
    is_cpu = jax.default_backend() == "cpu"
    config = CONFIG if is_cpu else ACCELERATOR_CONFIG
    rounds = [one_round(config) for _ in range(CPU_ROUNDS if is_cpu else 1)]
    print_row("side", "median seconds", "peak MB", "x textbook, each round", header=True)
    for side in rounds[0]:
        ratios = [f"{timed['textbook'][0] / timed[side][0]:.1f}" for timed in rounds]
        print_row(side, *np.median([timed[side] for timed in rounds], axis=0), ", ".join(ratios))
    print()
    print_row("the runs one after another", "estimated seconds", "x gequiv's sweep", header=True)
    for name, seconds in one_by_one(config).items():
        print_row(name, seconds, seconds / np.median([timed[OURS][0] for timed in rounds]))
