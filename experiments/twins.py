"""An equivariant net beside its plain twin, which has as many parameters and is augmented.

Under the group that moves nothing, gequiv's layers are plain ones, so one class builds both nets.
"""

import argparse
import time
from collections.abc import Callable
from itertools import count

import jax
import numpy as np
from flax import nnx

import gequiv as gq

STILL = gq.Rep.from_matrices([np.eye(2)])

Build = Callable[[gq.Rep, int, nnx.Rngs], nnx.Module]
"""From the action on the grid and the copies of the regular representation in the first layer."""
Trial = Callable[[nnx.Module, bool, int], tuple[float, float]]
"""From a net, whether it is the plain one, and a seed, to its test and equivariance errors."""


def read_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="a few steps, to see that it runs")
    return parser.parse_args()


def parameters(build: Build, space: gq.Rep, copies: int) -> int:
    net = nnx.eval_shape(lambda: build(space, copies, nnx.Rngs(0)))
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(net, nnx.Param)))


def compare(build: Build, space: gq.Rep, copies: int, trial: Trial, seeds: int) -> None:
    """Train both nets from each seed, and print a table."""
    least = parameters(build, space, copies)
    wider = next(width for width in count(copies) if parameters(build, STILL, width) >= least)
    print("| net | parameters | test error of each seed | mean | equivariance error | seconds |")
    print("|---" * 6 + "|")
    means = []
    for name, *size in (("equivariant", space, copies), ("plain, augmented", STILL, wider)):
        began = time.perf_counter()
        nets = (build(*size, nnx.Rngs(seed)) for seed in range(seeds))
        results = [trial(net, size[0] == STILL, seed) for seed, net in enumerate(nets)]
        errors, asymmetries = np.transpose(results)
        means.append(errors.mean())
        print(
            f"| {name} | {parameters(build, *size):,} | {', '.join(f'{e:.4f}' for e in errors)} | "
            f"{errors.mean():.4f} | {asymmetries.max():.1e} | {time.perf_counter() - began:.0f} |",
            flush=True,
        )
    print(f"\nThe equivariant net has {means[0] / means[1]:.2f} times the plain net's error.")
