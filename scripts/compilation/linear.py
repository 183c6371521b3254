"""The loss and gradient of a LEN in each linear implementation, with its path norm."""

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


def _features(implementation: str) -> tuple[gq.Rep, list[gq.Rep]]:
    """The inputs and hidden features of a net that suits the implementation."""
    if implementation == "pooling":
        nodes = gq.groups.symmetric(30).natural()
        return nodes.tensor(nodes), [16 * nodes.tensor(nodes)]  # both layers have all 15 terms
    if implementation == "lattice":
        group = gq.groups.lattice((12, 12), point_group=True)
        return group.natural(), [8 * group.regular()] * 2
    group = gq.groups.symmetric(4)
    return group.natural(), [32 * group.regular()] * 2


def checks(chip: Chip) -> Iterator[Check]:
    for implementation in IMPLEMENTATIONS:
        yield f"linear, {implementation}", partial(_gradient, chip, implementation)


def _gradient(chip: Chip, implementation: str) -> Findings:
    inputs, hidden = _features(implementation)
    net = gq.pure.LEN(inputs, hidden, inputs, implementation=implementation)
    params = jax.eval_shape(net.init, jax.random.key(0))
    x = jax.ShapeDtypeStruct((BATCH, inputs.dim), np.float32)
    gradient = jax.value_and_grad(partial(net.risk, penalty=1e-6))
    findings = Findings(program := chip.compile(gradient, params, x, x))
    findings.note(f"{program.temporaries / 1e6:,.1f} MB")
    if chip.is_gpu:
        findings.require_none_repeated(hlo.repeated_scatters(program.text))
    return findings
