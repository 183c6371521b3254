"""Loss and gradient of a group-averaged ReLU net with one output, under squared error.

The share of the product rate is the time that large matrix products would need for the plain
form's operations, over gequiv's time. It can pass 100 %, since `parity` and `spectral` do fewer.
"""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import gequiv as gq
from benchmarks import peer
from benchmarks.timing import as_trained, geometric_mean, print_row, require_close, that_fit
from gequiv.device.timing import TimedCall, milliseconds
from gequiv.doctor.workload import CASES, problem, textbook_loss

TORI = {"a": (8,), "e": (16, 16)}
"""The cases whose group NetKet can take as a lattice's shifts."""


def netket_side(
    layer: Callable, embedding: np.ndarray, params: dict, x: np.ndarray, y: np.ndarray
) -> TimedCall:
    def loss(params: dict, x: jax.Array, y: jax.Array) -> jax.Array:
        z = layer({"params": {"kernel": params["w"], "bias": params["b"]}}, x)
        out = jax.nn.relu(z).mean(axis=2) @ params["a"][:, 0] / z.shape[1]
        return jnp.mean((out - y) ** 2)

    lifted = params | {"w": (params["w"] @ embedding)[:, None]}
    return TimedCall(jax.value_and_grad(loss), lifted, (x @ embedding)[:, None], y)


def netket_sides(rep: gq.Rep, width: int, torus: tuple | None, *data: object) -> dict:
    embedding = np.eye(rep.dim, dtype=np.float32)
    if not rep.is_permutation:  # NetKet takes permutations only: put the plane in R^8
        angles = 2 * np.pi * np.arange(8) / 8
        embedding, rep = np.float32([np.cos(angles), np.sin(angles)]) / 2, rep.group.natural()
    perms = rep.orbit(np.arange(rep.dim))[peer.by_translation(rep.group) if torus else slice(None)]
    layers = peer.symmetric_layers(perms, width, torus)
    return {mode: partial(netket_side, layer, embedding, *data) for mode, layer in layers.items()}


def run(options: Namespace) -> None:
    print(f"Batch {options.batch:,}; times in ms, temporaries in MB.\n")
    print_row(
        "case",
        "implementation",
        "gequiv",
        "textbook",
        "NetKet, best mode",
        "x textbook",
        "x NetKet",
        "share of product rate",
        "MB",
        "MB, textbook",
        header=True,
    )
    gains, leads = [], []
    for case, (rep, width) in CASES.items():
        net, *data = problem(rep, width, options.batch)
        plain = jax.value_and_grad(textbook_loss)
        builders = {
            "gequiv": partial(as_trained, jax.value_and_grad(net.risk), *data),
            "textbook": partial(TimedCall, plain, *data, np.float32(rep.matrices())),
        }
        sides = that_fit(builders | netket_sides(rep, width, TORI.get(case[0]), *data))
        value, grads = sides["gequiv"]()
        for name, side in sides.items():
            theirs = side()
            keys = "wba" if name in builders else "ba"  # NetKet's w may live in R^8
            require_close(
                name, (theirs[0], *map(theirs[1].get, keys)), (value, *map(grads.get, keys))
            )
        times = milliseconds(sides, options.repeats)
        ours, usual = times.pop("gequiv"), times.pop("textbook", np.nan)
        mode = min(times, key=times.get, default="")
        gains.append(times.get(mode, np.nan) / ours)
        leads.append(usual / ours)
        operations = 4 * options.batch * net.neurons * (rep.dim + 1)
        print_row(
            case,
            net.implementation,
            f"{ours:.2f}",
            usual,
            f"{gains[-1] * ours:.1f} {mode}",
            leads[-1],
            gains[-1],
            f"{operations / options.rate / ours * 1e3:.0%}",
            sides["gequiv"].megabytes,
            getattr(sides.get("textbook"), "megabytes", np.nan),
        )
    print(f"\nGeometric mean over the textbook form: {geometric_mean(leads):.1f}x")
    print(f"Geometric mean over NetKet: {geometric_mean(gains):.1f}x")
