"""Whole training programs, as a sweep plans and builds them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np

from compilation import hlo
from compilation.chips import Chip, Compiled, compile_lowered
from compilation.findings import Check, Findings
from gequiv.config.reading import read_config
from gequiv.device.profile import GPU, PROFILES
from gequiv.sweep.execution.prepared_pack import PreparedPack
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.packs import make_packs, pack_bytes
from gequiv.sweep.planning.plan import plan
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.train.solvers import SOLVERS


class Case(NamedTuple):
    name: str
    runs: int
    devices: int
    model: dict
    train: dict
    group: str = "C8"
    samples: int = 1024
    inputs: int = 2
    elements: str = ""
    """Those of a molecule with forces, in place of the synthetic target."""


PENALTY = {"penalty": 1e-5}
LEN = {"kind": "len", "width": 16}
LONE, PACKED, SHARED_RUNS, SHARED_ROWS = (1, 1, 8192), (16, 1, 2048), (16, 4, 2048), (1, 4, 32_768)
"""Runs, devices and rows."""
LAYOUTS = dict.fromkeys(SOLVERS, (PACKED, SHARED_ROWS)) | {
    "adam": (LONE, PACKED, SHARED_RUNS, SHARED_ROWS),
    "adamw": (PACKED,),
    "sgd": (PACKED,),
    "exchange+lm": (SHARED_RUNS,),
}
"""A solver's own code differs only under `vmap`, and where it sums over devices.

