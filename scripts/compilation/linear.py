"""The loss and gradient of a deep LEN on each linear route, with its path norm."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import gequiv as gq
from compilation import hlo
from compilation.chips import Chip
from compilation.findings import Check, Findings
from gequiv.ops.linear.implementations import IMPLEMENTATIONS

BATCH = 64


def _ends(route: str) -> tuple[gq.Rep, gq.Rep]:
    """The inputs and hidden features of a net that suits the route."""
    if route == "pooling":
        nodes = gq.groups.symmetric(30).natural()
        return nodes.tensor(nodes), 16 * nodes.tensor(nodes)
    if route == "lattice":
        group = gq.groups.lattice((12, 12), point_group=True)
        return group.natural(), 8 * group.regular()
    group = gq.groups.symmetric(4)
    return group.natural(), 32 * group.regular()


def checks(chip: Chip) -> Iterator[Check]:
    for route in IMPLEMENTATIONS:
        yield f"linear, {route}", partial(_gradient, chip, route)


def _gradient(chip: Chip, route: str) -> Findings:
    inputs, hidden = _ends(route)
    net = gq.pure.LEN(inputs, [hidden] * 2, inputs, implementation=route)
    params = jax.eval_shape(net.init, jax.random.key(0))
    x = jax.ShapeDtypeStruct((BATCH, inputs.dim), np.float32)
    gradient = jax.value_and_grad(partial(net.risk, penalty=1e-6))
    found = Findings(program := chip.compile(gradient, params, x, x))
    found.note(f"{program.temporaries / 1e6:,.1f} MB")
    if chip.is_gpu:
        scatters = hlo.repeated_scatters(program.text)
        found.require(not scatters, f"repeated scatters: {', '.join(scatters) or 'none'}")
    return found
