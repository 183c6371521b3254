"""The loss and gradient of a net with one hidden layer, at a batch of 65,536."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import jax
import numpy as np

import gequiv as gq
from compilation import hlo
from compilation.chips import Chip, Compiled
from compilation.findings import Check, Findings
from gequiv.device.profile import GPU
from gequiv.doctor.workload import CASES
from gequiv.ops.activations import ACTIVATIONS
from gequiv.ops.two_layer import implementations

BATCH = 65_536
MAX_MEGABYTES = {"a": 100} | dict.fromkeys("bcde", 3 * GPU.shallow_tile_bytes / 1e6)
"""The first stores no hidden values, and the others hold up to three blocks of them."""
NETS = ("relu", "scalar"), ("silu", "scalar"), ("silu", "vector")
"""ReLU has a form of its own for one output. All else is computed as under SiLU."""
_MOST = implementations.AUTO_PALLAS_FEATURES
AUTO_PALLAS = (
    (1, 1),
    (4, 1),
    (10, 1),
    (implementations.AUTO_PALLAS_INPUTS, 4),
    (1, _MOST - 1),
    (_MOST // 2, _MOST // 2),
)
"""Inputs and outputs: those that fill a thread's registers, and the most that "auto" allows."""


def checks(chip: Chip) -> Iterator[Check]:
    if chip.is_gpu:
        yield "pallas, at its limit", partial(_pallas_limit, chip)
    for case, (activation, outputs) in product(CASES, NETS):
        work = partial(_xla, chip, case, activation, outputs == "vector")
        yield f"xla, {case[0]}, {activation}, {outputs}", work
    if not chip.is_gpu:
        return
    yield "parity, 8x8 board, relu, scalar", partial(_parity, chip, 8, "relu", False)
    yield "parity, 23x23 board, silu, vector", partial(_parity, chip, 23, "silu", True)
    for activation in (name for name in ACTIVATIONS if name != "silu"):
        yield f"xla, fused, {activation}", partial(_fused, chip, activation)
    activations = product([(4, 1)], (name for name in ACTIVATIONS if name != "mish"))
    for (inputs, outputs), activation in [*product(AUTO_PALLAS, ["mish"]), *activations]:
        work = partial(_pallas, chip, inputs, outputs, activation)
        yield f"pallas, {inputs} to {outputs}, {activation}", work


def _gradient(chip: Chip, net: gq.pure.GroupAveragedMLP) -> Compiled:
    x, y = (jax.ShapeDtypeStruct((BATCH, rep.dim), np.float32) for rep in (net.rep_in, net.rep_out))
    params = jax.eval_shape(net.init, jax.random.key(0))
    return chip.compile(jax.value_and_grad(net.risk), params, x, y)


def _xla(chip: Chip, case: str, activation: str, is_vector: bool) -> Findings:
    rep, width = CASES[case]
    rep_out = rep if is_vector else None
    net = gq.pure.GroupAveragedMLP(rep, width, rep_out, activation, implementation="xla")
    findings = Findings(program := _gradient(chip, net))
    megabytes = program.temporaries / 1e6
    if not chip.is_gpu:  # the limits are an H100's
        findings.note(f"{megabytes:,.1f} MB")
        return findings
    findings.require(megabytes <= MAX_MEGABYTES[case[0]], f"{megabytes:,.1f} MB")
    findings.require_none_repeated(hlo.repeated_scatters(program.text))
    return findings


def _parity(chip: Chip, side: int, activation: str, is_vector: bool) -> Findings:
    """A small board is split by products. A large one takes gathers, which repeat each square."""
    rep = gq.groups.board(side).natural()
    rep_out = rep if is_vector else None
    net = gq.pure.GroupAveragedMLP(rep, 32, rep_out, activation, implementation="parity")
    findings = Findings(program := _gradient(chip, net))
    findings.note(f"{program.temporaries / 1e6:,.1f} MB")
    findings.require_none_repeated(hlo.repeated_scatters(program.text))
    return findings


def _plain(inputs: int, outputs: int, activation: str, **options: str) -> gq.pure.GroupAveragedMLP:
    rep_in, rep_out = map(gq.groups.cyclic(1).trivial, (inputs, outputs))
    return gq.pure.GroupAveragedMLP(rep_in, 2048, rep_out, activation, **options)


def _fused(chip: Chip, activation: str) -> Findings:
    """XLA might store the values of an activation that it finds dear to compute twice."""
    findings = Findings(program := _gradient(chip, _plain(2, 2, activation, implementation="xla")))
    megabytes = program.temporaries / 1e6
    findings.require(megabytes <= MAX_MEGABYTES["a"], f"{megabytes:,.1f} MB")
    findings.require_none_repeated(hlo.repeated_scatters(program.text))
    return findings


def _pallas(chip: Chip, inputs: int, outputs: int, activation: str) -> Findings:
    net = partial(_plain, inputs, outputs, activation)
    with chip.active():
        implementation = net().implementation_for(BATCH, first_order=True)
    findings = Findings(program := _gradient(chip, net(implementation="pallas")))
    findings.require(implementation == "pallas", f'"auto" takes {implementation}')
    findings.require(not program.spilled, f"{program.spilled} bytes spilled")
    return findings


def _pallas_limit(chip: Chip) -> Findings:
    """The widest kernel must compile in time. It spills, which shows that spills are seen."""
    net = _plain(implementations.MAX_PALLAS_FEATURES - 1, 1, "mish", implementation="pallas")
    findings = Findings(program := _gradient(chip, net))
    findings.require(program.spilled > 0, f"{program.spilled} bytes spilled")
    return findings
