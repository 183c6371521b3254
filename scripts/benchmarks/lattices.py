"""Loss and gradient of a LEN on a square lattice with its point group, beside NetKet's GCNN.

The GCNN ends in a log-sum-exp and the LEN in a linear layer, so their values are not compared.
"""

from argparse import Namespace
from functools import partial

import jax
import numpy as np

import gequiv as gq
from benchmarks import peer
from benchmarks.sets import LAYERS, squared_error
from benchmarks.timing import print_row
from gequiv.device.timing import TimedCall, milliseconds

SIDES, COPIES, BATCH = (12, 16), 8, 64


def run(options: Namespace) -> None:
    print(f"{COPIES} regular copies, batch {BATCH}; times in ms, temporaries in MB.\n")
    print_row(
        "lattice",
        "implementation",
        "weights",
        "weights, NetKet",
        "gequiv",
        "NetKet",
        "x NetKet",
        "MB",
        "MB, NetKet",
        header=True,
    )
    gradient = jax.value_and_grad(squared_error, 1)
    for side in SIDES:
        group = gq.groups.lattice((side, side), point_group=True)
        x = np.random.default_rng(0).choice(np.float32([-1, 1]), (BATCH, side**2))
        ours = gq.pure.LEN(group.natural(), [COPIES * group.regular()] * LAYERS)
        nets = {"gequiv": ours, "NetKet": peer.lattice_net(side, LAYERS, COPIES)}
        params = {"gequiv": ours.init(jax.random.key(0))}
        if nets["NetKet"]:
            params["NetKet"] = nets["NetKet"].init(jax.random.key(0), x)
        sides = {
            name: TimedCall(partial(gradient, nets[name].apply), params[name], x) for name in params
        }
        times = {"NetKet": np.nan} | milliseconds(sides, options.repeats)
        counts = (sum(leaf.size for leaf in jax.tree.leaves(params.get(name))) for name in nets)
        print_row(
            f"{side}x{side}",
            ours.implementation_for(BATCH),
            *(f"{n:,}" for n in counts),
            times["gequiv"],
            times["NetKet"],
            times["NetKet"] / times["gequiv"],
            *(getattr(sides.get(name), "megabytes", np.nan) for name in nets),
        )
