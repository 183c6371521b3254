"""S5 on 5 blocks of 4 at width 256: time and temporaries as the batch grows tenfold."""

from argparse import Namespace

import jax

from benchmarks.timing import print_row
from gequiv.device.timing import TimedCall, milliseconds
from gequiv.doctor.workload import CASES, problem

BATCHES = (6554, 65_536)


def run(options: Namespace) -> None:
    sides = {}
    for batch in BATCHES:
        net, *data = problem(CASES["d. S5 on 5 blocks of 4"][0], 256, batch)
        sides[batch] = TimedCall(jax.value_and_grad(net.risk), *data)
    times = milliseconds(sides, min(options.repeats, 6))
    print_row("batch", "hidden matrix, MB", "temporaries, MB", "ms", "x the first", header=True)
    for batch, side in sides.items():
        hidden = 4e-6 * batch * net.neurons
        print_row(
            f"{batch:,}", hidden, side.megabytes, times[batch], times[batch] / times[BATCHES[0]]
        )
