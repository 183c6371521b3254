"""The loss and gradient of each layer on grids, at a batch of 64."""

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
    "conv, square": ("square", (19, 19), 16, "Conv", {"kernel_size": 3}),
    "conv, hexagonal": (
        "hexagonal",
        (12, 12),
        8,
        "Conv",
        {"kernel_size": 3, "padding": "CIRCULAR", "dtype": jnp.bfloat16},
    ),
    "conv, cubic": ("cubic", (9, 9, 9), 1, "Conv", {"kernel_size": 3, "strides": 2}),
    "conv, pointwise": ("square", (14, 14), 64, "Conv", {"kernel_size": 1}),
    "conv, depthwise": (
        "square",
        (24, 32),
        16,
        "Conv",
        {"kernel_size": 3, "kernel_dilation": 2, "padding": "REFLECT", "depthwise": True},
    ),
    "conv, transposed": ("square", (12, 16), 16, "ConvTranspose", {"kernel_size": 4, "strides": 2}),
    "grid, pool": ("square", (24, 32), 16, "Pool", {"window": 2}),
    "grid, overlapping pool": ("square", (24, 32), 16, "Pool", {"window": 4, "strides": 2}),
    "grid, mean pool": ("cubic", (8, 8, 8), 1, "Pool", {"window": 2, "reduction": "mean"}),
    "grid, nearest": ("square", (12, 16), 16, "Upsample", {"factor": 2}),
    "grid, linear": ("square", (12, 16), 16, "Upsample", {"factor": 2, "method": "linear"}),
    "grid, positions": ("square", (14, 14), 48, "PositionEmbedding", {"shape": 14}),
}
"""The grid, its shape, the copies of the regular representation, the layer and its options."""


def checks(chip: Chip) -> Iterator[Check]:
    for name in CASES if chip.is_gpu else ():
        yield name, partial(_gradient, chip, name)


def _gradient(chip: Chip, name: str) -> Findings:
    kind, shape, copies, layer_name, options = CASES[name]
    space = gq.groups.grid(kind)
    rep = copies * space.group.regular()
    reps = dict.fromkeys(("rep_in", "rep_out") if "Conv" in layer_name else ("rep",), rep)
    layer = getattr(gq.linen, layer_name)(space, **reps, **options)
    x = jax.ShapeDtypeStruct((BATCH, *shape, rep.dim), jnp.float32)
    params = jax.eval_shape(layer.init, jax.random.key(0), x)
    gradient = jax.value_and_grad(lambda *given: jnp.square(layer.apply(*given)).mean(), (0, 1))
    findings = Findings(program := chip.compile(gradient, params, x))
    findings.note(f"{program.temporaries / 1e6:,.1f} MB")
    findings.require_none_repeated(hlo.repeated_scatters(program.text))
    return findings
