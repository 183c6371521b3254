"""How close `implementation="auto"` comes to the averaged net's fastest implementation."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from itertools import product

import jax
import numpy as np

import gequiv as gq
from benchmarks.timing import Cell, as_trained, print_choices, require_close
from gequiv.device.timing import TimedCall
from gequiv.ops.two_layer.implementations import IMPLEMENTATIONS

_S5 = gq.groups.symmetric(5)
GROUPS = {
    "C8 on the plane": gq.groups.plane_rotations(8),
    "S5 on 5 blocks of 4": _S5.natural().tensor(_S5.trivial(4)),
    "a mirror on 24 pairs": 24 * gq.groups.cyclic(2).natural(),
    "D4 on an 8x8 board": gq.groups.board(8).natural(),
    "D4 on a 19x19 board": gq.groups.board(19).natural(),
    "shifts of a 9x9 torus": gq.groups.lattice((9, 9)).natural(),
    "shifts of a 16x16 torus": gq.groups.lattice((16, 16)).natural(),
}
NETS = ("relu", False), ("silu", False), ("silu", True)
"""The activation, and whether the outputs move as the inputs do."""
NEURONS = 256, 2048
BATCH_DIVISORS = 16, 1


def sides(net: gq.pure.GroupAveragedMLP, rows: int) -> dict[str, TimedCall]:
    """Loss and gradient in each implementation that can run, unless it would repeat a program."""
    rng = np.random.default_rng(0)

    def drawn(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    params = {name: spec.std * drawn(*spec.shape) for name, spec in net.parameter_specs().items()}
    data = params, drawn(rows, net.rep_in.dim), drawn(rows, net.rep_out.dim)
    skipped = {"reference", "xla"} if jax.default_backend() == "cpu" else {"reference"}
    calls = {}
    for name in (name for name in IMPLEMENTATIONS if name not in skipped):
        with suppress(gq.InputError):
            risk = replace(net, implementation=name).risk
            calls[name] = as_trained(jax.value_and_grad(risk), *data)
    return calls


def cell(label: str, kind: tuple, neurons: int, rows: int) -> Cell:
    rep, (activation, is_vector) = GROUPS[label], kind
    width = max(1, neurons // rep.group.order)
    net = gq.pure.GroupAveragedMLP(rep, width, rep if is_vector else None, activation)
    chosen = net.implementation_for(rows, first_order=True)
    calls = sides(net, rows)
    for name, side in calls.items():
        require_close(name, side()[0], calls[chosen]()[0])
    return (label, activation, net.rep_out.dim, width, rows), chosen, calls


def run(options: Namespace) -> None:
    print("Loss and gradient, in ms. The reference is left out.\n")
    batches = [max(1, options.batch // divisor) for divisor in BATCH_DIVISORS]
    grid = product(GROUPS, NETS, NEURONS, batches)
    columns = "group", "activation", "outputs", "width", "batch"
    print_choices(columns, cell, grid, options.repeats)
