"""How close `implementation="auto"` comes to the fastest implementation of a linear layer."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from itertools import product
from unittest import mock

import jax
import numpy as np

import gequiv as gq
from benchmarks.linear import side
from benchmarks.timing import Cell, as_trained, print_choices, require_close
from gequiv.device.timing import TimedCall
from gequiv.ops.linear import implementations

_NODES = gq.groups.symmetric(8).natural()
BLOCKS = {
    "C2, regular": gq.groups.cyclic(2).regular(),
    "D6, regular": gq.groups.dihedral(6).regular(),
    "O, regular": gq.groups.octahedral().regular(),
    "a 10x10 torus's sites": gq.groups.lattice((10, 10)).natural(),
    "a 4x4 lattice, regular": gq.groups.lattice((4, 4), point_group=True).regular(),
    "16 points": gq.groups.symmetric(16).natural(),
    "8x8 pairs": _NODES.tensor(_NODES),
}
WIDTHS = 128, 384, 1024
BATCH_DIVISORS = 64, 8, 1


def sides(layer: gq.pure.LENLinear, rows: int) -> dict[str, TimedCall]:
    """Each entry of the table that can run."""
    rng = np.random.default_rng(0)
    calls = {}
    params = jax.tree.map(lambda s: np.float32(rng.normal(size=s.shape)), layer.parameter_specs())
    x = jax.device_put(rng.standard_normal((rows, layer.rep_in.dim), np.float32))
    is_listed = layer.rep_in.group.has_at_most(512)
    for name in implementations.IMPLEMENTATIONS:
        if name == "fourier" and not is_listed:
            continue
        with suppress(gq.InputError):
            calls[name] = side(replace(layer, implementation=name).apply, params, x, as_trained)
    return calls


def cell(label: str, width: int, rows: int) -> Cell:
    rep = max(1, round(width / BLOCKS[label].dim)) * BLOCKS[label]
    layer = gq.pure.LENLinear(rep, rep)
    chosen = layer.implementation_for(rows)
    calls = sides(layer, rows)
    for name, other in calls.items():
        require_close(name, other(), calls["dense"]())
    return (label, rep.dim, rows), chosen, calls


def run(options: Namespace) -> None:
    print("The gradient for weights and input, in ms.\n")
    batches = [max(1, options.batch // divisor) for divisor in BATCH_DIVISORS]
    grid = product(BLOCKS, WIDTHS, batches)
    with mock.patch.object(implementations, "STANDS_FOR", {}):  # no name stands for another
        print_choices(("copies of", "width", "batch"), cell, grid, options.repeats)