Optax's optimisers share Adam's step, and "exchange+lm" joins two that have their own entries.
"""

CASES = [
    *(
        Case(name, runs, devices, {}, {"optimizer": name, **PENALTY}, samples=rows)
        for name, layouts in LAYOUTS.items()
        for runs, devices, rows in layouts
    ),
    Case("W1 a", 1, 1, {"width": 256}, {}, samples=65_536),
    Case("W4", 120, 1, {"width": 128}, {}),
    Case("minibatches", 16, 1, {"width": 32}, {"batch_size": 256, "patience": 100}, "S5", 8192, 20),
    Case("gathered orbits", 8, 1, {"activation": "silu"}, {}, "C48", 4096, 48),
    Case("spectral", 4, 1, {"width": 16, "implementation": "spectral"}, {}, "C64", 4096, 64),
    Case("shallow LEN", 8, 1, LEN, PENALTY | {"optimizer": "adam"}, "C40", 2048, 40),
    Case("deep LEN", 8, 1, LEN | {"depth": 2}, PENALTY, "S4", 2048, 4),
    Case("Fourier LEN", 4, 1, LEN | {"width": 64, "depth": 3}, PENALTY, "S4", 2048, 4),
    Case("deep averaged", 8, 1, {"depth": 2}, {}, "S4", 1024, 4),
    Case("augmented", 64, 1, {"kind": "augmented"}, {"batch_size": 128}, "S4", 1024, 4),
    Case("molecule, lm", 4, 1, {}, {"optimizer": "lm"}, elements="CHHHHOF"),
    Case("molecule, adam", 4, 1, {}, {"optimizer": "adam"}, elements="CHHHHOF"),
]
TPU_CASES = "adam", "minibatches", "deep LEN"
"""A TPU has no fast float64, which the other solvers need."""
MAX_MEMORY_RATIO = 3
WORKSPACE = 2**25


def checks(chip: Chip) -> Iterator[Check]:
    for case in CASES:
        if chip.is_gpu or case.name in TPU_CASES:
            name = f"{case.name}, {case.runs} run(s) on {case.devices}"
            yield name, partial(_findings, chip, case)
    if chip.is_gpu:
        yield "XLA's passes, which the options name", partial(_passes, chip)
        yield "control, with the fault put back", partial(_control, chip)


def _passes(chip: Chip) -> Findings:
    """XLA ignores a name that it does not know, so a renamed pass would silently run again."""

    def gradient(table: jax.Array, ids: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        return table.at[ids].add(y), jax.numpy.matmul(y.T, y, precision="highest")

    arrays = np.zeros((9, 64), np.float32), np.zeros(65_536, np.int32)
    program = chip.compile(gradient, *arrays, np.zeros((65_536, 64), np.float32), as_trained=True)
    findings, text = Findings(program), program.text
    findings.require(not re.search(r" (sort|while)\(", text), "the scatter is left alone")
    findings.require(
        bool(re.search(r"f32\[\d+,64,64\].*__cublas", text)), "cuBLAS gets a split sum"
    )
    return findings


def _control(chip: Chip) -> Findings:
    """The checks must be able to see a repeated scatter."""
    with mock.patch.dict(PROFILES, gpu=replace(GPU, has_cheap_scatters=True)):
        program, _ = compiled(chip, Case("", 2, 1, LEN, {}, "C44", 256, 44))
    findings = Findings(program)
    scatters = hlo.repeated_scatters(program.text)
    findings.require(bool(scatters), f"{len(scatters)} repeated scatter(s)")
    return findings


def _findings(chip: Chip, case: Case) -> Findings:
    program, planned = compiled(chip, case)
    findings = Findings(program)
    findings.note(f"{program.memory / 1e6:,.1f} MB")
    if not chip.is_gpu:  # the rest reads a GPU's program, and the planner is fitted to one
        return findings
    # cuBLAS's workspace is the same for any pack, and comes out of the memory that is not planned.
    # It counts on both sides, so the ratio says little of a program that is smaller than it.
    ratio = (planned + WORKSPACE * (f"s8[{WORKSPACE}]" in program.text)) / program.memory
    findings.require(1 / MAX_MEMORY_RATIO <= ratio <= MAX_MEMORY_RATIO, f"planned x{ratio:.2f}")
    scatters = hlo.repeated_scatters(program.text)
    if not SOLVERS[case.train.get("optimizer", "adam")].takes_minibatches:
        # Whole numbers add up exactly, in any order.
        scatters = [text for text in scatters if text.startswith("f") and "scatter-" in text]
    findings.require_none_repeated(scatters)
    findings.require(not program.spilled, f"{program.spilled} bytes spilled")
    return findings


def compiled(chip: Chip, case: Case) -> tuple[Compiled, int]:
    """The program, and the bytes that the planner expects it to take on each device."""
    config = {
        "data": {
            "target": "barron",
            "samples": case.samples,
            "test_samples": 0,
            "options": {"dim": case.inputs},
        },
        "symmetry": {"group": case.group},
        "model": case.model,
        "train": case.train,
        "sweep": {"seed": [*range(case.runs)]},
    }
    arrays = None
    if case.elements:
        rows = np.random.default_rng(0).normal(size=(2, case.samples, len(case.elements), 3))
        arrays = {"positions": rows[0], "forces": rows[1], "energy": rows[0, :, 0, 0]}
        molecule = {"forces": "forces", "elements": [*case.elements]}
        config |= {"data": {"test": 0}, "symmetry": {}, "molecule": molecule}
    sweep, hardware = plan(read_config(config), arrays), chip.hardware(case.devices)
    with chip.active():
        pack, *_ = make_packs(sweep, sweep.runs, hardware)
        spec, planned = ProgramSpec.of(sweep, pack), pack_bytes(sweep, pack, hardware)
        program = spec.program(sweep, chip.devices[: case.devices])
    with jax.enable_x64(spec.run.dtype == "float64"):
        jobs = PreparedPack(sweep, pack, spec, program, StartingWeights(sweep, None)).jobs
        weights = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((len(pack.runs), *leaf.shape), leaf.dtype),
            sweep.architecture(spec.run).shapes,
        )
        with chip.active():
            states = program.state_shapes(weights, jobs)
            lowered = program.lowered(states, jobs, program.whole_lanes(pack.lanes))
        return compile_lowered(lowered, chip.is_gpu), planned
