"""Whole-process time and memory of cold sweeps of many small runs."""

import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.sweep import CONFIG, gequiv_sweep
from benchmarks.timing import print_row


def run(options: Namespace) -> None:
    print_row("runs finished", "seconds", "peak MB", header=True)
    for seeds in (125, 1250):
        grid = {"width": [4, 8], "samples": [32, 64], "seed": [*range(seeds)]}
        with tempfile.TemporaryDirectory() as folder:
            seconds, megabytes, runs = gequiv_sweep(CONFIG | {"sweep": grid}, Path(folder), "out")
        print_row(f"{runs:,}", seconds, megabytes)
