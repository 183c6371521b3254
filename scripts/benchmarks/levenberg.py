"""A step of Levenberg-Marquardt on `experiments/atoms.toml`, here and in the first release.

It needs this repository's history.
"""

import json
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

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
    command = [sys.executable, "-P", "-m", "benchmarks.levenberg_step", str(seed)]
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
