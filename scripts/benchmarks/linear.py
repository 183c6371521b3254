"""Gradient, for weights and input, of one linear layer between copies of the regular action."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import gequiv as gq
from benchmarks import peer
from benchmarks.timing import geometric_mean, print_row, require_close, that_fit
from gequiv.device.timing import TimedCall, milliseconds
from gequiv.ops.linear import fourier

CASES = {
    "C2": (gq.groups.lattice((2,)), (2,)),
    "C2 x C2": (gq.groups.lattice((2, 2)), (2, 2)),
    "D4": (gq.groups.dihedral(4), None),
    "S4": (gq.groups.symmetric(4), None),
    "Z8 x Z8": (gq.groups.lattice((8, 8)), (8, 8)),
}
WIDTHS = (1536, 512, 128)


def side(apply: Callable, params: object, x: object, make: Callable = TimedCall) -> TimedCall:
    return make(jax.value_and_grad(lambda *a: jnp.square(apply(*a)).sum(), (0, 1)), params, x)


def compare(group: gq.Group, torus: tuple | None, width: int, options: Namespace) -> tuple:
    """The layer, our side, and each side's time."""
    channels, order = width // group.order, group.order
    rep = channels * group.regular()
    layer = gq.pure.LENLinear(rep, rep, use_bias=False)
    params = layer.init(jax.random.key(0))
    matrix = np.asarray(jax.jit(layer.to_dense)(params)[0][0])
    x = jax.random.normal(jax.random.key(1), (options.batch, rep.dim))
    ours = {
        "auto": partial(side, layer.apply, params, x),
        "dense": partial(side, replace(layer, implementation="dense").apply, params, x),
        "plain": partial(side, lambda matrix, x: x @ matrix, matrix, x),
    }
    elements = peer.by_translation(group) if torus else np.arange(order)
    table = np.argsort(elements)[group.multiplication_table()[np.ix_(elements, elements)]]
    kernel = matrix.reshape(channels, order, channels, order)[:, 0, :, :][..., elements]
    stacked = x.reshape(len(x), channels, order)[..., elements]
    theirs = {
        mode: partial(side, apply, {"params": {"kernel": kernel.swapaxes(0, 1)}}, stacked)
        for mode, apply in peer.equivariant_layers(table, channels, torus).items()
    }
    sides = that_fit(ours | theirs)
    value, (_, slope) = sides["plain"]()
    slope = np.asarray(slope)
    for name, other in sides.items():
        got, (_, got_slope) = other()
        wanted = slope if name in ours else slope.reshape(-1, channels, order)[..., elements]
        require_close(name, (got, got_slope), (value, wanted))
    return layer, sides["auto"], milliseconds(sides, options.repeats)


def run(options: Namespace) -> None:
    print(f"Batch {options.batch:,}; times in ms, temporaries in MB.\n")
    print_row(
        "group",
        "width",
        "implementation",
        "gequiv",
        "plain layer",
        "NetKet, best mode",
        "x plain",
        "x NetKet",
        "x dense",
        "share of product rate",
        "MB",
        header=True,
    )
    gains = {width: [] for width in WIDTHS}
    for width in WIDTHS:
        for name, (group, torus) in CASES.items():
            layer, ours, times = compare(group, torus, width, options)
            auto, dense, plain = (times.pop(key) for key in ("auto", "dense", "plain"))
            mode = min(times, key=times.get, default="")
            chosen = layer.implementation_for(options.batch)
            best, rep = times.get(mode, np.nan), layer.rep_in
            products = fourier.operations(rep, rep) if chosen != "dense" else rep.dim**2
            gains[width].append(best / auto)
            print_row(
                name,
                rep.dim,
                chosen,
                auto,
                plain,
                f"{best:.1f} {mode}",
                *(f"{time / auto:.2f}" for time in (plain, best, dense)),
                f"{6e3 * options.batch * products / options.rate / auto:.0%}",
                ours.megabytes,
            )
    means = (f"{geometric_mean(ratios):.2f}x at width {width}" for width, ratios in gains.items())
    print(f"\nGeometric mean over NetKet: {', '.join(means)}")
