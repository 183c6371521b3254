"""A step of Levenberg-Marquardt on `experiments/atoms.toml`, here and in the first release.

Run as a script, it times whichever gequiv it imports. It needs this repository's history.
"""

import json
import subprocess
import sys
import tempfile
import time
import tomllib
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

import gequiv as gq
from benchmarks.timing import print_row, whole_process

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "d6f8bc3"
SEEDS = 3


def run(options: Namespace) -> None:
    print_row("seed", "side", "ms a step", "training MSE", "test MSE", "x release", header=True)
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "gequiv"])
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        for seed in range(SEEDS):
            sides = {RELEASE: _in_process(release, seed), "this code": _in_process(ROOT, seed)}
            for side, (milliseconds, *errors) in sides.items():
                ratio = sides[RELEASE][0] / milliseconds
                print_row(seed, side, milliseconds, *(f"{own:.1e}" for own in errors), ratio)


def _in_process(source: Path | str, seed: int) -> list[float]:
    command = [sys.executable, "-P", "-m", "benchmarks.levenberg", str(seed)]
    with tempfile.TemporaryDirectory() as cache:
        _, _, output = whole_process(
            command,
            PYTHONPATH=f"{source}:{ROOT / 'scripts'}",
            JAX_COMPILATION_CACHE_DIR=cache,
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
    package, *found = json.loads(output.splitlines()[-1])
    if not Path(package).is_relative_to(source):
        raise SystemExit(f"The process for {source} imported {package}.")
    return found


def _trained(seed: int, **train: int) -> tuple[float, int, pd.Series]:
    """The seconds, the steps taken and the results."""
    config = tomllib.loads((ROOT / "experiments/atoms.toml").read_text())
    config["train"] |= {"seed": seed, **train}
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        results = gq.run_sweep(config, folder, report=False)
        seconds = time.perf_counter() - began
        return seconds, pd.read_csv(f"{folder}/history.csv")["step"].max(), results.iloc[0]


def _measure(seed: int) -> list[float]:
    """The time of a run of one step is taken off, once the compilation cache is warm."""
    overhead = np.median([_trained(seed, steps=1)[0] for _ in range(4)][1:])
    seconds, steps, results = _trained(seed)
    return [1e3 * (seconds - overhead) / (steps - 1), results.train_mse, results.test_mse]


if __name__ == "__main__":
    print(json.dumps([gq.__file__, *_measure(int(sys.argv[1]))]))
