"""The loss and gradient of one `Conv`, at a batch of 64."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp

import gequiv as gq
from compilation import hlo
from compilation.chips import Chip
from compilation.findings import Check, Findings

BATCH = 64
CASES = {
    "square": ((19, 19), 16, {}),
    "hexagonal": ((12, 12), 8, {"padding": "CIRCULAR", "dtype": jnp.bfloat16}),
    "cubic": ((9, 9, 9), 1, {"strides": 2}),
}
"""For each grid: its shape, the copies of the regular representation, and the layer's options."""


def checks(chip: Chip) -> Iterator[Check]:
    for kind in CASES if chip.is_gpu else ():
        yield f"conv, {kind}", partial(_gradient, chip, kind)


def _gradient(chip: Chip, kind: str) -> Findings:
    space, (shape, copies, options) = gq.groups.grid(kind), CASES[kind]
    rep = copies * space.group.regular()
    layer = gq.pure.Conv(space, rep, rep, 3, **options)
    params = jax.eval_shape(layer.init, jax.random.key(0))
    x = jax.ShapeDtypeStruct((BATCH, *shape, rep.dim), jnp.float32)
    gradient = jax.value_and_grad(lambda *given: jnp.square(layer.apply(*given)).mean(), (0, 1))
    findings = Findings(program := chip.compile(gradient, params, x))
    findings.note(f"{program.temporaries / 1e6:,.1f} MB")
    findings.require_none_repeated(hlo.repeated_scatters(program.text))
    return findings
