"""One sweep of a chain of groups and two noises, beside a sweep for each group and noise."""

import itertools
import tempfile
import time
from argparse import Namespace

import jax

import gequiv as gq
from benchmarks.timing import print_row
from gequiv.signature.reuse import forget_programs

ORDERS, NOISES = (2, 4, 8, 16), (0.0, 0.3)
SIZES = {"small": (8, 200, 3), "large": (32, 2000, 6)}
"""The width, the rows and the seeds."""


def tables(width: int, rows: int, seeds: int, **swept: object) -> dict:
    sweep = {"kind": ["plain", "averaged"], "seed": range(seeds), **swept}
    return {"data": {"samples": rows}, "model": {"width": width}, "sweep": sweep}


def target(order: int, noise: float) -> gq.Target:
    whole = gq.data.make_target("barron", declare=lambda _: gq.groups.plane_rotations(ORDERS[-1]))
    return gq.Target(whole, gq.groups.plane_rotations(order), domain="disk", noise=noise)


def together(size: tuple[int, int, int], out: str) -> int:
    config = tables(*size, group=[f"C{order}" for order in ORDERS], noise=NOISES)
    return len(gq.run_sweep(config, out, target(ORDERS[-1], 0), report=False, progress=False))


def apart(size: tuple[int, int, int], out: str) -> int:
    return sum(
        len(
            gq.run_sweep(
                tables(*size), f"{out}/{case}", target(*case), report=False, progress=False
            )
        )
        for case in itertools.product(ORDERS, NOISES)
    )


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:  # which leaves the imports out of the timings
        gq.run_sweep(tables(2, 10, 1), folder, target(2, 0), report=False, progress=False)
    print_row("size", "runs", "seconds", "runs, apart", "seconds, apart", "x apart", header=True)
    for name, size in SIZES.items():
        cells = []
        for side in (together, apart):
            jax.clear_caches()
            forget_programs()
            with tempfile.TemporaryDirectory() as folder:
                began = time.perf_counter()
                cells += [side(size, folder), time.perf_counter() - began]
        print_row(name, *cells, f"{cells[3] / cells[1]:.2f}")
