"""What it costs a GPU to round alike in every process."""

import time
from argparse import Namespace
from dataclasses import replace
from functools import partial
from unittest import mock

import jax

from benchmarks.timing import print_row
from gequiv.config.reading import read_config
from gequiv.device.profile import GPU, ONE_GRAPH, PROFILES
from gequiv.device.timing import milliseconds
from gequiv.sweep.execution.prepared_pack import PreparedPack
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import make_packs
from gequiv.sweep.planning.plan import plan
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.tuning.candidate import Candidate

STEPS = 200
DEEP = {"kind": "len", "depth": 3, "activation": "silu"}
PROGRAMS = {
    "80 averaged nets of 1,024 neurons": (80, {"width": 128}, {}),
    "a LEN of 128 neurons a layer, batch 128": (1, DEEP | {"width": 16}, {"batch_size": 128}),
    "a LEN of 2,048 neurons a layer": (1, DEEP | {"width": 256}, {}),
    "16 nets under the exchange": (16, {"width": 16}, {"optimizer": "exchange", "penalty": 1e-8}),
}
"""The runs, the model and the training. All are under C8, on 1,024 rows."""


def measure(runs: int, model: dict, train: dict, repeats: int) -> list[float]:
    """Each side's seconds to compile, and then its microseconds a step."""
    data = {"target": "barron", "samples": 1024, "test_samples": 0, "validation_samples": 0}
    tables = {"data": data, "symmetry": {"group": "C8"}, "model": model, "train": train}
    sweep = plan(read_config(tables | {"sweep": {"seed": [*range(runs)]}}))
    pack = make_packs(sweep, sweep.runs, Hardware.here())[0]
    spec, sides, seconds = ProgramSpec.of(sweep, pack), {}, []
    with jax.enable_x64(spec.run.dtype == "float64"):
        work = PreparedPack(sweep, pack, spec, spec.program(sweep), StartingWeights(sweep, None))
        work.compile()  # so that neither side pays for what is loaded or traced once
        both = {"repeatable": GPU.xla_options, "XLA's choice": ONE_GRAPH}
        for name, options in both.items():
            began = time.perf_counter()
            with mock.patch.dict(PROFILES, gpu=replace(GPU, xla_options=options)):
                sides[name] = partial(Candidate(sweep, pack, work).trainer(), STEPS)
            seconds.append(time.perf_counter() - began)
        return [*seconds, *(1e3 * taken / STEPS for taken in milliseconds(sides, repeats).values())]


def run(options: Namespace) -> None:
    seconds = "seconds to compile", "with XLA's choice"
    print_row("pack", *seconds, "µs a step", "with XLA's choice", "time ratio", header=True)
    for name, program in PROGRAMS.items():
        figures = measure(*program, min(options.repeats, 3))
        print_row(name, *figures, f"{figures[2] / figures[3]:.2f}")
