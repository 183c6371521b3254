"""Build a layer from generators and initialise it, each in a new process."""

import sys
import time
from argparse import Namespace

import jax
import numpy as np
from flax import nnx

import gequiv as gq
from benchmarks.timing import peak_megabytes, print_row, whole_process
from gequiv.nn import LENLinear


def symmetric(n: int) -> gq.Rep:
    return gq.Rep.from_permutations([[1, 0, *range(2, n)], np.roll(range(n), 1)])


CASES = {
    "V to V, S32": lambda: symmetric(32),
    "V to V, S100": lambda: symmetric(100),
    "64 V to 64 V, S1000": lambda: 64 * symmetric(1000),
    "64 V to 64 V, S10000": lambda: 64 * symmetric(10_000),
    "V x V to V x V, S10": lambda: symmetric(10).tensor(symmetric(10)),
    "V x V to V x V, S20": lambda: symmetric(20).tensor(symmetric(20)),
    "regular to regular, S5": lambda: symmetric(5).group.regular(),
    "256 to 256 regular copies, D4": lambda: 256 * gq.groups.dihedral(4).regular(),
}


def measure(case: str) -> None:
    rngs = nnx.Rngs(0)
    jax.block_until_ready(rngs.params())  # JAX's own start is not the layer's cost
    before, began = peak_megabytes(), time.perf_counter()
    rep = CASES[case]()
    layer = LENLinear(rep, rep, rngs=rngs)
    jax.block_until_ready(layer.params)
    seconds = time.perf_counter() - began
    megabytes = peak_megabytes() - before
    gq.assert_equivariant(layer, rep, rep)
    print_row(case, f"{layer.kernel.size:,}", f"{seconds:.2f}", megabytes)


def run(options: Namespace) -> None:
    print_row("map", "free weights", "seconds", "MB over the imports", header=True)
    for case in CASES:
        print(whole_process([sys.executable, "-m", __name__, case])[2], end="", flush=True)


if __name__ == "__main__":
    measure(sys.argv[1])
