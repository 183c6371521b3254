"""Time the standard workload against its textbook form."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from gequiv.doctor.findings import Check, Outcome, verdict
from gequiv.doctor.workload import CASES, problem, textbook_loss
from gequiv.groups import Rep
from gequiv.memory import is_out_of_memory
from gequiv.ops.platform import platform
from gequiv.ops.timing import Side, milliseconds, relative_gap

CPU_BATCH, ACCELERATOR_BATCH = 4096, 65_536
REPEATS = 5
TOLERANCE = 1e-2
"""A gradient jumps by about 1e-3 where rounding moves a few rows across a ReLU's kink."""


def checks() -> Iterator[Check]:
    for name, (rep, width) in CASES.items():
        yield f"speed, {name}", partial(_race, rep, width)


def _race(rep: Rep, width: int) -> Outcome:
    batch = CPU_BATCH if platform() == "cpu" else ACCELERATOR_BATCH
    net, *data = problem(rep, width, batch)
    ours = Side(jax.value_and_grad(net.risk), *data)
    route = f"{batch:,} rows, {net.implementation}"
    try:
        with jax.default_matmul_precision("highest"):  # which gequiv's side has too
            plain = Side(jax.value_and_grad(textbook_loss), *data, np.float32(rep.matrices()))
        wanted = plain()
    except jax.errors.JaxRuntimeError as error:
        if not is_out_of_memory(error):
            raise
        taken = milliseconds({"": ours}, REPEATS)[""]
        return "skipped", f"{route}: {taken:.2f} ms; the textbook form does not fit in memory"
    gap = relative_gap(ours(), wanted)
    taken, usual = milliseconds({"ours": ours, "plain": plain}, REPEATS).values()
    times = f"{taken:.2f} ms, {usual / taken:.1f} times as fast as the textbook form"
    return verdict(gap <= TOLERANCE), f"{route}: {times}, gap {gap:.0e}"
