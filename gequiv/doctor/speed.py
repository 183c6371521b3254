"""Time the standard workload against its textbook form."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from gequiv.device.profile import profile
from gequiv.device.timing import TimedCall, milliseconds, relative_gap
from gequiv.doctor.findings import Check, Outcome, verdict
from gequiv.doctor.workload import CASES, problem, textbook_loss
from gequiv.groups import Rep
from gequiv.memory import is_out_of_memory

REPEATS = 5
TOLERANCE = 1e-2
"""A gradient jumps by about 1e-3 where rounding moves a few rows across a ReLU's kink."""


def checks() -> Iterator[Check]:
    for name, (rep, width) in CASES.items():
        yield f"speed, {name}", partial(_race, rep, width)


def _race(rep: Rep, width: int) -> Outcome:
    batch = profile().timed_rows
    net, *data = problem(rep, width, batch)
    implementations = ["pallas", "xla"] if net.implementation == "pallas" else [net.implementation]
    ours = {
        name: TimedCall(jax.value_and_grad(replace(net, implementation=name).risk), *data)
        for name in implementations
    }
    try:
        with jax.default_matmul_precision("highest"):  # which gequiv's side has too
            plain = TimedCall(jax.value_and_grad(textbook_loss), *data, np.float32(rep.matrices()))
        wanted = plain()
    except jax.errors.JaxRuntimeError as error:
        if not is_out_of_memory(error):
            raise
        alone = (f"{name} {ms:.2f} ms" for name, ms in milliseconds(ours, REPEATS).items())
        return "skipped", f"{batch:,} rows: {', '.join(alone)}; the textbook form does not fit"
    gap = relative_gap([side() for side in ours.values()], [wanted] * len(ours))
    times = milliseconds(ours | {"textbook": plain}, REPEATS)
    usual = times.pop("textbook")
    races = (f"{name} {ms:.2f} ms, {usual / ms:.1f} x textbook" for name, ms in times.items())
    return verdict(gap <= TOLERANCE), f"{batch:,} rows: {'; '.join(races)}; gap {gap:.0e}"
